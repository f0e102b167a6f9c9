"""Reinforcement-learning agents that are symbolic graphs."""

from agents import envs, parts
from agents.a2c import A2C
from agents.ddpg import DDPG
from agents.dqn import DQN
from agents.envs import EnvError, JaxEnv
from agents.parts import Actor, Critic, schedules
from agents.ppo import PPO
from agents.reinforce import REINFORCE
from agents.runtime.actor_critic import ActorCriticAgent
from agents.runtime.agent import Agent
from agents.runtime.checkpoint import CheckpointError
from agents.runtime.declaration import Declaration
from agents.runtime.edit import Edit, EditError
from agents.runtime.evaluation import Evaluation
from agents.runtime.families import OffPolicyAgent, OnPolicyAgent
from agents.runtime.history import History
from agents.runtime.options import Float, option
from agents.runtime.population import Population
from agents.runtime.saving import load
from agents.runtime.settings import from_config
from agents.runtime.training import DivergenceError

__all__ = [
    "A2C",
    "DDPG",
    "DQN",
    "PPO",
    "REINFORCE",
    "Actor",
    "ActorCriticAgent",
    "Agent",
    "CheckpointError",
    "Critic",
    "Declaration",
    "DivergenceError",
    "Edit",
    "EditError",
    "EnvError",
    "Evaluation",
    "Float",
    "History",
    "JaxEnv",
    "OffPolicyAgent",
    "OnPolicyAgent",
    "Population",
    "envs",
    "from_config",
    "load",
    "option",
    "parts",
    "schedules",
]
