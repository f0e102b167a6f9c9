"""The checkpoint folder: `agent.json`, and the safetensors file that it names.

The arrays go to a new file first, and then `agent.json` is replaced in one step. So at any moment
the folder holds a whole checkpoint, the old one or the new. docs/checkpoints.md has the format.
"""

import hashlib
import json
import math
import os
import re
import shutil
import uuid
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from gymnasium import spaces

FORMAT = 1
MANIFEST = "agent.json"
MAX_MANIFEST_BYTES = 2**26
MAX_SPACE_SIZE = 2**24
# While a checkpoint's agent is built: the bytes of weights that its file can hold.
weight_budget: ContextVar[float] = ContextVar("weight_budget", default=math.inf)
_OURS = re.compile(r"symgraph-[0-9a-f]{32}\.(safetensors|tmp)")


class CheckpointError(ValueError):
    """A checkpoint is missing or damaged, or does not fit the agent."""


def write(folder: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write a checkpoint, in place of any that the folder holds."""
    if (folder / MANIFEST).exists() and b'"symgraph_format"' not in _head(folder / MANIFEST):
        raise CheckpointError(
            f"{folder / MANIFEST} is not symgraph's, and would be overwritten. Save elsewhere."
        )
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"symgraph-{uuid.uuid4().hex}.safetensors"
    try:
        _write_arrays(path, arrays)
        with open(path, "rb+") as file:
            os.fsync(file.fileno())
        body = {
            "symgraph_format": FORMAT,
            **manifest,
            "arrays": path.name,
            "arrays_sha256": _digest(path),
        }
        replace_file(folder / MANIFEST, json.dumps(body | {"sha256": _checksum(body)}, indent=1))
    except OSError:
        path.unlink(missing_ok=True)
        raise
    tidy(folder, path.name)


def _write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    # In a folder with a name of ours, because a kill leaves safetensors' own draft behind.
    (drafts := path.with_suffix(".tmp")).mkdir()
    try:
        safetensors.numpy.save_file(arrays, drafts / "new")
        os.chmod(drafts / "new", drafts.stat().st_mode & 0o666)
        os.replace(drafts / "new", path)
    except safetensors.SafetensorError as error:
        raise OSError(f"{path} could not be written: {error}") from error
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def tidy(folder: Path, keep: str) -> None:
    """Delete our own files of earlier and of unfinished checkpoints."""
    for stale in folder.iterdir():
        if _OURS.fullmatch(stale.name) and stale.name != keep:
            shutil.rmtree(stale, ignore_errors=True)
            stale.unlink(missing_ok=True)


def replace_file(path: Path, content: str | bytes) -> None:
    """Write a file so that it is never seen half written."""
    draft = path.with_name(f"symgraph-{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def locate(path: str | os.PathLike[str]) -> Path:
    """The checkpoint at `path`, or in the run folder at `path`."""
    for folder in (Path(path), Path(path, "checkpoint")):
        if (folder / MANIFEST).is_file():
            return folder
    inner = min(Path(path).glob("*/checkpoint"), default=None)
    hint = f" Name one of its runs, such as {inner.parent}." if inner else ""
    raise CheckpointError(f"There is no checkpoint at {path}: it has no {MANIFEST}.{hint}")


def read_manifest(folder: Path) -> dict[str, Any]:
    """The checked contents of `agent.json`."""
    path = folder / MANIFEST
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise CheckpointError(f"{path} is larger than the limit of {MAX_MANIFEST_BYTES >> 20} MiB.")
    try:
        manifest = json.loads(path.read_bytes())
        version = int(manifest["symgraph_format"])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise CheckpointError(
            f"{path} is damaged, or is no symgraph checkpoint: {error!r}"
        ) from None
    if version > FORMAT:
        raise CheckpointError(
            f"{path} has the format {version}, and this symgraph reads up to {FORMAT}. Upgrade it."
        )
    if manifest.pop("sha256", None) != _checksum(manifest):
        raise CheckpointError(
            f"{path} is damaged: its checksum is wrong. To change options, pass them to "
            f"agents.load."
        )
    return manifest


def read_arrays(folder: Path, manifest: dict[str, Any]) -> dict[str, np.ndarray]:
    """The checked arrays that a manifest names."""
    path = folder / str(manifest["arrays"])
    if not _OURS.fullmatch(str(manifest["arrays"])) or not path.is_file():
        raise CheckpointError(f"The checkpoint's arrays, {path}, are missing.")
    if _digest(path) != manifest["arrays_sha256"]:
        raise CheckpointError(f"{path} is damaged or cut short: its checksum is wrong.")
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise CheckpointError(f"{path} is damaged: {error}") from None


def _head(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(64)


def _digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def space_to_json(space: Any) -> dict[str, Any]:
    """A space as JSON values. Two spaces are compatible if these are equal."""
    if isinstance(space, spaces.Dict):
        return {"Dict": [[key, space_to_json(space[key])] for key in sorted(space.spaces)]}
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [space_to_json(item) for item in space.spaces]}
    if isinstance(space, spaces.Box):
        bounds = [
            [str(v) for v in (x.flat[:1] if (x == x.flat[0]).all() else x.flat)]
            for x in (space.low * 1, space.high * 1)
        ]
        return {"Box": [*bounds, list(space.shape), str(space.dtype)]}
    if isinstance(space, spaces.Discrete):
        return {"Discrete": [int(space.n), int(space.start)]}
    if isinstance(space, spaces.MultiDiscrete):
        return {"MultiDiscrete": [space.nvec.tolist(), space.start.tolist()]}
    return {"MultiBinary": list(space.shape)}


def space_from_json(data: dict[str, Any]) -> spaces.Space[Any]:
    """The inverse of `space_to_json`."""
    ((kind, value),) = data.items()
    sizes = {"Box": value[2:3], "Discrete": [value[:1]], "MultiBinary": [value]}.get(kind, [[]])
    if math.prod(sizes[0]) > MAX_SPACE_SIZE:
        raise CheckpointError(f"A saved {kind} is past the limit of {MAX_SPACE_SIZE:,} elements.")
    if kind == "Dict":
        return spaces.Dict({key: space_from_json(item) for key, item in value})
    if kind == "Tuple":
        return spaces.Tuple([space_from_json(item) for item in value])
    if kind == "Box":
        *bounds, shape, dtype = value
        number = float if np.dtype(dtype).kind == "f" else int
        low, high = (np.resize(np.array([*map(number, x)], dtype), shape) for x in bounds)
        return spaces.Box(low, high, dtype=dtype)
    if kind == "Discrete":
        return spaces.Discrete(value[0], start=value[1])
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(value[0], start=value[1])
    return spaces.MultiBinary(value)
