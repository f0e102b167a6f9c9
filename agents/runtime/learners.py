"""How a round of transitions becomes updates: by epochs, by whole episodes, or through replay."""

import symgraph as sg
import symgraph.tensor as T
from agents.parts.counters import Clock, every
from agents.parts.replay import EpisodeWindow, Replay
from agents.runtime.config import OffPolicyConfig
from agents.runtime.markers import Targets
from agents.runtime.update import Batch, Update


class Learner:
    """Batches have their rows in time order, with the envs side by side.

    Attributes:
        n_steps: The steps of each env in a round.
        warming_up: Whether the loops should act at random.
        replay: The replay buffer, if there is one.
    """

    n_steps: int
    warming_up: T.Tensor | bool = False
    replay: Replay | None = None

    def train(self, batch: Batch) -> sg.Step:
        """What `agent.train` does."""
        raise NotImplementedError

    def round(self, batch: Batch) -> sg.Step:
        """What the loops do after collecting `batch` and advancing the clock."""
        return self.train(batch)

    def restart(self) -> sg.Step:
        """What the loops do when they reset the envs."""
        return sg.Step()


class Epochs(Learner):
    """Several passes over the rollout, in shuffled minibatches of which the last may be smaller."""

    def __init__(self, update: Update, n_steps: int, n_epochs: int, batch_size: int | None) -> None:
        self.n_steps = n_steps
        self._update, self._n_epochs, self._batch_size = update, n_epochs, batch_size
        self._rows = update.fields["reward"]
        with sg.Scope("minibatches"):
            self._order = T.random.permutation(T.shape(self._rows)[0])

    def train(self, batch: Batch) -> sg.Step:
        update, rows = self._update, len(batch["reward"])
        size = min(self._batch_size or rows, rows)
        columns = update.columns(batch)
        if size == rows:
            epoch, given = update.on_rows(columns, lambda x: x)
        else:
            index, order = T.Placeholder((size,), "int32"), T.Placeholder((rows,), "int32")
            step, given = update.on_rows(columns, lambda x: T.take(x, index, axis=0, mode="clip"))
            whole = rows - rows % size
            epoch = step.repeat(over={index: order[:whole].reshape(-1, size)}, until=update.stopped)
            if whole < rows:
                epoch = epoch.then(step.clone({index: order[whole:]}))
            epoch = epoch.clone({order: self._order.clone({self._rows: batch["reward"]})})
        step = epoch.repeat(self._n_epochs, until=update.stopped) if self._n_epochs > 1 else epoch
        return _afresh(update, step.clone(given))


class Episodes(Learner):
    """One update on the episodes that ended in this round, whenever they began."""

    def __init__(self, update: Update, n_steps: int, n_envs: int, limit: int | None) -> None:
        if limit is None:
            raise ValueError(
                "Learning from whole episodes needs a time limit, and this env has none. Pass "
                "max_episode_steps."
            )
        self.n_steps = n_steps
        self._update = update
        self._window = EpisodeWindow(update.fields, limit, n_envs)

    def train(self, batch: Batch) -> sg.Step:
        stored = self._window.add(batch)
        joined, ready = stored.outputs
        count, position = T.maximum(ready.sum(), 1), T.arange(len(ready))
        # The shape must not vary, so the ready rows repeat to fill it; the repeats have weight 0.
        index = T.nonzero(ready, size=len(ready))[0][position % count]
        held = (
            T.Placeholder(ready.shape, "int32"),
            T.Placeholder(ready.shape),
            T.Placeholder((), bool),
        )
        step, given = self._update.on_rows(
            self._update.columns(joined), lambda x: x[held[0]], held[1]
        )
        values = index, (position < count) * len(ready) / count, ready.any()
        step = step.when(held[2]).clone(given | dict(zip(held, values, strict=True)))
        return _afresh(self._update, sg.Step(updates=stored.updates | step.updates))

    def restart(self) -> sg.Step:
        return self._window.abandon()


class Replayed(Learner):
    """Updates on uniform samples of a replay buffer, with target updates.

    `sync_every` is the env steps between target updates; None for one after each update.
    """

    def __init__(
        self,
        update: Update,
        targets: Targets,
        clock: Clock,
        config: OffPolicyConfig,
        tau: T.Tensor,
        sync_every: int | None,
    ) -> None:
        self.n_steps = config.train_freq
        rows = config.train_freq * config.n_envs
        if config.buffer_size < rows:
            raise ValueError(
                f"buffer_size must hold at least one round: train_freq * n_envs = {rows}."
            )
        self._update = update
        self.replay: Replay = Replay(update.fields, config.buffer_size)
        self.warming_up = ~clock.past(config.learning_starts - 1)
        with sg.Scope("replay", reuse=True):
            step = self.train(self.replay.sample(config.batch_size))
        self._sync = sg.Step()
        if sync_every is None:
            step = step.then(targets.move(tau))
        elif targets.twins:
            with sg.Scope("target", reuse=True):
                tick, due = every(sync_every, rows), T.Placeholder((), "int32")
            # The network stood still during the round, so several updates merge into one.
            move = targets.move(T.where(due > 1, 1 - (1 - tau) ** due, tau)).when(due)
            self._sync = tick.then(move, feed={due: tick.outputs})
        count = rows if config.gradient_steps < 0 else config.gradient_steps
        self._learn = step.repeat(T.where(clock.past(config.learning_starts), count, 0))

    def train(self, batch: Batch) -> sg.Step:
        step, given = self._update.on_rows(self._update.columns(batch), lambda x: x)
        return _afresh(self._update, step.clone(given))

    def round(self, batch: Batch) -> sg.Step:
        return self.replay.add(batch).then(self._sync).then(self._learn)


def _afresh(update: Update, step: sg.Step) -> sg.Step:
    """`step`, after taking back an earlier batch's early stop."""
    return step if update.stopped is None else sg.Step(updates={update.stopped: False}).then(step)
