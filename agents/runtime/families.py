"""The two classes that algorithms subclass."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from gymnasium import spaces

from agents.parts import ActionDistribution, Actor, Critic, Network
from agents.runtime.agent import Agent
from agents.runtime.config import OffPolicyConfig, OnPolicyConfig
from agents.runtime.declaration import Declaration
from agents.runtime.learners import Episodes, Epochs, Learner, Replayed
from agents.runtime.program import Program


class _Networked(Agent):
    def make_actor(self, g: Declaration, *, stochastic: bool = True) -> Actor:
        """The Actor on `g["obs"]` that the options describe.

        This names `features` and its heads: `logits`, `mean` and `log_std`, as far as it has them.
        """
        kind, network = self._network("actor", Actor)
        start = g.option("log_std_init") if hasattr(self.config, "log_std_init") else 0.0
        distribution = ActionDistribution if stochastic else None
        actor = kind(
            g["obs"], distribution, space=g.action_space, network=network, log_std_init=start
        )
        if getattr(self.config, "log_std_init", 0) and not any(
            v.name == "log_std" for v in actor.params()
        ):
            raise ValueError(
                "log_std_init has an effect only with Box actions and the default log_std."
            )
        for name, x in {"features": actor.features, **actor.outputs}.items():
            g[name] = x
        return actor

    def make_critic(
        self, states: Any, actions: Any = None, *, per_action: bool = False, name: str = "critic"
    ) -> Critic:
        """The Critic that the options describe: V, Q of `actions`, or Q `per_action`."""
        kind, network = self._network("critic", Critic)
        space = self.action_space if per_action or actions is not None else None
        return kind(states, actions, name, space=space, network=network)

    def require_actions(self, kind: type[spaces.Space[Any]]) -> None:
        """Refuse any action space but a Discrete, or but a bounded Box."""
        space = self.action_space
        bounded = isinstance(space, spaces.Box) and space.is_bounded()
        if not isinstance(space, kind) or (kind is spaces.Box and not bounded):
            fitting = "DDPG, " * bounded + "DQN, " * isinstance(space, spaces.Discrete)
            raise ValueError(
                f"{type(self).__name__} needs actions in a "
                f"{'bounded ' * (kind is spaces.Box)}{kind.__name__}, and "
                f"{self._source.name} has {space}. Use {fitting}PPO, A2C or REINFORCE."
            )

    def _network(self, role: str, base: Any) -> tuple[Callable[..., Any], Network]:
        config, given = self.config, getattr(self.config, role, None)
        widths = getattr(config, f"{role}_arch", None)
        network = Network(
            net_arch=config.net_arch if widths is None else widths,
            activation=config.activation,
            ortho_init=config.ortho_init,
            body=None if isinstance(given, type) else given,
        )
        if isinstance(given, type) and not issubclass(given, base):
            raise ValueError(
                f"{role}= takes a function or a subclass of {base.__name__}, not {given.__name__}."
            )
        return given if isinstance(given, type) else base, network


class OnPolicyAgent(_Networked):
    """Collects `n_steps` from each env, learns from them, and drops them.

    If its Config has `n_epochs` and `batch_size`, it makes that many passes in minibatches.
    """

    Config: ClassVar[type[OnPolicyConfig]] = OnPolicyConfig

    @property
    def whole_episodes(self) -> bool:
        """Whether transitions wait until their episode has ended."""
        return getattr(self.config, "whole_episodes", False)

    def _learner(self, program: Program) -> Learner:
        config = self.config
        if self.whole_episodes:
            return Episodes(program.update, config.n_steps, config.n_envs, self._source.limit)
        return Epochs(
            program.update,
            config.n_steps,
            getattr(config, "n_epochs", 1),
            getattr(config, "batch_size", None),
        )


class OffPolicyAgent(_Networked):
    """Stores transitions in a replay buffer, and learns from samples of it.

    Target copies move by `tau` after each update; or, if its Config has `target_update_interval`,
    once in that many env steps.
    """

    Config: ClassVar[type[OffPolicyConfig]] = OffPolicyConfig

    def _learner(self, program: Program) -> Learner:
        g, interval = program.g, getattr(self.config, "target_update_interval", None)
        return Replayed(
            program.update, program.targets, g._clock, self.config, g.option("tau"), interval
        )
