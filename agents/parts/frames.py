"""Large observations in replay, each stored once."""

import symgraph as sg
import symgraph.tensor as T


class FrameRing:
    """A ring of frames, which rows of replay refer to by number.

    A row shows `span` frames: any stacked ones, `obs` and `next_obs`. A frame that equals its
    place in the env's row before keeps its number, and a blank one has the number 0. So a row
    adds one frame, and the first of an episode two.

    Args:
        like: A batch of frames.
        span: The frames of one row.
        slots: The frames that the ring holds.
        n_envs: The most envs whose rows come side by side.
    """

    def __init__(self, like: T.Tensor, span: int, slots: int, n_envs: int, *, name: str) -> None:
        self._span, self._slots = span, slots
        self._period = 2**30 // slots * slots  # numbers wrap here, in step with the slots
        shape = like.shape[1:]
        with sg.Scope("frames", reuse=True), sg.Scope(name):
            self._store = T.Variable(0, "store", False, (slots, *shape), like.dtype)
            self._written = T.Variable(0, "written", False)
        with sg.Scope("running", reuse=True), sg.Scope(name):
            self._frames = T.Variable(0, "frames", False, (n_envs, span - 1, *shape), like.dtype)
            self._numbers = T.Variable(0, "numbers", False, (n_envs, span - 1))

    @staticmethod
    def slots_for(rows: int, span: int) -> int:
        """Enough for `rows` rows, if episodes last 16 steps or the buffer is small."""
        return rows + max(rows // 16, span * min(rows, 1024))

    def add(self, frames: T.Tensor, n_envs: int) -> sg.Step:
        """The Step that stores `(rows, span, ...)` frames, and outputs their numbers."""
        span, steps = self._span, len(frames) // n_envs
        before = T.concatenate([self._frames[:n_envs], frames[:, 1:]])
        axes = tuple(range(2, frames.ndim))
        same = (frames[:, :-1] == before[:-n_envs]).all(axes)
        same = T.concatenate([same, T.zeros((len(frames), 1), bool)], 1)
        new = (~same & (frames != 0).any(axes)).ravel()
        count, total = new.cumsum(), new.sum()
        position = (self._written + count - 1) % self._period
        fresh = T.where(new, position + 1, 0).reshape(steps, n_envs, span)

        def link(last: T.Tensor, same: T.Tensor, fresh: T.Tensor) -> tuple[T.Tensor, T.Tensor]:
            numbers = T.where(same, T.pad(last, ((0, 0), (0, 1))), fresh)
            return numbers[:, 1:], numbers

        last, numbers = T.scan(link, self._numbers[:n_envs], [same.reshape(fresh.shape), fresh])
        slot = T.where(new & (count > total - self._slots), position % self._slots, self._slots)
        flat = frames.reshape(-1, *frames.shape[2:])
        return sg.Step(
            numbers.reshape(-1, span),
            {
                self._store: T.index_update(self._store, slot, flat),  # the last slot + 1 is none
                self._written: (self._written + total) % self._period,
                self._frames: T.index_update(self._frames, slice(n_envs), before[-n_envs:]),
                self._numbers: T.index_update(self._numbers, slice(n_envs), last),
            },
        )

    def read(self, numbers: T.Tensor) -> T.Tensor:
        """The frames with these numbers."""
        frames = T.take(self._store, (numbers - 1) % self._slots, axis=0, mode="clip")
        shown = (numbers > 0).reshape(*T.shape(numbers), *[1] * (self._store.ndim - 1))
        return T.where(shown, frames, T.zeros((), frames.dtype))

    def holds(self, numbers: T.Tensor) -> T.Tensor:
        """For each row of numbers, whether none of its frames was written over."""
        return ((numbers == 0) | ((self._written - numbers) % self._period < self._slots)).all(-1)
