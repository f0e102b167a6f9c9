"""The state of many members, and functions that run on all of them at once."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.parts.counters import Counter
from agents.runtime.core import Core


class Ensemble:
    """The Executor of a Population.

    The members are divided into groups of one size. A group's state is stacked, and one vectorised
    program runs it. The groups are spread over the devices, or on a CPU over its cores.
    """

    stacked = True

    def __init__(self, core: Core, seeds: Sequence[int]) -> None:
        self.seeds, self._core = seeds, core
        self._devices = core.devices
        lanes = len(core.devices)
        if core.loop_name == "host":  # Python is the limit there, so make the fewest calls
            lanes = 1
        elif lanes == 1 and core.devices[0].platform == "cpu":
            lanes = (
                len(os.sched_getaffinity(0))
                if hasattr(os, "sched_getaffinity")
                else os.cpu_count() or 1
            )
        self._size = -(-len(seeds) // lanes)
        self._groups: list[dict[str, Any]] = [{} for _ in range(0, len(seeds), self._size)]
        self._pool = ThreadPoolExecutor(lanes)

    def has(self, path: str, variable: T.Variable) -> bool:
        """Whether the members hold state of this name and shape."""
        stored = self._groups[0].get(path)
        return (
            stored is not None
            and stored.shape[not isinstance(variable, Counter) :] == variable.shape
        )

    def fill(self, variables: Mapping[str, T.Variable], prepare: Callable[[int], None]) -> None:
        """Take each member's values of `variables` after `prepare(member)` has set them."""
        for index, group in enumerate(self._groups):
            rows = []
            for i in range(index * self._size, (index + 1) * self._size):
                prepare(min(i, len(self.seeds) - 1))  # copies of the last member fill its group
                rows.append({path: variable.value for path, variable in variables.items()})
            for path, variable in variables.items():
                value = (
                    rows[0][path]
                    if isinstance(variable, Counter)
                    else np.stack([row.pop(path) for row in rows])
                )
                group[path] = jax.device_put(
                    value, self._devices[index % len(self._devices)], may_alias=False
                )

    def keep(self, paths: Mapping[str, object]) -> None:
        """Drop all other state."""
        self._groups = [
            {path: x for path, x in group.items() if path in paths} for group in self._groups
        ]

    def copy_out(self, member: int, variables: Mapping[str, T.Variable]) -> None:
        """Set `variables` to one member's values."""
        index, row = divmod(member, self._size)
        for path, variable in variables.items():
            stored = np.asarray(self._groups[index][path])
            variable.update(stored if isinstance(variable, Counter) else stored[row])

    def compile(
        self,
        inputs: Sequence[T.Tensor],
        step: sg.Step,
        *,
        env_axes: Sequence[int | None] | None = None,
    ) -> Callable[..., Any]:
        """See `Executor.compile`."""
        function = self._core.compile(inputs, step)
        writes, reads = (
            [v.path for v in variables] for variables in (function.writes, function.reads)
        )
        write_axes, read_axes = (
            [None if isinstance(v, Counter) else 0 for v in variables]
            for variables in (function.writes, function.reads)
        )
        axes = list(env_axes or [None] * len(inputs))
        vectorised = jax.vmap(
            function.pure, (write_axes, read_axes, axes), (write_axes, 0), axis_size=self._size
        )
        run = jax.jit(
            vectorised, donate_argnums=0, compiler_options=self._core.compiler_options or None
        )

        def call(*args: Any) -> Any:
            arrays = [np.asarray(x, like.dtype) for x, like in zip(args, inputs, strict=True)]
            arrays = [
                x if i is None else x.reshape(*x.shape[:i], self._size, -1, *x.shape[i + 1 :])
                for x, i in zip(arrays, axes, strict=True)
            ]

            def on(group: dict[str, Any]) -> Any:
                written, outputs = run(
                    [group[path] for path in writes], [group[path] for path in reads], arrays
                )
                group.update(zip(writes, written, strict=True))
                return jax.tree.map(np.asarray, outputs)

            found = (
                map(on, self._groups)
                if len(self._groups) == 1
                else self._pool.map(on, self._groups)
            )
            return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(self.seeds)], *found)

        return call
