"""The arguments of `fit`, checked, and the length that they state."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agents.fit.trainee import Trainee
from agents.fit.writers import Writer
from agents.options.option import count

EVAL_EPISODES = 10  # the default of each `fit`
_NEEDS = {
    "checkpoint_every": "run_dir",
    "stop_at": "eval_every",
    "patience": "eval_every",
    "eval_env": "eval_every",
    "eval_env_kwargs": "eval_every",
    "eval_opponent": "eval_every",
}


def check_needs(values: Mapping[str, Any]) -> None:
    """Refuse an argument of `fit` that has no effect because another in `values` is None."""
    for name, other in _NEEDS.items():
        if values.get(name) is not None and other in values and values[other] is None:
            raise ValueError(f"{name} needs {other}.")


@dataclass(kw_only=True)
class Arguments:
    """The arguments of `Agent.fit`, and a Team's `eval_opponent`, checked."""

    steps: int | None
    episodes: int | None
    progress: bool
    callback: Callable[..., Any] | None
    run_dir: Any
    log_every: int | None
    checkpoint_every: int | None
    eval_every: int | None
    eval_episodes: int
    eval_env: Any
    eval_env_kwargs: Mapping[str, Any] | None
    stop_at: float | None
    patience: int | None
    writers: Sequence[Writer]
    eval_opponent: Any

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Arguments:
        """From the `locals()` of a `fit`."""
        values: dict[str, Any] = {name: given.get(name) for name in cls.__annotations__}
        return cls(**values)

    def __post_init__(self) -> None:
        values = vars(self)
        check_needs(values)
        least = dict.fromkeys(["log_every", "checkpoint_every", "eval_every", "eval_episodes"], 1)
        for name, low in (least | {"patience": 1, "steps": 0, "episodes": 0}).items():
            if values[name] is not None:
                values[name] = count(name, values[name], least=low)
        if self.callback is not None and not callable(self.callback):
            raise ValueError("callback must be one function, called as callback(agent, metrics).")
        if not isinstance(self.writers, Iterable):
            raise ValueError("writers must be a list, also of one writer.")
        self.writers = list(self.writers)
        if self.stop_at is not None and (isinstance(self.stop_at, str) or math.isnan(self.stop_at)):
            raise ValueError(f"stop_at must be a score, not {self.stop_at!r}.")


@dataclass
class Length:
    """How long to train: for `amount` steps, or episodes."""

    amount: int
    unit: str
    periods: tuple[int, ...]  # an entry is due whenever the steps pass a multiple of one

    @classmethod
    def of(cls, trainee: Trainee, given: Arguments) -> Length:
        """The length that `fit`'s arguments state."""
        steps, episodes = given.steps, given.episodes
        totals = [x.total_steps for x in trainee.sessions if x.total_steps is not None]
        if steps is None and episodes is None and totals:
            steps = max(max(totals) - trainee.steps, 0)
        if (steps is None) == (episodes is None):
            raise ValueError(
                "fit takes either steps or episodes; with total_steps set, it needs neither."
            )
        if steps is None and trainee.sessions[0].source.recording is not None:
            raise ValueError("A Dataset plays no episodes. Give fit the number of updates.")
        period = given.log_every or max(1000, (steps or 0) // 100)
        periods = period, *filter(None, (given.checkpoint_every, given.eval_every))
        return cls(steps or episodes or 0, "episodes" if steps is None else "steps", periods)

    def next_entry(self, logged: int) -> int:
        """The step at which an entry is next due, if the last was at the step `logged`."""
        return min(logged - logged % period + period for period in self.periods)

    def settle_schedules(self, trainee: Trainee) -> None:
        """Fix the steps that schedules run over, or warn if this fit goes past them.

        They are `total_steps`, or else the steps at which the first fit of a known length ends.
        """
        for session in trainee.sessions:
            total, end = session.total_steps, session.steps + self.amount
            if self.unit == "episodes":
                session.check_total()
            elif total is None:
                session.set_total(end if self.amount else None)
            elif not session.warned and end > total + session.program.round_steps:
                session.warned = True
                if session.program.has_schedule():
                    warnings.warn(
                        f"This fit goes past total_steps={total:,}, where the schedules end and "
                        "keep their last values. Set total_steps to the length of the whole run.",
                        stacklevel=4,
                    )
