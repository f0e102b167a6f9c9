"""`g`: the named tensors of an agent, over one batch of transitions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.envs.source import Source
from agents.parts.counters import Clock
from agents.parts.schedules import Schedule
from agents.parts.spaces import MASK, Layout, leaves_of
from agents.parts.storage import check_room, row_bytes
from agents.runtime import markers
from agents.runtime.body import Body, Objective
from agents.runtime.config import Config
from agents.runtime.demonstrations import as_fields
from agents.runtime.float_options import declare_options
from agents.runtime.history import OWN_COLUMNS
from agents.runtime.transition import by_row, by_time, declare_transition
from symgraph.nn import optimizers

_OPTIMIZERS = {
    "adam": optimizers.Adam,
    "rmsprop": optimizers.RMSProp,
    "sgd": optimizers.SGD,
    "nesterov": optimizers.NesterovMomentum,
}


class EditError(ValueError):
    """A replacement or an added loss would be wrong, or would have no effect."""


class Declaration:
    """What `Agent.declare` fills in, and `Agent.edit` changes.

    `g[name]` reads a named tensor and `g[name] = x` names one. Each has one row per transition, or
    is a scalar. `obs`, `action`, `reward`, `next_obs`, `terminated` and `truncated` are there from
    the start. Observations are encoded for networks, and discrete actions count from 0.

    Attributes:
        observation_space, action_space: The env's spaces.
        steps: The env steps so far.
        progress: The share of `total_steps` that has passed.
        warming_up: True while `fit` collects the first `learning_starts` steps.
        deterministic: False in updates, and true elsewhere. Dropout and BatchNormalization obey it.
        weight: Each row's weight in `mean`: its importance weight, or 0 if it only pads the batch.
    """

    def __init__(self, config: Config, source: Source) -> None:
        self.observation_space, self.action_space = source.observation_space, source.action_space
        self._config = config
        self._seen = Layout(source.observation_space)
        self._observations = Layout(source.inputs)  # with the mask, if that comes from `info`
        self._actions = Layout(source.action_space, actions=True)
        self._body = Body({}, {}, [], [], {}, {}, {}, [], [], [], [])
        self._edits: list[str] = []
        self._scope = "/"
        self._registered: set[T.Variable] = set()
        self._asked: set[str] = set()  # the float options that were read
        self._clock = Clock()
        self.steps, self.progress = self._clock.steps, self._clock.progress
        self._settings, self._options = declare_options(config, self._clock)
        for name in self._settings:
            if isinstance(getattr(config, name), Schedule):
                self.watch(name, self._options[name])
        self.warming_up, self.deterministic = markers.FLAG(False), markers.FLAG(True)
        sg.current_graph().deterministic = self.deterministic
        self.weight = T.Placeholder((None,), name="weight")
        self._lanes = T.Placeholder((None,), name="lanes")  # its length: the sequences side by side
        self._fields: dict[str, T.Tensor] = {}
        self._memory: dict[str, T.Tensor] = {}
        self._later: dict[T.Tensor, T.Tensor] = {}
        declare_transition(self)

    def __getitem__(self, name: str) -> Any:
        if name not in self._body.named:
            raise KeyError(f"The agent has no tensor named {name!r}. {sg.suggest(name, self)}")
        return self._body.named[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self:
            raise ValueError(f"{name!r} is taken. To change what it stands for, use g.replace.")
        for x in leaves_of(value):
            if not isinstance(x, T.Tensor) or (x.ndim and x.shape[0] is not None):
                raise ValueError(
                    f"{name!r} must be a scalar tensor or have one row per transition, not {x!r}."
                )
            if x.op is not None and not any(x is y for y in leaves_of(self._body.named)):
                x.name = name
        self._body.named[name] = value

    def __contains__(self, name: object) -> bool:
        return name in self._body.named

    def __iter__(self) -> Any:
        return iter(self._body.named)

    @property
    def mask(self) -> T.Tensor | None:
        """`g["action_mask"]`, the legal actions of each row; None if the env gives no mask."""
        return self._body.named.get(MASK)

    def option(self, name: str) -> Any:
        """A float option's current value, as a tensor; None if the option is no number."""
        if name not in self._options:
            raise KeyError(f"There is no float option {name!r}. {sg.suggest(name, self._options)}")
        self._asked.add(name)
        return self._options[name]

    def next(self, x: T.Tensor) -> T.Tensor:
        """`x` at the next observation, with the next mask and memory."""
        now, later = leaves_of(self["obs"]), leaves_of(self["next_obs"])
        return markers.NEXT(x, *markers.paired(dict(zip(now, later, strict=True))))

    def target(self, x: T.Tensor) -> T.Tensor:
        """`x` from the target copies of all the trainable Variables that it reads."""
        return markers.TARGET(x)

    def copy(self, x: T.Tensor, mapping: Mapping[T.Tensor, T.Tensor]) -> T.Tensor:
        """`x.clone(mapping)`, made after all edits so that they reach the copy too."""
        x.clone(mapping)  # raises here, where the user's line is known, if the shapes do not fit
        return markers.COPY(x, *markers.paired(mapping))

    def on(self, x: T.Tensor, batch: Mapping[str, T.Tensor]) -> T.Tensor:
        """`x` on other raw transitions, whose fields are named as in `agent.batch_spec`."""
        for name in batch:
            if name not in self._fields:
                raise KeyError(f"There is no field {name!r}. {sg.suggest(name, self._fields)}")
        return self.copy(x, {self._fields[name]: value for name, value in batch.items()})

    def observed(self, demonstrations: Any, steps: int) -> dict[str, np.ndarray]:
        """The first `steps` observations of demonstrations, as fields for `on`; zeros for None."""
        seen = self._seen.names("obs")
        names = [*seen, *(name for x in seen if (name := f"memory.{x}") in self._fields)]
        fields = {name: self._fields[name] for name in names}
        if demonstrations is None:
            check_room(steps * sum(map(row_bytes, fields.values())), "demonstration_steps")
            return {name: np.zeros((steps, *x.shape[1:]), x.dtype) for name, x in fields.items()}
        return {name: x[:steps] for name, x in as_fields(demonstrations, fields).items()}

    def fixed(self, x: T.Tensor) -> T.Tensor:
        """`x` as it was on the whole batch before the update began. No gradient passes it."""
        return markers.FIXED(x)

    def mean(self, x: T.Tensor) -> T.Tensor:
        """The mean over the batch, with each row's `weight`."""
        return (self.weight * (x if x.ndim == 1 else T.flatten2d(x).mean(1))).mean()

    def over_time(self, f: Callable[..., T.Tensor], *rows: T.Tensor, **options: Any) -> T.Tensor:
        """`f(*rows, **options)`, with the rows arranged as (time, sequence) and back.

        Minibatches are shuffled, so this belongs inside `fixed`.
        """
        lanes = T.shape(self._lanes)[0]
        return by_row(f(*(by_time(x, lanes) for x in rows), **options), rows[0])

    def info(self, key: str, shape: Sequence[int] = (), dtype: Any = "float32") -> T.Tensor:
        """`info[key]` from the env's step, stored with each transition."""
        return markers.FIELD(self._field(f"info.{key}", shape, dtype))

    def recorded(self, name: str, x: T.Tensor) -> T.Tensor:
        """`x` as it was when the action was chosen. It may read `obs` and `action`."""
        if f"recorded.{name}" in self._fields:
            raise ValueError(f"{name!r} is recorded already.")
        self._body.recorded[f"recorded.{name}"] = x
        return markers.FIELD(self._field(f"recorded.{name}", x.shape[1:], x.dtype))

    def memory(
        self,
        name: str,
        shape: Sequence[int],
        step: Callable[[T.Tensor], T.Tensor],
        *,
        dtype: Any = "float32",
    ) -> T.Tensor:
        """State that each env carries from one action to the next, zero when an episode starts.

        `step` maps the old state to the new one, which is returned. If it has trainable
        Variables, an on-policy agent learns them through time.
        """
        if f"memory.{name}" in self._memory:
            raise ValueError(f"There is a memory {name!r} already.")
        old = self._memory[f"memory.{name}"] = self._field(f"memory.{name}", shape, dtype)
        new = self._body.remembered[f"memory.{name}"] = step(old)
        if new.shape != old.shape:
            raise ValueError(f"The memory {name!r} is {old.shape}, and its step gives {new.shape}.")
        return new

    def track(self, updates: Mapping[T.Variable, T.Tensor]) -> None:
        """Update Variables from each round's new transitions, before learning from them."""
        self._body.before.extend(updates.items())
        self._note("track")

    def act(self, *, explore: Any, exploit: Any) -> None:
        """Declare the action while learning, and the one for `deterministic=True`."""
        for action in (explore, exploit):
            for leaf, x in zip(self._actions.leaves, self._actions.flatten(action), strict=True):
                if x.shape != (None, *leaf.shape):
                    raise ValueError(
                        f"An action in {leaf.space} must be {(None, *leaf.shape)}, not {x.shape}."
                    )
        self._body.acting.update(explore=explore, exploit=exploit)
        self._note("act")

    def optimizer(self, default: Callable[..., Any] = optimizers.Adam, **settings: Any) -> Any:
        """The optimizer that the user chose, or else `default` with these settings."""
        chosen = self._config.optimizer
        if chosen is None or (isinstance(chosen, str) and _OPTIMIZERS[chosen] is default):
            return functools.partial(default, **settings)
        if isinstance(chosen, str):
            return _OPTIMIZERS[chosen]
        if isinstance(chosen, type) and issubclass(chosen, optimizers.Optimizer):
            return chosen
        if not callable(chosen) and not hasattr(chosen, "update"):
            raise ValueError(f"optimizer: {chosen!r} is no name, Optimizer or optax optimizer.")

        def from_optax(loss: T.Tensor, *, learning_rate: Any, **others: Any) -> Any:
            rate = {"learning_rate": learning_rate} if callable(chosen) else {}
            return optimizers.Optax(loss, chosen, **rate, **others)

        return from_optax

    def minimize(
        self,
        loss: T.Tensor,
        *,
        name: str = "main",
        frozen: Any = None,
        optimizer: Callable[..., Any] | None = None,
        steps: int = 1,
        every: int = 1,
        once: bool = False,
        **settings: Any,
    ) -> None:
        """Add an optimizer. One update runs them all, in the order in which they were added.

        Args:
            loss: A scalar. Each trainable Variable that a gradient leads to is trained.
            name: The optimizer's scope, below `/optimizers/`.
            frozen: Tensors whose Variables this optimizer leaves alone.
            optimizer: Called as `optimizer(loss, params=..., **settings)`; by default
                `g.optimizer()`.
            steps: Its steps in one update.
            every: It runs in one of this many updates.
            once: It runs after the minibatches of a rollout, on all its rows.
            settings: `learning_rate` defaults to the option `<name>_learning_rate` or else
                `learning_rate`, and `clip_norm` to `max_grad_norm`.
        """
        if loss.ndim or any(name == other.name for other in self._body.objectives):
            raise ValueError(f"minimize needs a scalar and a new name; got {loss.shape}, {name!r}.")
        own_rate = self._options.get(rate := f"{name}_learning_rate") is not None
        if "learning_rate" not in settings:
            settings["learning_rate"] = self.option(rate if own_rate else "learning_rate")
        if "clip_norm" not in settings:
            limited = "max_grad_norm" in self._options
            settings["clip_norm"] = self.option("max_grad_norm") if limited else None
        how = optimizer or self.optimizer(), settings, steps, every, once
        self._body.objectives.append(Objective(name, loss, frozen, *how))
        self._note(f"minimize {name}")

    def stop_when(self, condition: T.Tensor) -> None:
        """Skip the minibatch on which `condition` holds, and the rest of the rollout's."""
        self._body.stops.append(condition)
        self._note("stop_when")

    def watch(self, name: str, x: T.Tensor | None = None) -> None:
        """Report the mean of `x`, by default `g[name]`, with the metrics."""
        x = self[name] if x is None else x
        if not isinstance(name, str) or not name or name in (*self._body.watched, *OWN_COLUMNS):
            raise ValueError(f"{name!r} cannot name a new metric: it is taken, or is no name.")
        if not isinstance(x, T.Tensor):
            raise ValueError(f"Only a tensor can be watched, not {x!r}.")
        self._body.watched[name] = x
        self._note(f"watch {name}")

    def replace(self, old: Any, new: Any) -> None:
        """Make everything that reads `old`, a tensor or its name, read `new` instead.

        `new` may read `old`. The change reaches acting, training, returns and target copies. Read
        `g[name]` again afterwards: tensors from before the change still compute the old way.
        """
        old = self[old] if isinstance(old, str) else old
        if jax.tree.structure(old) != jax.tree.structure(new):
            raise EditError(f"The replacement must be nested as {jax.tree.structure(old)}.")
        mapping = {
            key: value if isinstance(value, T.Tensor) else T.asarray(value, key.dtype)
            for key, value in zip(leaves_of(old), leaves_of(new), strict=True)
            if key is not value
        }
        if not mapping:
            raise EditError("Replacing a tensor by itself changes nothing.")
        for key, value in mapping.items():
            if value.shape != key.shape:
                raise EditError(
                    f"{key.name} is {key.shape}, and its replacement {value.shape} (made at "
                    f"{value.origin})."
                )
        used = {name: x for name, x in self._body.named.items() if name == "cloning_loss"}
        if set(mapping).isdisjoint(sg.ancestors(self._body._replace(named=used))):
            raise EditError(
                f"Nothing reads {next(iter(mapping)).name}, so replacing it would have no effect. "
                "If an earlier replacement changed it, read it from g again."
            )
        self._body = sg.clone(self._body, mapping, strict=False)
        self._collect_updates()
        self._note(f"replace {next(iter(mapping)).name}")

    def add_loss(
        self,
        name: str,
        loss: T.Tensor,
        *,
        weight: Any = 1.0,
        params: Sequence[T.Variable] | None = None,
    ) -> None:
        """Also minimise `weight * loss`, report `loss`, and name it `g[name]`.

        It trains every network that it reads, or only `params`. Each Variable stays with the
        optimizer that trains it already; the first optimizer takes the others.
        """
        if not isinstance(loss, T.Tensor) or loss.ndim:
            raise EditError(
                f"The loss {name!r} must be a scalar tensor, not {loss!r}. Take its mean."
            )
        if T.asarray(weight).ndim or (not isinstance(weight, T.Tensor) and weight == 0):
            raise EditError(f"The weight of {name!r} must be one number other than 0.")
        trained = markers.trained_by(loss)
        if params is not None:
            trained = sg.TensorList(v for v in params if v in trained)
        if not trained:
            raise EditError(
                f"No gradient leads from the loss {name!r} to a trainable Variable"
                f"{' in params=' * (params is not None)}, so adding it would have no effect."
            )
        self[name] = loss
        self.watch(name)
        self._body.added.append((weight * loss, None if params is None else list(trained)))
        self._note(f"add_loss {name}")

    def _field(self, name: str, shape: Sequence[int], dtype: Any) -> T.Tensor:
        if name not in self._fields:
            self._fields[name] = T.Placeholder((None, *shape), dtype, name.replace("/", "_"))
        if self._fields[name].shape[1:] != tuple(shape):
            raise ValueError(f"{name} was declared with the shape {self._fields[name].shape[1:]}.")
        return self._fields[name]

    def _collect_updates(self) -> None:
        """Take in what new layers registered, so that later replacements reach that too."""
        for variable, value in sg.get_updates(scope=self._scope).items():
            if variable not in self._registered:
                self._registered.add(variable)
                self._body.moving.append((variable, value))

    def _note(self, change: str) -> None:
        """An Edit keeps a list of its changes."""
