"""The one trainer: it drives a loop in short calls, and hands the logged entries to its hooks."""

import contextlib
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from agents.fit.arguments import EVAL_EPISODES, Arguments, Length
from agents.fit.evaluating import Evaluating
from agents.fit.hooks import Callback, Entry, Folder, Hook, Logged, Stopping
from agents.fit.progress import Display
from agents.fit.signals import Deferred
from agents.fit.trainee import Slot, Trainee
from agents.fit.writing import Writers
from agents.options.files import RUN_KEYS
from agents.options.literals import is_plain, to_json
from agents.run.diagnosis import advice
from agents.run.loop import MOST_STRETCHES, DivergenceError, Report, Tally
from agents.store.run_folder import Flagged
from agents.store.tasks import task_of

_CALL_SECONDS = 0.25


def train(trainee: Trainee, given: Arguments) -> None:
    """Train until the length is met, a hook ends the run, or a signal comes."""
    if cause := _divergence(trainee):  # refused before its weights replace a good checkpoint
        raise DivergenceError(f"This agent has diverged: {cause}. Use restore or reset.")
    length, hooks = Length.of(trainee, given), _hooks(trainee, given)
    length.settle_schedules(trainee)
    processes, shown = trainee.processes, given.progress and trainee.processes.writes
    with (
        Deferred(saving=given.run_dir is not None) as signals,
        processes.watching(),
        contextlib.ExitStack() as stack,
    ):
        trainee.loop()  # whatever is wrong with the agent shows before a folder is made
        for slot in trainee.slots:
            slot.record.history.task = task_of(slot.session.source)
        for hook in hooks:
            hook.open(stack)
        for hook in hooks:
            hook.start()
        title = trainee.title + f", on from step {trainee.steps:,}" * bool(trainee.steps)
        try:
            with Display(
                title, length.amount, length.unit, shown=shown, members=trainee.members
            ) as display:
                _Run(trainee, length, hooks, display).until(lambda: signals.caught is not None)
        finally:
            # Saving needs all processes, and after an error here the others would not join in.
            alone = processes.count > 1 and sys.exception() is not None
            for hook in () if _divergence(trainee) or alone else hooks:
                hook.finish()


def _hooks(trainee: Trainee, given: Arguments) -> list[Hook]:
    hooks: list[Hook] = [] if given.eval_every is None else [Evaluating(trainee, given)]
    hooks.append(Writers(trainee, given))
    if given.run_dir is not None:
        flags = {key: vars(given).get(key) for key in RUN_KEYS}
        # The command line reads this for its last evaluation too, which has a default of its own.
        usual = given.eval_every is None or given.eval_episodes == EVAL_EPISODES
        flags["eval_episodes"] = None if usual else given.eval_episodes
        flags |= given.run_dir.flags if isinstance(given.run_dir, Flagged) else {}
        flags = {key: to_json(x) for key, x in flags.items() if x is not None and is_plain(x)}
        hooks.append(Folder(trainee, Path(given.run_dir), given.checkpoint_every, flags))
    if (callback := given.callback) is not None:
        hooks.append(Callback(lambda entries: callback(trainee.holder, trainee.arranged(entries))))
    if given.stop_at is not None or given.patience is not None:
        hooks.append(Stopping(trainee, given.stop_at, given.patience))
    return hooks


def _divergence(trainee: Trainee) -> str | None:
    """The cause of a divergence if all members have diverged, and else None."""
    causes = {slot.member: slot.record.diverged for slot in trainee.slots if slot.record.diverged}
    return next(iter(causes.values())) if len(causes) == trainee.members else None


class _Run:
    """One call of `fit`: how far it has come, and the metrics that are not logged yet."""

    def __init__(
        self, trainee: Trainee, length: Length, hooks: list[Hook], display: Display
    ) -> None:
        self._trainee, self._length, self._hooks, self._display = trainee, length, hooks, display
        self._step = self._logged_at = trainee.steps
        self._steps = [slot.session.steps for slot in trainee.slots]  # in a Team, they differ
        self._pending, self._seconds = [Tally() for _ in trainee.slots], 0.0
        self._left = np.array(length.amount)

    def until(self, stop: Callable[[], bool]) -> None:
        """Call the loop for about `_CALL_SECONDS` at a time, until the run ends or `stop()`."""
        pace, going, unsignalled = self._trainee.sessions[0], bool(self._length.amount), 1
        processes = self._trainee.processes
        while going:
            loop = self._trainee.loop()  # anew each time, because a callback may edit
            plan, round_steps = self._plan(pace.rounds_per_call, loop.round_steps), loop.round_steps
            started = time.perf_counter()
            left = self._left if self._length.unit == "episodes" else None
            reports = loop.run(plan, left, lambda: processes.count == 1 and stop())
            per_step = (time.perf_counter() - started) / max(sum(x.steps for x in reports), 1)
            rounds = max(1, int(_CALL_SECONDS / (per_step * round_steps)))
            if not reports[-1].error:
                pace.rounds_per_call, unsignalled = processes.least(min(rounds, 2**30), not stop())
            for report in reports:
                self._count(report, report.steps * per_step)
                last = report is reports[-1] and bool(self._left.max() <= 0 or not unsignalled)
                going &= self._log(last, report.error) and not last
            going = bool(processes.least(going)[0])
            for hook in self._hooks:
                hook.on_pause()

    def _plan(self, budget: int, round_steps: int) -> list[int]:
        """How many rounds one call runs before each of the next entries, within its `budget`."""
        length, logged, step, plan = self._length, self._logged_at, self._step, list[int]()
        end = step + int(self._left) if length.unit == "steps" else 2**63
        attended = length.unit == "episodes" or any(hook.attends for hook in self._hooks)
        while budget and step < end and len(plan) < (1 if attended else MOST_STRETCHES):
            due = min(length.next_entry(logged), end)
            plan.append(min(budget, -(-(due - step) // round_steps)))
            budget -= plan[-1]
            logged = step = step + plan[-1] * round_steps
        return plan

    def _count(self, report: Report, seconds: float) -> None:
        """Add up a Report. A member that diverged is set aside, as long as others can go on."""
        self._trainee.advance(report.steps)
        self._step += report.steps
        self._seconds += seconds
        self._left = self._left - np.array(
            report.episodes if self._length.unit == "episodes" else report.steps
        )
        trainee, lost = self._trainee, []
        for i, (slot, tally) in enumerate(zip(trainee.slots, report.tallies, strict=True)):
            self._pending[i].add(tally)
            self._steps[i] += tally.steps
            record = slot.record
            record.episodes += tally.episodes
            record.seconds += seconds
            if tally.broken and record.diverged is None:
                whose = f" of {slot.session.source.name}" * trainee.shares_envs
                record.diverged = f"{tally.broken}{whose} is not finite by step {self._step:,}"
                lost.append(slot)
        if lost and (cause := _divergence(trainee)):
            raise DivergenceError(
                f"Training diverged: {cause}. Try a lower learning_rate, normalize_obs or "
                f"normalize_reward; {advice(lost[0].session)} looks for the line that caused it."
            ) from report.error
        for slot in lost:
            seed, cause = trainee.seed_of(slot.member), slot.record.diverged
            for other in trainee.slots:  # the rest of its Team
                if other.member == slot.member:
                    other.record.diverged = other.record.diverged or cause
            warnings.warn(f"Member {slot.member} (seed {seed}) diverged: {cause}.", stacklevel=5)

    def _log(self, last: bool, error: BaseException | None) -> bool:
        """Log entries if they are due, and raise any `error`. Returns whether the run may go on."""
        entries, speed, going = [], 0.0, True
        due = self._logged_at + 1 if last or error else self._length.next_entry(self._logged_at)
        if self._step >= due:
            entries = list(map(self._entry, self._trainee.slots, self._pending, self._steps))
            logged = Logged(entries, self._logged_at, self._step, error is not None)
            speed = self._trainee.members * (self._step - self._logged_at) / self._seconds
            self._pending = [Tally() for _ in entries]
            self._logged_at, self._seconds = self._step, 0.0
            for hook in self._hooks:
                going &= hook.on_log(logged)
        if error:
            raise error
        self._display.show(self._length.amount - int(self._left.max()), entries, speed)
        return going

    def _entry(self, slot: Slot, tally: Tally, step: int) -> Entry:
        record = slot.record
        entry: Entry = {"step": step, "episodes": record.episodes, **tally.of_episodes.result()}
        for key in slot.session.spec.config.log_info:
            if tally.episodes and f"info/{key}" not in entry:
                warnings.warn(f"No episode ended with info[{key!r}] to log.", stacklevel=1)
        entry |= {"updates": tally.updates, **tally.of_updates.result()}
        entry |= {"steps_per_s": tally.steps / self._seconds, "seconds": record.seconds}
        if record.diverged is None:
            record.history.rows.append(entry)
        return entry
