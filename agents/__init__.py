"""Reinforcement-learning agents that are symbolic graphs."""

import sys

from agents import envs, parts
from agents.base.actor_critic import ActorCriticAgent
from agents.base.agent import Agent
from agents.base.configs import from_config
from agents.base.greedy import GreedyAgent
from agents.base.loading import load
from agents.base.off_policy import OffPolicyAgent
from agents.base.on_policy import OnPolicyAgent
from agents.base.population import Population
from agents.base.q_actor import QActorAgent
from agents.base.team import Team
from agents.declare.declaration import Declaration, EditError
from agents.envs import EnvError, JaxEnv, JaxTeamEnv
from agents.envs.dataset import Dataset
from agents.envs.demonstrations import read_demonstrations
from agents.fit.trackers import MLflow, WandB
from agents.fit.writers import TensorBoard, Writer
from agents.learn import learners, samplers
from agents.learn.sampler import Sampler
from agents.options import catalogue as _catalogue
from agents.options.config import PolicyConfig
from agents.options.named_edit import Edit
from agents.options.named_edit import NamedEdit as named_edit
from agents.options.option import Float, option
from agents.parts import Actor, Critic, schedules
from agents.run.evaluation import Evaluation
from agents.run.history import History
from agents.run.loop import DivergenceError
from agents.store.checkpoint import CheckpointError

# isort: off
# The algorithms import the names above, as a user's would, and each follows its parent.
from agents.algorithms.reinforce import REINFORCE
from agents.algorithms.a2c import A2C
from agents.algorithms.moment_a2c import MomentA2C
from agents.algorithms.ppo import PPO
from agents.algorithms.avec_ppo import AVECPPO
from agents.algorithms.trpo import TRPO
from agents.algorithms.dqn import DQN
from agents.algorithms.qrdqn import QRDQN
from agents.algorithms.iqn import IQN
from agents.algorithms.rainbow import Rainbow
from agents.algorithms.pqn import PQN
from agents.algorithms.ddpg import DDPG
from agents.algorithms.td3 import TD3
from agents.algorithms.sac import SAC
from agents.algorithms.tqc import TQC
from agents.algorithms.crossq import CrossQ
from agents.algorithms.td3bc import TD3BC
from agents.algorithms.iql import IQL
from agents.algorithms.cql import CQL
from agents.algorithms.dads import DADS
from agents.algorithms.adversarial_imitation import AdversarialImitation
from agents import edits
from agents.experiments.comparing.many_tasks import AcrossTasks
from agents.experiments.comparing.one_task import Comparison
from agents.experiments.comparison import compare
from agents.experiments.film import film
from agents.experiments.policy_export import export
from agents.experiments.sb3.policy import from_sb3
from agents.experiments.tuning import tune

# isort: on

_ON_POLICY = REINFORCE, A2C, MomentA2C, PPO, AVECPPO, TRPO
_OF_VALUES = DQN, QRDQN, IQN, Rainbow, PQN
_OF_CRITICS = DDPG, TD3, SAC, TQC, CrossQ, TD3BC, IQL, CQL, DADS
_SHIPPED = (*_ON_POLICY, *_OF_VALUES, *_OF_CRITICS, AdversarialImitation)
_catalogue.ship(*_SHIPPED)
# `import agents.ppo` and `import agents.samplers` work, wherever those files lie.
for _module in (learners, samplers, *(sys.modules[x.__module__] for x in _SHIPPED)):
    _name = _module.__name__.rpartition(".")[2]
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = _module

__all__ = [
    "A2C",
    "AVECPPO",
    "CQL",
    "DADS",
    "DDPG",
    "DQN",
    "IQL",
    "IQN",
    "PPO",
    "PQN",
    "QRDQN",
    "REINFORCE",
    "SAC",
    "TD3",
    "TD3BC",
    "TQC",
    "TRPO",
    "AcrossTasks",
    "Actor",
    "ActorCriticAgent",
    "AdversarialImitation",
    "Agent",
    "CheckpointError",
    "Comparison",
    "Critic",
    "CrossQ",
    "Dataset",
    "Declaration",
    "DivergenceError",
    "Edit",
    "EditError",
    "EnvError",
    "Evaluation",
    "Float",
    "GreedyAgent",
    "History",
    "JaxEnv",
    "JaxTeamEnv",
    "MLflow",
    "MomentA2C",
    "OffPolicyAgent",
    "OnPolicyAgent",
    "PolicyConfig",
    "Population",
    "QActorAgent",
    "Rainbow",
    "Sampler",
    "Team",
    "TensorBoard",
    "WandB",
    "Writer",
    "compare",
    "edits",
    "envs",
    "export",
    "film",
    "from_config",
    "from_sb3",
    "learners",
    "load",
    "named_edit",
    "option",
    "parts",
    "read_demonstrations",
    "samplers",
    "schedules",
    "tune",
]
