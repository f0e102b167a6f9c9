"""Recorded transitions: an `.npz` file, or a dict, of arrays with a row for each step.

docs/imitation.md has the format.
"""

import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

import symgraph.tensor as T
from agents.parts.storage import check_room


def read_demonstrations(source: Any) -> dict[str, np.ndarray]:
    """The checked arrays of a file or of a dict, with flat names like `obs.position`."""
    if isinstance(source, str | os.PathLike):
        source = _read_file(source)
    if not isinstance(source, Mapping):
        raise ValueError(
            f"Demonstrations are a path or a dict of arrays, not {type(source).__name__}."
        )
    arrays = _flat(source, "")
    if len({x.shape[:1] for x in arrays.values()}) != 1 or not all(
        x.ndim and len(x) for x in arrays.values()
    ):
        shapes = ", ".join(f"{name} {x.shape}" for name, x in arrays.items()) or "none"
        raise ValueError(f"Demonstrations need arrays with one number of rows; got {shapes}.")
    for name, x in arrays.items():
        if x.dtype.kind not in "biuf" or not np.isfinite(x).all():
            raise ValueError(f"The demonstrations' {name} must hold finite numbers.")
    return arrays


def as_fields(source: Any, fields: Mapping[str, T.Tensor]) -> dict[str, np.ndarray]:
    """An array for each of an agent's `fields`. Stacked frames are made from the rows before."""
    arrays, found = read_demonstrations(source), {}
    for name, like in fields.items():
        if name not in arrays and name.startswith("memory.obs") and name[7:] in arrays:
            arrays[name] = _earlier(arrays[name[7:]], episode_starts(arrays), like.shape[1])
        if name not in arrays:
            raise ValueError(f"The demonstrations lack {name}. They have {', '.join(arrays)}.")
        found[name] = arrays[name].astype(like.dtype)
        exact = like.dtype.kind == "f" or (found[name] == arrays[name]).all()
        if found[name].shape[1:] != like.shape[1:] or not exact:
            raise ValueError(
                f"The demonstrations' {name} has rows of {arrays[name].dtype}"
                f"{list(arrays[name].shape[1:])}, and this agent's are {like.dtype}"
                f"{list(like.shape[1:])}."
            )
    return found


def episode_starts(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Which rows begin an episode. With neither flag recorded, only the first does."""
    ended = np.zeros(len(next(iter(arrays.values()))), bool)
    for name in ("terminated", "truncated"):
        ended |= np.asarray(arrays.get(name, False), bool)
    return np.concatenate([[True], ended[:-1]])


def _earlier(obs: np.ndarray, starts: np.ndarray, count: int) -> np.ndarray:
    rows = np.arange(len(obs))
    index = rows[:, None] + np.arange(-count, 0)
    frames = obs[np.maximum(index, 0)]
    frames[index < np.maximum.accumulate(rows * starts)[:, None]] = 0
    return frames


def _flat(nest: Mapping[Any, Any], prefix: str) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for key, value in nest.items():
        if isinstance(value, Mapping | tuple):
            items = value if isinstance(value, Mapping) else dict(enumerate(value))
            found |= _flat(items, f"{prefix}{key}.")
        else:
            found[f"{prefix}{key}"] = np.asarray(value)
    return found


def _read_file(path: Any) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_room(sum(item.file_size for item in archive.infolist()), "Its content")
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise ValueError(f"The demonstrations in {path} cannot be read: {error}") from None
