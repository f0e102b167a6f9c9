"""One update of all optimizers, derived from the declared losses."""

from collections.abc import Callable, Mapping
from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.parts.counters import every
from agents.runtime.declaration import Body, Declaration, Objective
from agents.runtime.markers import FIXED

Batch = Mapping[str, T.Tensor]
Columns = dict[T.Tensor, T.Tensor]


class Update:
    """The optimizers' Step, over Placeholders for a batch and for the values that are fixed on it.

    Attributes:
        step: One update.
        fields: The Placeholders of what to store: a transition's fields, and others that are read.
        params: The Variables that it trains.
        losses: The names of the metrics that are parts of a loss.
        totals: For each optimizer, its metrics' names and a Variable with their count and sums.
        stopped: If the agent stops early, the Variable that says it has.
    """

    def __init__(self, g: Declaration, body: Body) -> None:
        if not body.objectives:
            raise ValueError("The agent has nothing to learn. Call g.minimize(loss).")
        self._g = g
        body = body._replace(named={}, acting={}, recorded={}, remembered={})
        read = set(sg.ancestors(body))
        optional = ("info.", "recorded.", "memory.")
        self.fields = {
            name: x for name, x in g._fields.items() if x in read or not name.startswith(optional)
        }
        with sg.Scope("optimizers"):
            marked = [x for x in sg.ancestors(body, stop=lambda x: x.op is FIXED) if x.op is FIXED]
            holders = {x: T.Placeholder(x.shape, x.dtype, x.name.replace("/", "_")) for x in marked}
            self._fixed = {holder: x for x, holder in holders.items()}
            body = sg.clone(body, {**holders, g.deterministic: False}, strict=False)
            self.totals: list[tuple[list[str], T.Variable]] = []
            self.stopped: T.Variable | None = None
            self.params: list[T.Variable] = []
            self.step = self._all_objectives(body)

    def columns(self, batch: Batch) -> Columns:
        """What each Placeholder of `step` holds for `batch`, from the state before the update."""
        columns = {self.fields[name]: x for name, x in batch.items()}
        columns[self._g.weight] = T.ones(T.shape(batch["reward"]))
        return columns | dict(
            zip(self._fixed, sg.clone(list(self._fixed.values()), columns), strict=True)
        )

    def on_rows(
        self, columns: Columns, pick: Callable[[T.Tensor], T.Tensor], weight: Any = None
    ) -> tuple[sg.Step, Columns]:
        """`step` on `pick` of each column, and what to clone it with once it is in its loops."""
        holders = {key: T.Placeholder(x.shape, x.dtype, key.name) for key, x in columns.items()}
        picked = {key: pick(x) if key.shape[:1] == (None,) else x for key, x in holders.items()}
        picked[self._g.weight] = (
            T.ones(T.shape(picked[self._g.weight])) if weight is None else weight
        )
        return self.step.clone(picked), {holders[key]: x for key, x in columns.items()}

    def _all_objectives(self, body: Body) -> sg.Step:
        owned = [_own_params(objective) for objective in body.objectives]
        added = [_narrowed(loss, params) for loss, params in body.added]
        taken = {v for params in owned for v in params}
        owned[0] += [v for v in sg.trained_by(added) if v not in taken]
        self.params = list(dict.fromkeys(v for params in owned for v in params))
        # A metric is computed with the first loss that it is part of, at no extra cost.
        parts = [set(sg.ancestors(objective.loss)) for objective in body.objectives]
        place = {
            name: next((i for i, nodes in enumerate(parts) if _source(x) in nodes), 0)
            for name, x in body.watched.items()
        }
        minimised = set(sg.ancestors(added)).union(*parts)
        self.losses = [name for name, x in body.watched.items() if _source(x) in minimised]
        step = sg.Step()
        for i, (objective, params) in enumerate(zip(body.objectives, owned, strict=True)):
            extra = [loss for loss in added if not set(params).isdisjoint(sg.trained_by(loss))]
            metrics = {name: x for name, x in body.watched.items() if place[name] == i}
            with sg.Scope(objective.name):
                step = step.then(
                    self._descend(
                        objective,
                        sum(extra, objective.loss),
                        params,
                        metrics,
                        [] if i else body.moving,
                    )
                )
        step = sg.Step(updates=step.updates)
        if not body.stops:
            return step
        with sg.Scope("metrics"):
            self.stopped = T.Variable(False, "stopped", False)
        test = sg.Step(updates={self.stopped: self.stopped | T.stack(body.stops).any()})
        return sg.Step(updates=test.then(step.when(~self.stopped)).updates)

    def _descend(
        self,
        objective: Objective,
        loss: T.Tensor,
        params: list[T.Variable],
        metrics: Batch,
        moving: list[Any],
    ) -> sg.Step:
        if not params:
            raise ValueError(
                f"No gradient leads from the loss of the optimizer {objective.name!r} to a "
                f"trainable Variable."
            )
        updates = objective.optimizer(loss, params=params, **objective.settings).updates
        with sg.Scope("metrics"):
            totals = T.Variable(0.0, "totals", False, (1 + len(metrics),))
        self.totals.append((list(metrics), totals))
        step = sg.Step(
            updates={**dict(moving), **updates, totals: totals + T.stack([1.0, *metrics.values()])}
        )
        if objective.steps != 1:
            step = step.repeat(objective.steps)
        if objective.every != 1:
            tick, due = every(objective.every), T.Placeholder((), "int32", "due")
            step = tick.then(step.when(due), feed={due: tick.outputs})
        return step


def _own_params(objective: Objective) -> list[T.Variable]:
    frozen = set(sg.ancestors(objective.frozen))
    return [v for v in sg.trained_by(objective.loss) if v not in frozen]


def _narrowed(loss: T.Tensor, params: list[T.Variable] | None) -> T.Tensor:
    others = set() if params is None else set(sg.trained_by(loss)) - set(params)
    return loss.clone({v: T.stop_gradient(v) for v in others})


def _source(metric: T.Tensor) -> T.Tensor:
    """The tensor that was watched, behind the cast and the mean."""
    while metric.op is T.mean or metric.op is T.astype:
        metric = metric.inputs[0]
    return metric
