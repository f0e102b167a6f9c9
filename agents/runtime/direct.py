"""The compiled functions that a user calls directly: act, train, update_target and read."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.parts.spaces import Layout
from agents.runtime.acting import restarted
from agents.runtime.program import Program


class Direct:
    """Compiles each function of a Program when it is first called."""

    def __init__(self, program: Program, compile: Callable[..., sg.Function]) -> None:
        self._program, self._compile = program, compile
        self._g = program.g
        self._cache: dict[Any, Any] = {}

    def act(
        self,
        obs: Sequence[Any],
        state: Mapping[str, Any] | None,
        start: Any,
        *,
        deterministic: bool,
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The fields and the next memory, for the leaves of a batch of observations."""
        rows, memory = len(obs[0]), self._program.acting.memory
        if not memory:
            return self._actor(deterministic)(*obs)
        old = [
            np.zeros((rows, *x.shape[1:]), "float32") if state is None else state[name]
            for name, x in memory.items()
        ]
        return self._actor(deterministic)(*obs, *old, np.broadcast_to(start, rows))

    @contextlib.contextmanager
    def drawing_from(self, seed: Sequence[int], *, deterministic: bool) -> Iterator[None]:
        """Let acting draw from streams of its own, and put the agent's back afterwards."""
        streams = {stream: stream.value for stream in self._actor(deterministic).writes}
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
        if program.learner.replay is not None and config.normalize_reward:
            raise ValueError(
                "normalize_reward follows episodes in time, which a replayed batch does not. Use "
                "fit."
            )
        if not rows or (program.learner.replay is None and rows % config.n_envs):
            raise ValueError(
                f"A batch holds whole steps of n_envs={config.n_envs} envs; this one has {rows} "
                f"rows."
            )
        if ("train", rows) not in self._cache:
            with sg.Graph():
                inputs = program.placeholders(rows)
                self._cache["train", rows] = self._compile(inputs.values(), program.train(inputs))
        return program.metrics(np.concatenate(self._cache["train", rows](*arrays)))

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
        if ("read", name, debug) not in self._cache:
            g[name]  # raises, with the nearest names, if there is none such
            with sg.Graph():
                output = self._program.body.named[name]
                output = sg.clone(output, {g.weight: T.ones(T.shape(g._fields["reward"]))})
                read = set(sg.ancestors(output))
                fields = {key: x for key, x in g._fields.items() if x in read}
                function = self._compile(fields.values(), sg.Step(output), debug=debug)
            self._cache["read", name, debug] = fields, function
        fields, function = self._cache["read", name, debug]
        return function(*self.flatten(batch, fields))

    def flatten(self, batch: Mapping[str, Any], fields: Mapping[str, T.Tensor]) -> list[np.ndarray]:
        """The arrays for `fields`, from a batch whose observations and actions may be nested."""
        given = dict(batch)
        for field, layout in (
            ("obs", self._g._observations),
            ("next_obs", self._g._observations),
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

    def _actor(self, deterministic: bool) -> sg.Function:
        if ("act", deterministic) not in self._cache:
            acting = self._program.acting
            with sg.Graph():
                obs = self._g._observations.placeholders("obs")
                start = T.Placeholder((None,), bool, "episode_start")
                choice = acting.on(
                    obs, restarted(acting.memory, start), deterministic=deterministic
                )
                inputs = [*obs, *acting.memory.values(), start] if acting.memory else obs
                self._cache["act", deterministic] = self._compile(inputs, sg.Step(tuple(choice)))
        return self._cache["act", deterministic]


def as_batch(layout: Layout, value: Any, field: str) -> tuple[list[np.ndarray], bool]:
    """The leaves of one value or of a batch, with a batch axis, and whether it was one value."""
    arrays = [np.asarray(x) for x in layout.flatten(value)]
    single = arrays[0].ndim == len(layout.leaves[0].shape)
    for leaf, x in zip(layout.leaves, arrays, strict=True):
        if x.shape != (*(() if single else arrays[0].shape[:1]), *leaf.shape):
            raise ValueError(
                f"{leaf.name(field)} must have the shape {leaf.shape}, or be a batch of those; got "
                f"{x.shape}."
            )
    return [x[None] for x in arrays] if single else arrays, single


def first_row(nest: Any) -> Any:
    """Each array of a batch of one, without the batch axis."""
    return jax.tree.map(lambda x: x[0], nest)
