"""The option `wrappers`, from Python, a flag, a config or a checkpoint."""

from collections.abc import Mapping
from typing import Any, Self

from agents.envs.wrapping import Wrapping, find_wrapper
from agents.options.literals import from_json, is_plain, read_mapping, to_json
from agents.options.option import Composite

_MOST = 64


class Wrappers(tuple[Wrapping, ...], Composite):
    """Wrappers, the innermost first.

    Each is a class or its name; a pair of that and its arguments; text, as in `TimeLimit
    max_episode_steps=50`; or a dict with its `name`.
    """

    @classmethod
    def read(cls, value: Any) -> Self:
        listed = isinstance(value, list | tuple) and not _is_pair(value)
        items = value if listed else [] if value is None else [value]
        if len(items) > _MOST:
            raise ValueError(f"it takes at most {_MOST} wrappers.")
        return cls(map(_wrapping, items))

    def write(self) -> list[dict[str, Any]]:
        if not all(x.name and is_plain(dict(x.arguments)) for x in self):
            raise TypeError("wrappers is code")
        return [{"name": x.name, "arguments": to_json(dict(x.arguments))} for x in self]


def _is_pair(value: Any) -> bool:
    """Whether it is a wrapper with its arguments, and not two wrappers."""
    if not isinstance(value, list | tuple) or len(value) != 2 or isinstance(value[0], Mapping):
        return False
    return isinstance(value[1], Mapping) and "name" not in value[1]


def _wrapping(value: Any) -> Wrapping:
    if isinstance(value, Wrapping):
        return value
    kind, arguments = value, {}
    if isinstance(value, str) and value.strip():
        kind, *rest = value.split(None, 1)
        arguments = (read_mapping(*rest) if rest else None) or {}
    elif isinstance(value, Mapping) and "name" in value:
        kind, arguments = value["name"], {key: x for key, x in value.items() if key != "name"}
        arguments = arguments["arguments"] if list(arguments) == ["arguments"] else arguments
    elif isinstance(value, list | tuple) and len(value) == 2:
        kind, arguments = value
    kind = find_wrapper(kind) if isinstance(kind, str) else kind
    if not callable(kind) or not isinstance(arguments, Mapping):
        raise ValueError(
            f"{value!r} is no wrapper. Give a class or its name, alone or in a pair with a dict of "
            "its arguments."
        )
    return Wrapping.of(kind, from_json(dict(arguments)))
