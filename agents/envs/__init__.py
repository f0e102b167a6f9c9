"""Envs: Gymnasium's on the host, and pure functions inside XLA."""

from agents.envs.border import EnvError
from agents.envs.classic import twin
from agents.envs.from_gymnax import from_gymnax
from agents.envs.jax_env import JaxEnv

__all__ = ["EnvError", "JaxEnv", "from_gymnax", "twin"]
