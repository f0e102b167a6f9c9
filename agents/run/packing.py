"""Many small arrays as one, for the host loop.

Each array that goes into or out of a compiled call costs a few microseconds, and a small agent has
about forty. While the host loop runs, they travel as one.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jax import lax

import symgraph as sg
import symgraph.tensor as T

_LARGEST = 2**13  # above this many elements, copying an array out of the pack costs more
_bitcast: sg.Op[T.Tensor] = sg.Op(lax.bitcast_convert_type)


class Pack:
    """Holds the small Variables that some Steps use. Make it in a Graph on their device.

    Attributes:
        gather: The Step that copies the Variables into the pack.
        scatter: The Step that copies back those that the Steps write.
    """

    def __init__(self, steps: Sequence[sg.Step]) -> None:
        used = sg.ancestors(
            [(step.outputs, [*step.updates, *step.updates.values()]) for step in steps]
        )
        small = [
            v
            for v in used
            if isinstance(v, T.Variable) and v.dtype.itemsize == 4 and 0 < (v.size or 0) <= _LARGEST
        ]
        self._words = T.Variable(0, "pack", False, (sum(v.size or 0 for v in small),), "uint32")
        self._views: dict[Any, T.Tensor] = {}
        end = 0
        for v in small:
            start, end = end, end + (v.size or 0)
            self._views[v] = _bitcast(self._words[start:end], v.dtype).reshape(v.shape)
        self.gather = sg.Step(updates=self._holding(small) if small else {})
        self.scatter = sg.Step(
            updates={
                v: x for v, x in self._views.items() if any(v in step.updates for step in steps)
            }
        )

    def apply(self, step: sg.Step) -> sg.Step:
        """`step`, on the pack in place of the Variables in it."""
        step = step.clone(self._views)
        updates = {v: x for v, x in step.updates.items() if v not in self._views}
        if len(updates) < len(step.updates):
            updates |= self._holding(step.updates.get(v, view) for v, view in self._views.items())
        return sg.Step(step.outputs, updates)

    def _holding(self, values: Iterable[T.Tensor]) -> dict[T.Variable, T.Tensor]:
        return {self._words: T.concatenate([_bitcast(x, "uint32").ravel() for x in values])}


class Arrays:
    """A rollout as it goes into a compiled call: an array for each field.

    Attributes:
        inputs: What `encode`'s results are fed to.
        fields: The (time, env, ...) tensors in them.
    """

    def __init__(self, like: Sequence[T.Tensor]) -> None:
        self.inputs, self.fields = list(like), list(like)

    def encode(self, rows: list[Any]) -> list[np.ndarray]:
        """The arguments for `inputs`, from a tuple of fields for each step."""
        return [np.array(field) for field in zip(*rows, strict=True)]


class Records(Arrays):
    """The same as one array of bytes, with a record for each step."""

    def __init__(self, like: Sequence[T.Tensor]) -> None:
        self._dtype = np.dtype([(f"f{i}", x.dtype, x.shape[1:]) for i, x in enumerate(like)])
        self.inputs = [T.Placeholder((len(like[0]) * self._dtype.itemsize,), "uint8")]
        records, end = self.inputs[0].reshape(len(like[0]), -1), 0
        self.fields = []
        for i, x in enumerate(like):
            start, end = end, end + self._dtype[i].itemsize
            raw = records[:, start:end].reshape(*x.shape, x.dtype.itemsize)
            field = raw != 0 if x.dtype == bool else _bitcast(raw, x.dtype)
            self.fields.append(field.reshape(x.shape))

    def encode(self, rows: list[Any]) -> list[np.ndarray]:
        return [np.array(rows, self._dtype).view("uint8")]
