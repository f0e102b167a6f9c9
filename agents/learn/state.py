"""An agent's state by path: what edits carry over, and what checkpoints hold.

Nothing here reads a meaning into a path. The maker of each Variable says how long it lasts and who
resizes it (`parts/state.py`), and what is derived is known by when it was made.
"""

from __future__ import annotations

import contextlib
import copy
import math
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.learn.shards import Shards, join, regrouped, split
from agents.parts.state import Arrays, Keeper, Lifetime, Owned, Pieces, is_stream, lifetime_of

Values = dict[T.Variable, np.ndarray | Pieces | None]  # None for a Variable that starts again
_budget: ContextVar[float] = ContextVar("budget", default=math.inf)


@contextlib.contextmanager
def weights_within(size: float) -> Iterator[None]:
    """Let the trainable Variables of agents that are built in this block take `size` bytes.

    `Graph.weight_budget` cannot do this: the Graphs do not exist yet, and there may be several.
    """
    token = _budget.set(size)
    try:
        yield
    finally:
        _budget.reset(token)


class _Graph(sg.Graph):
    def admit(self, path: str, shape: tuple[int, ...], *, trainable: bool) -> None:
        super().admit(path, shape, trainable=trainable)
        if trainable and _budget.get() < math.inf:
            _budget.set(_budget.get() - 4 * math.prod(shape))
            if _budget.get() < 0:
                raise MemoryError(f"{path} {shape} is past the budget.")


class State:
    """All Variables that an agent reads or writes.

    Attributes:
        graph: The agent's own Graph, which has all but those that the user made in another.
        outside: The Variables of other Graphs, under `/outside/` and their own paths.
    """

    def __init__(self, seed: int, device: Any, devices: sg.Devices | None = None) -> None:
        self.graph: sg.Graph = _Graph(seed, device=device, devices=devices)
        self.outside: dict[str, T.Variable] = {}
        self._first: dict[T.Variable, np.ndarray] = {}  # of outside ones that the agent changes
        self._derived_paths: frozenset[str] = frozenset()
        self._derived = weakref.WeakValueDictionary[int, T.Variable]()

    @property
    def variables(self) -> dict[str, T.Variable]:
        """All of them, and the random streams, by path."""
        return self.graph.state | self.outside

    @property
    def saved(self) -> dict[str, T.Variable]:
        """Those that checkpoints hold and edits carry over."""
        return {p: v for p, v in self.variables.items() if Lifetime.UNSAVED not in lifetime_of(v)}

    def is_derived(self, variable: T.Variable) -> bool:
        """Whether it was made in `deriving`, now or earlier, and so lasts until the next edit."""
        return id(variable) in self._derived

    def is_replay(self, variable: T.Variable) -> bool:
        """Whether it is part of the learner's buffer, which acting never reads."""
        return Lifetime.REPLAY in lifetime_of(variable) and self.is_derived(variable)

    @contextlib.contextmanager
    def deriving(self) -> Iterator[None]:
        """Forget what the last such block made. What this one makes gets the same paths."""
        self.graph.release(self._derived_paths)
        before = self.graph.paths
        try:
            with self.graph:
                yield
        finally:
            self._derived_paths = self.graph.paths - before
            made = (v for path, v in self.graph.state.items() if path not in before)
            self._derived.update({id(v): v for v in made})

    def adopt(self, tensors: Any, written: Collection[T.Variable]) -> None:
        """Find the Variables of other Graphs that `tensors` read, of which some are `written`."""
        own, self.outside = set(self.graph.state.values()), {}
        for v in sg.ancestors(tensors):
            if isinstance(v, T.Variable) and v not in own:
                path = f"/outside{v.path}"
                while path in self.outside:
                    path = f"/outside{path}"
                self.outside[path] = v
                if v not in self._first and (v in written or is_stream(path)):
                    self._first[v] = v.value

    def first_value(self, variable: T.Variable) -> np.ndarray:
        """What `reseed` gives a Variable that the graph's seed does not decide."""
        return self._first.get(variable, variable.value)

    def reseed(self, seed: int) -> None:
        """Start over, as if built with this seed."""
        for variable, value in self._first.items():
            variable.update(value)
        self.graph.reseed(seed)

    def carry_over(self, old: Mapping[str, T.Variable]) -> list[T.Variable]:
        """Give Variables that were derived again their old values. Returns any that start again."""
        restarted = [v for keeper in self._keepers() for v in keeper.inherit(old)]
        for path, v in self.saved.items():
            if path in old and old[path] is not v and old[path].shape == v.shape:
                if Lifetime.REPLAY in lifetime_of(v):
                    v.take_over(old[path])
                else:
                    v.update(old[path].array)
        for v in restarted:
            v.reset()
        return restarted

    def paths(self, lifetime: Lifetime) -> list[str]:
        """The paths of the saved Variables that this ends."""
        return [path for path, v in self.saved.items() if lifetime in lifetime_of(v)]

    def in_pieces(self) -> list[str]:
        """The paths of the arrays that `from_arrays` takes as `Pieces`."""
        return [path for keeper in self._keepers() for path in keeper.in_pieces()]

    def to_arrays(self, *, replay: bool) -> dict[str, np.ndarray]:
        """The arrays of a checkpoint. They may be views, so drop them before training on."""
        dropped = set() if replay else set(self.paths(Lifetime.REPLAY))
        arrays = {
            path: sg.Devices.get(v.array) for path, v in self.saved.items() if path not in dropped
        }
        if not replay:
            return arrays
        for keeper in self._keepers():
            arrays |= keeper.trim(arrays)
        return arrays

    def by_device(self) -> list[str]:
        """The paths of the Variables of which each device has its own."""
        return [path for x in self._keepers() if isinstance(x, Shards) for path in x.paths]

    def regroup(self, saved: Arrays, paths: list[str], running: Collection[str]) -> dict[str, Any]:
        """Fit the arrays of a checkpoint from another number of devices to ours, for `from_arrays`.

        `paths` are those that it held for each device. `running` are those of episodes under way,
        whose per-device arrays are dropped.
        """
        count, own = len(self.graph.devices or [None]), paths or self.by_device()
        scopes = {x.rpartition("/")[0] for x in own}
        own = [x for x in saved if x.rpartition("/")[0] in scopes and not is_stream(x)]
        parts = split(saved, own) if paths else [{path: saved[path] for path in own}]
        parts = [{path: x for path, x in y.items() if path not in running} for y in parts]
        each = [parts[0] | x for x in regrouped(self._keepers(), parts, count)] if own else [{}]
        found = join(each) if count > 1 else each[0]
        found |= {path: Pieces.of(found[path]) for path in self.in_pieces() if path in found}
        whole = {path: x for path, x in saved.items() if path not in own}
        return whole | {path: x for path, x in found.items() if x is not None}

    def from_arrays(
        self, saved: Arrays, *, running: Collection[str], fresh: Collection[str], same_envs: bool
    ) -> Values:
        """What each Variable would be set to from a checkpoint. It raises if any does not fit.

        Args:
            saved: The checkpoint's arrays.
            running: The paths among them whose lifetime is an episode.
            fresh: Paths to leave out, whose Variables start again.
            same_envs: Whether its episodes can go on, if they have the same shapes here.
        """
        state, fresh = self.saved, set(fresh)
        saved = {path: x for path, x in saved.items() if path not in fresh}
        resized: dict[str, Any] = dict(saved)
        for keeper in self._keepers():
            resized |= keeper.resize(saved)
        arrays = {path: x for path, x in resized.items() if x is not None}
        running = {*running, *self.paths(Lifetime.EPISODE)} - fresh
        fits = all(
            p in state and p in arrays and state[p].shape == arrays[p].shape for p in running
        )
        fresh |= set() if same_envs and fits else running
        # A stream that only one side has is a draw that is made or not, such as Actor.get_action's.
        if odd := sorted(p for p in (set(state) ^ set(arrays)) - fresh if not is_stream(p)):
            side = "the agent" if odd[0] in state else "the checkpoint"
            raise ValueError(
                f"Only {side} has {odd[0]}. Build the agent with the networks, options and edits "
                f"that it was saved with."
            )
        return {
            v: None if path in fresh else _fitted(path, arrays[path], v)
            for path, v in state.items()
            if path in fresh or path in arrays
        }

    def _keepers(self) -> list[Keeper]:
        owned = (v for v in self.graph.state.values() if isinstance(v, Owned))
        return list(dict.fromkeys(v.keeper for v in owned if v.keeper is not None))

    def __deepcopy__(self, memo: dict[int, Any]) -> State:
        copied = copy.copy(self)
        copied.graph, copied.outside, copied._first = copy.deepcopy(
            (self.graph, self.outside, self._first), memo
        )
        copied._derived = weakref.WeakValueDictionary()
        return copied


def assign(values: Values) -> None:
    """Set Variables to what `State.from_arrays` gave."""
    for variable, value in values.items():
        if isinstance(value, Pieces):
            _fill(variable, value)
        elif value is not None:
            variable.update(value)
    for variable, value in values.items():
        if value is None:  # afterwards, because it may start from the others
            variable.reset()


def _fill(variable: T.Variable, pieces: Pieces) -> None:
    variable.reset()
    first = 0
    for rows in pieces:
        variable.update_rows(first, rows)
        first += len(rows)


def _fitted(path: str, x: Any, variable: T.Variable) -> Any:
    """Check that a saved array fits its Variable, and cast it if only one of them has 64 bits."""
    sizes = {x.dtype.itemsize, variable.dtype.itemsize}
    if x.dtype.kind == variable.dtype.kind and 8 in sizes and len(sizes) > 1:
        x = np.asarray(x)
        cast = x.astype(variable.dtype, copy=False)
        x = cast if x.dtype.kind == "f" or (cast == x).all() else x
    if (x.shape, x.dtype) != (variable.shape, variable.dtype):
        raise ValueError(
            f"{path} is {x.dtype}{list(x.shape)} in the checkpoint, and "
            f"{variable.dtype}{list(variable.shape)} in the agent."
        )
    return x
