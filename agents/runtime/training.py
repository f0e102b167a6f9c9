"""`fit`: driving a loop in short chunks, with logging, callbacks and safe interruption."""

from __future__ import annotations

import contextlib
import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from agents.runtime.history import History
from agents.runtime.loop import MOST_STRETCHES, Report
from agents.runtime.options import whole
from agents.runtime.program import Program
from agents.runtime.progress import Display

if TYPE_CHECKING:
    from agents.runtime.core import Core

_CHUNK_SECONDS = 0.25
Row = dict[str, float]


class DivergenceError(FloatingPointError):
    """A loss or a weight is no longer finite."""


@dataclass
class Record:
    """What one agent, or one member, has been through."""

    episodes: int = 0
    seconds: float = 0.0
    history: History = field(default_factory=History)
    diverged: str | None = None
    best: float | None = None  # the best periodic evaluation
    stale: int = 0  # the evaluations since that one


@dataclass
class Goal:
    """How long to train: for `amount` env steps, or episodes."""

    amount: int
    unit: str
    periods: tuple[int, ...]  # a row is logged whenever the steps pass a multiple of one of these
    attended: bool = True  # whether anything needs the agent as it stands at each row

    @classmethod
    def of(
        cls,
        steps: Any,
        episodes: Any,
        remaining: int | None,
        log_every: Any,
        periods: tuple[int, ...],
    ) -> Goal:
        """The goal that `fit`'s arguments state. `remaining` is what is left of `total_steps`."""
        if steps is None and episodes is None and remaining is not None:
            steps = max(remaining, 0)
        if (steps is None) == (episodes is None):
            raise ValueError(
                "fit takes either steps or episodes; with total_steps set, it needs neither."
            )
        unit = "episodes" if steps is None else "steps"
        amount = count(unit, episodes if steps is None else steps, least=0)
        default = max(1000, amount // 100 if unit == "steps" else 0)
        period = default if log_every is None else count("log_every", log_every)
        return cls(amount, unit, (period, *periods))

    def next_row(self, logged: int) -> int:
        """The step from which a row is due, after one at `logged`."""
        return min(logged - logged % period + period for period in self.periods)


def count(name: str, value: Any, *, least: int = 1) -> int:
    """An argument that is a count, read as the options are."""
    try:
        if (number := whole(value)) >= least:
            return number
    except ValueError:
        pass
    raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")


def train(
    core: Core,
    goal: Goal,
    records: list[Record],
    on_rows: Callable[[list[Row]], Any],
    *,
    progress: bool,
    finish: Callable[[], None] | None = None,
) -> None:
    """Train until the goal is met, `on_rows` returns False, or a signal comes.

    Args:
        core: The agent's, or a Population's.
        records: One for each member.
        on_rows: Gets each member's new row of metrics.
        progress: Whether to show it.
        finish: Runs at the end, before a signal takes effect. With it, SIGTERM waits too.
    """
    refuse_diverged(records)
    members = f", {len(records)} members" if core.executor.stacked else ""
    where = f"{core.loop_name} loop, {core.devices[0].platform}{members}"
    title = f"{core.name} on {core.source.name}: {where}" + f", on from step {core.steps:,}" * bool(
        core.steps
    )
    run = _Run(core, records, on_rows)
    with run.deferring([signal.SIGINT, signal.SIGTERM] if finish else [signal.SIGINT]):
        with Display(title, goal.amount, goal.unit, shown=progress) as display:
            run.until(goal, display)
        if finish:
            finish()
    if run.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if run.signal is not None:
        raise SystemExit(128 + run.signal)


def refuse_diverged(records: list[Record]) -> None:
    """Raise if no member is left to train."""
    if all(record.diverged for record in records):
        raise DivergenceError(
            f"This agent has diverged: {records[0].diverged}. Use restore or reset."
        )


def says_stop(answer: object) -> bool:
    """Whether a callback's answer ends the run. None does not."""
    return answer is False or answer is np.False_


class _Run:
    def __init__(
        self, core: Core, records: list[Record], on_rows: Callable[[list[Row]], Any]
    ) -> None:
        self._core, self._records, self._on_rows = core, records, on_rows
        self.signal: int | None = None

    def until(self, goal: Goal, display: Display) -> None:
        core, done, pending, seconds = self._core, 0, [], 0.0
        steps = logged = core.steps
        finished = not goal.amount
        while not finished:
            program, loop = core.running()  # anew each time, because a callback may edit
            episodes = goal.amount - done if goal.unit == "episodes" else None
            plan = self._plan(goal, program.round_steps, logged, steps, goal.amount - done)
            started = time.perf_counter()
            reports = loop.run(plan, episodes, lambda: self.signal is not None)
            per_round = (time.perf_counter() - started) / max(sum(x.rounds for x in reports), 1)
            core.chunk_rounds = max(1, int(_CHUNK_SECONDS / per_round))
            for report in reports:
                pending.append(report)
                seconds += report.rounds * per_round
                steps += report.rounds * program.round_steps
                done += (
                    int(report.episodes[0, 0]) if episodes else report.rounds * program.round_steps
                )
                self._check(program, report, steps)
                finished = report is reports[-1] and (
                    done >= goal.amount or self.signal is not None
                )
                rows = []
                if steps >= goal.next_row(logged) or (finished and steps > logged):
                    rows = self._log(program, pending, steps, steps - logged, seconds)
                display.show(done, rows)
                if rows:
                    finished |= says_stop(self._on_rows(rows))
                    pending, logged, seconds = [], steps, 0.0

    def _plan(self, goal: Goal, per_round: int, logged: int, steps: int, left: int) -> list[int]:
        """The rounds of one short call, in stretches that end where rows are due."""
        plan: list[int] = []
        budget, end = self._core.chunk_rounds, steps + left if goal.unit == "steps" else 2**63
        most = 1 if goal.attended or goal.unit == "episodes" else MOST_STRETCHES
        while budget and steps < end and len(plan) < most:
            plan.append(min(budget, -(-(min(goal.next_row(logged), end) - steps) // per_round)))
            budget -= plan[-1]
            logged = steps = steps + plan[-1] * per_round
        return plan

    def _log(
        self, program: Program, reports: list[Report], step: int, steps: int, seconds: float
    ) -> list[Row]:
        episodes = np.sum([report.episodes for report in reports], 0, "float64")
        totals = np.sum([report.totals for report in reports], 0, "float64")
        rows = []
        for record, (ended, score, length, *infos), sums in zip(
            self._records, episodes.tolist(), totals, strict=True
        ):
            record.episodes += int(ended)
            record.seconds += seconds
            row: Row = {"step": step, "episodes": record.episodes}
            if ended:
                row |= {"episode_return": score / ended, "episode_length": length / ended}
            for key, seen, total in zip(
                self._core.config.log_info, infos[::2], infos[1::2], strict=True
            ):
                if seen:
                    row[f"info/{key}"] = total / seen
                elif ended:
                    warnings.warn(f"No episode ended with info[{key!r}] to log.", stacklevel=1)
            row |= {"updates": int(sums[0]), **program.metrics(sums)}
            rows.append(row | {"steps_per_s": steps / seconds, "seconds": record.seconds})
            if record.diverged is None:
                record.history.rows.append(rows[-1])
        return rows

    def _check(self, program: Program, report: Report, step: int) -> None:
        """A diverged member is marked, and training goes on while any other is left."""
        for i in np.flatnonzero(~(report.finite.all(1) & np.isfinite(report.totals).all(1))):
            metrics = program.metrics(report.totals[i])
            broken = [
                name for name in program.update.losses if not math.isfinite(metrics.get(name, 0))
            ]
            broken += [
                v.path
                for v, finite in zip(program.update.params, report.finite[i], strict=True)
                if not finite
            ]
            if broken and self._records[i].diverged is None:
                self._records[i].diverged = f"{broken[0]} is not finite by step {step:,}"
        if all(record.diverged for record in self._records):
            raise DivergenceError(
                f"Training diverged: {self._records[0].diverged}. Try a lower learning_rate, "
                "normalize_obs or normalize_reward; agent.read(..., debug=True) finds the first "
                "NaN."
            )

    @contextlib.contextmanager
    def deferring(self, signals: list[signal.Signals]) -> Iterator[None]:
        """Let signals only set a flag: an exception inside a compiled call would lose the state.

        A second one gets through, for an env that hangs.
        """

        def note(number: int, _: object) -> None:
            if self.signal is not None:
                raise KeyboardInterrupt
            self.signal = number

        main = threading.current_thread() is threading.main_thread()
        defaults = (signal.SIG_DFL, signal.default_int_handler)
        old = {
            n: signal.signal(n, note) for n in signals if main and signal.getsignal(n) in defaults
        }
        try:
            yield
        finally:
            for number, handler in old.items():
                signal.signal(number, handler)
