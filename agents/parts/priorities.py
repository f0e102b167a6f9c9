"""Sampling in proportion to priorities."""

import symgraph as sg
import symgraph.tensor as T

_FAN = 16


class Priorities:
    """A sum tree over `capacity` rows, so that drawing and setting cost O(log capacity).

    Rows start at 0, and one at 0 is never drawn.

    Attributes:
        largest: The running maximum of all priorities, which starts at 1.
    """

    def __init__(self, capacity: int, *, name: str = "priorities") -> None:
        self._levels: list[T.Variable] = []  # the leaves first; each row sums to an entry above
        with sg.Scope(name):
            while not self._levels or capacity > 1:
                capacity = -(-capacity // _FAN)
                self._levels.append(T.Variable(0.0, "sums", False, (capacity, _FAN)))
            self.largest = T.Variable(1.0, "largest", False)

    def __getitem__(self, rows: T.Tensor) -> T.Tensor:
        return self._levels[0][rows // _FAN, rows % _FAN]

    def set(self, rows: T.Tensor, values: T.Tensor) -> sg.Step:
        """The Step that gives `rows` these priorities, or the least above 0."""
        values = T.broadcast_to(T.maximum(values, 1e-30), T.shape(rows))
        updates = {self.largest: T.maximum(self.largest, values.max())}
        for level in self._levels:
            # Parents are summed anew, so neither repeated rows nor rounding can make them drift.
            updates[level] = T.index_update(level, (rows // _FAN, rows % _FAN), values)
            rows = rows // _FAN
            values = updates[level][rows].sum(-1)
        return sg.Step(updates=updates)

    def draw(self, count: int) -> T.Tensor:
        """`count` rows, each with a probability in proportion to its priority."""
        rows = T.zeros(count, "int32")
        for level in reversed(self._levels):
            rows = rows * _FAN + T.random.categorical(T.log(level[rows]))
        return rows

    def weights(self, rows: T.Tensor, beta: T.Tensor | float) -> T.Tensor:
        """The importance weights (N P)^−β of drawn rows, over the largest among them."""
        return (self[rows].min() / self[rows]) ** beta
