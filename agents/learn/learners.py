"""How a round of transitions becomes updates. An agent's `make_learner` returns one of these."""

import dataclasses
import warnings
from dataclasses import dataclass
from typing import Any, Literal

import symgraph as sg
from agents.declare.declaration import Declaration, spec_of
from agents.declare.markers import Targets
from agents.declare.spec import Body, Spec
from agents.learn.off_policy import ERRORS, ReplayRoutine
from agents.learn.rollouts import EpisodeRoutine, EpochRoutine
from agents.learn.routine import Routine
from agents.learn.sampler import Sampler, chain
from agents.learn.update import Update
from agents.options.option import changed, count
from agents.parts import Replay
from agents.parts.fields import TRANSITION, Kind

__all__ = ["Episodes", "Epochs", "Learner", "Replayed"]

# With no env there are no rounds, and replay holds all the data.
_OF_ENVS = ("buffer_size", "learning_starts", "train_freq", "gradient_steps", "max_episode_steps")


class Learner:
    """The base of the learners."""

    def _declare(self, g: Declaration) -> None:
        """Add the fields that it needs, and refuse now what can be known to fail in `_build`."""
        if spec_of(g).source.recording is not None:
            raise ValueError(
                "An on-policy agent learns from its own actions, so it needs an env. For a "
                "Dataset, use an off-policy agent; or pass the arrays to imitate."
            )

    def _build(self, spec: Spec, body: Body, targets: Targets) -> Routine:
        """Make the optimizers, the buffers and the Steps."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Epochs(Learner):
    """Collects `n_steps` from each env, and passes over them `n_epochs` times.

    Each pass is in shuffled minibatches of `batch_size`; with None, in one.
    """

    n_steps: int
    n_epochs: int = 1
    batch_size: int | None = None

    def __post_init__(self) -> None:
        _counts(self, n_steps=1, n_epochs=1, batch_size=1)

    def _build(self, spec: Spec, body: Body, targets: Targets) -> Routine:
        update, n_envs = Update(spec, body, targets, regular=True), spec.config.n_envs
        return EpochRoutine(update, self.n_steps, n_envs, self.n_epochs, self.batch_size)


@dataclass(frozen=True, kw_only=True)
class Episodes(Learner):
    """Every `n_steps`, passes `n_epochs` times over the episodes that have ended since."""

    n_steps: int
    n_epochs: int = 1

    def __post_init__(self) -> None:
        _counts(self, n_steps=1, n_epochs=1)

    def _declare(self, g: Declaration) -> None:
        super()._declare(g)
        if spec_of(g).source.limit is None:
            raise ValueError(
                "Learning from whole episodes needs a time limit, and this env has none. Pass "
                "max_episode_steps."
            )

    def _build(self, spec: Spec, body: Body, targets: Targets) -> Routine:
        update, n_envs = Update(spec, body, targets, regular=False), spec.config.n_envs
        return EpisodeRoutine(update, self.n_steps, n_envs, self.n_epochs, spec.source.limit or 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Replayed(Learner):
    """Stores transitions, and learns from what `sampler` draws. The numbers are as the options.

    Target copies move by `tau`, a number or a tensor, once in `target_update_interval` env steps.
    With None they move after each update, unless it left out a network that acts or has a target.
    """

    sampler: Sampler
    buffer_size: int
    batch_size: int
    train_freq: int = 1
    gradient_steps: int = 1
    learning_starts: int | Literal["ready", "full"] = 100
    tau: Any = 0.005
    target_update_interval: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.sampler, Sampler):
            raise ValueError(f"sampler must give an agents.Sampler, not {self.sampler!r}.")
        _counts(self, buffer_size=1, batch_size=1, train_freq=1, gradient_steps=-1)
        _counts(self, target_update_interval=1)
        if self.learning_starts not in ("ready", "full"):
            _counts(self, learning_starts=0)

    def _declare(self, g: Declaration) -> None:
        for key in self._info_keys():
            if Kind.INFO.field(key) not in spec_of(g).fields:
                g.info(key)
        spec = spec_of(g)
        fields, recording = spec.fields, spec.source.recording
        if recording is not None:
            for name in changed(spec.config, _OF_ENVS):
                warnings.warn(f"{name} has no effect on a Dataset.", stacklevel=5)
        elif self.buffer_size < (rows := self.train_freq * spec.config.n_envs):
            raise ValueError(
                f"buffer_size must hold at least one round: train_freq * n_envs = {rows}."
            )
        with sg.Graph():
            stored = fields.only([*fields.of(*TRANSITION), *fields.frames()])
            Replay.check_room(stored, recording.rows if recording else self.buffer_size)

    def _build(self, spec: Spec, body: Body, targets: Targets) -> Routine:
        keys = self._info_keys()
        update = Update(
            spec, body, targets, regular=True, also=[ERRORS, *map(Kind.INFO.field, keys)]
        )
        numbers = {x.name: vars(self)[x.name] for x in dataclasses.fields(Replayed)}
        return ReplayRoutine(spec, update, targets, **numbers)

    def _info_keys(self) -> list[str]:
        return [key for sampler in chain(self.sampler) for key in sampler.info_keys]


def declare_for(learner: Learner, g: Declaration) -> None:
    """Let a learner add to the declaration, and check it."""
    learner._declare(g)


def routine_of(learner: Learner, spec: Spec, body: Body, targets: Targets) -> Routine:
    """What a learner comes to for one agent."""
    return learner._build(spec, body, targets)


def _counts(learner: Learner, **least: int) -> None:
    for name, low in least.items():
        if vars(learner)[name] is not None:
            vars(learner)[name] = count(name, vars(learner)[name], least=low)
