"""Compiling Steps, and holding the values that they run on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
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
        mesh: Its devices, if it has several.

    Attributes:
        alone: Whether it runs one member. Data may then decide how many rounds a call runs, and
            the cost of a call's many small arrays is not shared.
        fellows: Those of all agents in its Team, whose Variables its Steps may also use.
    """

    alone = True
    fellows: Sequence[Any] = ()

    def __init__(self, width: float, device: Any, mesh: sg.Devices | None = None) -> None:
        self.mesh = mesh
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
        by_env: bool = False,
        early: bool = False,
        rare: bool = False,
    ) -> Compiled:
        """Compile a Step for all members. Its arguments are arrays, which it does not check.

        Each holds all members' envs along its `env_axes`; with None it is the same for all. The
        members' outputs come flat, and joined along their first axis. With `early`, XLA starts
        now, on another thread, and not at the first call. For `rare`, see `programs`.

        Each process gives its own envs alone. Outputs have those, if `by_env`, and else are whole.
        """
        step, axes = self.divided(inputs, step, env_axes, by_env), env_axes or [None] * len(inputs)
        function = sg.function(
            *inputs, outputs=step.outputs, updates=step.updates, programs=self.programs(rare=rare)
        )
        if self.is_spread:
            return lambda *args: function.unchecked(*map(self.from_all, args, axes))
        if early:
            function.prepare()
        return function.unchecked

    @property
    def is_spread(self) -> bool:
        """Whether other processes have some of its devices."""
        return self.mesh is not None and len(self.mesh.local) < len(self.mesh)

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

    def divided(self, inputs: Any, step: sg.Step, env_axes: Any, by_env: bool) -> sg.Step:
        """`step`, told where its inputs and outputs lie."""
        if (mesh := self.mesh) is None:
            return step
        pairs = zip(inputs, env_axes or (), strict=False)
        step = step.clone({x: sg.divided(x, mesh, axis) for x, axis in pairs if axis is not None})
        outputs = jax.tree.map(lambda x: sg.divided(x, mesh, 0 if by_env else None), step.outputs)
        return sg.Step(outputs, step.updates)

    def from_all(self, x: Any, axis: int | None) -> Any:
        """The argument of which each process gives its share along `axis`; with None, all of it."""
        assert self.mesh is not None
        return np.asarray(x) if axis is None else self.mesh.from_local(x, axis)
