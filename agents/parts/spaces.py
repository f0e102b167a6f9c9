"""Gymnasium spaces as flat lists of arrays, and their encoding as tensors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

import symgraph.tensor as T

Path = tuple[str | int, ...]


MASK, PLAYER_ID = "action_mask", "player_id"


class _Beside(spaces.Tuple):
    """An observation, and after it leaves with these `labels`."""

    def __init__(self, space: spaces.Space[Any], others: Mapping[str, spaces.Space[Any]]) -> None:
        super().__init__([space, *others.values()])
        self.labels = list(others)


def with_extras(space: spaces.Space[Any], mask: int, ids: int = 0) -> spaces.Space[Any]:
    """The observations of `space` and, unless its size is 0, each of two more leaves.

    Those are an action mask from `info`, `mask` wide, and a player's id, one of `ids`.
    """
    others: dict[str, spaces.Space[Any]] = {}
    others |= {MASK: spaces.Box(0, 1, (mask,), np.int8)} if mask else {}
    others |= {PLAYER_ID: spaces.Discrete(ids)} if ids else {}
    return _Beside(space, others) if others else space


class Leaf(NamedTuple):
    """One array of a space: a Box, Discrete, MultiDiscrete or MultiBinary."""

    path: Path
    label: Path
    space: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def name(self, field: str) -> str:
        """Its key in a batch: `obs`, or `obs.position` inside a Dict."""
        return ".".join([field, *(str(key).replace("/", "_") for key in self.label)])

    @property
    def is_image(self) -> bool:
        """Whether it is a grid of bytes that spans their range."""
        grid = len(self.shape) == 3 or (len(self.shape) == 2 and min(self.shape) >= 16)
        return grid and self.space.dtype == np.uint8 and bool((self.space.high == 255).all())

    @property
    def is_box(self) -> bool:
        """Whether it is a Box."""
        return isinstance(self.space, spaces.Box)

    @property
    def is_categorical(self) -> bool:
        """Whether it is a Discrete or a MultiDiscrete."""
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    @property
    def choices(self) -> np.ndarray:
        """For each element of a discrete leaf, how many values it has."""
        if isinstance(self.space, spaces.MultiBinary):
            return np.full(self.shape, 2)
        return np.asarray(
            self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
        )

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the largest value of each element, as they are stored."""
        if not self.is_box:
            return self.start, self.start + self.choices - 1
        with np.errstate(over="ignore"):
            return self.space.low.astype(self.dtype), self.space.high.astype(self.dtype)

    @property
    def blank(self) -> np.ndarray:
        """The value nearest to 0, which stands in where nothing is observed."""
        return np.broadcast_to(np.clip(0, *self.bounds), self.shape).astype(self.dtype)

    @property
    def start(self) -> np.ndarray:
        """The value that index 0 stands for."""
        return np.asarray(self.space.start if self.is_categorical else 0, "int32")


class Slot(NamedTuple):
    """The part of an env's action mask that belongs to one discrete element.

    Attributes:
        leaf, element: The leaf's place in its Layout, and the element's index in the leaf.
        first: The element's least value, which the mask's column `start` stands for.
        start, stop: The range of its columns in the mask.
    """

    leaf: int
    element: tuple[int, ...]
    first: int
    start: int
    stop: int


class Layout:
    """The leaves of a space, in one order.

    Dict keys are sorted, so weights never depend on their order. An env gets actions, and gives
    masks, in the order that its space declares.
    """

    def __init__(self, space: spaces.Space[Any], *, actions: bool = False) -> None:
        self.space = space
        self.leaves = [
            Leaf(path, _label(space, path), leaf, tuple(leaf.shape), _stored_dtype(leaf, actions))
            for path, leaf in _walk(space, ())
        ]
        self.nested = isinstance(space, spaces.Dict | spaces.Tuple)
        if not self.leaves or len(set(self.names(""))) < len(self.leaves):
            raise ValueError(f"The space {space} is empty, or two of its keys read the same.")

    @property
    def mask_width(self) -> int:
        """The length of an action mask: a column for each value of each categorical element."""
        return sum(int(x.choices.sum()) for x in self.leaves if x.is_categorical)

    def mask_slots(self, *, binary: bool = False) -> list[Slot]:
        """The parts of an env's mask, in its order. With `binary`, each bit has two columns too."""
        index, slots = {leaf.path: i for i, leaf in enumerate(self.leaves)}, list[Slot]()
        for path, _ in _walk(self.space, (), list):
            leaf = self.leaves[index[path]]
            if leaf.is_categorical or (binary and not leaf.is_box):
                firsts = np.broadcast_to(leaf.start, leaf.shape)
                for element, n in np.ndenumerate(leaf.choices):
                    start = slots[-1].stop if slots else 0
                    slots.append(
                        Slot(index[path], element, int(firsts[element]), start, start + int(n))
                    )
        return slots

    @property
    def mask_order(self) -> list[int]:
        """The indices that put the columns of an env's mask in the order of the leaves."""
        return [i for slot in sorted(self.mask_slots()) for i in range(slot.start, slot.stop)]

    def names(self, field: str) -> list[str]:
        """The leaves' keys in a batch."""
        return [leaf.name(field) for leaf in self.leaves]

    def flatten(self, value: Any) -> list[Any]:
        """The leaves of a value that is nested as the space is."""
        found = []
        for leaf in self.leaves:
            item = value
            for key in leaf.path:
                try:
                    item = item[key]
                except (KeyError, IndexError, TypeError):
                    raise ValueError(
                        f"The value has no {leaf.name('')[1:]!r}, which {self.space} has."
                    ) from None
            found.append(item)
        return found

    def unflatten(self, leaves: Sequence[Any]) -> Any:
        """The inverse of `flatten`."""
        return _nest(self.space, iter(leaves)) if self.nested else leaves[0]

    def as_declared(self, leaves: Sequence[Any]) -> Any:
        """`unflatten`, with the keys of each Dict in the space's own order."""
        return _nest(self.space, iter(leaves), declared=True)

    def placeholders(self, field: str) -> list[T.Tensor]:
        """A Placeholder for a batch of each leaf."""
        return [T.Placeholder((None, *x.shape), x.dtype, x.name(field)) for x in self.leaves]

    def to_env(self, actions: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Copies of batches of actions that have the space's dtypes and lie inside its bounds."""
        found = []
        for i, leaf in enumerate(self.leaves):
            space, action = leaf.space, actions[i]
            if isinstance(space, spaces.Box):
                action = action if space.low.dtype.kind == "f" else np.rint(action)
                action = np.minimum(np.maximum(action, space.low), space.high)
            found.append(action.astype(space.dtype))
        return found


def _label(space: Any, path: Path) -> Path:
    """The keys that name a leaf. A mask or an id gets its label, and changes no other's name."""
    if isinstance(space, _Beside):
        return (space.labels[int(path[0]) - 1],) if path[0] else path[1:]
    return path


def _walk(space: Any, path: Path, order: Any = sorted) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict):
        for key in order(space.spaces):
            yield from _walk(space[key], (*path, key), order)
    elif isinstance(space, spaces.Tuple):
        for index, item in enumerate(space.spaces):
            yield from _walk(item, (*path, index), order)
    elif isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        yield path, space
    else:
        raise ValueError(
            f"The space {space}{f' at {path}' if path else ''} has no fixed array form. Use Box, "
            "Discrete, MultiDiscrete and MultiBinary, in any Dict or Tuple; Gymnasium's "
            "FilterObservation wrapper drops other entries."
        )


def _nest(space: Any, leaves: Iterator[Any], *, declared: bool = False) -> Any:
    if isinstance(space, spaces.Dict):
        found = {key: _nest(space[key], leaves, declared=declared) for key in sorted(space.spaces)}
        return {key: found[key] for key in space.spaces} if declared else found
    if isinstance(space, spaces.Tuple):
        return tuple(_nest(item, leaves, declared=declared) for item in space.spaces)
    return next(leaves)


def _stored_dtype(space: Any, actions: bool) -> np.dtype[Any]:
    if not isinstance(space, spaces.Box):
        return np.dtype("int32")
    small_integers = (
        space.dtype is not None and space.dtype.kind in "biu" and space.dtype.itemsize <= 2
    )
    return np.dtype(space.dtype if small_integers and not actions else "float32")


def leaves_of(nest: Any) -> list[T.Tensor]:
    """The tensors in any nest of dicts, tuples and lists, in a Layout's order."""
    if isinstance(nest, Mapping):
        return [x for key in sorted(nest) for x in leaves_of(nest[key])]
    return (
        [x for item in nest for x in leaves_of(item)] if isinstance(nest, tuple | list) else [nest]
    )


def flatten(nest: Any) -> T.Tensor:
    """Flatten each row of several tensors, and join them into one `(batch, n)`.

    Args:
        nest: A `(batch, ...)` tensor, or any dicts, tuples and lists of them. Dict keys are sorted.
    """
    flat = [T.flatten2d(x) for x in leaves_of(nest)]
    return flat[0] if len(flat) == 1 else T.concatenate(flat, -1)


def encode(leaf: Leaf, x: T.Tensor) -> T.Tensor:
    """A batch of values that are no images, as floats for a network. Discrete ones are one-hot."""
    if isinstance(leaf.space, spaces.Discrete):
        return T.one_hot(x - leaf.start, int(leaf.choices))
    if isinstance(leaf.space, spaces.MultiDiscrete):
        indices = T.flatten2d(x - leaf.start[None])
        return T.concatenate(
            [T.one_hot(indices[:, i], int(n)) for i, n in enumerate(leaf.choices.flat)], -1
        )
    return _channels_first(leaf, x if x.dtype == "float32" else x.astype("float32"))


def encode_images(leaf: Leaf, frames: Sequence[T.Tensor]) -> T.Tensor:
    """Batches of frames, joined along the channels and scaled to [0, 1].

    They are scaled last, because a convolution then reads the bytes themselves.
    """
    grids = [x[:, None] if len(leaf.shape) == 2 else _channels_first(leaf, x) for x in frames]
    return (grids[0] if len(grids) == 1 else T.concatenate(grids, 1)).astype("float32") / 255


def _channels_first(leaf: Leaf, x: T.Tensor) -> T.Tensor:
    """The shorter of a grid's outer axes is taken as its channels."""
    return x.transpose(0, 3, 1, 2) if len(leaf.shape) == 3 and leaf.shape[2] < leaf.shape[0] else x


def rescale(space: spaces.Box, unit: T.Tensor) -> T.Tensor:
    """Values from [−1, 1] in the units of a bounded Box."""
    centre, radius = _frame(space)
    return centre + radius * unit


def to_unit(space: spaces.Box, value: T.Tensor) -> T.Tensor:
    """The inverse of `rescale`; 0 where low equals high."""
    centre, radius = _frame(space)
    return (value - centre) / np.where(radius > 0, radius, 1)


def _frame(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """A bounded Box's centre and half its width, each with a leading axis of 1."""
    low, high = space.low[None] / 2, space.high[None] / 2
    return (high + low).astype("float32"), (high - low).astype("float32")
