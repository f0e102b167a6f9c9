"""Learning through time: memory that is computed again along each sequence of a batch."""

from collections.abc import Mapping
from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.declare.markers import FIELD
from agents.learn.acting import restarted
from agents.parts.fields import Fields, by_row


def unrolled(fields: Fields, remembered: Mapping[str, T.Tensor], readers: Any) -> dict[Any, Any]:
    """For each learned memory that `readers` read, its value at each row under today's weights.

    Only the first row of a sequence keeps the stored value.
    """
    read = set(sg.ancestors(readers))
    new = {name: x for name, x in remembered.items() if fields[name] in read}
    new = {name: x for name, x in new.items() if sg.trained_by(x)}
    if not new:
        return {}
    old = {name: fields[name] for name in new}
    # What does not depend on the memory is computed for all rows at once, outside the loop.
    inside = set(old.values())
    outside: dict[T.Tensor, T.Tensor] = {}
    for node in sg.ancestors(new):
        if not inside.isdisjoint(node.inputs):
            inside.add(node)
            outside |= {x: x for x in node.inputs if x not in inside and x.shape[:1] == (None,)}

    def step(state: dict[str, T.Tensor], ended: T.Tensor, *rows: T.Tensor) -> Any:
        given = {old[name]: x for name, x in state.items()} | dict(zip(outside, rows, strict=True))
        return restarted(sg.clone(new, given), ended), state

    ended = fields["terminated"] | fields["truncated"]
    first = {name: fields.by_time(x)[0] for name, x in old.items()}
    states = T.scan(step, first, [fields.by_time(x) for x in (ended, *outside)])[1]
    return {old[name]: by_row(x, ended) for name, x in states.items()}


def with_memory(nest: Any, memory: Mapping[T.Tensor, T.Tensor]) -> Any:
    """`nest` on what `unrolled` gave. It is an edit, so derivatives in it go through time too."""
    return sg.rewrite(nest, lambda x: memory.get(x.inputs[0]) if x.op is FIELD else None)
