"""What all loops have in common: how they are run, and what they report."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from agents.envs.host import read_info
from agents.learn.program import Program

MOST_STRETCHES = 24


class DivergenceError(FloatingPointError):
    """A loss or a weight is no longer finite."""


class Means(dict[str, tuple[float, float]]):
    """For each metric, a sum and how many values it is of."""

    def add(self, sums: Mapping[str, tuple[float, float]]) -> None:
        """Take in more values."""
        for name, (total, count) in sums.items():
            earlier, counted = self.get(name, (0.0, 0))
            self[name] = earlier + total, counted + count

    def result(self) -> dict[str, float]:
        """The means of the metrics that have any value."""
        return {name: total / count for name, (total, count) in self.items() if count}


@dataclass
class Tally:
    """What one member did in some rounds.

    Attributes:
        of_episodes, of_updates: The metrics of those.
        broken: The first loss or weight that is not finite, if any is not.
    """

    steps: int = 0
    episodes: int = 0
    updates: int = 0
    of_episodes: Means = field(default_factory=Means)
    of_updates: Means = field(default_factory=Means)
    broken: str | None = None

    def add(self, other: Tally) -> None:
        """Take in later rounds."""
        self.steps += other.steps
        self.episodes += other.episodes
        self.updates += other.updates
        self.of_episodes.add(other.of_episodes)
        self.of_updates.add(other.of_updates)

    def add_updates(self, program: Program, totals: np.ndarray, finite: np.ndarray | None) -> None:
        """Take in the outputs of `program.report`."""
        self.updates, sums = program.sums(totals)
        self.of_updates.update(sums)
        broken = [name for name in program.update.losses if not math.isfinite(sums[name][0])]
        if finite is not None and not finite.all():
            broken.append(program.update.params[finite.argmin()].path)
        self.broken = broken[0] if broken else None


class Report(NamedTuple):
    """What one stretch of rounds brought.

    Attributes:
        steps: How far it took the run.
        episodes: How many ended in each member's envs; or in the one env that all share.
        tallies: One for each member.
        error: What ended it early. The members' state is whole all the same.
    """

    steps: int
    episodes: list[int]
    tallies: list[Tally]
    error: BaseException | None = None


class Loop(Protocol):
    """Collects transitions and learns from them, a round at a time."""

    @property
    def round_steps(self) -> int:
        """How far a round takes the run."""

    def run(
        self, plan: list[int], episodes: np.ndarray | None, stop: Callable[[], bool]
    ) -> list[Report]:
        """Run the rounds of at least the plan's first stretch, with a Report for each that ran.

        A stretch may end early, and does so at the latest once all of `episodes` have ended. A
        loop that can be stopped between rounds asks `stop`.
        """

    def close(self) -> None:
        """Release the envs. A later run starts new episodes."""


def logged(info: dict[str, Any], keys: tuple[str, ...], env: str) -> dict[str, tuple[float, int]]:
    """Those of `keys` that an episode's last `info` has, for `Means.add`."""
    return {key: (float(read_info(info, key, (), env)), 1) for key in keys if key in info}
