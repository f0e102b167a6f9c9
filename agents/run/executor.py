"""Compiling Steps, and holding the values that they run on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.run.packing import Arrays, Pack, Records

Compiled = Callable[..., list[np.ndarray]]


class Executor:
    """That of one member, whose values are those of the graph's Variables.

    An executor of several keeps their values itself. The Variables then show one at a time.
    """

    def __init__(self, compiler_options: Mapping[str, Any]) -> None:
        self.compiler_options = dict(compiler_options)
        self._functions: list[sg.Function] = []
        self._released = 0

    @property
    def compilations(self) -> int:
        """How many programs were traced so far."""
        return self._released + sum(x.compilations for x in self._functions)

    def function(
        self, inputs: Collection[T.Tensor], step: sg.Step, *, debug: bool = False
    ) -> sg.Function:
        """Compile a Step for the member that the Variables show."""
        how: dict[str, Any] = {"debug": debug, "compiler_options": self.compiler_options}
        self._functions.append(
            sg.function(*inputs, outputs=step.outputs, updates=step.updates, **how)
        )
        return self._functions[-1]

    def release(self, *functions: sg.Function) -> None:
        """Let go of these functions, or of all, and so of the Variables that only they hold."""
        gone = functions or self._functions
        self._released += sum(x.compilations for x in gone)
        self._functions = [x for x in self._functions if x not in gone]

    def compile(
        self,
        inputs: Sequence[T.Tensor],
        step: sg.Step,
        *,
        env_axes: Sequence[int | None] | None = None,
    ) -> Compiled:
        """Compile a Step for all members. Its arguments are arrays, which it does not check.

        Each holds all members' envs along its `env_axes`; with None it is the same for all. The
        members' outputs come flat, and joined along their first axis.
        """
        return self.function(inputs, step).unchecked

    def can_branch(self) -> bool:
        """Whether data may decide how many rounds a call runs."""
        return True

    def packed(self, steps: Sequence[sg.Step], rollout: Sequence[T.Tensor]) -> tuple[Pack, Arrays]:
        """The cheapest way for these Steps' state, and for a rollout, to enter many small calls."""
        return Pack(steps), Records(rollout)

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
