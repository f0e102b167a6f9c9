"""The Variables of a replay buffer, and how they are saved and given another size."""

from collections.abc import Collection
from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.parts.frames import FrameRing
from agents.parts.state import Arrays, Keeper, Lifetime, Owned


class Rows(Keeper):
    """A ring of rows. Make it in the buffer's Scope.

    Attributes:
        cursor: Where the next row goes, and how many are written.
        columns: The Variables with an entry for each row.
        frames: For each column of frame numbers, the frames.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.cursor = Owned(
            0, "cursor", (2,), "int32", lifetime=Lifetime.REPLAY, keeper=self, shared=True
        )
        self.columns: dict[str, Owned] = {}
        self.frames: dict[str, FrameRing] = {}

    def add_column(self, name: str, shape: tuple[int, ...], dtype: Any) -> Owned:
        """A new column of zeros."""
        if name in self.columns:
            raise ValueError(f"Replay has a column {name!r} already.")
        with sg.Scope("fields", reuse=True):
            self.columns[name] = Owned(
                0, name, (self.capacity, *shape), dtype, lifetime=Lifetime.REPLAY
            )
        return self.columns[name]

    def share(self, names: Collection[str]) -> None:
        """Say that these columns, and all frames, are the same whatever the seed."""
        frames = [x for ring in self.frames.values() for x in (*ring.lasting, *ring.running)]
        for variable in (*(x for name, x in self.columns.items() if name in names), *frames):
            variable.shared = True

    def trim(self, arrays: Arrays) -> dict[str, np.ndarray]:
        size = arrays[self.cursor.path][1]
        found = {x.path: arrays[x.path][:size] for x in self.columns.values()}
        for ring in self.frames.values():
            found |= ring.trim(arrays)
        return found

    def in_pieces(self) -> list[str]:
        return [ring.lasting[0].path for ring in self.frames.values()]

    def resize(self, saved: Arrays) -> Arrays:
        if (order := self.survivors(saved)) is None:
            return {}
        found = {x.path: saved[x.path] for x in self.columns.values()}
        for name, ring in self.frames.items():
            path = self.columns[name].path
            found[path], frames = ring.resize(saved, found[path])
            found |= frames
        for x in self.columns.values():
            rows, found[x.path] = found[x.path], np.zeros(x.shape, found[x.path].dtype)
            np.take(rows, order, 0, out=found[x.path][: len(order)], mode="clip")
        head, size = saved[self.cursor.path].tolist()
        head = head if len(order) == size == self.capacity else len(order)
        return found | {self.cursor.path: np.array([head % self.capacity, len(order)], "int32")}

    def survivors(self, saved: Arrays) -> np.ndarray | None:
        """For each row here, the saved row that it takes: the newest that are still whole.

        It is None if `saved` are the arrays of a buffer with other columns.
        """
        columns, rings = self.columns.values(), self.frames.values()
        variables = [self.cursor, *columns, *(x for ring in rings for x in ring.lasting)]
        if any(x.path not in saved or saved[x.path].shape[1:] != x.shape[1:] for x in variables):
            return None
        cursor = saved[self.cursor.path]
        head, size = cursor.tolist() if cursor.shape == (2,) else (-1, -1)
        for x in columns:
            if not 0 <= head <= size or saved[x.path].shape[:1] < (size,):
                raise ValueError(f"{x.path} and {self.cursor.path} differ on the number of rows.")
        order = np.roll(np.arange(size), -head)
        for name, ring in self.frames.items():
            lost = ring.loses(saved, saved[self.columns[name].path])[order]
            order = order[np.flatnonzero(lost).max(initial=-1) + 1 :]
        # Rows stay in their places if they can, so that a run goes on exactly.
        return np.arange(size) if len(order) == size == self.capacity else order[-self.capacity :]


def substitutes(good: T.Tensor) -> T.Tensor:
    """For each place its own index if it is good or none is, and else that of a good one."""
    spare = T.nonzero(good, size=len(good))[0][(~good).cumsum() % T.maximum(good.sum(), 1)]
    return T.where(good | ~good.any(), T.arange(len(good)), spare)
