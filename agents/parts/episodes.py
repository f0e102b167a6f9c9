"""Holding transitions until their episode has ended."""

import symgraph as sg
import symgraph.tensor as T
from agents.parts.storage import Batch, allocate


class EpisodeWindow:
    """The newest `steps` steps of `n_envs` envs: enough to hold each episode until it ends."""

    def __init__(self, like: Batch, steps: int, n_envs: int, *, name: str = "episodes") -> None:
        self._n_envs = n_envs
        with sg.Scope(name):
            self._fields = allocate(like, steps * n_envs)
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
