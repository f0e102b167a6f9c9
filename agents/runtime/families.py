"""The two classes that algorithms subclass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

import symgraph as sg
import symgraph.tensor as T
from agents import parts
from agents.runtime import auxiliary, offline
from agents.runtime.config import OffPolicyConfig, OnPolicyConfig
from agents.runtime.declaration import Declaration
from agents.runtime.learners import Episodes, Epochs, Learner
from agents.runtime.networks import Networked
from agents.runtime.program import Program
from agents.runtime.replayed import Replayed
from agents.runtime.training import count


class OnPolicyAgent(Networked):
    """Collects `n_steps` from each env, learns from them, and drops them.

    If its Config has `n_epochs` and `batch_size`, it makes that many passes in minibatches.
    """

    Config: TypeAlias = OnPolicyConfig
    search_space: ClassVar[Mapping[str, Any]] = {
        **Networked.search_space,
        "n_steps": [8, 16, 32, 64, 128, 256, 512],
        "ent_coef": (1e-6, 0.05),
    }

    @property
    def whole_episodes(self) -> bool:
        """Whether transitions wait until their episode has ended."""
        return getattr(self.config, "whole_episodes", False)

    @property
    def n_epochs(self) -> int:
        """The passes over each rollout."""
        return getattr(self.config, "n_epochs", 1)

    def _declare(self, g: Declaration) -> None:
        if self.whole_episodes and self._source.limit is None:
            raise ValueError(
                "Learning from whole episodes needs a time limit, and this env has none. Pass "
                "max_episode_steps."
            )
        super()._declare(g)
        if self.config.next_action_coef is not None:
            auxiliary.add_next_action_head(g)
        self._warn_of_idle_options(g)

    def _learner(self, program: Program) -> Learner:
        shape = program.update, self.config.n_steps, self.config.n_envs, self.n_epochs
        if self.whole_episodes:
            return Episodes(*shape, self._source.limit or 0)
        return Epochs(*shape, getattr(self.config, "batch_size", None))


class OffPolicyAgent(Networked):
    """Stores transitions in a replay buffer, and learns from samples of it.

    Target copies move by `tau` after each update in which all optimizers ran; or, if its Config
    has `target_update_interval`, once in that many env steps.
    """

    Config: TypeAlias = OffPolicyConfig
    search_space: ClassVar[Mapping[str, Any]] = {
        **Networked.search_space,
        "batch_size": [32, 64, 128, 256],
        "n_steps": [1, 3, 5],
    }

    def td_target(self, g: Declaration, next_value: T.Tensor) -> T.Tensor:
        """r + γ (1 − d) `next_value`, or the n-step or λ-return that the options ask for.

        `next_value` is `(batch,)`, or `(batch, n)` for n targets to a row.
        """
        reward, terminated, truncated = (
            g[name][:, None] if next_value.ndim == 2 else g[name]
            for name in ("reward", "terminated", "truncated")
        )
        gamma, trace = g.option("gamma"), g.option("td_lambda")
        if self.config.window == 1:
            return g.fixed(parts.td_target(reward, next_value, terminated, gamma))
        rows, trace = (reward, next_value, terminated, truncated), 1.0 if trace is None else trace
        return g.fixed(g.over_time(parts.lambda_returns, *rows, gamma=gamma, trace=trace))

    def add_transitions(self, transitions: Any) -> None:
        """Put recorded transitions into replay: a demonstration file, or a dict of its arrays."""
        offline.add_transitions(self._core, transitions)

    def update(self, updates: int) -> dict[str, float]:
        """Learn from replay with no env steps, and return the mean metrics."""
        return offline.update(self._core, count("updates", updates))

    def _declare(self, g: Declaration) -> None:
        super()._declare(g)
        windowed = g._lanes in sg.ancestors(g._body.objectives)
        self._needs(windowed, "targets that come from self.td_target", "td_lambda", "n_steps")
        self._warn_of_idle_options(g)

    def _learner(self, program: Program) -> Learner:
        return Replayed(program.g, program.update, program.targets)
