"""One update of all optimizers, derived from the declared losses."""

from collections.abc import Callable, Mapping
from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.parts.counters import every
from agents.runtime.body import Body, Objective
from agents.runtime.declaration import Declaration
from agents.runtime.markers import FIXED
from agents.runtime.recurrence import unrolled

Batch = Mapping[str, T.Tensor]
Columns = dict[T.Tensor, T.Tensor]


class Update:
    """The optimizers' Steps, over Placeholders for a batch and for the values that are fixed on it.

    Attributes:
        step: One update on a minibatch. With priorities, it outputs the TD errors from before.
        finish: The optimizers that run once, after the minibatches.
        fields: The Placeholders of what to store: a transition's fields, and others that are read.
        sequential: Whether a batch must be whole sequences.
        params: The Variables that it trains.
        losses: The names of the metrics that are parts of a loss.
        totals: For each optimizer, its metrics' names and a Variable with their count and sums.
        stopped: If the agent stops early, the Variable that says it has.
        waiting: If an optimizer runs only now and then, whether the last update left it out.
    """

    def __init__(self, g: Declaration, body: Body) -> None:
        if not body.objectives:
            raise ValueError("The agent has nothing to learn. Call g.minimize(loss).")
        self._g, remembered = g, body.remembered
        minimised = set(sg.ancestors((body.objectives, body.added)))
        named = {
            name: x
            for name, x in body.named.items()
            if isinstance(x, T.Tensor) and x in minimised and not x.ndim
        }
        if getattr(g._config, "prioritized", False):
            if "td_error" not in g:
                raise ValueError('Priorities are the sizes of g["td_error"], which is not named.')
            named["td_error"] = body.named["td_error"]
        body = body._replace(named=named, acting={}, recorded={}, remembered={})
        read = set(sg.ancestors(body))
        optional = ("info.", "recorded.", "memory.")
        self.fields = {
            name: x for name, x in g._fields.items() if x in read or not name.startswith(optional)
        }
        with sg.Scope("optimizers"):
            body = body._replace(before=[], after=[])
            marked = [x for x in sg.ancestors(body, stop=lambda x: x.op is FIXED) if x.op is FIXED]
            holders = {x: T.Placeholder(x.shape, x.dtype, x.name.replace("/", "_")) for x in marked}
            self._fixed = {holder: x for x, holder in holders.items()}
            body, remembered = sg.clone(
                (body, remembered), {**holders, g.deterministic: False}, strict=False
            )
            memory = unrolled(g, remembered, body)
            self.sequential = bool(memory)
            self.totals: list[tuple[list[str], T.Variable]] = []
            self.stopped: T.Variable | None = None
            self.waiting: T.Tensor | None = None
            self._build(sg.clone(body, memory))

    def columns(self, batch: Batch, lanes: int) -> Columns:
        """What each Placeholder of `step` holds for `batch`, from the state before the update."""
        columns = {self.fields[name]: x for name, x in batch.items()}
        columns[self._g.weight] = T.ones(T.shape(batch["reward"]))
        fixed = sg.clone(list(self._fixed.values()), columns | {self._g._lanes: T.zeros(lanes)})
        columns |= dict(zip(self._fixed, fixed, strict=True))
        # A rollout is made from the weights too, and their gradient must not follow it there.
        return {key: T.stop_gradient(x) for key, x in columns.items()}

    def on_rows(
        self,
        step: sg.Step,
        columns: Columns,
        lanes: int,
        pick: Callable[[T.Tensor], T.Tensor] = lambda x: x,
        weight: Any = None,
    ) -> tuple[sg.Step, Columns]:
        """`step` on `pick` of each column, and what to clone it with once it is in its loops."""
        holders = {key: T.Placeholder(x.shape, x.dtype, key.name) for key, x in columns.items()}
        picked = {key: pick(x) if key.shape[:1] == (None,) else x for key, x in holders.items()}
        picked[self._g.weight] = (
            T.ones(T.shape(picked[self._g.weight])) if weight is None else weight
        )
        picked[self._g._lanes] = T.zeros(lanes)
        return step.clone(picked), {holders[key]: x for key, x in columns.items()}

    def _build(self, body: Body) -> None:
        owned = [_own_params(objective) for objective in body.objectives]
        added = [_narrowed(loss, params) for loss, params in body.added]
        taken = {v for params in owned for v in params}
        owned[0] += [v for v in sg.trained_by(added) if v not in taken]
        self.params = list(dict.fromkeys(v for params in owned for v in params))
        # A metric is computed with the first loss that it is part of, at no extra cost.
        parts = [set(sg.ancestors(objective.loss)) for objective in body.objectives]
        place = {
            name: next((i for i, nodes in enumerate(parts) if x in nodes), 0)
            for name, x in body.watched.items()
        }
        minimised = set(sg.ancestors(added)).union(*parts)
        self.losses = [name for name, x in body.watched.items() if x in minimised and not x.ndim]
        steps = [sg.Step(), sg.Step()]
        for i, (objective, params) in enumerate(zip(body.objectives, owned, strict=True)):
            extra = [loss for loss in added if not set(params).isdisjoint(sg.trained_by(loss))]
            objective = objective._replace(loss=sum(extra, objective.loss))
            metrics = {name: self._mean(x) for name, x in body.watched.items() if place[name] == i}
            if self._g._config.gradient_stats:
                metrics |= _gradient_stats(objective, params, body.named)
            with sg.Scope(objective.name):
                step = self._descend(objective, params, metrics, [] if i else body.moving)
            steps[objective.once] = sg.Step(updates=steps[objective.once].then(step).updates)
        step, self.finish = steps
        if body.stops:
            with sg.Scope("metrics"):
                self.stopped = T.Variable(False, "stopped", False)
            test = sg.Step(updates={self.stopped: self.stopped | T.stack(body.stops).any()})
            step = test.then(step.when(~self.stopped))
        self.step = sg.Step(body.named.get("td_error"), step.updates)

    def _mean(self, x: T.Tensor) -> T.Tensor:
        x = x.astype("float32")
        return self._g.mean(x) / self._g.weight.mean() if x.shape[:1] == (None,) else x.mean()

    def _descend(
        self, objective: Objective, params: list[T.Variable], metrics: Batch, moving: list[Any]
    ) -> sg.Step:
        if not params:
            raise ValueError(
                f"No gradient leads from the loss of the optimizer {objective.name!r} to a "
                f"trainable Variable."
            )
        updates = objective.optimizer(objective.loss, params=params, **objective.settings).updates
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
            self.waiting = next(iter(tick.updates)) != 0
        return step


def _gradient_stats(objective: Objective, params: list[T.Variable], named: Batch) -> Batch:
    """The gradient norm of each named term of the loss, and the mean sizes of all."""
    found, terms = {}, set(sg.ancestors(objective.loss))
    for name, x in named.items():
        if x in terms and not x.ndim and not set(params).isdisjoint(sg.trained_by(x)):
            squares = [(part**2).sum() for part in sg.gradients(x, params)]
            found[f"{objective.name}/{name}_grad_norm"] = T.sqrt(T.stack(squares).sum())
    count = sum(v.size or 0 for v in params)
    for name, xs in (("weight", params), ("gradient", sg.gradients(objective.loss, params))):
        found[f"{objective.name}/mean_abs_{name}"] = (
            T.stack([abs(x).sum() for x in xs]).sum() / count
        )
    return found


def _own_params(objective: Objective) -> list[T.Variable]:
    frozen = set(sg.trained_by(objective.frozen))
    return [v for v in sg.trained_by(objective.loss) if v not in frozen]


def _narrowed(loss: T.Tensor, params: list[T.Variable] | None) -> T.Tensor:
    others = set() if params is None else set(sg.trained_by(loss)) - set(params)
    return loss.clone({v: T.stop_gradient(v) for v in others})
