"""Learning through time: memory that is computed again along each sequence of a batch."""

from collections.abc import Mapping
from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.declare.markers import FIELD
from agents.learn.acting import restarted
from agents.parts.fields import Batch, Fields, by_row


def unrolled(fields: Fields, remembered: Mapping[str, T.Tensor], readers: Any) -> dict[Any, Any]:
    """For each learned memory that `readers` read, its value at each row under today's weights.

    Only the first row of a sequence keeps the stored value.
    """
    read = set(sg.ancestors(readers))
    new = {name: x for name, x in remembered.items() if fields[name] in read}
    new = {name: x for name, x in new.items() if sg.trained_by(x)}
    # A loop each, because a loop's results all count as trained by every weight in it, and the
    # optimizers divide the weights by that.
    return {fields[name]: _through_time(fields, _needed(fields, new, name))[name] for name in new}


def _needed(fields: Fields, new: Batch, name: str) -> Batch:
    """The memory `name`, and the others that its step reads, now or through earlier steps."""
    found: Batch = {}
    more: Batch = {name: new[name]}
    while len(more) > len(found):
        found, read = more, set(sg.ancestors(more))
        more = {key: x for key, x in new.items() if key in found or fields[key] in read}
    return found


def _through_time(fields: Fields, new: Batch) -> Batch:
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
    return {name: by_row(x, ended) for name, x in states.items()}


def with_memory(nest: Any, memory: Mapping[T.Tensor, T.Tensor]) -> Any:
    """`nest` on what `unrolled` gave. It is an edit, so derivatives in it go through time too."""
    return sg.rewrite(nest, lambda x: memory.get(x.inputs[0]) if x.op is FIELD else None)
