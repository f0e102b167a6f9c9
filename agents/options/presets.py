"""Tuned settings for pairs of an algorithm and an env. They are data, in `tuned/`."""

import tomllib
from pathlib import Path
from typing import Any

from agents.options.catalogue import is_shipped
from agents.options.option import describe, unmet

_FOLDER = Path(__file__).with_name("tuned")


def find_preset(algorithm: type, env_id: str | None) -> dict[str, Any] | None:
    """The options for this env, of the algorithm or of its nearest shipped parent."""
    for parent in algorithm.__mro__:
        path = _FOLDER / f"{parent.__name__.lower()}.toml"
        if is_shipped(parent) and path.is_file():
            return tomllib.loads(path.read_text("utf-8")).get(env_id or "")
    return None


def over_preset(config: type, tuned: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """`options`, and those tuned ones that still have an effect beside them."""
    known = describe(config, fixed=True)
    values = {name: x.read((tuned | options).get(name, x.default)) for name, x in known.items()}
    offered = describe(config)
    return {
        k: x for k, x in tuned.items() if k in offered and not unmet(k, known, values)
    } | options
