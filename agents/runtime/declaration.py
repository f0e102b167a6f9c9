"""`g`: the named tensors of an agent, over one batch of transitions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium import spaces

import symgraph as sg
import symgraph.tensor as T
from agents.envs.source import Source
from agents.parts.counters import Clock
from agents.parts.normalize import RunningMoments, running_returns
from agents.parts.schedules import Schedule
from agents.parts.spaces import Layout, Leaf, encode, leaves_of
from agents.runtime import markers
from agents.runtime.config import Config
from agents.runtime.options import describe
from symgraph import nn


class Objective(NamedTuple):
    """One optimizer and what it minimises. See `Declaration.minimize`."""

    name: str
    loss: T.Tensor
    frozen: Any
    optimizer: Callable[..., Any]
    settings: dict[str, Any]
    steps: int
    every: int


class Body(NamedTuple):
    """All the tensors that were declared, as one nest that an edit can clone."""

    named: dict[str, Any]
    acting: dict[str, Any]
    objectives: list[Objective]
    added: list[tuple[T.Tensor, Any]]  # weighted losses, each with the Variables that it may train
    watched: dict[str, T.Tensor]
    recorded: dict[str, T.Tensor]
    remembered: dict[str, T.Tensor]
    stops: list[T.Tensor]
    moving: list[tuple[T.Variable, T.Tensor]]  # updates that layers registered, as batch norm does


class Setting(T.Variable):
    """The numbers of a float option."""

    def __init__(self, name: str, value: float | Schedule) -> None:
        self._numbers = self._read(value)
        super().__init__(self._numbers, name, False)

    def set(self, value: float | Schedule) -> None:
        """Change them for good: a reset no longer returns to the first ones."""
        self._numbers = self._read(value)
        self.reset()

    def reset(self) -> None:
        self.update(self._numbers)

    @staticmethod
    def _read(value: float | Schedule) -> np.ndarray:
        return np.array(value.numbers() if isinstance(value, Schedule) else value, "float32")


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
        deterministic: For Dropout and BatchNormalization: false in updates, and true elsewhere.
        weight: Each row's weight in `mean`.
    """

    def __init__(self, config: Config, source: Source) -> None:
        self.observation_space, self.action_space = source.observation_space, source.action_space
        self._config = config
        self._observations = Layout(source.observation_space)
        self._actions = Layout(source.action_space, actions=True)
        self._body = Body({}, {}, [], [], {}, {}, {}, [], [])
        self._edits: list[str] = []
        self._clock = Clock()
        self.steps, self.progress = self._clock.steps, self._clock.progress
        self._settings: dict[str, Setting] = {}
        self._options = self._declare_options()
        self.warming_up, self.deterministic = markers.FLAG(False), markers.FLAG(True)
        self._before: dict[T.Variable, T.Tensor] = {}  # updates from each round's transitions,
        self._after: dict[T.Variable, T.Tensor] = {}  # before and after learning from them
        self._memory: dict[str, T.Tensor] = {}
        self._declare_transition()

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

    def option(self, name: str) -> Any:
        """A float option's current value, as a tensor; None if the option is None."""
        if name not in self._options:
            raise KeyError(f"There is no float option {name!r}. {sg.suggest(name, self._options)}")
        return self._options[name]

    def next(self, x: T.Tensor) -> T.Tensor:
        """`x` at the next observation."""
        now, later = leaves_of(self["obs"]), leaves_of(self["next_obs"])
        return markers.NEXT(x, *markers.paired(dict(zip(now, later, strict=True))))

    def target(self, x: T.Tensor) -> T.Tensor:
        """`x` from the target copies of all the trainable Variables that it reads."""
        return markers.TARGET(x)

    def copy(self, x: T.Tensor, mapping: Mapping[T.Tensor, T.Tensor]) -> T.Tensor:
        """`x.clone(mapping)`, made after all edits so that they reach the copy too."""
        x.clone(mapping)  # raises here, where the user's line is known, if the shapes do not fit
        return markers.COPY(x, *markers.paired(mapping))

    def fixed(self, x: T.Tensor) -> T.Tensor:
        """`x` as it was on the whole batch before the update began. No gradient passes it."""
        return markers.FIXED(x)

    def mean(self, x: T.Tensor) -> T.Tensor:
        """The mean over the batch, without the repeated rows that pad a batch of whole episodes."""
        return (self.weight * (x if x.ndim == 1 else T.flatten2d(x).mean(1))).mean()

    def over_time(self, f: Callable[..., T.Tensor], *rows: T.Tensor, **options: Any) -> T.Tensor:
        """`f(*rows, **options)`, with the rows of a rollout arranged as (time, env) and back."""
        result = f(*map(self._by_time, rows), **options)
        return T.resize(result, (T.shape(rows[0])[0], *result.shape[2:]))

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
        self, name: str, shape: Sequence[int], step: Callable[[T.Tensor], T.Tensor]
    ) -> T.Tensor:
        """State that each env carries from one action to the next, zero when an episode starts.

        `step` maps the old state to the new one, which is returned.
        """
        old = self._memory[f"memory.{name}"] = self._field(f"memory.{name}", shape, "float32")
        new = self._body.remembered[f"memory.{name}"] = step(old)
        if new.shape != old.shape:
            raise ValueError(f"The memory {name!r} is {old.shape}, and its step gives {new.shape}.")
        return new

    def act(self, *, explore: Any, exploit: Any) -> None:
        """Declare the action while learning, and the one for `deterministic=True`."""
        for action in (explore, exploit):
            for leaf, x in zip(self._actions.leaves, self._actions.flatten(action), strict=True):
                if x.shape != (None, *leaf.shape):
                    raise ValueError(
                        f"An action in {leaf.space} must be {(None, *leaf.shape)}, not {x.shape}."
                    )
        self._body.acting.update(explore=explore, exploit=exploit)

    def minimize(
        self,
        loss: T.Tensor,
        *,
        name: str = "main",
        frozen: Any = None,
        optimizer: Callable[..., Any] = nn.optimizers.Adam,
        steps: int = 1,
        every: int = 1,
        **settings: Any,
    ) -> None:
        """Add an optimizer. One update runs them all, in the order in which they were added.

        Args:
            loss: A scalar. Each trainable Variable that a gradient leads to is trained.
            name: The optimizer's scope, below `/optimizers/`.
            frozen: Tensors whose Variables this optimizer leaves alone.
            optimizer: Called as `optimizer(loss, params=..., **settings)`.
            steps: Its steps in one update.
            every: It runs in one of this many updates.
            settings: `learning_rate` defaults to the option, and `clip_norm` to `max_grad_norm`.
        """
        if loss.ndim or any(name == other.name for other in self._body.objectives):
            raise ValueError(f"minimize needs a scalar and a new name; got {loss.shape}, {name!r}.")
        settings = {
            "learning_rate": self.option("learning_rate"),
            "clip_norm": self._options.get("max_grad_norm"),
        } | settings
        self._body.objectives.append(
            Objective(name, loss, frozen, optimizer, settings, steps, every)
        )

    def stop_when(self, condition: T.Tensor) -> None:
        """Skip the minibatch on which `condition` holds, and the rest of the rollout's."""
        self._body.stops.append(condition)

    def watch(self, name: str, x: T.Tensor | None = None) -> None:
        """Report the mean of `x`, by default `g[name]`, with the metrics."""
        x = self[name] if x is None else x
        taken = (
            "step",
            "episodes",
            "episode_return",
            "episode_length",
            "updates",
            "seconds",
            "steps_per_s",
        )
        if not isinstance(name, str) or not name or name in self._body.watched or name in taken:
            raise ValueError(f"{name!r} cannot name a new metric: it is taken, or is no name.")
        if not isinstance(x, T.Tensor):
            raise ValueError(f"Only a tensor can be watched, not {x!r}.")
        x = x.astype("float32")
        self._body.watched[name] = self.mean(x) if x.shape[:1] == (None,) else x.mean()

    def _field(self, name: str, shape: Sequence[int], dtype: Any) -> T.Tensor:
        if name not in self._fields:
            self._fields[name] = T.Placeholder((None, *shape), dtype, name.replace("/", "_"))
        if self._fields[name].shape[1:] != tuple(shape):
            raise ValueError(f"{name} was declared with the shape {self._fields[name].shape[1:]}.")
        return self._fields[name]

    def _by_time(self, x: T.Tensor) -> T.Tensor:
        # At run time this is a reshape. Unlike one, it has a shape for any number of rows.
        n = self._config.n_envs
        return T.resize(x, ((T.shape(x)[0] + n - 1) // n, n, *x.shape[1:]))

    def _declare_options(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        with sg.Scope("options"):
            for name, about in describe(type(self._config)).items():
                value = getattr(self._config, name)
                if about.kinds[0] is not float:
                    continue
                if value is not None:
                    found[name] = self._settings[name] = Setting(name, value)
                if isinstance(value, Schedule):
                    found[name] = value.build(list(found[name]), self.progress, self.steps)
                    self.watch(name, found[name])
                found.setdefault(name, None)
        return found

    def _declare_transition(self) -> None:
        observations, actions = self._observations, self._actions
        obs, next_obs = observations.placeholders("obs"), observations.placeholders("next_obs")
        action = actions.placeholders("action")
        self._fields: dict[str, T.Tensor] = {x.name: x for x in (*obs, *action, *next_obs)}
        self._later = dict(zip(obs, next_obs, strict=True))
        self.weight = T.Placeholder((None,), name="weight")
        reward = self._field("reward", (), "float32")
        ends = [self._field(name, (), bool) for name in ("terminated", "truncated")]
        with sg.Scope("normalize"):
            encoded = [
                self._standardized(leaf, encode(leaf, x))
                for leaf, x in zip(observations.leaves, obs, strict=True)
            ]
            if self._config.normalize_obs and not self._after:
                raise ValueError(
                    f"normalize_obs standardises Boxes that are no images, and "
                    f"{self.observation_space} has none."
                )
            if self._config.normalize_reward:
                reward = self._scaled(reward, ends[0] | ends[1])
        self["obs"] = observations.unflatten([markers.FIELD(x) for x in encoded])
        self["next_obs"] = jax.tree.map(markers.NEXT, self["obs"])
        indices = [
            x - leaf.start[None] if leaf.start.any() else x
            for leaf, x in zip(actions.leaves, action, strict=True)
        ]
        self["action"] = actions.unflatten([markers.FIELD(x) for x in indices])
        self["reward"], self["terminated"], self["truncated"] = map(markers.FIELD, (reward, *ends))

    def _standardized(self, leaf: Leaf, x: T.Tensor) -> T.Tensor:
        if (
            not self._config.normalize_obs
            or not isinstance(leaf.space, spaces.Box)
            or leaf.is_image
        ):
            return x
        moments = RunningMoments(x.shape[1:], name=leaf.name("obs"))
        # Only after learning, so that an update sees the inputs that the policy acted on.
        self._after |= moments.updates(x)
        return moments.standardize(x)

    def _scaled(self, reward: T.Tensor, ended: T.Tensor) -> T.Tensor:
        moments = RunningMoments(name="returns")
        with sg.Scope("running"):
            running = T.Variable(0.0, "returns", False, (self._config.n_envs,))
        last, returns = running_returns(
            self._by_time(reward), self._by_time(ended), running, self.option("gamma")
        )
        self._before |= {running: last} | moments.updates(returns.ravel())
        return moments.standardize(reward, centre=False)
