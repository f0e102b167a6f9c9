"""Envs: Gymnasium's on the host, and pure functions inside XLA."""

from agents.envs.adapters.gymnax_like import from_craftax, from_gymnax
from agents.envs.adapters.jaxmarl import from_jaxmarl
from agents.envs.adapters.jumanji import from_jumanji
from agents.envs.adapters.physics import from_brax, from_playground
from agents.envs.atari import Atari
from agents.envs.border import EnvError
from agents.envs.classic import twin
from agents.envs.jax_env import JaxEnv
from agents.envs.jax_team import JaxTeamEnv

__all__ = [
    "Atari",
    "EnvError",
    "JaxEnv",
    "JaxTeamEnv",
    "from_brax",
    "from_craftax",
    "from_gymnax",
    "from_jaxmarl",
    "from_jumanji",
    "from_playground",
    "twin",
]
