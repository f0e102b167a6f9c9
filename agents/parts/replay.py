"""Buffers of transitions, as graph state."""

import math
import os
from collections.abc import Mapping

import symgraph as sg
import symgraph.tensor as T
from agents.parts.counters import Counter

Batch = Mapping[str, T.Tensor]


def _storage(like: Batch, rows: int) -> dict[str, T.Variable]:
    needed = rows * sum(math.prod(x.shape[1:]) * x.dtype.itemsize for x in like.values())
    if needed > (memory := _memory()):
        raise ValueError(
            f"A buffer of {rows:,} transitions needs {needed / 2**30:,.1f} GiB, and this machine "
            f"has {memory / 2**30:,.1f} GiB. Make it smaller (buffer_size, for replay)."
        )
    with sg.Scope("fields"):
        return {
            name: T.Variable(0, name, False, (rows, *x.shape[1:]), x.dtype)
            for name, x in like.items()
        }


def _memory() -> float:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):
        return math.inf


class Replay:
    """A ring of the newest `capacity` transitions, written in place.

    Args:
        like: For each field, a tensor with its dtype and the shape of a batch.
        capacity: The number of rows.

    Attributes:
        fields: The storage.
        size: How many rows are written.
    """

    def __init__(self, like: Batch, capacity: int, *, name: str = "replay") -> None:
        self.capacity = capacity
        with sg.Scope(name):
            self.fields = _storage(like, capacity)
            self._cursor = Counter("cursor", (2,))
            self._head, self.size = self._cursor

    def add(self, batch: Batch) -> sg.Step:
        """The Step that stores a batch of at most `capacity` rows over the oldest ones."""
        count = T.shape(next(iter(batch.values())))[0]
        rows = (self._head + T.arange(count)) % self.capacity
        updates = {x: T.index_update(x, rows, batch[name]) for name, x in self.fields.items()}
        cursor = [(self._head + count) % self.capacity, T.minimum(self.size + count, self.capacity)]
        return sg.Step(updates=updates | {self._cursor: T.stack(cursor)})

    def sample(self, count: int) -> dict[str, T.Tensor]:
        """`count` written rows, drawn uniformly and with replacement."""
        rows = T.random.randint((count,), 0, self.size)
        return {name: T.take(x, rows, axis=0, mode="clip") for name, x in self.fields.items()}


class EpisodeWindow:
    """The newest `steps` steps of `n_envs` envs: enough to hold each episode until it ends."""

    def __init__(self, like: Batch, steps: int, n_envs: int, *, name: str = "episodes") -> None:
        self._n_envs = n_envs
        with sg.Scope(name):
            self._fields = _storage(like, steps * n_envs)
            self._waiting = T.Variable(False, "waiting", False, (steps, n_envs))

    def add(self, batch: Batch) -> sg.Step:
        """The Step that appends a batch, whose rows are in time order with the envs side by side.

        It outputs the window followed by the batch, and which of those rows are ready. Each row is
        ready exactly once: in the call that brings its episode's last step.
        """
        joined = {name: T.concatenate([x, batch[name]]) for name, x in self._fields.items()}
        ended = (joined["terminated"] | joined["truncated"]).reshape(-1, self._n_envs)
        kept = len(self._waiting)
        waiting = T.concatenate([self._waiting, T.ones((len(ended) - kept, self._n_envs), bool)])
        time = T.arange(len(ended))[:, None]
        complete = time <= T.where(ended, time, -1).max(0, keepdims=True)
        updates = {x: joined[name][-len(x) :] for name, x in self._fields.items()}
        updates[self._waiting] = (waiting & ~complete)[-kept:]
        return sg.Step((joined, (waiting & complete).ravel()), updates)

    def abandon(self) -> sg.Step:
        """The Step that forgets the episodes under way, for when their envs restart."""
        return sg.Step(updates={self._waiting: False})
