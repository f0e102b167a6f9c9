"""Runs from a config: train in a folder, alone or as a Population, and score on the real env."""

import contextlib
import dataclasses
import json
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import platformdirs

from agents.base.agent import Agent, overrides, session_of
from agents.base.configs import agents_in, as_one, config_in, from_config, population_from
from agents.base.off_policy import OffPolicyAgent
from agents.base.population import folder_names
from agents.base.squad import Players
from agents.base.team import Team, squad_of
from agents.envs.dataset import open_dataset
from agents.envs.formats import names_data
from agents.fit.arguments import EVAL_EPISODES
from agents.fit.hooks import stops
from agents.fit.trackers import MLflow, WandB
from agents.fit.tracking import Tracker
from agents.fit.trainee import Slot, Trainee
from agents.fit.writers import TensorBoard
from agents.options.config import Config, resolve_with
from agents.options.option import describe
from agents.parts.replay import buffer_bytes
from agents.parts.storage import memory_bytes
from agents.run.devices import LARGE
from agents.run.evaluation import Evaluation
from agents.run.loop import DivergenceError
from agents.store import checkpoint, group
from agents.store.run_folder import Flagged

Files = dict[str, bytes]
Summary = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """How `symgraph train` trains and watches a run: what its flags say beside the agent.

    Attributes:
        steps: The step to train up to, counted from the run's start.
        cache: Whether compiled programs are kept on disk.
        flags: The value of each of `RUN_KEYS`; None for one that was not given.
        notes: What `run` prints once its agent is built.
    """

    steps: int
    resume: bool
    cache: bool
    progress: bool
    flags: dict[str, Any]
    notes: Sequence[str] = ()

    @property
    def episodes(self) -> int:
        """How many episodes the last evaluation plays."""
        return self.flags["eval_episodes"] or 100

    def trackers(self, out: Path) -> list[Tracker]:
        """The trackers that the flags ask for. A flag with no value is True, for the default."""
        uri, project = (None if x is True else x for x in map(self.flags.get, ("mlflow", "wandb")))
        how, found = {"video_every": self.flags["video_every"]}, list[Tracker]()
        found += [MLflow(uri, **how)] if self.flags["mlflow"] else []
        return found + ([WandB(project, dir=out, **how)] if self.flags["wandb"] else [])

    def train(
        self, trainee: Any, out: Path, boards: Sequence[Path], trackers: Sequence[Tracker]
    ) -> None:
        """Fit an agent, a Team or a Population up to `steps`. `boards` is as `_boards` gives it."""
        flags = {k: x for k, x in self.flags.items() if k not in ("mlflow", "wandb", "video_every")}
        flags["log_every"] = flags["log_every"] or max(1000, self.steps // 100)
        flags["eval_episodes"] = min(self.episodes, EVAL_EPISODES)
        for name in ("eval_env", "eval_env_kwargs", "eval_opponent"):
            if flags["eval_every"] is None or flags[name] is None:
                del flags[name]
        writers = [*trackers, *([_Boards(boards)] if flags.pop("tensorboard") else [])]
        how = {"run_dir": Flagged(out, self.flags), "writers": writers, "progress": self.progress}
        trainee.fit(max(self.steps - trainee.steps, 0), **how, **flags)

    def evaluation(self, agent: Agent | Team) -> dict[str, Any] | None:
        """The checked keywords of the last `evaluate`; None if the agent has no env to play in."""
        where = {x: y for x in ("env", "env_kwargs", "opponent") if (y := self.flags[f"eval_{x}"])}
        if isinstance(agent, Team):
            Players(agent, squad_of(agent)).identity(where)
        elif session_of(agent).source.recording is not None and not where:
            return None
        else:
            Trainee(agent, [Slot(session_of(agent), 0, "")]).identity(where)
        return where


class _Boards:
    """A Writer that logs each member to `tensorboard/` in that member's own folder."""

    def __init__(self, runs: Sequence[Path]) -> None:
        self._boards = [TensorBoard(run / "tensorboard") for run in runs]

    def write(self, entry: dict[str, float]) -> None:
        metrics = dict(entry)
        self._boards[int(metrics.pop("member", 0))].write(metrics)

    def close(self) -> None:
        for board in self._boards:
            board.close()


def with_env(config: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """The config, with any recorded data opened as a Dataset that has `--eval-env`'s spaces."""
    if not names_data(config["env"]) or plan.flags["eval_env"] is None:
        return config
    made = {"env_kwargs": plan.flags["eval_env_kwargs"], "wrappers": config.get("wrappers")}
    env = resolve_with(plan.flags["eval_env"], made)
    kwargs = describe(Config)["env_kwargs"].read(config.get("env_kwargs"))
    data = open_dataset(config["env"], kwargs, env.observation_space, env.action_space)
    return config | {"env": data}


def run(config: dict[str, Any], plan: Plan, out: Path) -> Summary:
    """Train one run in `out` up to `plan.steps`, evaluate it, and return its `summary.json`."""
    if plan.cache:
        use_cache()
    with contextlib.closing(from_config(with_env(config, plan))) as agent:
        where = plan.evaluation(agent)
        if plan.resume and (seed := _seed_in(out)) is not None:
            if seed != agent.seed:
                raise ValueError(f"The run in {out} has the seed {seed}, not {agent.seed}.")
            agent.restore(out)
            _note_stretch(agents_in(agent)[0], out)
        for note in plan.notes:
            print(note, flush=True)
        if agent.steps >= plan.steps:
            print(
                f"It has made {agent.steps:,} steps already. For more, raise --steps.", flush=True
            )
        records = [session_of(x).members[0].record for x in agents_in(agent)]
        if all(
            stops(x, plan.flags["stop_at"], plan.flags["patience"], score=x.best) for x in records
        ):
            plan = dataclasses.replace(plan, steps=0)
        plan.train(agent, out, _boards(agent, [out]), trackers := plan.trackers(out))
        score = None if where is None else agent.evaluate(plan.episodes, **where)
        _tell(trackers, agent, agent.steps, [score])
        return _summarize(agent, agent.steps, score, out)


def _note_stretch(agent: Agent, out: Path) -> None:
    """Say so if a resumed agent has schedules, and they now run over another length."""
    before, now = (config_in(out) or {}).get("total_steps"), agent.config.total_steps
    if before and now and before != now and session_of(agent).program.has_schedule():
        print(
            f"Its schedules now run over {now:,} steps. To keep them, add --total-steps {before}.",
            flush=True,
        )


def check_restores(config: dict[str, Any], folders: Sequence[Path]) -> None:
    """Raise if the config's agent cannot go on from the first of these runs with a checkpoint."""
    for folder in folders:
        if (seed := _seed_in(folder)) is not None:
            with (
                warnings.catch_warnings(action="ignore"),  # the run itself gives them
                contextlib.closing(from_config(config | {"seed": seed})) as agent,
            ):
                agent.restore(folder)
            return


def _seed_in(out: Path) -> int | None:
    """The seed of the run in a folder; None if it has no checkpoint."""
    if group.is_team(out):
        return group.read(out)[0]["seed"]
    saved = (out / "checkpoint" / checkpoint.MANIFEST).exists()
    return checkpoint.read_manifest(out / "checkpoint")["seed"] if saved else None


def _boards(like: Agent | Team, runs: Sequence[Path]) -> list[Path]:
    """The folder of each agent in these runs, in the order of the `member` that writers get."""
    inner = squad_of(like).folders if isinstance(like, Team) else [""]
    return [run / name for name in inner for run in runs]


def suits_population(built: Agent | Team, seeds: Sequence[int], plan: Plan, out: Path) -> bool:
    """Whether these seeds of an agent or a Team should train as one Population in `out`.

    That must be faster, fit into memory, and do all that lone runs would.
    """
    if isinstance(built, Team) and built.loop == "host":  # its envs take most of the time
        return False
    runs = folder_names(seeds)
    names = [x.relative_to(out).as_posix() for x in _boards(built, [out / run for run in runs])]
    agent, buffer = agents_in(built)[0], 0
    session = session_of(agent)
    if isinstance(agent, OffPolicyAgent) and session.source.recording is None:
        buffer = buffer_bytes(session.spec.fields, agent.config.buffer_size)
        buffer *= len(agents_in(built))
    group.settle(out)
    begun = any(checkpoint.find(out / name) for name in names) or group.names_in(out)
    return (
        len(seeds) > 1
        and (not begun or (group.names_in(out) == names and group.is_level(out)))
        and plan.flags["stop_at"] is plan.flags["patience"] is None  # members cannot stop alone
        and (agent.device != "cpu" or session.width < LARGE)
        and 2 * (len(seeds) + 1) * buffer < memory_bytes()
        and not overrides(agent, "fit", "evaluate", "save", "restore")  # those would be passed by
    )


def run_together(
    config: dict[str, Any], like: Any, seeds: Sequence[int], plan: Plan, out: Path
) -> dict[int, Summary | DivergenceError]:
    """`run` for a Population whose members are `like` this agent or Team.

    Returns each member's summary by its index, or what diverged.
    """
    folders, where = [out / name for name in folder_names(seeds)], plan.evaluation(like)
    with contextlib.closing(population_from(config, seeds)) as members:
        if group.names_in(out):
            members.restore(out)
        plan.train(members, out, _boards(like, folders), trackers := plan.trackers(out))
        scores = [None] * len(seeds) if where is None else members.evaluate(plan.episodes, **where)
        _tell(
            trackers,
            like,
            members.steps,
            [None if i in members.diverged else x for i, x in enumerate(scores)],
        )
        summaries = {
            i: _summarize(like, members.steps, score, folder)
            for i, (score, folder) in enumerate(zip(scores, folders, strict=True))
            if i not in members.diverged
        }
        lost = {i: DivergenceError(f"Training diverged: {x}.") for i, x in members.diverged.items()}
        return {**summaries, **lost}


def _tell(trackers: Sequence[Tracker], like: Any, step: int, scores: Sequence[Any]) -> None:
    """Send each member's last evaluation to the trackers, and close them."""
    if isinstance(like, Team):
        each = (Players(like, squad_of(like)).of_agents(x or {}) for x in scores)
        scores = [x for own in zip(*each, strict=True) for x in own]
    for tracker in trackers:
        for member, x in enumerate(scores):
            if x is not None:
                tracker.write_score(
                    member, step, {"eval_mean": x.mean, "eval_std": x.std, **x.info}
                )
        tracker.close()


def _summarize(like: Any, steps: int, found: Any, out: Path) -> Summary:
    """Write and return a run's `summary.json`. `found` is what `evaluate` gave, or None."""
    score: Evaluation | None = found and as_one(found)
    summary = {
        "algorithm": type(agents_in(like)[0]).__name__,
        "steps": steps,
        "eval_mean": score and score.mean,
        "eval_std": score and score.std,
        "eval_episodes": len(score.returns) if score else 0,
        "eval_capped": score.capped if score else 0,
        "eval_info": score.info if score else {},
        "loop": like.loop,
        "device": like.device,
    }
    if isinstance(like, Team):
        summary["eval_episodes"] = max(len(x.returns) for x in found.values())
        summary["eval_players"] = {str(name): x.mean for name, x in found.items()}
    checkpoint.replace_file(out / "summary.json", json.dumps(summary, indent=2) + "\n")
    return summary


def run_apart(config: dict[str, Any], plan: Plan, files: Files) -> Files:
    """`run` on a machine with no shared disk. It takes the folder's files, and gives the new."""
    with tempfile.TemporaryDirectory() as folder:
        unpack(files, Path(folder))
        run(config, plan, Path(folder))
        return pack(Path(folder))


def pack(folder: Path) -> Files:
    """The contents of a run's files, by their relative paths."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    paths = (path for path in paths if not path.is_symlink())  # W&B links to its own logs
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def unpack(files: Files, folder: Path) -> None:
    """Write a run's files. Manifests go after their arrays, so that checkpoints stay whole."""
    last = (checkpoint.MANIFEST, group.GROUP, "summary.json")
    for name in sorted(files, key=lambda name: (name.endswith(last), name)):
        if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
            raise OSError(f"A job returned the file {name!r}, which lies outside its run.")
        path.parent.mkdir(parents=True, exist_ok=True)
        checkpoint.replace_file(path, files[name])
        if path.name == checkpoint.MANIFEST:
            checkpoint.tidy(path.parent, json.loads(files[name])["arrays"])


def use_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given one."""
    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined, unused-ignore]
        return
    folder = platformdirs.user_cache_path("symgraph") / "xla"
    with contextlib.suppress(OSError):  # with no place to write, the run only starts slower
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
