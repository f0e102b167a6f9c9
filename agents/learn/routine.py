"""The Steps that a Learner comes to for one agent."""

from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.learn.update import Update
from agents.parts import Replay
from agents.parts.fields import Batch


class Routine:
    """Batches have their rows in time order, with the envs side by side.

    Attributes:
        n_steps: The steps of each env in a round.
        warming_up: Whether the loops should act at random.
        replay: The buffer, if there is one.
        tensors: What it computes with, beside the Update's.
    """

    warming_up: T.Tensor | bool = False
    replay: Replay | None = None
    tensors: tuple[object, ...] = ()

    def __init__(self, update: Update, n_steps: int, n_envs: int) -> None:
        self.update, self.n_steps, self.n_envs = update, n_steps, n_envs

    def lanes(self, rows: Any) -> Any:
        """The sequences that lie side by side in a user's batch of this many rows."""
        return self.n_envs

    def train(self, batch: Batch) -> sg.Step:
        """What `agent.train` does."""
        raise NotImplementedError

    def round(self, batch: Batch) -> sg.Step:
        """What the loops do after collecting `batch` and advancing the clock."""
        return self.train(batch)

    def restart(self) -> sg.Step:
        """What the loops do when they reset the envs."""
        return sg.Step()

    def buffer(self) -> Replay:
        """`replay`, for a call that makes no sense without it. The methods below need it too."""
        if self.replay is None:
            raise ValueError("This agent's learner has no replay.")
        return self.replay

    def store(self, batch: Batch) -> sg.Step:
        """Put recorded transitions, of one env, into replay."""
        raise NotImplementedError

    def replayed(self) -> sg.Step:
        """One update from replay, and its share of the target updates, for when no env steps."""
        raise NotImplementedError
