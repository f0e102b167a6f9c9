"""What a lone agent's `fit` does with each row: evaluate, log, save, and decide whether to stop."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agents.runtime import saving
from agents.runtime.run_folder import RunFolder
from agents.runtime.training import Row, count, refuse_diverged, says_stop, train
from agents.runtime.writers import Writer

if TYPE_CHECKING:
    from agents.runtime.agent import Agent


@dataclass(kw_only=True)
class Fitting:
    """The arguments of `Agent.fit`, checked."""

    callback: Callable[..., Any] | None
    run_dir: Any
    writers: Sequence[Writer]
    checkpoint_every: int | None
    eval_every: int | None
    eval_episodes: int
    stop_at: float | None
    patience: int | None

    def __post_init__(self) -> None:
        needs = {"checkpoint_every": "run_dir", "stop_at": "eval_every", "patience": "eval_every"}
        for name, other in needs.items():
            if getattr(self, name) is not None and getattr(self, other) is None:
                raise ValueError(f"{name} needs {other}.")
        for name in ("checkpoint_every", "eval_every", "eval_episodes", "patience"):
            if getattr(self, name) is not None:
                setattr(self, name, count(name, getattr(self, name)))
        if self.callback is not None and not callable(self.callback):
            raise ValueError("callback must be one function, called as callback(agent, row).")
        if self.stop_at is not None and math.isnan(self.stop_at):
            raise ValueError("stop_at must be a score, not NaN.")

    def run(self, agent: Agent, steps: Any, episodes: Any, log_every: Any, progress: bool) -> None:
        """Train the agent."""
        refuse_diverged([agent._record])  # before its weights could replace a good checkpoint
        periods = filter(None, (self.checkpoint_every, self.eval_every))
        goal = agent._core.plan(steps, episodes, log_every, *periods)
        goal.attended = bool(self.callback or self.checkpoint_every or self.eval_every)
        agent._core.running()  # whatever is wrong with the agent shows before a folder is made
        self._agent, self._last = agent, agent.steps
        self._folder: RunFolder | None = None
        with contextlib.ExitStack() as stack:
            if self.run_dir is not None:
                identity = saving.run_config(agent), agent._lineage, agent.steps
                self._folder = stack.enter_context(RunFolder(self.run_dir, *identity))
                self._save()
                self._folder.begin()
            for writer in self.writers:
                stack.callback(writer.close)
            finish = None if self._folder is None else self._save
            train(
                agent._core, goal, [agent._record], self._on_rows, progress=progress, finish=finish
            )

    def _on_rows(self, rows: list[Row]) -> bool:
        (row,), last, self._last = rows, self._last, int(rows[0]["step"])

        def due(period: int | None) -> bool:
            return period is not None and self._last // period > last // period

        going = not due(self.eval_every) or self._evaluate(row)
        if self._folder is not None:
            self._folder.log(row)
        for writer in self.writers:
            writer.write(row)
        if due(self.checkpoint_every):
            self._save()
        return not (self.callback and says_stop(self.callback(self._agent, row))) and going

    def _evaluate(self, row: Row) -> bool:
        """Add the score to the row, and say whether to go on."""
        record, score = self._agent._record, self._agent.evaluate(self.eval_episodes)
        row |= {"eval_mean": score.mean, "eval_std": score.std}
        record.stale += 1
        if record.best is None or score.mean > record.best:
            record.best, record.stale = score.mean, 0
            if self._folder is not None:
                self._agent.save(self._folder.path / "best")
        reached = self.stop_at is not None and score.mean >= self.stop_at
        return not reached and (self.patience is None or record.stale < self.patience)

    def _save(self) -> None:
        assert self._folder is not None
        self._agent.save(self._folder.path / "checkpoint")
