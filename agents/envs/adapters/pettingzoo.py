"""The envs in PettingZoo's registry."""

import functools
from collections.abc import Callable
from typing import Any

from agents.envs.adapters.common import known_as, library
from symgraph.extras import require


def from_pettingzoo(name: str, **settings: Any) -> Callable[[], Any]:
    """The function that makes the env of an id: the parallel one, unless it is only turn-based."""
    zoo = library("pettingzoo")
    if name.lower().startswith("mpe/"):  # which registers them
        require("mpe2", "mpe")
    name = known_as(name, [*zoo.parallel_registry, *zoo.aec_registry], "pettingzoo")
    kind = "parallel" if name in zoo.parallel_registry else "aec"
    return functools.partial(zoo.make, kind, zoo.spec(kind, name), **settings)
