"""Many seeds, or many settings, of one algorithm in one vectorised program."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

import symgraph.tensor as T
from agents.parts.counters import Counter
from agents.parts.schedules import Schedule
from agents.runtime.agent import Agent
from agents.runtime.declaration import Declaration
from agents.runtime.ensemble import Ensemble
from agents.runtime.evaluation import Evaluation
from agents.runtime.history import History
from agents.runtime.options import describe
from agents.runtime.training import Record, count, train

_Agent = TypeVar("_Agent", bound=Agent)


class Population(Generic[_Agent]):
    """Agents that train together. Member i starts as `algorithm(env, seeds[i], **options)` does.

    A float option may be a list with one value per member, at no further compilation. A member
    that diverges is set aside with a warning, and the others go on.

    Attributes:
        seeds: The members' seeds.
        loop, device: As for an agent.
    """

    def __init__(
        self, algorithm: type[_Agent], env: Any, seeds: Iterable[int], **options: Any
    ) -> None:
        if not isinstance(seeds, Iterable) or not (seeds := list(seeds)):
            raise ValueError("seeds must list at least one seed, as range(8) does.")
        self.seeds = [count("A seed", seed, least=0) for seed in seeds]
        floats = {
            name for name, about in describe(algorithm.Config).items() if about.kinds[0] is float
        }
        varied = {
            name: list(x)
            for name, x in options.items()
            if name in floats and isinstance(x, list | tuple | np.ndarray)
        }
        for name, values in varied.items():
            if len(values) != len(self.seeds):
                raise ValueError(f"{name} has {len(values)} values for {len(self.seeds)} seeds.")
        self._template = algorithm(
            env, self.seeds[0], **options | {name: x[0] for name, x in varied.items()}
        )
        self._core = self._template._core
        if self._core.source.instance is not None:
            raise ValueError(
                "Each member needs envs of its own, so pass an id or a function, not an instance."
            )
        self._configs = [
            dataclasses.replace(self._template.config, **{name: x[i] for name, x in varied.items()})
            for i in range(len(self.seeds))
        ]
        for name in varied:
            if len({_form(getattr(config, name)) for config in self._configs}) > 1:
                raise ValueError(
                    f"The members' {name} must be all numbers, or all schedules of one kind."
                )
        self.loop, self.device = self._template.loop, self._template.device
        self._core.executor = self._ensemble = Ensemble(self._core, self.seeds)
        self._records = [Record() for _ in self.seeds]
        self._complete()

    @property
    def steps(self) -> int:
        """The env steps of each member so far."""
        self._ensemble.copy_out(0, self._counters)
        return self._core.steps

    @property
    def compilations(self) -> int:
        """How many programs were traced for it."""
        return self._template.compilations

    @property
    def histories(self) -> list[History]:
        """Each member's metrics."""
        return [record.history for record in self._records]

    @property
    def diverged(self) -> dict[int, str]:
        """For each member that has diverged, by index, what was not finite."""
        return {i: record.diverged for i, record in enumerate(self._records) if record.diverged}

    def fit(
        self,
        steps: int | None = None,
        *,
        progress: bool = True,
        callback: Callable[[Any, list[dict[str, float]]], Any] | None = None,
        log_every: int | None = None,
    ) -> list[History]:
        """Train each member for `steps`, as `Agent.fit` does, and return their histories.

        `callback(population, rows)` gets a row of metrics for each member.
        """
        self._ensemble.copy_out(0, self._counters)
        known, total = self.diverged, self._core.total_steps
        goal = self._core.plan(steps, None, log_every)
        goal.attended = callback is not None
        if total != self._core.total_steps:
            clock = self._core.g._clock.total
            self._ensemble.fill({clock.path: clock}, lambda _: None)
        train(
            self._core,
            goal,
            self._records,
            lambda rows: callback and callback(self, rows),
            progress=progress,
        )
        for i in self.diverged.keys() - known.keys():
            warnings.warn(
                f"Member {i} (seed {self.seeds[i]}) diverged: {self.diverged[i]}.", stacklevel=2
            )
        return self.histories

    def evaluate(
        self, episodes: int = 100, env: Any = None, seed: int = 0, deterministic: bool = True
    ) -> list[Evaluation]:
        """Each member's `Agent.evaluate`. That of a diverged member has the return NaN."""
        state = {
            path: v
            for path, v in self._template.graph.state.items()
            if not path.startswith("/replay/")
        }
        found = []
        for i, record in enumerate(self._records):
            self._ensemble.copy_out(i, state)
            lost = Evaluation(np.array([np.nan]), np.array([0]))
            found.append(
                lost
                if record.diverged
                else self._template.evaluate(episodes, env, seed, deterministic)
            )
        return found

    @contextlib.contextmanager
    def edit(self) -> Iterator[Declaration]:
        """Edit all members, as `Agent.edit` edits one. New Variables follow each member's seed."""
        self._ensemble.copy_out(0, self._counters)
        try:
            with self._template.edit() as g:
                yield g
        finally:
            self._complete()

    def close(self) -> None:
        """Close the envs and workers that it started."""
        self._template.close()

    def __len__(self) -> int:
        return len(self.seeds)

    def __iter__(self) -> Iterator[_Agent]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: int) -> _Agent:
        """A copy of one member as it is now: an ordinary agent."""
        i = range(len(self))[index]
        agent = copy.deepcopy(self._template)
        agent.seed, agent.config = self.seeds[i], self._configs[i]
        agent._core.become(self.seeds[i], self._configs[i])
        self._ensemble.copy_out(i, agent.graph.state)
        agent._forget()
        agent._record = copy.deepcopy(self._records[i])
        return agent

    def _complete(self) -> None:
        """Give the members whatever state they do not have yet, as their seeds would."""
        state = self._template.graph.state
        self._counters: dict[str, T.Variable] = {
            path: v for path, v in state.items() if isinstance(v, Counter)
        }
        self._ensemble.keep(state)
        held = {path: v for path, v in state.items() if self._ensemble.has(path, v)}
        lacking = {path: v for path, v in state.items() if path not in held}

        def prepare(member: int) -> None:
            self._core.become(self.seeds[member], self._configs[member])
            if held:  # a new Variable may start from trained ones, as a target copy does
                self._ensemble.copy_out(member, held)
                for variable in lacking.values():
                    variable.reset()

        if lacking:
            self._ensemble.fill(lacking, prepare)


def _form(value: Any) -> Any:
    """What must agree between members for one graph to serve them all."""
    return value.form() if isinstance(value, Schedule) else type(value)
