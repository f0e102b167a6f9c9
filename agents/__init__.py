"""Reinforcement-learning agents that are symbolic graphs."""

from agents import envs, parts
from agents.envs import EnvError, JaxEnv
from agents.parts import Actor, Critic, schedules
from agents.runtime.actor_critic import ActorCriticAgent
from agents.runtime.agent import Agent
from agents.runtime.checkpoint import CheckpointError
from agents.runtime.config import PolicyConfig
from agents.runtime.declaration import Declaration, EditError
from agents.runtime.demonstrations import read_demonstrations
from agents.runtime.evaluation import Evaluation
from agents.runtime.families import OffPolicyAgent, OnPolicyAgent
from agents.runtime.history import History
from agents.runtime.options import Float, option
from agents.runtime.population import Population
from agents.runtime.q_actor import QActorAgent
from agents.runtime.saving import load
from agents.runtime.settings import from_config
from agents.runtime.team import Team
from agents.runtime.training import DivergenceError
from agents.runtime.writers import TensorBoard, Writer

# isort: off
# The algorithms import the names above, as a user's would, and each follows its parent.
from agents.reinforce import REINFORCE
from agents.a2c import A2C
from agents.moment_a2c import MomentA2C
from agents.ppo import PPO
from agents.avec_ppo import AVECPPO
from agents.trpo import TRPO
from agents.dqn import DQN
from agents.ddpg import DDPG
from agents.td3 import TD3
from agents.sac import SAC
from agents.dads import DADS
from agents.adversarial_imitation import AdversarialImitation
from agents.experiments.comparison import Comparison, compare
from agents.experiments.film import film
from agents.experiments.policy_export import export
from agents.experiments.tuning import tune

# isort: on

__all__ = [
    "A2C",
    "AVECPPO",
    "DADS",
    "DDPG",
    "DQN",
    "PPO",
    "REINFORCE",
    "SAC",
    "TD3",
    "TRPO",
    "Actor",
    "ActorCriticAgent",
    "AdversarialImitation",
    "Agent",
    "CheckpointError",
    "Comparison",
    "Critic",
    "Declaration",
    "DivergenceError",
    "EditError",
    "EnvError",
    "Evaluation",
    "Float",
    "History",
    "JaxEnv",
    "MomentA2C",
    "OffPolicyAgent",
    "OnPolicyAgent",
    "PolicyConfig",
    "Population",
    "QActorAgent",
    "Team",
    "TensorBoard",
    "Writer",
    "compare",
    "envs",
    "export",
    "film",
    "from_config",
    "load",
    "option",
    "parts",
    "read_demonstrations",
    "schedules",
    "tune",
]
