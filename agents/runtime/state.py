"""An agent's state by name: what edits carry over, and what checkpoints hold."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.runtime.checkpoint import CheckpointError

_REPLAY = "/replay/fields/"
_CURSOR = "/replay/cursor"
_FRAMES = "/replay/frames/"
_CONTENTS = (_REPLAY, _CURSOR, _FRAMES, "/replay/priorities/", "/replay/running/")
# What belongs to the episodes that are under way. It is kept as a whole or not at all.
_RUNNING = ("/loop/", "/episodes/", "/normalize/running/", "/replay/running/")


def lasting(graph: sg.Graph) -> dict[str, T.Variable]:
    """The state but for the options, which come from the config, and the metrics' totals."""
    return {
        path: variable
        for path, variable in graph.state.items()
        if not path.startswith("/options/")
        and not (path.startswith(("/optimizers/", "/loop/")) and "/metrics/" in path)
    }


def carry_over(graph: sg.Graph, old: Mapping[str, T.Variable]) -> None:
    """Give each Variable that was derived again the value of the one it replaces."""
    new = lasting(graph)
    stored = _CURSOR in old and old[_CURSOR].value[1] > 0
    if stored and (added := [path for path in new if path.startswith(_REPLAY) and path not in old]):
        raise ValueError(
            f"The edit reads {added[0].removeprefix(_REPLAY)}, which the transitions in replay "
            "do not have. Edit before training, or reset() first."
        )
    for path, variable in new.items():
        if path in old and old[path] is not variable and old[path].shape == variable.shape:
            variable.update(old[path].array)
    if any(path.startswith("/episodes/") and path not in old for path in new):
        new["/episodes/waiting"].reset()  # the rows that it holds lack the new field


def to_arrays(graph: sg.Graph, *, replay: bool) -> dict[str, np.ndarray]:
    """The arrays of a checkpoint. Of replay, it holds what is written, or nothing."""
    arrays, state = {}, lasting(graph)
    for path, variable in state.items():
        if not path.startswith(_CONTENTS):
            arrays[path] = variable.value
        elif replay:
            x = arrays[path] = np.asarray(variable.array)
            if path.startswith(_REPLAY):
                arrays[path] = x[: state[_CURSOR].value[1]]
            elif path.startswith(_FRAMES) and x.ndim:
                used = np.flatnonzero(x.reshape(len(x), -1).any(1))
                arrays[path] = x[: used[-1] + 1 if len(used) else 0]
    return arrays


def from_arrays(graph: sg.Graph, arrays: Mapping[str, np.ndarray], *, same_envs: bool) -> None:
    """Set the state from a checkpoint's arrays: all of it, or none if anything does not fit."""
    state = lasting(graph)
    running = {path for path in {*state, *arrays} if path.startswith(_RUNNING)}
    if _CURSOR not in arrays:
        running = {path for path in running if not path.startswith(_CONTENTS)}
    fits = all(
        path in state and path in arrays and state[path].shape == arrays[path].shape
        for path in running
    )
    fresh = set() if same_envs and fits else running
    values: dict[str, Any] = dict(arrays)
    if _CURSOR in state and _CURSOR not in arrays:
        warnings.warn(
            "The checkpoint was saved without replay, so the buffer starts empty.", stacklevel=4
        )
        fresh |= {path for path in state if path.startswith(_CONTENTS)}
    elif _CURSOR in state:
        values |= _refilled(state, arrays)
    # A stream that only one side has is a draw that is made or not, such as Actor.get_action's.
    if odd := sorted(path for path in (set(state) ^ set(values)) - fresh if not path.endswith("#")):
        side = "the agent" if odd[0] in state else "the checkpoint"
        raise CheckpointError(
            f"Only {side} has {odd[0]}. Build the agent with the networks, options and edits that "
            f"it was saved with."
        )
    kept = [path for path in state if path in values and path not in fresh]
    for path in kept:
        if (values[path].shape, values[path].dtype) != (state[path].shape, state[path].dtype):
            raise CheckpointError(
                f"{path} is {values[path].dtype}{list(values[path].shape)} in the checkpoint, and "
                f"{state[path].dtype}{list(state[path].shape)} in the agent."
            )
    for path in kept:
        state[path].update(values[path])
    for path in fresh & set(state):
        state[path].reset()


def _refilled(
    state: Mapping[str, T.Variable], arrays: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Replay's arrays at the agent's capacity. If that differs, the newest rows are kept."""
    found = {}
    head, size = arrays[_CURSOR].tolist() if arrays[_CURSOR].shape == (2,) else (-1, -1)
    for path in (path for path in state if path.startswith(_REPLAY) and path in arrays):
        rows, capacity = arrays[path], len(state[path])
        if rows.shape[:1] != (size,) or not 0 <= head <= size:
            raise CheckpointError(f"{path} does not agree with {_CURSOR} on the number of rows.")
        if size != capacity:
            rows = np.roll(rows, -head, 0)[-capacity:]
            found[_CURSOR] = np.array([len(rows) % capacity, len(rows)], "int32")
            rows = np.concatenate(
                [rows, np.zeros((capacity - len(rows), *rows.shape[1:]), rows.dtype)]
            )
        elif head == capacity:
            found[_CURSOR] = np.array([0, size], "int32")
        found[path] = rows
    for path in (path for path in state if path.startswith(_FRAMES) and path in arrays):
        if (rows := arrays[path]).ndim == state[path].ndim > 0 and len(rows) < len(state[path]):
            found[path] = np.zeros((len(state[path]), *rows.shape[1:]), rows.dtype)
            found[path][: len(rows)] = rows
    return found
