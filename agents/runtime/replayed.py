"""How an off-policy agent's round of transitions becomes updates: through replay."""

from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.parts import Priorities, Replay
from agents.parts.counters import every
from agents.runtime.declaration import Declaration
from agents.runtime.learners import Learner, afresh
from agents.runtime.markers import Targets
from agents.runtime.update import Batch, Columns, Update


class Replayed(Learner):
    """Updates on samples of a replay buffer, with target updates.

    Attributes:
        replay: The buffer.
        offline: One update and its share of the target updates, for when no env steps.
    """

    def __init__(self, g: Declaration, update: Update, targets: Targets) -> None:
        config: Any = g._config
        self._g, self._update, self.n_steps = g, update, config.train_freq
        rows = config.train_freq * config.n_envs
        if config.buffer_size < rows:
            raise ValueError(
                f"buffer_size must hold at least one round: train_freq * n_envs = {rows}."
            )
        self.replay = Replay(
            update.fields, config.buffer_size, n_envs=config.n_envs, linked=config.window > 1
        )
        with sg.Scope("replay", reuse=True):
            self._priorities = Priorities(config.buffer_size) if config.prioritized else None
            step = self._on_a_sample(config.batch_size, config.window)
        tau, elapsed, sync = g.option("tau"), T.Placeholder((), "int32"), sg.Step()
        if (interval := getattr(config, "target_update_interval", None)) is None:
            move = targets.move(tau)
            step = step.then(move if update.waiting is None else move.when(~update.waiting))
        elif targets.twins:
            with sg.Scope("target", reuse=True):
                tick, due = every(interval, elapsed), T.Placeholder((), "int32")
            # The network stood still during the round, so several updates merge into one.
            move = targets.move(T.where(due > 1, 1 - (1 - tau) ** due, tau)).when(due)
            sync = tick.then(move, feed={due: tick.outputs})
        count = rows if config.gradient_steps < 0 else config.gradient_steps
        if isinstance(start := config.learning_starts, int):
            self.warming_up, learning = ~g._clock.past(start - 1), g._clock.past(start)
        else:
            learning = self.replay.size >= min(
                config.batch_size if start == "ready" else 2**30, config.buffer_size
            )
            self.warming_up = ~learning
        learn = step.repeat(T.where(learning, count, 0))
        self._learn = sync.clone({elapsed: rows}).then(learn)
        self.offline = sync.clone({elapsed: max(rows // max(count, 1), 1)}).then(step)

    def train(self, batch: Batch) -> sg.Step:
        rows = len(batch["reward"])
        return self._on_columns(self._update.columns(batch, rows), rows)

    def round(self, batch: Batch) -> sg.Step:
        return self.store(batch).then(self._learn)

    def restart(self) -> sg.Step:
        return self.replay.interrupt()

    def store(self, batch: Batch, *, n_envs: int | None = None) -> sg.Step:
        """The Step that puts a batch into replay, at the largest priority so far."""
        updates = self.replay.add(batch, n_envs=n_envs).updates
        if self._priorities is not None:
            rows = self.replay.next_rows(len(batch["reward"]))
            updates |= self._priorities.set(rows, self._priorities.largest).updates
        return sg.Step(updates=updates)

    def _on_a_sample(self, size: int, length: int) -> sg.Step:
        g, replay, update, priorities = self._g, self.replay, self._update, self._priorities
        # A Placeholder, because each Step that held the draw itself would draw anew.
        rows = T.Placeholder((size,), "int32")
        if length == 1:
            columns = update.columns(replay.read(rows), size)
        else:  # What is fixed is computed on whole windows, and their first rows are learned from.
            window, cut = replay.windows(rows, length)
            batch = replay.read(window)
            columns = update.columns(batch | {"truncated": batch["truncated"] | cut}, size)
            columns[update.fields["truncated"]] = batch["truncated"]
            columns = {k: x[:size] if k.shape[:1] == (None,) else x for k, x in columns.items()}
        if priorities is None:
            return self._on_columns(columns, size).clone({rows: replay.draw(size)})
        step = self._on_columns(
            columns, size, priorities.weights(rows, g.option("prioritized_beta"))
        )
        error = abs(step.outputs).reshape(size, -1).mean(1) + g.option("prioritized_eps")
        ranked = priorities.set(rows, error ** g.option("prioritized_alpha"))
        step = sg.Step(updates=step.updates | ranked.updates)
        return step.clone({rows: replay.intact(priorities.draw(size))})

    def _on_columns(self, columns: Columns, rows: int, weight: Any = None) -> sg.Step:
        update = self._update
        both = update.step.then(update.finish)
        step, given = update.on_rows(
            sg.Step(both.outputs[0], both.updates), columns, rows, weight=weight
        )
        return afresh(update, step.clone(given))
