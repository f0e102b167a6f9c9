"""Train an agent, save it, and score it on the real env."""

import argparse
import contextlib
import itertools
import json
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from agents.experiments import cluster, runs
from agents.experiments.comparison import Comparison, interquartile_mean, save_curves
from agents.experiments.flags import Merged, Parser, path, quoted
from agents.experiments.trust import look_here
from agents.options.files import RUN_KEYS, from_config, parse_mapping, read_config
from agents.options.option import count
from agents.run.history import History
from agents.run.loop import DivergenceError
from agents.store import checkpoint
from agents.store.run_folder import check_log, dissolved, holds_run, locked, read_metrics

DEFAULT_STEPS = 100_000
_COUNTS = ("log_every", "checkpoint_every", "eval_every", "eval_episodes", "patience")


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    args, config = (parser := _parser()).read(argv, _saved_config)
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
    name = f"{str(config['algorithm']).lower()}-{config['env']}"
    out = args.out or _new_folder(
        f"{name}-{args.seeds}seeds" if args.seeds else f"{name}-seed{first}"
    )
    seeds = range(first, first + count("--seeds", args.seeds or 1))
    if len(seeds) > 10_000:
        raise ValueError("--seeds is limited to 10,000.")
    folders = [out / f"seed-{seed}" for seed in seeds] if args.seeds else [out]
    others = holds_run(out) if args.seeds else any(out.glob("seed-*"))
    if others or (not args.resume and (any(map(holds_run, folders)) or any(out.glob("seed-*")))):
        advice = "Pass --seeds as it was started with" if others else "Pass --resume to continue it"
        raise FileExistsError(f"{out} holds a run already. {advice}, or choose another --out.")
    for folder in folders if args.resume else ():
        _check_resumable(folder, config)
    if args.ray and args.checkpoint_every:
        warnings.warn("On Ray, a run's checkpoint comes back only when it ends.", stacklevel=1)
    if parser.preset:
        print(f"Starting from {parser.preset}.", flush=True)
    configs, scores = [config | {"seed": seed} for seed in seeds], []
    try:
        for i, summary in _run_all(configs, plan, folders, out, args.ray):
            print(_in_words(summary, seeds[i], args.eval_env or config["env"]), flush=True)
            scores += [summary["eval_mean"]] * bool(summary["eval_episodes"])
    except KeyboardInterrupt:
        again = f" --seeds {len(seeds)}" if args.seeds else ""
        print(f"Continue with: --out {quoted(out)}{again} --resume", file=sys.stderr)
        raise
    if args.seeds and scores:
        print(f"Interquartile mean of {len(scores)} seeds: {interquartile_mean(scores):.1f}")
    if args.seeds:
        _draw(folders, name, out / "curves.png")
    print(f"Saved in {out}")


def _sets_both(config: dict[str, Any], steps: int) -> bool:
    """Whether these steps are a config file's own, with a total_steps beside them."""
    both = config.get("total_steps") and config.get("steps")
    return bool(both) and count("steps", config["steps"]) == steps


def _check_resumable(folder: Path, config: dict[str, Any]) -> None:
    """Refuse a run that cannot go on as it was, before any file of any seed is changed."""
    check_log(folder)
    if (saved := checkpoint.find(folder)) is not None:
        in_code = checkpoint.read_manifest(saved)["options_in_code"]
        if lacking := [name for name in in_code if config.get(name) is None]:
            raise ValueError(
                f"The run in {folder} had {' and '.join(lacking)}, which config.json cannot hold. "
                "Give that again, or go on in Python with agents.load and fit."
            )


def _run_flags(args: argparse.Namespace) -> dict[str, Any]:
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
    look_here(args.eval_env)
    return flags


def _run_all(
    configs: list[dict[str, Any]], plan: runs.Plan, folders: list[Path], out: Path, ray: str | None
) -> Iterator[tuple[int, runs.Summary]]:
    """Each run's index and summary, as it ends."""
    gpu = cluster.wants_gpu(configs[0], ray)
    if folders != [out] or ray is not None:
        if plan.cache:
            runs.use_cache()
        config, seeds = runs.with_env(configs[0], plan), [x["seed"] for x in configs]
        here = config | {"device": "cpu"} if gpu else config
        with contextlib.closing(from_config(here)) as agent:  # bad input shows first
            evaluation = plan.evaluation(agent)
        if ray is None and runs.suits_population(agent, seeds, plan, out):
            summaries, diverged = runs.run_together(config, seeds, plan, out, evaluation)
            yield from summaries.items()
            if diverged:
                raise DivergenceError(f"Training diverged in {'; '.join(diverged)}.")
            return
    jobs = list(zip(configs, itertools.repeat(plan), folders))
    with cluster.runner(ray, gpu=gpu) as run, dissolved(out):
        if ray is None:
            yield from run(runs.run, jobs)
            return
        for i, files in run(runs.run_apart, [(*job[:2], runs.pack(job[2])) for job in jobs]):
            with locked(folders[i]):
                runs.unpack(files, folders[i])
            yield i, json.loads(files["summary.json"])


def _in_words(summary: runs.Summary, seed: int, env: str) -> str:
    text = f"{summary['algorithm']}, seed {seed}, after {summary['steps']:,} steps "
    text += f"({summary['loop']} loop, {summary['device']}): "
    if not summary["eval_episodes"]:
        return text + "not scored, for lack of --eval-env"
    text += f"{summary['eval_mean']:.1f} ± {summary['eval_std']:.1f} "
    text += f"over {summary['eval_episodes']} episodes of {env}"
    text += f", {summary['eval_capped']} of them cut short" * bool(summary["eval_capped"])
    return text + "".join(f", {key} {x:.3g}" for key, x in summary["eval_info"].items())


def _draw(folders: Sequence[Path], name: str, picture: Path) -> None:
    """The seeds' learning curves. The runs are whole without them, so a failure only warns."""
    histories = [History() for _ in folders]
    for history, folder in zip(histories, folders, strict=True):
        history.rows = read_metrics(folder / "metrics.csv")
    try:
        save_curves(Comparison({}, {name: histories}, ""), None, picture)
        print(f"Saved the curves in {picture}")
    except (ImportError, ValueError) as error:
        warnings.warn(f"There is no figure. {error}", stacklevel=1)


def _parser() -> Parser:
    parser = Parser("train", __doc__)
    add = parser.add_argument
    add("--steps", metavar="N", help="env steps in all; default: the preset's, or 100k")
    add("--out", metavar="DIR", type=path, help="the run's folder; default: a new one in runs/")
    add("--resume", action="store_true", help="continue the run in --out, or start it")
    add(
        "--seeds",
        metavar="N",
        help="this many runs from --seed up, in DIR/seed-S, and DIR/curves.png",
    )
    add("--ray", metavar="ADDRESS", help="run on this Ray cluster; local starts one")
    add("--checkpoint-every", metavar="N", help="env steps between checkpoints")
    add("--log-every", metavar="N", help="env steps between rows of metrics.csv")
    add("--tensorboard", action="store_true", help="also log to DIR/tensorboard")
    add("--eval-episodes", metavar="N", help="of the last evaluation; default: 100")
    add(
        "--eval-every", metavar="N", help="env steps between evaluations; the best goes to DIR/best"
    )
    add("--eval-env", metavar="ENV", help="where to evaluate; default: the training env")
    add(
        "--eval-env-kwargs",
        metavar="ARGS",
        action=Merged,
        help="its arguments; with no --eval-env, over the run's",
    )
    add("--stop-at", metavar="SCORE", type=float, help="stop when one of those reaches it")
    add("--patience", metavar="N", help="stop after this many of those with no new best")
    add("--quiet", action="store_true", help="show no progress")
    add("--no-cache", action="store_true", help="keep no compiled programs in the cache folder")
    return parser


def _saved_config(args: argparse.Namespace) -> dict[str, Any]:
    if not args.resume:
        return {}
    if args.out is None:
        raise ValueError("--resume needs --out, to know which run to continue.")
    members = list(args.out.glob("seed-*/config.json"))
    if members and not args.seeds:
        raise ValueError(f"{args.out} holds a run already. Pass --seeds as it was started with.")
    found = list(map(read_config, members if args.seeds else args.out.glob("config.json")))
    shared = {x for config in found for x in config} - {"seed", "total_steps", *RUN_KEYS}
    if varied := [x for x in shared if any(c.get(x) != found[0].get(x) for c in found[1:])]:
        raise ValueError(
            f"The runs in {args.out} differ in {min(varied)}. Resume each by its own folder, or "
            "all with agents.load and fit."
        )
    return min(found, key=lambda config: count("seed", config.get("seed", 0), least=0), default={})


def _new_folder(name: str) -> Path:
    name = re.sub(r"[^\w.-]", "_", name)
    paths = (Path("runs", f"{name}-{i}" if i > 1 else name) for i in itertools.count(1))
    return next(x for x in paths if not x.exists())
