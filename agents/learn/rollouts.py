"""How an on-policy agent's round of transitions becomes updates: by epochs, or by episodes."""

from dataclasses import dataclass

import symgraph as sg
import symgraph.tensor as T
from agents.declare.declaration import Declaration, spec_of
from agents.declare.markers import Targets
from agents.declare.spec import Body, Spec
from agents.learn.learner import Learner, Routine, check_counts
from agents.learn.update import Columns, Update
from agents.parts.episodes import EpisodeWindow
from agents.parts.fields import Batch


@dataclass(frozen=True, kw_only=True)
class Epochs(Learner):
    """Collects `n_steps` from each env, and passes over them `n_epochs` times.

    Each pass is in shuffled minibatches of `batch_size`; with None, in one.
    """

    n_steps: int
    n_epochs: int = 1
    batch_size: int | None = None

    def __post_init__(self) -> None:
        check_counts(self, n_steps=1, n_epochs=1, batch_size=1)

    def _build(self, spec: Spec, body: Body, targets: Targets) -> Routine:
        update, n_envs = Update(spec, body, targets, regular=True), spec.config.n_envs
        return _EpochRoutine(update, self.n_steps, n_envs, self.n_epochs, self.batch_size)


@dataclass(frozen=True, kw_only=True)
class Episodes(Learner):
    """Every `n_steps`, passes `n_epochs` times over the episodes that have ended since."""

    n_steps: int
    n_epochs: int = 1

    def __post_init__(self) -> None:
        check_counts(self, n_steps=1, n_epochs=1)

    def _declare(self, g: Declaration) -> None:
        super()._declare(g)
        if spec_of(g).source.limit is None:
            raise ValueError(
                "Learning from whole episodes needs a time limit, and this env has none. Pass "
                "max_episode_steps."
            )

    def _build(self, spec: Spec, body: Body, targets: Targets) -> Routine:
        update, n_envs = Update(spec, body, targets, regular=False), spec.config.n_envs
        return _EpisodeRoutine(update, self.n_steps, n_envs, self.n_epochs, spec.source.limit or 0)


class _EpochRoutine(Routine):
    """Several passes over the rollout, in shuffled minibatches of which the last may be smaller.

    If the update needs sequences, it is those that are shuffled: the longest that divide the
    rollout and fit in a minibatch.
    """

    reuses = True

    def __init__(
        self, update: Update, n_steps: int, n_envs: int, n_epochs: int, batch_size: int | None
    ) -> None:
        super().__init__(update, n_steps, n_envs)
        self._n_epochs, self._batch_size = n_epochs, batch_size
        self._items = update.fields["reward"]
        self._minibatch_length(n_steps * n_envs)
        with sg.Scope("minibatches", reuse=True):
            self._order = T.random.permutation(T.shape(self._items)[0])

    def train(self, batch: Batch) -> sg.Step:
        return self.round(batch, {})

    def round(self, batch: Batch, known: Columns) -> sg.Step:
        update, rows = self.update, len(batch["reward"])
        columns = update.columns(batch, self.n_envs, known)
        if (self._batch_size or rows) >= rows:
            epoch, given = update.on_rows(update.step, columns, self.n_envs)
        else:
            epoch, given = self._in_minibatches(columns, rows)
        step = epoch.repeat(self._n_epochs, until=update.stopped) if self._n_epochs > 1 else epoch
        finish, more = update.on_rows(update.finish, columns, self.n_envs)
        return update.afresh(step.then(finish).clone(given | more))

    def _minibatch_length(self, rows: int) -> int:
        """The steps of the sequences that are shuffled, of which a minibatch has one or more."""
        steps, size = rows // self.n_envs, self._batch_size or rows
        longest = min(steps, size) if self.update.sequential else 1
        length = next(n for n in range(longest, 0, -1) if steps % n == 0)
        if size < rows and length < steps:
            self.update.refuse_time(f"minibatches of batch_size={size} are shuffled")
        if self.update.sequential and length == 1 < steps:
            raise ValueError(
                f"A recurrent agent learns from sequences, and no length from 2 to batch_size="
                f"{self._batch_size} divides n_steps={steps}."
            )
        return length

    def _in_minibatches(self, columns: Columns, rows: int) -> tuple[sg.Step, Columns]:
        update, n, length = self.update, self.n_envs, self._minibatch_length(rows)
        items, size = rows // length, (self._batch_size or rows) // length
        order, given = T.Placeholder((items,), "int32"), {}

        def on(chosen: T.Tensor) -> sg.Step:
            index = chosen
            if length > 1:
                first = chosen // n * (length * n) + chosen % n
                index = (first[None] + n * T.arange(length)[:, None]).ravel()
            step, more = update.on_rows(
                update.step, columns, len(chosen), lambda x: T.take(x, index, axis=0, mode="clip")
            )
            given.update(more)
            return step

        chosen, whole = T.Placeholder((size,), "int32"), items - items % size
        over = {chosen: order[:whole].reshape(-1, size)}
        epoch = on(chosen).repeat(over=over, until=update.stopped)
        if whole < items:
            epoch = epoch.then(on(order[whole:]))
        return epoch.clone({order: self._order.clone({self._items: T.zeros(items)})}), given


class _EpisodeRoutine(Routine):
    """Updates on the episodes that ended in this round, whenever they began."""

    def __init__(
        self, update: Update, n_steps: int, n_envs: int, n_epochs: int, limit: int
    ) -> None:
        super().__init__(update, n_steps, n_envs)
        self._n_epochs = n_epochs
        self._window = EpisodeWindow(update.fields, limit, n_envs)
        if not update.sequential:
            update.refuse_time("only the rows of episodes that have ended are learned from")

    def train(self, batch: Batch) -> sg.Step:
        update, stored = self.update, self._window.add(batch)
        joined, ready = stored.outputs
        count, index = T.maximum(ready.sum(), 1), T.arange(len(ready))
        counted = ready
        if update.sequential:
            # No memory may reach an episode from the empty or abandoned rows before it.
            joined = {**joined, "truncated": joined["truncated"] | ~ready}
            joined = update.with_memory_anew(joined, self.n_envs)
        else:
            # The shape must not vary, so the ready rows repeat to fill it, with the weight 0.
            counted, index = index < count, T.nonzero(ready, size=len(ready))[0][index % count]
        rows, weight = T.Placeholder(ready.shape, "int32"), T.Placeholder(ready.shape)
        any_ended = T.Placeholder((), bool)
        step = update.step.repeat(self._n_epochs) if self._n_epochs > 1 else update.step
        step, given = update.on_rows(
            step.then(update.finish),
            update.columns(joined, self.n_envs),
            self.n_envs,
            lambda x: x[rows],
            weight,
        )
        given |= {rows: index, weight: counted * len(ready) / count, any_ended: ready.any()}
        step = step.when(any_ended).clone(given)
        return update.afresh(sg.Step(updates=stored.updates | step.updates))

    def restart(self) -> sg.Step:
        return self._window.abandon()
