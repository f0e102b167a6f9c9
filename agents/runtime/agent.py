"""The base class of agents: everything that a user does with one."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

import symgraph as sg
from agents.envs.source import Source, find_spec, resolve
from agents.parts.spaces import MASK
from agents.runtime import auxiliary, catalogue, config, offline, picture, saving
from agents.runtime.core import Core
from agents.runtime.declaration import Declaration
from agents.runtime.direct import as_batch, as_mask, first_row
from agents.runtime.evaluation import Evaluation, evaluate, record
from agents.runtime.fitting import Fitting
from agents.runtime.history import History
from agents.runtime.learners import Learner
from agents.runtime.options import check_names
from agents.runtime.porting import PORTING
from agents.runtime.presets import find_preset, over_preset
from agents.runtime.program import Program
from agents.runtime.training import Record, count
from agents.runtime.writers import Writer


class Field(NamedTuple):
    """One array of a batch. The first entry of `shape` is None, for the rows."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class Agent:
    """An algorithm on an env. A new one subclasses `OnPolicyAgent` or `OffPolicyAgent`.

    Args:
        env: A Gymnasium id, a function that makes an env, an Env, a VectorEnv or a JaxEnv.
        seed: Decides the weights, all draws, and the envs' seeds.
        preset: Start from the tuned options for this env id.
        options: The fields of the algorithm's `Config`.

    Attributes:
        config: The options, frozen.
        loop: "host" or "compiled".
        device: "cpu" or "gpu".
    """

    Config: TypeAlias = config.Config
    # For tuning: a pair is a range on a log scale, and a list holds the choices.
    search_space: ClassVar[Mapping[str, Any]] = {
        "learning_rate": (3e-5, 1e-2),
        "gamma": [0.9, 0.95, 0.98, 0.99, 0.995],
    }

    _memory: dict[str, np.ndarray]  # what the last call of `act` left
    _own_loop: bool

    def __init_subclass__(cls) -> None:
        catalogue.enrol(cls)

    def __new__(cls, *args: Any, **options: Any) -> Self:
        # Here, because Python would first object to the env in the place of the seed.
        if args and isinstance(args[0], str) and args[0].endswith("Policy"):
            raise ValueError(f"There is no {args[0]!r} here. {PORTING['policy']}")
        return super().__new__(cls)

    def __init__(self, env: Any, seed: int = 0, *, preset: bool = False, **options: Any) -> None:
        name = type(self).__name__
        check_names(self.Config, options, name)
        if preset:
            env_id = (
                find_spec(env).id
                if isinstance(env, str)
                else getattr(getattr(env, "spec", None), "id", None)
            )
            if (tuned := find_preset(type(self), env_id)) is None:
                raise ValueError(f"{name} has no preset for {env_id or env}.")
            options = over_preset(self.Config, tuned, options)
        settings = self.Config(**options)
        source = resolve(
            env,
            limit=settings.max_episode_steps,
            kwargs=settings.env_kwargs,
            masked=settings.action_mask,
        )
        if source.fixed_count is not None:
            if options.get("n_envs") is not None and settings.n_envs != source.fixed_count:
                raise ValueError(
                    f"n_envs is {settings.n_envs}, and the env given is {source.fixed_count}. To "
                    f"get copies, pass an id or a function."
                )
            settings = dataclasses.replace(settings, n_envs=source.fixed_count)
        self.config: Any = settings
        self.seed = count("seed", seed, least=0)
        self.observation_space: Any = source.observation_space
        self.action_space: Any = source.action_space
        self._source: Source = source
        self._core = Core(name, settings, source, self.seed, self._declare, self._learner)
        self._core.check()
        self.loop, self.device = self._core.loop_name, self._core.devices[0].platform
        self._forget()

    def declare(self, g: Declaration) -> None:
        """Write the algorithm: its networks, how it acts, and what it minimises."""
        raise NotImplementedError(f"{type(self).__name__} must write declare(self, g).")

    def _declare(self, g: Declaration) -> None:
        self.declare(g)
        g._collect_updates()
        if self.config.bonus is not None:
            auxiliary.add_bonus(g, self.config)

    def _learner(self, program: Program) -> Learner:
        raise NotImplementedError("Subclass agents.OnPolicyAgent or agents.OffPolicyAgent.")

    @property
    def graph(self) -> sg.Graph:
        """The Graph that holds its Variables, the targets' and optimizers' too."""
        return self._core.derived_graph

    @property
    def steps(self) -> int:
        """The env steps so far. A loop of your own sets it, to move the schedules."""
        return self._core.steps

    @steps.setter
    def steps(self, steps: int) -> None:
        if not self._own_loop:
            self._core.check_total()
            self._own_loop = True
        self._core.g._clock.set(count("steps", steps, least=0))

    @property
    def history(self) -> History:
        """The metrics since it was built, loaded or reset."""
        return self._record.history

    @property
    def compilations(self) -> int:
        """How many programs XLA has compiled for it."""
        return sum(function.compilations for function in self._core.functions)

    @property
    def batch_spec(self) -> dict[str, Field]:
        """The arrays that `train` takes. Those of nested spaces have names like `obs.position`."""
        return {name: Field(x.shape, x.dtype) for name, x in self._core.program.fields.items()}

    def edit(self) -> contextlib.AbstractContextManager[Declaration]:
        """Change the graph in a `with` block. If anything in it fails, nothing changes."""
        return self._core.edit()

    def fit(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        progress: bool = True,
        callback: Callable[[Self, dict[str, float]], Any] | None = None,
        run_dir: str | os.PathLike[str] | None = None,
        log_every: int | None = None,
        checkpoint_every: int | None = None,
        eval_every: int | None = None,
        eval_episodes: int = 10,
        stop_at: float | None = None,
        patience: int | None = None,
        writers: Sequence[Writer] = (),
    ) -> History:
        """Train on from where the last call stopped. After Ctrl-C the agent is still usable.

        Args:
            steps: Env steps, rounded up to whole rounds. By default what is left of `total_steps`.
            episodes: Train until this many more episodes have ended, instead.
            progress: Show the loop, the device and the progress on standard error.
            callback: Called as `callback(agent, metrics)` with each row. False stops the run.
            run_dir: A folder for `config.json`, `metrics.csv` and `checkpoint/`.
            log_every: Env steps between rows; by default a hundredth of `steps`, at least 1,000.
            checkpoint_every: Env steps between checkpoints, beside those at the start and the end.
            eval_every: Env steps between evaluations of `eval_episodes`. They add `eval_mean` to
                the row, and keep the best agent in `run_dir`'s `best/`.
            stop_at: Stop when an evaluation reaches this score.
            patience: Stop after this many evaluations with no new best.
            writers: Each gets every row, as `agents.TensorBoard` does.
        """
        Fitting(
            callback=callback,
            run_dir=run_dir,
            writers=writers,
            checkpoint_every=checkpoint_every,
            eval_every=eval_every,
            eval_episodes=eval_episodes,
            stop_at=stop_at,
            patience=patience,
        ).run(self, steps, episodes, log_every, progress)
        return self.history

    def partial_fit(self, fraction: float, **options: Any) -> History:
        """`fit` for this share of `total_steps`, or for what is left of them."""
        if (total := self._core.total_steps) is None or not 0 < fraction <= 1:
            raise ValueError(
                f"partial_fit needs total_steps, and a fraction above 0 and at most 1; got {total} "
                f"and {fraction}."
            )
        return self.fit(max(min(round(fraction * total), total - self.steps), 0), **options)

    def imitate(
        self,
        demonstrations: Any,
        updates: int = 1000,
        *,
        batch_size: int = 256,
        learning_rate: float = 1e-3,
    ) -> float:
        """Fit the policy to recorded actions with Adam, and return the last loss.

        `demonstrations` is a file or a dict of its arrays; `obs` and `action` suffice.
        """
        sizes = count("updates", updates), count("batch_size", batch_size)
        return offline.imitate(self._core, demonstrations, *sizes, learning_rate)

    def evaluate(
        self, episodes: int = 100, env: Any = None, seed: int = 0, deterministic: bool = True
    ) -> Evaluation:
        """Play whole episodes on `env`, by default on new copies of the real training env.

        It changes no training state.
        """
        episodes, seed = count("episodes", episodes), count("seed", seed, least=0)
        return evaluate(self._core, self._other(env), episodes, seed, deterministic=deterministic)

    def record(
        self, episodes: int = 10, *, env: Any = None, seed: int = 0, deterministic: bool = True
    ) -> dict[str, np.ndarray]:
        """Play whole episodes as `evaluate` does, and return them as demonstrations."""
        episodes, seed = count("episodes", episodes), count("seed", seed, least=0)
        return record(self._core, self._other(env), episodes, seed, deterministic=deterministic)

    def act(
        self,
        obs: Any,
        deterministic: bool = False,
        *,
        extras: bool = False,
        state: Any = None,
        episode_start: Any = False,
        action_mask: Any = None,
    ) -> Any:
        """The action for one observation, or actions for a batch, ready for the env.

        Args:
            obs: As the env gives it.
            deterministic: Act without exploring.
            extras: Return `(action, extras)`. They hold the fields of `batch_spec` that acting
                makes, the unclipped `action` among them, and for an agent with memory its `state`.
            state: The memory from an earlier call's extras. By default that of the last call.
            episode_start: For which rows an episode starts, so that their memory is cleared.
            action_mask: `info["action_mask"]`, if the env gives its mask there.
        """
        g = self._core.g
        leaves, single = as_batch(g._seen, obs, "obs")
        if self._source.mask or action_mask is not None:
            leaves.append(as_mask(action_mask, len(leaves[0]), self._source.mask))
        if state is None and self._memory.keys() == g._memory.keys():
            state = {name: x for name, x in self._memory.items() if len(x) == len(leaves[0])}
        fields, self._memory = self._core.direct.act(
            leaves, state, episode_start, deterministic=bool(deterministic)
        )
        action = g._actions.unflatten(
            g._actions.to_env([fields[name] for name in g._actions.names("action")])
        )
        if single:
            action, fields = first_row((action, fields))
        return (
            (action, fields | ({"state": self._memory} if self._memory else {}))
            if extras
            else action
        )

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """`(action, state)`, as Stable-Baselines3's tools call it.

        With no state, episodes start.
        """
        start = True if state is None else False if episode_start is None else episode_start
        action, extras = self.act(
            observation, deterministic, extras=True, state=state, episode_start=start
        )
        return action, extras.get("state")

    def train(self, batch: Mapping[str, Any]) -> dict[str, float]:
        """Make one update on the arrays that `batch_spec` lists, and return its metrics.

        For an on-policy agent that is all epochs on one rollout, whose rows are in time order with
        the `n_envs` envs side by side. Each new number of rows compiles once.
        """
        return self._core.direct.train(batch)

    def update_target(self, tau: float | None = None) -> None:
        """Move the target copies by `tau`, by default the option: 0 changes nothing, 1 copies."""
        if tau is not None and not 0 <= tau <= 1:
            raise ValueError(f"tau must be from 0 to 1, not {tau}.")
        self._core.direct.update_target(np.nan if tau is None else tau)

    def read(
        self, name: str, batch: Mapping[str, Any] | None = None, *, debug: bool = False
    ) -> Any:
        """The value of a named tensor, on those fields of `batch` that it needs.

        With `debug` it runs node by node, and raises `sg.NaNError` at the first NaN.
        """
        return self._core.direct.read(name, batch or {}, debug=debug)

    def value(self, obs: Any, *, state: Any = None) -> Any:
        """V of one observation or of a batch. With no `state`, any memory is an episode's first."""
        return self._read_rows("value", state, obs=obs)

    def q_values(self, obs: Any, action: Any = None, *, state: Any = None) -> Any:
        """Q, as `value` gives V: for each action, or for the given ones."""
        if action is None:
            return self._read_rows("q", state, obs=obs)
        return self._read_rows("q_taken", state, obs=obs, action=action)

    def summary(self) -> str:
        """The named tensors, and the trainable Variables by scope, as text."""
        return picture.summary(self._core)

    def draw(self, *, depth: int = 1) -> sg.Drawing:
        """The named tensors and the networks between them. Scopes close at `depth`."""
        return picture.draw(self._core, depth)

    @classmethod
    def sample_parameters(cls, trial: Any) -> dict[str, Any]:
        """Options for an Optuna trial, from `search_space`."""
        return {
            name: trial.suggest_float(name, *space, log=True)
            if isinstance(space, tuple)
            else trial.suggest_categorical(name, space)
            for name, space in cls.search_space.items()
            if name not in cls.Config.fixed
        }

    def reset(self) -> None:
        """Start over, as if just built and edited."""
        self._core.close()
        self._core.become(self.seed, self.config)
        self._core.set_total(self.config.total_steps)
        self._forget()

    def close(self) -> None:
        """Close the envs and workers that it started. A later `fit` starts new ones."""
        self._core.close()

    def save(self, path: str | os.PathLike[str], *, replay: bool = True) -> None:
        """Write a checkpoint folder, atomically. `replay=False` leaves the buffer out."""
        saving.save(self, Path(path), replay=replay)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Take on a checkpoint's state. The agent must have its networks and edits."""
        saving.restore(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], env: Any = None, **options: Any) -> Self:
        """`agents.load`, for a checkpoint of this class."""
        return saving.load(path, env, algorithm=cls, **options)

    def _other(self, env: Any) -> Source:
        source = self._source if env is None else resolve(env)
        saving.check_spaces(self._source, source)
        return dataclasses.replace(source, mask=self._source.mask)

    def _forget(self) -> None:
        self._record, self._lineage = Record(), uuid.uuid4().hex
        self._memory = {}
        self._own_loop = False

    def _read_rows(self, name: str, state: Any, **values: Any) -> Any:
        g = self._core.g
        batch: dict[str, np.ndarray] = {}
        if name not in g:
            raise ValueError(f"{type(self).__name__} has no {name!r}.")
        for field, value in values.items():
            layout = g._seen if field == "obs" else g._actions
            leaves, single = as_batch(layout, value, field)
            batch |= dict(zip(layout.names(field), leaves, strict=True))
        unknown = {
            k: x for k, x in g._fields.items() if k.startswith("memory.") or k == f"obs.{MASK}"
        }
        blank = {key: np.zeros((len(leaves[0]), *x.shape[1:])) for key, x in unknown.items()}
        found = self.read(name, blank | dict(state or {}) | batch)
        return found[0] if single else found

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """An independent agent in the same state. In the host loop it starts new episodes."""
        twin = copy.copy(self)
        twin._core, twin._record, twin._memory = copy.deepcopy(
            (self._core, self._record, self._memory), memo
        )
        twin._source = twin._core.source
        return twin

    if not TYPE_CHECKING:  # type checkers would take any name for an attribute

        def __getattr__(self, name: str) -> Any:
            if name in PORTING and name != "policy":
                raise AttributeError(f"{type(self).__name__} has no {name!r}. {PORTING[name]}")
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._source.name!r}, seed={self.seed}, steps={self.steps})"
