"""How an off-policy agent's round of transitions becomes updates: through replay."""

from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.declare.markers import Targets
from agents.declare.spec import Spec
from agents.learn.routine import Routine
from agents.learn.sampler import CUT, Sampler
from agents.learn.update import Columns, Update
from agents.parts import Replay
from agents.parts.counters import every
from agents.parts.fields import Batch
from agents.parts.replay import rows_of
from agents.parts.rows import substitutes

ERRORS = "td_error"


class ReplayRoutine(Routine):
    """Updates on samples of a replay buffer, with target updates. See `learners.Replayed`."""

    replay: Replay

    def __init__(
        self,
        spec: Spec,
        update: Update,
        targets: Targets,
        *,
        sampler: Sampler,
        buffer_size: int,
        batch_size: int,
        train_freq: int,
        gradient_steps: int,
        learning_starts: int | str,
        tau: Any,
        target_update_interval: int | None,
    ) -> None:
        super().__init__(update, train_freq, spec.config.n_envs)
        self._sampler, recording, rows = sampler, spec.source.recording, train_freq * self.n_envs
        if recording is None:
            self.replay = Replay(update.fields, buffer_size, n_envs=self.n_envs)
        else:
            self.replay = Replay(update.fields, recording.rows, starts=recording.starts)
            rows_of(self.replay).share()
        # All of the sampler's Steps are made here, so that its Variables and draws are the agent's.
        with sg.Scope("replay", reuse=True):
            sampler.build(self.replay)
            step = self._on_a_sample(batch_size)
            self._added = {n: self._on_new_rows(n) for n in dict.fromkeys([self.n_envs, 1])}
            self._restart = self.replay.interrupt().then(sampler.restart())
        elapsed, sync = T.Placeholder((), "int32"), sg.Step()
        if target_update_interval is None:
            move = targets.move(tau)
            step = step.then(move if update.waiting is None else move.when(~update.waiting))
        elif targets.twins:
            with sg.Scope("target", reuse=True):
                tick = every(target_update_interval, elapsed, shared=True)
                due = T.Placeholder((), "int32")
            # The network stood still during the round, so several updates merge into one.
            move = targets.move(T.where(due > 1, 1 - (1 - tau) ** due, tau)).when(due)
            sync = tick.then(move, feed={due: tick.outputs})
        count = rows if gradient_steps < 0 else gradient_steps
        if isinstance(learning_starts, int):
            self.warming_up = ~spec.clock.past(learning_starts - 1)
            learning = spec.clock.past(learning_starts)
        else:
            enough = batch_size if learning_starts == "ready" else buffer_size
            learning = self.replay.size >= min(enough, buffer_size)
            self.warming_up = ~learning
        self._learn = sync.clone({elapsed: rows}).then(step.repeat(T.where(learning, count, 0)))
        steps_per_update = 1 if recording else max(rows // max(count, 1), 1)
        self._replayed = sync.clone({elapsed: steps_per_update}).then(step)
        steps = self._restart, *(x for _, _, x in self._added.values())
        self.tensors += (tau, *(list(x.updates.items()) for x in steps))

    def lanes(self, rows: Any) -> Any:
        return rows

    def train(self, batch: Batch) -> sg.Step:
        rows = len(batch["reward"])
        return self._on_columns(self.update.columns(batch, rows), rows)

    def round(self, batch: Batch) -> sg.Step:
        return self._store(batch, self.n_envs).then(self._learn)

    def restart(self) -> sg.Step:
        return self._restart

    def store(self, batch: Batch) -> sg.Step:
        return self._store(batch, 1)

    def replayed(self) -> sg.Step:
        return sg.Step(updates=self._replayed.updates)

    def _store(self, batch: Batch, lanes: int) -> sg.Step:
        (rows, fields, added), count = self._added[lanes], len(batch["reward"])
        steps = count // lanes
        given = {x: batch[name].reshape(steps, *x.shape[1:]) for name, x in fields.items()}
        given[rows] = self.replay.next_rows(count).reshape(steps, lanes)
        return sg.Step(updates=self.replay.add(batch, n_envs=lanes).then(added, feed=given).updates)

    def _on_new_rows(self, lanes: int) -> tuple[T.Tensor, Batch, sg.Step]:
        rows = T.Placeholder((None, lanes), "int32")
        fields = self.update.fields.placeholders(None, lanes)
        return rows, fields, self._sampler.add(rows, fields)

    def _on_a_sample(self, size: int) -> sg.Step:
        update, sampler = self.update, self._sampler
        drawn, weights = self._draw(size)
        sample = sampler.read(drawn[None])
        # Placeholders, because each Step that held a draw itself would draw anew.
        rows, weight = T.Placeholder((size,), "int32"), T.Placeholder((size,))
        held = {name: T.Placeholder(x.shape, x.dtype) for name, x in sample.items()}
        batch = {name: x.reshape(len(x) * size, *x.shape[2:]) for name, x in held.items()}
        # What is fixed is computed on whole windows, and their first rows are learned from.
        truncated = batch["truncated"] | batch.pop(CUT) if CUT in batch else batch["truncated"]
        columns = update.columns(batch | {"truncated": truncated}, size)
        columns[update.fields["truncated"]] = batch["truncated"]
        columns = {key: x[:size] if key.shape[:1] == (None,) else x for key, x in columns.items()}
        errors = T.Placeholder((size,))
        feedback = sampler.feedback(rows, errors)
        if errors not in sg.ancestors(list(feedback.updates.values())):
            step = self._on_columns(columns, size, weight).then(feedback)
        elif ERRORS in update.named:
            step = self._on_columns(columns, size, weight, update.named[ERRORS])
            step = step.then(feedback, feed={errors: abs(step.outputs).reshape(size, -1).mean(1)})
        else:
            raise ValueError(f'The sampler needs the sizes of g["{ERRORS}"], which is not named.')
        given = {rows: drawn, weight: weights} | {held[name]: x for name, x in sample.items()}
        self.tensors += (drawn, weights, sample, list(feedback.updates.items()))
        return sg.Step(updates=step.updates).clone(given)

    def _draw(self, size: int) -> tuple[T.Tensor, T.Tensor]:
        """The sampler's rows and weights, checked, and with none whose frames are gone."""
        drawn = self._sampler.draw(size)
        shapes = [x.shape for x in drawn] if isinstance(drawn, tuple) else None
        if shapes != [(size,)] * 2 or drawn[0].dtype.kind not in "iu":
            raise ValueError(
                f"A sampler's draw({size}) must return integer rows and their weights, each of "
                f"shape ({size},), not {drawn!r}."
            )
        rows, weights = drawn[0].astype("int32"), drawn[1].astype("float32")
        if rows_of(self.replay).frames:
            return self.replay.intact(rows), weights[substitutes(self.replay.holds(rows))]
        return rows, weights

    def _on_columns(
        self, columns: Columns, rows: int, weight: Any = None, output: Any = None
    ) -> sg.Step:
        both = sg.Step(output, self.update.step.updates).then(self.update.finish)
        step, given = self.update.on_rows(
            sg.Step(both.outputs[0], both.updates), columns, rows, weight=weight
        )
        return self.update.afresh(step.clone(given))
