"""Configs: an algorithm, an env, a seed and options, as a dict or in a file."""

import json
import os
import re
import tomllib
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agents.options import catalogue
from agents.options.option import boolean
from agents.parts.extras import require

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**18, 16, 50_000
# The keys of a run's config that say how it is trained and watched, and not what the agent is.
RUN_KEYS = (
    "log_every",
    "checkpoint_every",
    "eval_every",
    "eval_episodes",
    "eval_env",
    "eval_env_kwargs",
    "stop_at",
    "patience",
    "tensorboard",
)


def from_config(config: Mapping[str, Any]) -> Any:
    """The agent that `config` describes: `algorithm`, `env`, `seed`, `preset` and options.

    Keys may have any letter case, and `-` for `_`. A run's `config.json` is such a config.
    """
    algorithm, env, seed, options = read_agent(config)
    return algorithm(env, seed, **options)


def read_agent(config: Mapping[str, Any]) -> tuple[Any, Any, Any, dict[str, Any]]:
    """A config's algorithm, env and seed, and the keywords for the algorithm."""
    options = _unique((_canonical(key), value) for key, value in config.items())
    if lacking := [key for key in ("algorithm", "env") if options.get(key) is None]:
        raise ValueError(f"The config needs {' and '.join(lacking)}.")
    if others := [key for key in RUN_KEYS if options.pop(key, None) is not None]:
        warnings.warn(
            f"from_config only builds the agent. Give {', '.join(others)} to its fit, or the "
            "config to `symgraph train`.",
            stacklevel=3,
        )
    algorithm = options.pop("algorithm")
    if not isinstance(algorithm, type):
        algorithm = catalogue.find_algorithm(str(algorithm))
    options["preset"] = boolean(options.get("preset", False))
    return algorithm, options.pop("env"), options.pop("seed", 0), options


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a `.toml`, `.yaml` or `.json` file, with their keys as options are spelt."""
    readers = {".toml": tomllib.loads, ".json": _json, ".yaml": _yaml, ".yml": _yaml}
    try:
        if (reader := readers.get(Path(path).suffix.lower())) is None:
            raise ValueError("a config's name must end in .toml, .yaml or .json")
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 10} KiB")
        found = _checked(reader, data.decode(json.detect_encoding(data)))
        return _unique((_canonical(key), value) for key, value in found.items())
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from None


def parse_mapping(text: str, flag: str = "--env-kwargs") -> dict[str, Any] | None:
    """`{"g": 9.8}` or `g=9.8,name=small` as a dict. A value that is no JSON is text."""
    try:
        if text.strip().lower() in ("none", "null"):
            return None
        if text.lstrip().startswith("{"):
            return _checked(_json, text)
        pairs = [item.split("=", 1) for item in re.split(r"[,\s]+(?=\w+=)", text.strip())]
        if any(len(pair) < 2 for pair in pairs):
            raise ValueError("it takes a JSON object, or key=value,key=value")
        return _unique((key, _scalar(value)) for key, value in pairs)
    except ValueError as error:
        raise ValueError(f"{flag} cannot be read: {error}.") from None


def _scalar(text: str) -> Any:
    word = text.strip().lower()
    try:
        return json.loads({"none": "null"}.get(word, word if word in ("true", "false") else text))
    except (ValueError, RecursionError):
        return text


def _checked(reader: Any, text: str) -> dict[str, Any]:
    try:
        found = reader(text)
    except RecursionError:
        raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH}") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.splitlines()[int(place[1]) - 1 if place else -1]
        raise ValueError(f"{error}: {line.strip()[:80]}") from None
    if not isinstance(found, dict):
        raise ValueError("it must map names to values")
    level, seen = [found], 0
    for _ in range(MAX_DEPTH + 1):
        inner = [
            x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)
        ]
        if (seen := seen + sum(map(len, inner))) > MAX_VALUES:  # YAML's aliases can multiply
            raise ValueError(f"it holds more than the limit of {MAX_VALUES:,} values")
        if not (level := [item for items in inner for item in items]):
            return found
    raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH}")


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_unique)


def _yaml(text: str) -> Any:
    yaml = require("yaml", "yaml")

    class Loader(yaml.SafeLoader):  # type: ignore[name-defined]
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            _unique((str(key.value), None) for key, _ in node.value)
            return super().construct_mapping(node, deep)

        def flatten_mapping(self, node: Any) -> None:
            super().flatten_mapping(node)
            if len(node.value) > MAX_VALUES:
                raise ValueError(f"it holds more than the limit of {MAX_VALUES:,} values")

    # YAML 1.1 reads 3e-4 as text.
    Loader.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
    )
    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def _canonical(key: object) -> str:
    return re.sub(r"[-\s]", "_", str(key).strip().lower())


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is repeated")
        found[key] = value
    return found
