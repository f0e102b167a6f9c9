"""An agent's declaration as a drawing and as text."""

import symgraph as sg
from agents.parts.spaces import leaves_of
from agents.runtime import markers
from agents.runtime.core import Core

_NOTES = {markers.NEXT: "next step", markers.TARGET: "target copy", markers.FIXED: "held fixed"}


def draw(core: Core, depth: int) -> sg.Drawing:
    """What acting and the losses read, from the transition's fields on."""
    body = core.g._body
    ends = {f"minimize {x.name}": x.loss for x in body.objectives} | {"act": body.acting}
    used = set(sg.ancestors((ends, body.added)))
    names = {name: x for name, x in body.named.items() if not used.isdisjoint(leaves_of(x))}
    notes = {x: _NOTES[x.op] for x in used if x.op in _NOTES}
    return sg.draw(
        [x for x, _ in body.added],
        names=names,
        ends=ends,
        notes=notes,
        hide=("/options/", "/clock/", "/normalize/"),
        depth=depth,
        title=f"{core.name} on {core.source.name}. Blue nodes can be read and replaced by name.",
    )


def summary(core: Core) -> str:
    """The agent's names, and its networks."""
    body = core.g._body
    width = max(map(len, body.named))
    rows = [
        f"  {_printable(name):{width}}  "
        f"{', '.join(f'{x.shape} {x.dtype}' for x in leaves_of(value))}"
        for name, value in body.named.items()
    ]
    weights = [v for v in core.graph.state.values() if v.trainable]
    return "\n".join(
        [f"{core.name} on {core.source.name}", "", "Named tensors", *rows, "", sg.summary(weights)]
    )


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)
