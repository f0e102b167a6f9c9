"""The compiled functions that a user calls directly: act, train, update_target and read."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.parts.spaces import Layout
from agents.runtime.acting import restarted
from agents.runtime.program import Program
from agents.runtime.replayed import Replayed


class Direct:
    """Compiles each function of a Program when it is first called."""

    def __init__(self, program: Program, compile: Callable[..., sg.Function]) -> None:
        self._program, self._compile = program, compile
        self._g = program.g
        self._cache: dict[Any, Any] = {}

    def function(
        self, key: Any, build: Callable[[], tuple[Any, sg.Step]], **how: Any
    ) -> sg.Function:
        """The function of the inputs and the Step that `build` gives, made once for each `key`."""
        if key not in self._cache:
            with sg.Graph():
                self._cache[key] = self._compile(*build(), **how)
        return self._cache[key]

    def act(
        self,
        obs: Sequence[Any],
        state: Mapping[str, Any] | None,
        start: Any,
        *,
        deterministic: bool,
        in_loop: bool = False,
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The fields and the next memory, for the leaves of a batch of observations."""
        rows, memory = len(obs[0]), self._program.acting.memory
        actor = self.actor(deterministic, in_loop)
        if unknown := [name for name in state or () if name not in memory]:
            raise ValueError(f"This agent has no {unknown[0]}. {sg.suggest(unknown[0], memory)}")
        if not memory:
            return actor(*obs)
        old = [
            state[name] if state and name in state else np.zeros((rows, *x.shape[1:]), x.dtype)
            for name, x in memory.items()
        ]
        if any(len(x) != rows for x in old):
            raise ValueError(f"The state must have a row for each of the {rows} observations.")
        return actor(*obs, *old, np.broadcast_to(start, rows))

    @contextlib.contextmanager
    def drawing_from(self, seed: Sequence[int], *, deterministic: bool) -> Iterator[None]:
        """Let acting draw from streams of its own, and put the agent's back afterwards."""
        streams = {stream: stream.value for stream in self.actor(deterministic).writes}
        rng = np.random.default_rng(seed)
        try:
            for stream in streams:
                stream.update(rng.integers(2**32, size=2, dtype="uint32"))
            yield
        finally:
            for stream, value in streams.items():
                stream.update(value)

    def train(self, batch: Mapping[str, Any]) -> dict[str, float]:
        """One update, and its metrics."""
        program, config = self._program, self._g._config
        arrays = self.flatten(batch, program.fields)
        rows = len(arrays[0])
        replayed = isinstance(program.learner, Replayed)
        counting = (
            config.normalize_reward,
            config.bonus == "count",
            getattr(config, "noise_decay", None),
        )
        if replayed and any(counting):
            raise ValueError(
                "normalize_reward, noise_decay and bonus='count' must see each step once, and a "
                "replayed batch repeats them. Use fit."
            )
        if not rows or (not replayed and rows % config.n_envs):
            raise ValueError(
                f"A batch holds whole steps of n_envs={config.n_envs} envs; this one has {rows} "
                f"rows."
            )

        def build() -> tuple[Any, sg.Step]:
            inputs = program.placeholders(rows)
            return inputs.values(), program.train(inputs)

        return program.metrics(self.function(("train", rows), build)(*arrays))

    @functools.cached_property
    def update_target(self) -> sg.Function:
        """Takes τ, or NaN for the option's current value."""
        if not self._program.targets.twins:
            raise ValueError("This agent has no target copies to update.")
        with sg.Graph():
            tau = T.Placeholder((), name="tau")
            default = self._g._options.get("tau", 1.0)
            return self._compile(
                [tau], self._program.targets.move(T.where(T.isnan(tau), default, tau))
            )

    def read(self, name: str, batch: Mapping[str, Any], *, debug: bool = False) -> Any:
        """A named tensor on those fields of `batch` that it needs."""
        g = self._g
        if ("fields", name) not in self._cache:
            g[name]  # raises, with the nearest names, if there is none such
            output = self._program.body.named[name]
            with sg.Graph():
                fields = [x for x in sg.ancestors(output) if x in set(g._fields.values())]
                rows = T.shape(fields[0] if fields else g._fields["reward"])[0]
                lanes = rows if isinstance(self._program.learner, Replayed) else g._config.n_envs
                output = sg.clone(output, {g.weight: T.ones(rows), g._lanes: T.zeros(lanes)})
            read = set(sg.ancestors(output))
            self._cache["fields", name] = {k: x for k, x in g._fields.items() if x in read}, output
        fields, output = self._cache["fields", name]
        function = self.function(
            ("read", name, debug), lambda: (fields.values(), sg.Step(output)), debug=debug
        )
        return function(*self.flatten(batch, fields))

    def flatten(self, batch: Mapping[str, Any], fields: Mapping[str, T.Tensor]) -> list[np.ndarray]:
        """The arrays for `fields`, from a batch whose observations and actions may be nested."""
        given = dict(batch)
        for field, layout in (
            ("obs", self._g._seen),
            ("next_obs", self._g._seen),
            ("action", self._g._actions),
        ):
            if layout.nested and field in given:
                given |= dict(
                    zip(layout.names(field), layout.flatten(given.pop(field)), strict=True)
                )
        if lacking := [name for name in fields if name not in given]:
            raise ValueError(f"The batch lacks {', '.join(lacking)}. It needs {', '.join(fields)}.")
        arrays = [np.asarray(given[name]) for name in fields]
        if len({x.shape[:1] for x in arrays}) > 1 or not all(x.ndim for x in arrays):
            shapes = ", ".join(f"{name} {x.shape}" for name, x in zip(fields, arrays, strict=True))
            raise ValueError(f"All fields of a batch need the same number of rows; got {shapes}.")
        return arrays

    def actor(self, deterministic: bool, in_loop: bool = False) -> sg.Function:
        """From the leaves of observations, any memory and its episode starts, to a Choice."""

        def build() -> tuple[Any, sg.Step]:
            acting = self._program.acting
            obs = self._g._observations.placeholders("obs")
            start = T.Placeholder((None,), bool, "episode_start")
            memory = restarted(acting.memory, start)
            if in_loop:
                choice = acting.for_loops(obs, memory, self._program.learner.warming_up)
            else:
                choice = acting.on(obs, memory, deterministic=deterministic)
            return [*obs, *acting.memory.values(), start] if memory else obs, sg.Step(tuple(choice))

        return self.function(("act", deterministic, in_loop), build)


def as_batch(layout: Layout, value: Any, field: str) -> tuple[list[np.ndarray], bool]:
    """The leaves of one value or of a batch, with a batch axis, and whether it was one value."""
    if not layout.nested and isinstance(value, tuple) and isinstance(value[-1], dict):
        raise ValueError(
            f"{field} is the pair (obs, info) that reset returns. Pass its first item."
        )
    arrays = [np.asarray(x) for x in layout.flatten(value)]
    single = arrays[0].ndim == len(layout.leaves[0].shape)
    for leaf, x in zip(layout.leaves, arrays, strict=True):
        if x.shape != (*(() if single else arrays[0].shape[:1]), *leaf.shape):
            raise ValueError(
                f"{leaf.name(field)} must have the shape {leaf.shape}, or be a batch of those; got "
                f"{x.shape}."
            )
    return [x[None] for x in arrays] if single else arrays, single


def as_mask(mask: Any, rows: int, width: int) -> np.ndarray:
    """`act`'s `action_mask` as a batch, for an env whose `info` has one of `width` entries."""
    if not width:
        raise ValueError("action_mask= is for envs with a mask in info, and this agent's has none.")
    if mask is None:
        warnings.warn(
            "This env masks its actions. Pass action_mask=info['action_mask']; without it, all "
            "count as legal.",
            stacklevel=3,
        )
        return np.ones((rows, width), "int8")
    mask = np.concatenate(mask, -1) if isinstance(mask, tuple) else np.asarray(mask)
    if mask.shape not in ((width,), (rows, width)):
        raise ValueError(f"action_mask must be ({width},) or ({rows}, {width}), not {mask.shape}.")
    return np.broadcast_to(mask != 0, (rows, width))


def first_row(nest: Any) -> Any:
    """Each array of a batch of one, without the batch axis."""
    return jax.tree.map(lambda x: x[0], nest)
