"""All that is derived from a Declaration: copies, optimizers, buffers, and the Steps on them."""

from collections.abc import Callable
from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.parts.storage import check_room, row_bytes
from agents.runtime import markers
from agents.runtime.acting import Acting
from agents.runtime.declaration import Declaration
from agents.runtime.learners import Learner
from agents.runtime.update import Batch, Update

# The scopes of what is derived. They are discarded after an edit and filled again under the same
# names, which is how their state finds its way back.
DERIVED = ("/target/", "/optimizers/", "/minibatches/", "/episodes/", "/replay/", "/loop/")


class Program:
    """An agent's final graph. Build it in the agent's Graph, at the root scope."""

    def __init__(self, g: Declaration, learner: Callable[["Program"], Learner]) -> None:
        self.g = g
        self.targets = markers.Targets()
        remembered = markers.expand(g._body.remembered, g._later, self.targets.of)
        later = g._later | {g._memory[name]: x for name, x in remembered.items()}
        self.body = markers.expand(g._body, later, self.targets.of)
        self.update = Update(g, self.body)
        self.fields = self.update.fields
        self.acting = Acting(g, self.body, self.fields)
        self.learner = learner(self)
        self.round_steps = self.learner.n_steps * g._config.n_envs
        size = self.round_steps * sum(map(row_bytes, self.fields.values()))
        check_room(size, f"A round of {self.round_steps:,} transitions")

    def placeholders(self, *leading: int) -> dict[str, T.Tensor]:
        """A Placeholder for each stored field, with these leading axes."""
        with sg.Graph():
            return {
                name: T.Placeholder((*leading, *x.shape[1:]), x.dtype, x.name)
                for name, x in self.fields.items()
            }

    def round(self, rollout: Batch) -> sg.Step:
        """All that follows the collection of a rollout, whose fields are (time, env, ...)."""
        batch = {name: x.reshape(self.round_steps, *x.shape[2:]) for name, x in rollout.items()}
        step = self.g._clock.advance(self.round_steps).then(
            self.tracking(self.learner.round, batch)
        )
        return sg.Step(updates=step.updates)

    def train(self, batch: Batch) -> sg.Step:
        """One update, with its own totals."""
        return self.reporting(self.tracking(self.learner.train, batch))

    def reporting(self, step: sg.Step) -> sg.Step:
        """`step`, which outputs its own totals, and leaves those of the loops alone."""
        totals = [variable for _, variable in self.update.totals]
        updates = step.clone({x: T.zeros(x.shape) for x in totals}).updates
        return sg.Step(T.concatenate([updates.pop(x) for x in totals]), updates)

    def report(self) -> tuple[sg.Step, sg.Step]:
        """Steps that output the totals since the last time, and which weights are finite."""
        totals = [variable for _, variable in self.update.totals]
        finite = T.stack([T.isfinite(x).all() for x in self.update.params])
        return sg.Step(T.concatenate(totals), dict.fromkeys(totals, 0)), sg.Step(finite)

    def metrics(self, totals: Any) -> dict[str, float]:
        """The means that joined totals hold, for the optimizers that ran."""
        found: dict[str, float] = {}
        values = iter(totals.tolist())
        for names, _ in self.update.totals:
            count, sums = next(values), [next(values) for _ in names]
            found |= {name: x / count for name, x in zip(names, sums, strict=True) if count}
        return found

    def tracking(self, learn: Callable[[Batch], sg.Step], batch: Batch) -> sg.Step:
        """`learn(batch)`, between the updates of the normalisers and of what else is tracked."""
        mapping = {self.fields[name]: x for name, x in batch.items()}
        mapping[self.g.weight] = T.ones(T.shape(batch["reward"]))
        mapping[self.g._lanes] = T.zeros(self.g._config.n_envs)
        before, after = (
            sg.Step(updates=dict(x)).clone(mapping) for x in (self.body.before, self.body.after)
        )
        return before.then(learn(batch)).then(after)
