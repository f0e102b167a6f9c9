"""What the two loops have in common."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

import symgraph as sg
import symgraph.tensor as T

MOST_STRETCHES = 24


class Report(NamedTuple):
    """What some rounds brought. Each array has a row per member; a lone agent is one member."""

    rounds: int
    episodes: np.ndarray  # count, sum of returns, sum of lengths; count and sum of each logged key
    totals: np.ndarray
    finite: np.ndarray


class Executor(Protocol):
    """Compiles Steps for a lone agent, or for all members of a Population at once.

    Attributes:
        seeds: The members' seeds.
        stacked: Whether the outputs of compiled functions have a leading axis of members.
    """

    seeds: Sequence[int]
    stacked: bool

    def compile(
        self,
        inputs: Sequence[T.Tensor],
        step: sg.Step,
        *,
        env_axes: Sequence[int | None] | None = None,
    ) -> Callable[..., Any]:
        """Each argument holds all members' envs along its `env_axes`; with None it is shared."""


class Loop(Protocol):
    """Collects rollouts and learns from them."""

    def run(self, plan: list[int], episodes: int | None, stop: Callable[[], bool]) -> list[Report]:
        """Run the rounds of at least the plan's first stretch, with a Report for each that ran.

        One ends early if `episodes` episodes end first, or if `stop` asks for it.
        """

    def close(self) -> None:
        """Release the envs. A later run restarts them."""


def by_member(executor: Executor, *arrays: np.ndarray) -> list[np.ndarray]:
    """Outputs with a leading axis of members, also for a lone agent."""
    return [x if executor.stacked else x[None] for x in arrays]
