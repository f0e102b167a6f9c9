"""Minari's datasets, which hold episodes of T steps with T + 1 observations."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from gymnasium import spaces

from agents.envs.formats.logged import Logged, Wanted
from agents.parts.fields import MASK_FIELD, next_name
from agents.parts.spaces import MASK, Layout
from agents.parts.storage import check_room
from symgraph.extras import require

PREFIX = "minari:"
_OUTCOMES = {"reward": "rewards", "terminated": "terminations", "truncated": "truncations"}


@runtime_checkable
class Opened(Protocol):
    """What `minari.load_dataset` gives."""

    iterate_episodes: Any


def is_named(text: str) -> bool:
    """Whether it is `minari:ID`, or a dataset's folder."""
    return text.startswith(PREFIX) or os.path.isfile(os.path.join(text, "data", "metadata.json"))


def is_id(text: str) -> bool:
    """Whether it can only be a bare id, such as `D4RL/door/human-v2`."""
    return bool(re.search(r"-v\d+$", text)) and not os.path.isfile(text)


def read(source: Any, wanted: Wanted) -> Logged:
    """The transitions of a dataset that is open, or named."""
    path = None
    if isinstance(source, str):
        source = _open(path := source if is_named(source) else PREFIX + source)
    stored = Wanted(_numeric(source.observation_space), source.action_space)
    seen, acted = Layout(stored.observation_space), Layout(stored.action_space, actions=True)
    rows, leaves = int(source.total_steps), stored.leaves()
    needed = rows * sum(x.size * x.dtype.itemsize for x in leaves.values())
    check_room(2 * needed, f"Minari's {source.id}, with its copy in replay,")
    arrays: dict[str, np.ndarray] = {}
    start = 0
    for episode in _episodes(source):
        if not (length := len(episode.rewards)):
            continue
        own = _steps(episode, seen, acted)
        for name, x in own.items() if not start else ():
            dtype = leaves[name].dtype if name in leaves and x.dtype.kind == "f" else x.dtype
            arrays[name] = np.empty((rows, *x.shape[1:]), dtype)
        for name in list(arrays):
            if name not in own:  # an info that not every episode has
                del arrays[name]
            elif len(own[name]) != length or start + length > rows:
                raise ValueError(f"Episode {episode.id} of {source.id} does not fit its {name}.")
            else:
                arrays[name][start : start + length] = own[name]
        start += length
        arrays["truncated"][start - 1] |= not arrays["terminated"][start - 1]
    return Logged({k: x[:start] for k, x in arrays.items()}, source.id, path, *stored[:2])


def check_free(name: str) -> None:
    """Refuse `minari:ID` if it is malformed or taken."""
    require("minari", "minari").dataset.minari_dataset.parse_dataset_id(name.removeprefix(PREFIX))
    if (folder := _folder(name)).exists():
        raise FileExistsError(f"{name} exists already, in {folder}. Choose another version.")


def write(name: str, arrays: Mapping[str, np.ndarray], about: Wanted, algorithm: str) -> None:
    """Store whole episodes as the dataset `minari:ID`."""
    minari, buffer = require("minari", "minari"), require("minari.data_collector", "minari")
    seen, acted = Layout(about.observation_space), Layout(about.action_space, actions=True)
    ends = np.flatnonzero(arrays["terminated"] | arrays["truncated"]) + 1

    def episode(rows: slice) -> Any:
        def with_last(field: str) -> np.ndarray:
            return np.concatenate([arrays[field][rows], arrays[next_name(field)][rows][-1:]])

        observations = [with_last(x.name("obs")).astype(x.space.dtype) for x in seen.leaves]
        actions = [arrays[x.name("action")][rows].astype(x.space.dtype) for x in acted.leaves]
        beside = MASK_FIELD in arrays and MASK_FIELD not in seen.names("obs")
        return buffer.EpisodeBuffer(
            observations=seen.unflatten(observations),
            actions=acted.unflatten(actions),
            **{theirs: arrays[ours][rows] for ours, theirs in _OUTCOMES.items()},
            infos={MASK: with_last(MASK_FIELD)} if beside else None,
        )

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it asks for an author
        minari.create_dataset_from_buffers(
            name.removeprefix(PREFIX),
            [episode(slice(a, b)) for a, b in zip([0, *ends], ends, strict=False)],
            observation_space=about.observation_space,
            action_space=about.action_space,
            algorithm_name=algorithm,
            jpeg_encoding=False,  # which would change the pixels
        )


def _folder(name: str) -> Path:
    if not name.startswith(PREFIX):
        return Path(name)
    return require("minari.storage", "minari").get_dataset_path(name.removeprefix(PREFIX))


def _open(name: str) -> Any:
    minari, data = require("minari", "minari"), _folder(name) / "data"
    if not data.is_dir():
        bare = name.removeprefix(PREFIX)
        raise ValueError(
            f"There is no {bare} in {data.parent}. Get it with: minari download {bare}"
        )
    try:
        about = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(data)
        # Minari would then make the env that the file names, and so run code of its choice.
        if not {"observation_space", "action_space"} <= about.keys():
            raise ValueError("it stores no spaces. If you trust it, pass minari.load_dataset(id)")
        return minari.MinariDataset(data)
    except (ValueError, KeyError, AssertionError, OSError) as error:
        raise ValueError(f"{name} cannot be read: {error}") from error


def _episodes(source: Any) -> Iterator[Any]:
    """A few at a time, because an HDF5 file holds memory for each one until it is closed."""
    for start in range(0, len(source.episode_indices), 64):
        yield from source.iterate_episodes(source.episode_indices[start : start + 64])


def _numeric(space: Any) -> Any:
    """A Dict without its texts, such as MiniGrid's mission."""
    if not isinstance(space, spaces.Dict):
        return space
    texts = [key for key, x in space.items() if isinstance(x, spaces.Text)]
    if texts:
        warnings.warn(
            f"The observations' {', '.join(texts)} is text, and is left out.", stacklevel=2
        )
    return spaces.Dict({key: x for key, x in space.items() if key not in texts})


def _steps(episode: Any, seen: Layout, acted: Layout) -> dict[str, np.ndarray]:
    """An episode's arrays, with a row for each step. Of its infos, the mask and single numbers."""
    found = {ours: np.asarray(getattr(episode, theirs)) for ours, theirs in _OUTCOMES.items()}
    found = {name: x.astype("float32" if name == "reward" else bool) for name, x in found.items()}
    found |= zip(
        acted.names("action"), map(np.asarray, acted.flatten(episode.actions)), strict=True
    )
    states = dict(zip(seen.names("obs"), seen.flatten(episode.observations), strict=True))
    for key, x in (episode.infos or {}).items():
        whole = isinstance(x, np.ndarray) and x.shape[:1] == (len(found["reward"]) + 1,)
        if whole and key == MASK:
            states.setdefault(MASK_FIELD, x)
        elif whole and x.ndim == 1 and x.dtype.kind in "biuf" and np.isfinite(x).all():
            found[f"info.{key}"] = x[1:].astype("float32")
    for name, x in states.items():
        found[name], found[next_name(name)] = np.asarray(x)[:-1], np.asarray(x)[1:]
    return found
