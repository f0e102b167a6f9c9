"""A replay buffer, as graph state."""

import symgraph as sg
import symgraph.tensor as T
from agents.parts.counters import Counter
from agents.parts.frames import FrameRing
from agents.parts.storage import Batch, allocate, check_room, row_bytes

_LARGE = 1024  # an observation of this many bytes is worth storing only once


class Replay:
    """A ring of the newest `capacity` transitions, written in place.

    Args:
        like: For each field, a tensor with its dtype and the shape of a batch.
        capacity: The number of rows.
        n_envs: The envs whose rows come side by side, in time order.
        linked: Remember which rows follow each other, for `windows`.

    Attributes:
        size: How many rows are written.
    """

    def __init__(
        self,
        like: Batch,
        capacity: int,
        *,
        n_envs: int = 1,
        linked: bool = False,
        name: str = "replay",
    ) -> None:
        self.capacity, self._n_envs = capacity, n_envs
        self.check_room(like, capacity)
        stored, spans = _divided(like)
        if linked:  # the distance to the env's next row; negative if none came before this one
            stored["link"] = T.zeros(1, "int32")
        with sg.Scope(name):
            self._fields = allocate(stored, capacity)
            self._rings = {
                key: FrameRing(
                    like[key], span, FrameRing.slots_for(capacity, span), n_envs, name=key
                )
                for key, span in spans.items()
            }
            self._cursor = Counter("cursor", (2,))
            self._head, self.size = self._cursor
            with sg.Scope("running", reuse=True):
                self._stride = Counter("stride") if linked else None

    @staticmethod
    def check_room(like: Batch, capacity: int) -> None:
        """Refuse a buffer that is larger than the machine's memory."""
        stored, spans = _divided(like)
        needed = capacity * sum(map(row_bytes, stored.values()))
        needed += sum(
            row_bytes(like[key]) * FrameRing.slots_for(capacity, n) for key, n in spans.items()
        )
        check_room(needed, f"A buffer of {capacity:,} transitions (buffer_size)")

    def next_rows(self, count: int | T.Tensor) -> T.Tensor:
        """Where `add` would put `count` rows now."""
        return (self._head + T.arange(count)) % self.capacity

    def add(self, batch: Batch, *, n_envs: int | None = None) -> sg.Step:
        """The Step that stores a batch of at most `capacity` rows over the oldest ones."""
        count, n_envs = T.shape(next(iter(batch.values())))[0], n_envs or self._n_envs
        values = dict(batch)
        updates: dict[T.Variable, T.Tensor] = {}
        for key, ring in self._rings.items():
            frames = [batch[key][:, None], batch[f"next_{key}"][:, None]]
            stacked = [batch[f"memory.{key}"]] if f"memory.{key}" in batch else []
            step = ring.add(T.concatenate(stacked + frames, 1), n_envs)
            values[key] = step.outputs
            updates |= step.updates
        if self._stride is not None:
            follows = (T.arange(count) >= n_envs) | (self._stride == n_envs)
            values["link"], updates[self._stride] = (
                T.where(follows, n_envs, -n_envs),
                T.array(n_envs),
            )
        rows = self.next_rows(count)
        updates |= {x: T.index_update(x, rows, values[key]) for key, x in self._fields.items()}
        cursor = [(self._head + count) % self.capacity, T.minimum(self.size + count, self.capacity)]
        return sg.Step(updates=updates | {self._cursor: T.stack(cursor)})

    def interrupt(self) -> sg.Step:
        """The Step that says that the next rows do not continue the last ones."""
        return sg.Step(updates={} if self._stride is None else {self._stride: 0})

    def draw(self, count: int) -> T.Tensor:
        """`count` written rows, uniformly and with replacement."""
        return self.intact(T.random.randint((count,), 0, self.size))

    def intact(self, rows: T.Tensor) -> T.Tensor:
        """`rows`, with others of them in place of any whose frames were written over."""
        if not self._rings:
            return rows
        held = [ring.holds(self._take(key, rows)) for key, ring in self._rings.items()]
        good = T.stack(held).all(0)
        spare = T.nonzero(good, size=len(rows))[0][(~good).cumsum() % T.maximum(good.sum(), 1)]
        newest = (self._head - 1) % self.capacity
        return T.where(good, rows, T.where(good.any(), rows[spare], newest))

    def read(self, rows: T.Tensor) -> dict[str, T.Tensor]:
        """The transitions at these rows."""
        batch = {key: self._take(key, rows) for key in self._fields if key != "link"}
        for key, ring in self._rings.items():
            numbers = batch[key]
            batch[key], batch[f"next_{key}"] = ring.read(numbers[:, -2]), ring.read(numbers[:, -1])
            if numbers.shape[1] > 2:
                batch[f"memory.{key}"] = ring.read(numbers[:, :-2])
        return batch

    def sample(self, count: int) -> dict[str, T.Tensor]:
        """`count` transitions, drawn uniformly and with replacement."""
        return self.read(self.draw(count))

    def windows(self, rows: T.Tensor, length: int) -> tuple[T.Tensor, T.Tensor]:
        """For each row, `length` rows that follow in its env, and after which of them to cut.

        Both are in time order, with the windows side by side. A window is cut at the write head,
        and where the envs were restarted; the ends of episodes are for the reader to heed.
        """
        stride = abs(self._take("link", rows))[None]
        ahead = T.arange(length + 1)[:, None] * stride
        found = (rows[None] + ahead) % self.capacity
        newer = ((self._head - 1 - rows) % self.capacity)[None]
        follows = (ahead <= newer) & (self._take("link", found) == stride)
        return found[:-1].ravel(), ~follows[1:].ravel()

    def _take(self, key: str, rows: T.Tensor) -> T.Tensor:
        return T.take(self._fields[key], rows, axis=0, mode="clip")


def _divided(like: Batch) -> tuple[dict[str, T.Tensor], dict[str, int]]:
    """What a row holds; and for each large observation, how many frames its numbers stand for."""
    spans = {
        key: 2 + (like[f"memory.{key}"].shape[1] if f"memory.{key}" in like else 0)
        for key, x in like.items()
        if f"next_{key}" in like and row_bytes(x) >= _LARGE
    }
    shared = {prefix + key for key in spans for prefix in ("", "next_", "memory.")}
    stored = {key: x for key, x in like.items() if key not in shared}
    return stored | {key: T.zeros((1, span), "int32") for key, span in spans.items()}, spans
