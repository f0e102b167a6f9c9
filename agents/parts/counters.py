"""Counting steps in the graph, exactly and without a limit."""

from typing import Any

import symgraph as sg
import symgraph.tensor as T

_WORD = 2**30


class Counter(T.Variable):
    """An integer that depends on the number of steps alone, never on data or on the seed.

    The members of a Population share one, so that a condition on it is a real branch.
    """

    def __init__(self, name: str, shape: tuple[int, ...] = ()) -> None:
        super().__init__(0, name, False, shape, "int32")


class Clock:
    """The number of env steps so far, in two words so that it passes 2³¹.

    Attributes:
        steps: The count as a float.
        progress: The share of `total` that has passed; 0 while `total` is 0.
    """

    def __init__(self) -> None:
        with sg.Scope("clock"):
            self._words = Counter("steps", (2,))
            self.total = T.Variable(0.0, "total", False)
            self.steps = self._words[0] * float(_WORD) + self._words[1]
            self.progress = T.where(self.total > 0, self.steps / T.maximum(self.total, 1), 0)

    @property
    def count(self) -> int:
        """The count, exactly."""
        high, low = self._words.value.tolist()
        return high * _WORD + low

    def set(self, steps: int) -> None:
        """Move the count."""
        self._words.update(divmod(steps, _WORD))

    def advance(self, steps: int) -> sg.Step:
        """The Step that adds to the count."""
        low = self._words[1] + steps
        return sg.Step(updates={self._words: T.stack([self._words[0] + low // _WORD, low % _WORD])})

    def past(self, steps: int) -> T.Tensor:
        """Whether the count is above `steps`."""
        (high, low), (our_high, our_low) = divmod(steps, _WORD), self._words
        return (our_high > high) | ((our_high == high) & (our_low > low))


def every(period: int, elapsed: Any = 1, *, name: str = "phase") -> sg.Step:
    """A Step that lets `elapsed` ticks pass, and outputs how many periods ended in them."""
    phase = Counter(name)
    return sg.Step((phase + elapsed) // period, {phase: (phase + elapsed) % period})
