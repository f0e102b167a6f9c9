"""Warm starts: learning from recorded transitions, with no env steps."""

from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.runtime.core import Core
from agents.runtime.demonstrations import as_fields, episode_starts, read_demonstrations
from agents.runtime.recurrence import unrolled
from agents.runtime.training import DivergenceError
from symgraph import nn

_CHUNK = 256  # the rows, or the updates, of one compiled call
_SEQUENCE = 32  # the steps through which a recurrent policy is cloned


def add_transitions(core: Core, transitions: Any) -> None:
    """See `OffPolicyAgent.add_transitions`."""
    program, direct = core.program, core.direct
    learner: Any = program.learner
    arrays = as_fields(transitions, program.fields)
    rows, chunk = len(arrays["reward"]), min(_CHUNK, learner.replay.capacity)

    def store(count: int) -> tuple[Any, sg.Step]:
        batch = program.placeholders(count)
        return batch.values(), program.tracking(lambda x: learner.store(x, n_envs=1), batch)

    interrupt = direct.function("interrupt", lambda: ([], learner.restart()))
    interrupt()
    for start in range(0, rows, chunk):
        count = min(chunk, rows - start)
        function = direct.function(("store", count), lambda count=count: store(count))  # type: ignore[misc]
        function(*(x[start : start + count] for x in arrays.values()))
    interrupt()


def update(core: Core, updates: int) -> dict[str, float]:
    """See `OffPolicyAgent.update`."""
    program = core.program
    learner: Any = program.learner
    if not learner.replay.size.get():
        raise ValueError("Replay is empty. Call add_transitions or fit first.")

    def build() -> tuple[Any, sg.Step]:
        count = T.Placeholder((), "int32")
        return [count], program.reporting(sg.Step(updates=learner.offline.updates).repeat(count))

    function = core.direct.function("update", build)
    totals = [function(min(_CHUNK, updates - done)) for done in range(0, updates, _CHUNK)]
    metrics = program.metrics(np.sum(totals, 0))
    _check({name: metrics.get(name, 0) for name in program.update.losses})
    return metrics


def imitate(core: Core, demonstrations: Any, updates: int, size: int, rate: float) -> float:
    """See `Agent.imitate`."""
    program, g, named = core.program, core.g, core.program.body.named
    if "cloning_loss" not in named and "log_prob" not in named:
        raise ValueError(
            'Imitating needs g["cloning_loss"] or g["log_prob"], and neither is named.'
        )
    loss = named["cloning_loss"] if "cloning_loss" in named else -named["log_prob"].mean()
    arrays = read_demonstrations(demonstrations)
    ended = np.roll(episode_starts(arrays), -1)
    arrays = {"truncated": ended, "terminated": np.zeros_like(ended), "reward": 0 * ended} | arrays
    with sg.Graph(core.seeds[0], device=core.devices[0]):
        loss, remembered, moving = sg.clone(
            (loss, program.body.remembered, program.body.moving),
            {g.deterministic: False},
            strict=False,
        )
        memory = unrolled(g, remembered, loss)
        loss = loss.clone(memory)
        read = set(sg.ancestors((loss, program.body.after)))
        fields = {name: x for name, x in g._fields.items() if x in read and x not in memory}
        data = {
            fields[name]: T.Variable(x, trainable=False)
            for name, x in as_fields(arrays, fields).items()
        }
        if program.body.after:  # the normalisers see the data first
            core.compile([], sg.Step(updates=dict(program.body.after)).clone(data))()
        length = min(_SEQUENCE, len(ended), size) if memory else 1
        lanes = size // length
        first = T.random.randint((1, lanes), 0, len(ended) - length + 1)
        rows = (first + T.arange(length)[:, None]).ravel()
        batch = {key: x[rows] for key, x in data.items()} | {g._lanes: T.zeros(lanes)}
        batch |= {x: T.zeros((len(rows), *x.shape[1:])) for x in memory} | {
            g.weight: T.ones(len(rows))
        }
        loss, moving = sg.clone((loss, [(v, x) for v, x in moving if v in read]), batch)
        step = sg.Step(loss, dict(moving) | nn.optimizers.Adam(loss, rate).updates)
        count = T.Placeholder((), "int32")
        function = core.compile([count], step.repeat(count, keep="last"))
        last = [function(min(_CHUNK, updates - done)) for done in range(0, updates, _CHUNK)][-1]
    for variable, twin in program.targets.twins.items():
        if variable in step.updates:
            twin.update(variable.array)
    _check({"The cloning loss": last})
    return float(last)


def _check(losses: dict[str, Any]) -> None:
    for name, value in losses.items():
        if not np.isfinite(value):
            raise DivergenceError(f"{name} is not finite. Try a lower learning rate.")
