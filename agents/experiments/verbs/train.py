"""Train an agent, save it, and score it on the real env."""

import argparse
import itertools
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agents.experiments import cluster, runs
from agents.experiments.comparison import interquartile_mean
from agents.experiments.flags import Parser
from agents.runtime.run_folder import holds_run, locked
from agents.runtime.settings import from_config, read_config
from agents.runtime.training import count

DEFAULT_STEPS = 100_000
_OF_FIT = ("checkpoint_every", "eval_every", "stop_at", "patience")


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    args, config = _parser().read(argv, _saved_config)
    given = config.pop("steps", None)
    steps = count("--steps", args.steps or given or config.get("total_steps") or DEFAULT_STEPS)
    if getattr(args, "total_steps", None) is None and (
        args.steps or given or not config.get("total_steps")
    ):
        config["total_steps"] = steps
    episodes = count("--eval-episodes", args.eval_episodes)
    fit = {name: getattr(args, name) for name in _OF_FIT} | {"eval_episodes": min(episodes, 10)}
    fit |= {"log_every": args.log_every or max(1000, steps // 100), "progress": not args.quiet}
    plan = runs.Plan(
        steps=steps,
        episodes=episodes,
        resume=args.resume,
        tensorboard=args.tensorboard,
        cache=not args.no_cache,
        fit=fit,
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
    try:
        scores = _run_all([config | {"seed": seed} for seed in seeds], plan, folders, args.ray)
    except KeyboardInterrupt:
        print(f"Continue with: --out {out} --resume", file=sys.stderr)
        raise
    if args.seeds:
        print(f"Interquartile mean of {len(scores)} seeds: {interquartile_mean(scores):.1f}")
    print(f"Saved in {out}")


def _run_all(
    configs: list[dict[str, Any]], plan: runs.Plan, folders: list[Path], ray: str | None
) -> list[float]:
    scores, jobs = [], list(zip(configs, itertools.repeat(plan), folders))
    if ray is not None:
        from_config(configs[0]).close()  # bad input shows before a cluster starts
    with cluster.runner(ray) as run:
        if ray is None:
            results = run(runs.run, jobs)
        else:
            results = run(runs.run_apart, [(*job[:2], runs.pack(job[2])) for job in jobs])
        for i, summary in results:
            if ray is not None:
                with locked(folders[i]):
                    runs.unpack(summary, folders[i])
                summary = json.loads(summary["summary.json"])
            scores.append(summary["eval_mean"])
            cut = f", {summary['eval_capped']} of them cut short" * bool(summary["eval_capped"])
            print(
                f"{summary['algorithm']}, seed {configs[i]['seed']}, after {summary['steps']:,} "
                "steps "
                f"({summary['loop']} loop, {summary['device']}): {scores[-1]:.1f} ± "
                f"{summary['eval_std']:.1f} over {plan.episodes} episodes of "
                f"{configs[i]['env']}{cut}",
                flush=True,
            )
    return scores


def _parser() -> Parser:
    parser = Parser("train", __doc__)
    add = parser.add_argument
    add("--steps", metavar="N", help="env steps in all; default: the preset's, or 100k")
    add("--out", metavar="DIR", type=Path, help="the run's folder; default: a new one in runs/")
    add("--resume", action="store_true", help="continue the run in --out, or start it")
    add("--seeds", metavar="N", help="this many runs from --seed up, each in DIR/seed-S")
    add("--ray", metavar="ADDRESS", help="run on this Ray cluster; local starts one")
    add("--checkpoint-every", metavar="N", help="env steps between checkpoints")
    add("--log-every", metavar="N", help="env steps between rows of metrics.csv")
    add("--tensorboard", action="store_true", help="also log to DIR/tensorboard")
    add("--eval-episodes", metavar="N", default=100, help="of the last evaluation; default: 100")
    add(
        "--eval-every", metavar="N", help="env steps between evaluations; the best goes to DIR/best"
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
    found = [
        read_config(x) for x in args.out.glob("seed-*/config.json" if args.seeds else "config.json")
    ]
    return min(found, key=lambda config: config["seed"], default={})


def _new_folder(name: str) -> Path:
    name = re.sub(r"[^\w.-]", "_", name)
    paths = (Path("runs", f"{name}-{i}" if i > 1 else name) for i in itertools.count(1))
    return next(path for path in paths if not path.exists())
