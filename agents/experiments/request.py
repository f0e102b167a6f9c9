"""What `symgraph train` is asked for one algorithm on one env, read and checked."""

import argparse
import contextlib
import itertools
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.base.configs import config_in
from agents.experiments import runs
from agents.experiments.agent_flags import Parser
from agents.experiments.flags import Merged, path
from agents.experiments.trust import look_here
from agents.fit.arguments import check_needs
from agents.fit.trackers import is_folder
from agents.options.files import RUN_KEYS, parse_mapping
from agents.options.option import boolean, count
from agents.store import checkpoint, group
from agents.store.run_folder import check_log, holds_run, planned_in

ABOUT = "Train agents, save them, and score them on the real env."
DEFAULT_STEPS = 100_000
_COUNTS = (
    "log_every",
    "checkpoint_every",
    "eval_every",
    "eval_episodes",
    "patience",
    "video_every",
)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The runs of one algorithm on one env, which differ in their seeds alone.

    Attributes:
        config: The agent's, as `from_config` takes it.
        plan: How each run is trained and watched.
        ray: The address of a Ray cluster, if they run on one.
        out: The folder of `--out`.
        folders: The folder of each seed. Without `--seeds` that is `out` itself.
        notes: What to tell the user before they start.
    """

    config: dict[str, Any]
    plan: runs.Plan
    ray: str | None
    out: Path
    seeds: range
    folders: list[Path]
    notes: list[str]

    @property
    def name(self) -> str:
        """Its algorithm and its env, as in `ppo-CartPole-v1`."""
        return _name(self.config)

    @property
    def is_lone(self) -> bool:
        """Whether it is one run with no `--seeds`."""
        return self.folders == [self.out]


def read_request(argv: Sequence[str], beside: Sequence[Any] = ()) -> Request:
    """Read and check the words of `symgraph train` for one pair. Nothing is written.

    Options that only the algorithms `beside` this one have are left out.
    """
    args, config = (parser := make_parser()).read(argv, _saved_config, beside)
    steps = count("--steps", args.steps or config.get("total_steps") or DEFAULT_STEPS)
    if args.total_steps is None and not _sets_both(parser.in_file, steps):
        config["total_steps"] = steps  # schedules stretch to it
    plan = runs.Plan(
        steps=steps,
        resume=args.resume,
        cache=not args.no_cache,
        progress=not args.quiet,
        flags=_run_flags(args),
    )
    first = count("--seed", config.get("seed", 0), least=0)
    ending = f"{args.seeds}seeds" if args.seeds else f"seed{first}"
    out = args.out or new_folder(f"{_name(config)}-{ending}")
    seeds = range(first, first + count("--seeds", args.seeds or 1))
    if len(seeds) > 10_000:
        raise ValueError("--seeds is limited to 10,000.")
    folders = [out / f"seed-{seed}" for seed in seeds] if args.seeds else [out]
    _check_free(out, folders, resume=args.resume)
    for folder in folders if args.resume else ():
        _check_resumable(folder, config)
    if args.ray and args.checkpoint_every:
        warnings.warn("On Ray, a run's checkpoint comes back only when it ends.", stacklevel=1)
    plan.trackers(out)  # a missing extra shows first
    return Request(
        config=config,
        plan=plan,
        ray=args.ray,
        out=out,
        seeds=seeds,
        folders=folders,
        notes=parser.notes,
    )


def _check_free(out: Path, folders: list[Path], *, resume: bool) -> None:
    """Refuse an `--out` that holds anything but the runs in `folders` which are to be resumed."""
    if planned_in(out):
        raise FileExistsError(f"{out} holds an experiment already. Choose another --out.")
    has_seeds = any(out.glob("seed-*"))
    others = has_seeds if folders == [out] else _is_taken(out)
    if others or (not resume and (has_seeds or any(map(_is_taken, folders)))):
        advice = "Pass --seeds as it was started with" if others else "Pass --resume to continue it"
        raise FileExistsError(f"{out} holds a run already. {advice}, or choose another --out.")


def _check_no_agent(out: Path) -> None:
    """Refuse a run beside a saved agent, because loading the folder would give that agent."""
    if (out / checkpoint.MANIFEST).exists() and not holds_run(out):
        raise FileExistsError(
            f"{out} holds a saved agent, and no run. Choose another --out. To train that "
            f"agent on, agents.load({str(out)!r}).fit(steps, run_dir=...) starts a run that "
            "--resume can continue."
        )


def _is_taken(folder: Path) -> bool:
    return holds_run(folder) or group.is_team(folder)


def _name(config: dict[str, Any]) -> str:
    return f"{str(config['algorithm']).lower()}-{config['env']}"


def _sets_both(config: dict[str, Any], steps: int) -> bool:
    """Whether a config file has both `steps` and `total_steps`, and `steps` is the one in use."""
    both = config.get("total_steps") and config.get("steps")
    return bool(both) and count("steps", config["steps"]) == steps


def _check_resumable(folder: Path, config: dict[str, Any]) -> None:
    """Refuse a run that cannot go on as it was, before any file of any seed is changed."""
    for name in group.names_in(folder):
        _check_resumable(folder / name, config)
    check_log(folder)
    if (saved := checkpoint.find(folder)) is not None:
        in_code = checkpoint.read_manifest(saved)["options_in_code"]
        if lacking := [name for name in in_code if config.get(name) is None]:
            raise ValueError(
                f"The run in {folder} had {' and '.join(lacking)}, which config.json cannot hold. "
                "Give that again, or go on in Python with agents.load and fit."
            )


def _run_flags(args: argparse.Namespace) -> dict[str, Any]:
    """The checked value of each of `RUN_KEYS`; None for one that was not given."""
    flags = {name: vars(args)[name] for name in RUN_KEYS} | {
        "tensorboard": args.tensorboard or None
    }
    for name in _COUNTS:
        if flags[name] is not None:
            flags[name] = count(f"--{name.replace('_', '-')}", flags[name])
    if isinstance(kwargs := flags["eval_env_kwargs"], str):
        flags["eval_env_kwargs"] = parse_mapping(kwargs, "--eval-env-kwargs")
    elif not isinstance(kwargs, dict | None):
        raise ValueError(f"eval_env_kwargs must map names to values, not {kwargs!r}.")
    for name in ("mlflow", "wandb"):
        with contextlib.suppress(ValueError):  # any other text is a place or a project
            flags[name] = boolean(flags[name]) or None
    if isinstance(flags["mlflow"], str) and is_folder(flags["mlflow"]):
        flags["mlflow"] = str(path(flags["mlflow"]).absolute())  # a job may run in another folder
    if flags["video_every"] and not (flags["mlflow"] or flags["wandb"]):
        raise ValueError(
            "--video-every needs --mlflow or --wandb. For a file, use symgraph record."
        )
    check_needs({name: flags[name] for name in ("stop_at", "patience", "eval_every")})
    look_here(args.eval_env)
    return flags


def make_parser() -> Parser:
    """The parser of `symgraph train`, before it has an algorithm's options."""
    parser = Parser(
        "train", f"{ABOUT} Several algorithms and envs, with commas between, make an experiment."
    )
    add = parser.add_argument
    text = (
        "env steps from the run's start, or updates on data; default: the resumed run's, the "
        "preset's, or 100k"
    )
    add("--steps", metavar="N", help=text)
    add("--out", metavar="DIR", type=path, help="the run's folder; default: a new one in runs/")
    add("--resume", action="store_true", help="continue the run in --out, or start it if it is new")
    text = "make N runs, with the seeds from --seed up, in DIR/seed-S, and draw DIR/curves.png"
    add("--seeds", metavar="N", help=text)
    text = "env steps between checkpoints; a run also saves every few minutes, and at its end"
    add("--checkpoint-every", metavar="N", help=text)
    text = "env steps between entries of metrics.csv; default: 1%% of --steps, and at least 1,000"
    add("--log-every", metavar="N", help=text)
    add("--tensorboard", action="store_true", help="also log to TensorBoard, in DIR/tensorboard")
    optional: dict[str, Any] = {"nargs": "?", "const": True}
    text = "also log to MLflow, at a server's address or in a folder"
    add("--mlflow", metavar="URI", help=text, **optional)
    add("--wandb", metavar="PROJECT", help="also log to Weights & Biases", **optional)
    add("--video-every", metavar="N", help="env steps between films sent to --mlflow or --wandb")
    text = "episodes of the last evaluation; those of --eval-every play at most 10; default: 100"
    add("--eval-episodes", metavar="N", help=text)
    text = "env steps between evaluations during training; the best agent is saved in DIR/best"
    add("--eval-every", metavar="N", help=text)
    add("--eval-env", metavar="ENV", help="the env of all evaluations; default: the training env")
    text = (
        "the arguments of --eval-env, as key=value,key=value; without that flag, they go over the "
        "training env's"
    )
    add("--eval-env-kwargs", metavar="ARGS", action=Merged, help=text)
    text = "whom a Team's players meet in evaluations: random, or a saved agent's folder"
    add("--eval-opponent", metavar="WHO", help=text)
    text = "stop once an evaluation's mean return reaches SCORE; needs --eval-every"
    add("--stop-at", metavar="SCORE", type=float, help=text)
    text = "stop after N evaluations in a row with no new best score; needs --eval-every"
    add("--patience", metavar="N", help=text)
    add("--quiet", action="store_true", help="show no progress")
    parser.add_ray_and_cache()
    return parser


def _saved_config(args: argparse.Namespace) -> dict[str, Any]:
    """With `--resume`, the config of the run in `--out`, or of its first seed; else empty."""
    if args.out:
        _check_no_agent(args.out)  # before a missing algorithm can hide this cause
    if not args.resume:
        return {}
    if args.out is None:
        raise ValueError("--resume needs --out, to know which run to continue.")
    members = list(filter(None, map(config_in, args.out.glob("seed-*"))))
    if members and not args.seeds:
        raise ValueError(f"{args.out} holds a run already. Pass --seeds as it was started with.")
    found = members if args.seeds else list(filter(None, [config_in(args.out)]))
    shared = {x for config in found for x in config} - {"seed", "total_steps", *RUN_KEYS}
    if varied := [x for x in shared if any(c.get(x) != found[0].get(x) for c in found[1:])]:
        raise ValueError(
            f"The runs in {args.out} differ in {min(varied)}. Resume each by its own folder, or "
            "all with agents.load and fit."
        )
    return min(found, key=lambda config: count("seed", config.get("seed", 0), least=0), default={})


def folder_name(name: str) -> str:
    """`name`, with `_` for each character that a file system might not take."""
    return re.sub(r"[^\w.-]|^\.", "_", name)


def new_folder(name: str) -> Path:
    """A path in `runs/` that does not exist yet: `name`, or else `name-2` and so on."""
    name = folder_name(name)
    paths = (Path("runs", f"{name}-{i}" if i > 1 else name) for i in itertools.count(1))
    return next(x for x in paths if not x.exists())
