"""Comparing groups of runs, with the statistics of Agarwal et al. (2021)."""

from __future__ import annotations

import itertools
import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.base.agent import Agent, session_of
from agents.base.population import Population, shared_session
from agents.base.team import Team
from agents.options.files import RUN_KEYS, read_config
from agents.options.literals import to_json
from agents.run.history import History
from agents.store.group import names_in
from agents.store.group import read as read_group
from agents.store.run_folder import read_metrics
from agents.store.tasks import Task, task_of, tasks_in
from symgraph.extras import require

_RESAMPLES, _EPISODES = 2000, 100
# Runs that differ in these alone are repeats of one another.
_ASIDE = dict.fromkeys({"seed", *RUN_KEYS} - {"eval_env", "eval_env_kwargs", "stop_at", "patience"})


class Interval(NamedTuple):
    """An estimate, and its 95% percentile-bootstrap interval over runs."""

    value: float
    low: float
    high: float


class _Run(NamedTuple):
    history: History
    score: float | None
    config: dict[str, Any]
    scored_on: Task | None = None
    played: bool = False  # whether `compare` has evaluated it


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` gives. Print it for the table.

    Attributes:
        scores: For each group, the score of each run.
        histories: For each group, the metrics of each run.
        measure: What the scores are.
    """

    scores: dict[str, np.ndarray]
    histories: dict[str, list[History]]
    measure: str

    def iqm(self, name: str) -> Interval:
        """A group's interquartile mean: that of the middle half of its runs."""
        return _bootstrap(interquartile_mean, self.scores[name])

    def improvement(self, name: str, over: str) -> Interval:
        """The probability that a run of one group beats a run of the other; a tie is half."""

        def wins(a: np.ndarray, b: np.ndarray) -> Any:
            return np.mean([(1 + np.sign(x[..., None] - b)).mean(-1) / 2 for x in a.T], 0)

        return _bootstrap(wins, self.scores[name], self.scores[over])

    def plot(self, metric: str = "episode_return", *, ax: Any = None) -> Any:
        """Draw each group's interquartile mean and its interval, and return the axes."""
        pyplot = require("matplotlib.pyplot", "plot")
        ax = ax or pyplot.subplots(figsize=(7, 4), layout="constrained")[1]
        lines, labels = [], []
        for name, histories in self.histories.items():
            if mixed := in_words(x.task for x in histories):
                warnings.warn(f"The curve of {name} pools runs on {mixed}.", stacklevel=2)
            known = [(h["step"], h[metric], np.isfinite(h[metric])) for h in histories]
            curves = [(step[good], x[good]) for step, x, good in known if good.any()]
            if not curves:
                raise ValueError(f"{name} has no {metric} to draw.")
            steps = np.linspace(max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves), 100)
            columns = np.array([np.interp(steps, *curve) for curve in curves]).T
            middle, low, high = np.array([_bootstrap(interquartile_mean, x) for x in columns]).T
            lines += ax.plot(steps, middle)
            labels.append(f"{name} ({len(curves)} run{'s' * (len(curves) > 1)})")
            ax.fill_between(steps, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        # Set afterwards, because a legend may drop a label that starts with an underscore.
        for text, label in zip(
            ax.legend(lines, ["-"] * len(lines)).get_texts(), labels, strict=True
        ):
            text.set(text=label, parse_math=False)
        ax.set_xlabel("env steps")
        ax.xaxis.set_major_formatter(require("matplotlib.ticker", "plot").EngFormatter(sep=""))
        ax.set_ylabel(f"{metric}: IQM, 95% interval", parse_math=False)
        return ax

    def __repr__(self) -> str:
        shown = {name: name if name.isprintable() else repr(name) for name in self.scores}
        width, lines = max(map(len, shown.values())), [f"Scores are {self.measure}."]
        lines.append(f"{'':{width}}  Runs        IQM  95% interval")
        for name, scores in self.scores.items():
            value, low, high = self.iqm(name)
            interval = f"{low:.4g} to {high:.4g}" if len(scores) > 1 else "none from one run"
            lines.append(f"{shown[name]:{width}}  {len(scores):4}  {value:9.4g}  {interval}")
        for a, b in itertools.combinations(self.scores, 2):
            value, low, high = self.improvement(a, b)
            several = min(len(self.scores[a]), len(self.scores[b])) > 1
            interval = f"  ({low:.2f} to {high:.2f})" * several
            lines.append(f"P({shown[a]} > {shown[b]}) = {value:.2f}{interval}")
        ends = [x.rows[-1]["step"] for group in self.histories.values() for x in group if x.rows]
        if ends and max(ends) > 1.1 * min(ends):
            lines.append(f"The runs differ in length: {min(ends):,.0f} to {max(ends):,.0f} steps.")
        if min(map(len, self.scores.values())) < 5:
            lines.append("With fewer than five runs in a group, the intervals are too narrow.")
        return "\n".join(lines)


def compare(runs: Any, *, episodes: int = _EPISODES) -> Comparison:
    """Compare groups of runs on one task.

    Returns on different tasks have different scales. So a group that mixes envs, or the arguments
    of one, is refused, and so are groups on different envs.

    Args:
        runs: A dict from a name to a group: a Population, a folder, or a list of agents, histories
            or run folders. Or a list of folders: one from `--seeds` is a group, and so are single
            runs that differ in their seed alone.
        episodes: For the evaluation of agents and Populations.
    """
    if isinstance(runs, Mapping):
        groups = {str(name): _runs(group, episodes) for name, group in runs.items()}
    else:
        groups = _by_config([runs] if isinstance(runs, str | os.PathLike) else runs)
    every = [run for group in groups.values() for run in group]
    if not groups or not all(groups.values()):
        raise ValueError("There is nothing to compare: each group needs at least one run.")
    evaluated = all(run.score is not None for run in every)
    if episodes != _EPISODES and not (evaluated and any(run.played for run in every)):
        warnings.warn(
            "episodes has no effect, because these scores are read from the runs' records.",
            stacklevel=2,
        )
    _check_tasks(
        {
            name: [run.scored_on if evaluated else run.history.task for run in group]
            for name, group in groups.items()
        }
    )
    scores = {
        name: np.array(
            [run.score if evaluated else _last_returns(run.history, name) for run in group]
        )
        for name, group in groups.items()
    }
    for name, found in scores.items():
        if np.isnan(found).any():
            raise ValueError(f"A run of {name} has diverged, so it has no score.")
    measure = "final evaluations" if evaluated else "training returns in the last tenth of each run"
    return Comparison(
        scores, {name: [x.history for x in group] for name, group in groups.items()}, measure
    )


def save_curves(found: Comparison, metric: str | None, path: Path) -> None:
    """Write a picture of the curves. It needs the `plot` extra, and no display.

    By default they are of the training returns; with none, of the evaluations, or of a loss.
    """
    first = next(iter(found.histories.values()))[0]
    losses = [x for x in first.columns if x.endswith("loss")]
    known = (x for x in ("episode_return", "eval_mean", *losses) if x in first)
    metric = metric or next(known, "episode_return")
    figure = require("matplotlib.figure", "plot").Figure((7, 4), layout="constrained")
    try:
        found.plot(metric, ax=figure.subplots())
    except KeyError as error:
        raise ValueError(error.args[0]) from None
    figure.savefig(path, dpi=120, format=path.suffix.removeprefix(".") or "png")


def interquartile_mean(scores: Any) -> Any:
    """The mean along the last axis, without the lowest and the highest quarter."""
    ordered = np.sort(scores, -1)
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(-1)


def _bootstrap(statistic: Callable[..., Any], *samples: np.ndarray) -> Interval:
    rng = np.random.default_rng(0)
    resampled = statistic(*(rng.choice(x, (_RESAMPLES, len(x))) for x in samples))
    return Interval(float(statistic(*samples)), *np.percentile(resampled, [2.5, 97.5]).tolist())


def in_words(tasks: Iterable[Task | None]) -> str:
    """How these tasks differ; nothing if all that are known are the same."""
    known = [task for task in tasks if task is not None]
    if all(task == known[0] for task in known):
        return ""
    if len(names := sorted({task.name for task in known})) > 1:
        return " and ".join(names)
    setups = sorted({json.dumps(task.arguments, sort_keys=True) for task in known})
    return f"{names[0]} with {' and '.join(setups)}"


def _check_tasks(groups: dict[str, list[Task | None]]) -> None:
    for name, tasks in groups.items():
        if mixed := in_words(tasks):
            raise ValueError(
                f"Scores on different envs cannot be pooled, and the group {name} has runs on "
                f"{mixed}. Compare the runs of each env by themselves."
            )
    every = [task for tasks in groups.values() for task in tasks if task is not None]
    if len(ids := {task.name for task in every if task.is_registered}) > 1:
        raise ValueError(f"Scores on different envs cannot be compared: {', '.join(sorted(ids))}.")
    if mixed := in_words(every):
        warnings.warn(f"The groups' scores are from different envs: {mixed}.", stacklevel=3)


def _last_returns(history: History, name: str) -> float:
    returns = history["episode_return"]
    if not (known := np.isfinite(returns)).any():
        raise ValueError(f"A run of {name} has finished no episode yet, as far as its log says.")
    steps = history["step"][known]
    return float(returns[known][steps >= 0.9 * steps[-1]].mean())


def _runs(group: Any, episodes: int) -> list[_Run]:
    if isinstance(group, Population):
        pairs = zip(group.histories, group.evaluate(episodes), strict=True)
        task = task_of(shared_session(group).source)
        return [_Run(history, score.mean, {}, task, played=True) for history, score in pairs]
    if isinstance(group, Agent):
        task = task_of(session_of(group).source)
        return [_Run(group.history, group.evaluate(episodes).mean, {}, task, played=True)]
    if isinstance(group, Team):
        raise ValueError("A Team's actors are no seeds. Compare their histories.")
    if isinstance(group, History):
        return [_Run(group, None, {})]
    if not isinstance(group, str | os.PathLike):
        return [run for item in group for run in _runs(item, episodes)]
    if names_in(Path(group)) and read_group(group)[0]["kind"] == "Team":
        raise ValueError(f"{group} holds a Team, whose actors are no seeds. Name actors' folders.")
    own = Path(group, "metrics.csv")
    if not (logs := [own] if own.is_file() else sorted(Path(group).glob("*/metrics.csv"))):
        raise ValueError(f"There is no run in {group}: it has no metrics.csv.")
    return [_read(log.parent) for log in logs]


def _read(folder: Path) -> _Run:
    history, summary = History(), folder / "summary.json"
    history.rows, config = read_metrics(folder / "metrics.csv"), read_config(folder / "config.json")
    try:
        score = json.loads(summary.read_bytes())["eval_mean"] if summary.exists() else None
        history.task, scored_on = tasks_in(folder, config)
        return _Run(history, None if score is None else float(score), config, scored_on)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"The run in {folder} cannot be read: {error!r}") from None


def _by_config(folders: Any) -> dict[str, list[_Run]]:
    """Groups of runs that differ in their seeds alone, named after their first folders."""
    groups: dict[Any, tuple[str, list[_Run]]] = {}
    for folder in dict.fromkeys(map(_as_folder, folders)):
        single, runs = (folder / "metrics.csv").is_file(), _runs(folder, 0)
        keys = [json.dumps(to_json(run.config | _ASIDE), sort_keys=True) for run in runs]
        first = runs[0].config
        varied = [x for x in first if any(run.config.get(x) != first[x] for run in runs)]
        varied = [x for x in varied if x not in _ASIDE]
        for key, run in zip(keys, runs, strict=True):
            own = ", ".join(f"{x}={run.config.get(x)}" for x in varied)
            own = str(run.config.get("algorithm")) if "algorithm" in varied or not own else own
            name = str(folder) if len(set(keys)) == 1 else f"{folder} ({own})"
            groups.setdefault((key, single or folder), (name, []))[1].append(run)
    named: dict[str, list[_Run]] = {}
    for name, runs in groups.values():
        named[f"{name} #{len(named) + 1}" if name in named else name] = runs
    return named


def _as_folder(item: Any) -> Path:
    if not isinstance(item, str | os.PathLike):
        raise ValueError("Only folders can go unnamed. Pass a dict, such as {'ppo': [agent, ...]}.")
    return Path(item)
