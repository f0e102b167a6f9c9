"""All that is derived from a Declaration: copies, optimizers, buffers, and the Steps on them."""

from collections.abc import Callable, Mapping
from typing import Any

import symgraph as sg
import symgraph.tensor as T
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
        self.body = markers.expand(g._body, g._later, self.targets.of)
        self.update = Update(g, self.body)
        self.fields = self.update.fields
        self.acting = Acting(g, self.body, self.fields)
        self.learner = learner(self)
        self.round_steps = self.learner.n_steps * g._config.n_envs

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
            self._with_moments(self.learner.round, batch)
        )
        return sg.Step(updates=step.updates)

    def train(self, batch: Batch) -> sg.Step:
        """One update. It outputs its own totals, and leaves those of the loops alone."""
        step = self._with_moments(self.learner.train, batch)
        totals = [variable for _, variable in self.update.totals]
        updates = step.clone({x: T.zeros(x.shape) for x in totals}).updates
        return sg.Step([updates.pop(x) for x in totals], updates)

    def report(self) -> sg.Step:
        """Outputs the totals since the last report, and which trained Variables are finite."""
        totals = [variable for _, variable in self.update.totals]
        finite = T.stack([T.isfinite(x).all() for x in self.update.params])
        return sg.Step((T.concatenate(totals), finite), dict.fromkeys(totals, 0))

    def metrics(self, totals: Any) -> dict[str, float]:
        """The means that joined totals hold, for the optimizers that ran."""
        found: dict[str, float] = {}
        values = iter(totals.tolist())
        for names, _ in self.update.totals:
            count, sums = next(values), [next(values) for _ in names]
            found |= {name: x / count for name, x in zip(names, sums, strict=True) if count}
        return found

    def _with_moments(self, learn: Callable[[Batch], sg.Step], batch: Batch) -> sg.Step:
        mapping: Mapping[T.Tensor, T.Tensor] = {self.fields[name]: x for name, x in batch.items()}
        before, after = (sg.Step(updates=x).clone(mapping) for x in (self.g._before, self.g._after))
        return before.then(learn(batch)).then(after)
