"""What releases offered must stay.

`PYTHONPATH=tests python tests/product/test_surface.py` adds what is new.
"""

import argparse
import importlib
import inspect
import re
from pathlib import Path
from unittest import mock

import numpy as np

import agents
from agents.experiments import cli
from agents.options import catalogue
from agents.options.option import describe
from helpers import OF_VALUES, names

PINNED = Path(__file__).with_name("surface.txt")
LIBRARY = "tensor tensor.random tensor.linalg nn nn.layers nn.optimizers"
LIBRARY += " nn.initializers nn.losses nn.schedules probabilities"
MODULES = [
    "symgraph",
    *(f"symgraph.{x}" for x in LIBRARY.split()),
    "agents",
    "agents.edits",
    "agents.envs",
    "agents.learners",
    "agents.samplers",
    "agents.parts",
    "agents.parts.schedules",
]


def parameters(name, function):
    """A line for each parameter, with its place and any plain default."""
    for i, x in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if x.kind in (x.KEYWORD_ONLY, x.VAR_KEYWORD) else i
        plain = isinstance(x.default, int | float | str | tuple | None)
        default = "" if x.default is x.empty else f"={x.default!r}" if plain else "=…"
        if x.name != "self":
            yield f"{name}({place}: {x.name}{default})"


def ours(x):
    return str(getattr(x, "__module__", "")).startswith(("symgraph", "agents"))


def members(name, x, public):
    yield name
    if isinstance(x, agents.named_edit):
        yield from (
            f"{name}({i}: {y.name}={y.default!r})" for i, y in enumerate(x.options.values())
        )
    if inspect.isfunction(x):
        yield from parameters(name, x)
    if inspect.isclass(x) and ours(x):
        inherited = [base for base in x.__mro__[1:] if base in public]
        yield from (f"{name} is a {base.__name__}" for base in inherited)
        for key in dir(x):
            member = inspect.getattr_static(x, key)
            if (key == "__init__" or key[0] != "_") and not any(
                inspect.getattr_static(base, key, None) is member for base in inherited
            ):
                if inspect.isfunction(function := getattr(member, "__func__", member)) and ours(
                    function
                ):
                    yield from members(f"{name}.{key}", function, public)
                elif key != "__init__" and any(
                    key in vars(base) for base in x.__mro__ if ours(base)
                ):
                    yield f"{name}.{key}"


def flags(verb):
    seen = []

    def note(parser, *_):
        seen.extend(parser._option_string_actions)
        raise SystemExit

    with mock.patch.object(argparse.ArgumentParser, "parse_known_args", note):
        try:
            cli._VERBS[verb].main([])
        except SystemExit:
            return [f"symgraph {verb} {flag}" for flag in seen]


def surface():
    modules = {name: importlib.import_module(name) for name in MODULES}
    named = {f"{name}.{key}": getattr(x, key) for name, x in modules.items() for key in x.__all__}
    public = {x for x in named.values() if inspect.isclass(x)}
    found = {line for name, x in named.items() for line in members(name, x, public)}
    for name in (name for name in catalogue.names() if hasattr(agents, name)):
        algorithm = getattr(agents, name)
        found |= {
            f"{name} option {key}={x.default!r}" for key, x in describe(algorithm.Config).items()
        }
        for env, size in [("CartPole-v1", 4), ("Pendulum-v1", 3)][: 1 + (name not in OF_VALUES)]:
            extra = {"demonstrations": {"obs": np.zeros((1, size))}} if "Imitation" in name else {}
            found |= {f"{name} node {x}" for x in names(algorithm(env, net_arch=(), **extra))}
    return found.union(*map(flags, cli._VERBS))


def test_nothing_that_was_offered_is_gone_or_changed():
    pinned, found = set(PINNED.read_text("utf-8").splitlines()), surface()
    # A parameter may gain a default.
    assert not pinned - found - {re.sub(r"=.*", ")", x) for x in found}, "A release promised these."
    # A new parameter without a default would break the calls that exist.
    required = {
        x for x in found - pinned if re.search(r"\(\w+: \w+\)$", x) and x.split("(")[0] in pinned
    }
    assert not required
    assert not found - pinned, "Pin what is new, as this file's first line says"


if __name__ == "__main__":
    old = PINNED.read_text("utf-8").splitlines() if PINNED.exists() else []
    PINNED.write_text("\n".join(sorted({*old, *surface()})) + "\n", "utf-8")
