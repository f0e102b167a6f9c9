"""Compiling Steps, and holding the values that they run on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.run.devices import compiler_options

Compiled = Callable[..., list[np.ndarray]]


class Executor:
    """That of one member, whose values are those of the graph's Variables.

    An executor of several keeps their values itself. The Variables then show one at a time.

    Args:
        width, device: Those of the agent, which decide XLA's settings.

    Attributes:
        alone: Whether it runs one member. Data may then decide how many rounds a call runs, and
            the cost of a call's many small arrays is not shared.
        fellows: Those of all agents in its Team, whose Variables its Steps may also use.
    """

    alone = True
    fellows: Sequence[Any] = ()

    def __init__(self, width: float, device: Any) -> None:
        self._programs = sg.Programs(compiler_options=compiler_options(width, device))
        self._rare = sg.Programs(compiler_options=compiler_options(width, device, rare=True))

    @property
    def compilations(self) -> int:
        """How many programs it has needed."""
        return len(self._programs) + len(self._rare)

    def programs(self, *, rare: bool) -> sg.Programs:
        """What compiles its Steps. For `rare`, see `compiler_options`."""
        return self._rare if rare else self._programs

    def function(
        self, inputs: Collection[T.Tensor], step: sg.Step, *, debug: bool = False
    ) -> sg.Function:
        """Compile a Step for the member that the Variables show."""
        how: dict[str, Any] = {"debug": True} if debug else {"programs": self._programs}
        return sg.function(*inputs, outputs=step.outputs, updates=step.updates, **how)

    def compile(
        self,
        inputs: Sequence[T.Tensor],
        step: sg.Step,
        *,
        env_axes: Sequence[int | None] | None = None,
        early: bool = False,
        rare: bool = False,
    ) -> Compiled:
        """Compile a Step for all members. Its arguments are arrays, which it does not check.

        Each holds all members' envs along its `env_axes`; with None it is the same for all. The
        members' outputs come flat, and joined along their first axis. With `early`, XLA starts
        now, on another thread, and not at the first call. For `rare`, see `programs`.
        """
        function = sg.function(
            *inputs, outputs=step.outputs, updates=step.updates, programs=self.programs(rare=rare)
        )
        if early:
            function.prepare()
        return function.unchecked

    def show(self, member: int, variables: Collection[T.Variable]) -> None:
        """Set these Variables to one member's values."""

    def take(self, variables: Collection[T.Variable], prepare: Callable[[int], None]) -> None:
        """Give each member the values that these Variables have after `prepare(member)`."""
        prepare(0)

    def follow(
        self, variables: Mapping[str, T.Variable], restarted: Collection[T.Variable]
    ) -> list[T.Variable]:
        """Take these, by path, as the state from now on. Returns those that need values."""
        return []
