"""Train an agent, save it, and score it on the real env."""

import argparse
import contextlib
import itertools
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import platformdirs

from agents.experiments.flags import Parser
from agents.runtime import checkpoint
from agents.runtime.run_folder import holds_run
from agents.runtime.settings import from_config, read_config
from agents.runtime.training import count

_DEFAULT_STEPS = 100_000


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    parser = Parser("train", __doc__)
    parser.add_argument(
        "--steps", metavar="N", help="env steps in all; default: the preset's, or 100k"
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="the run's folder; default: a new one in runs/"
    )
    parser.add_argument(
        "--resume", action="store_true", help="continue the run in --out, or start it"
    )
    parser.add_argument("--checkpoint-every", metavar="N", help="env steps between checkpoints")
    parser.add_argument("--log-every", metavar="N", help="env steps between rows of metrics.csv")
    parser.add_argument("--eval-episodes", metavar="N", default=100, help="default: 100")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    parser.add_argument(
        "--no-cache",
        action="store_true",
        help="do not keep compiled programs in the user's cache folder",
    )
    args, config = parser.read(argv, _saved_config)
    steps = args.steps or config.pop("steps", None)
    config.pop("steps", None)
    steps = count("--steps", steps or config.get("total_steps") or _DEFAULT_STEPS)
    episodes = count("--eval-episodes", args.eval_episodes)
    if getattr(args, "total_steps", None) is None:
        config["total_steps"] = steps
    if args.out and not args.resume and holds_run(args.out):
        raise FileExistsError(
            f"{args.out} holds a run already. Pass --resume to continue it, or choose another "
            f"--out."
        )
    if not args.no_cache:
        _use_cache()

    with contextlib.closing(from_config(config)) as agent:
        out = args.out or _new_folder(
            f"{type(agent).__name__.lower()}-{config['env']}-seed{agent.seed}"
        )
        if args.resume and (out / "checkpoint" / checkpoint.MANIFEST).exists():
            if (seed := checkpoint.read_manifest(out / "checkpoint")["seed"]) != agent.seed:
                raise ValueError(f"The run in {out} has the seed {seed}, not {agent.seed}.")
            agent.restore(out)
        try:
            agent.fit(
                max(steps - agent.steps, 0),
                progress=not args.quiet,
                run_dir=out,
                log_every=args.log_every or max(1000, steps // 100),
                checkpoint_every=args.checkpoint_every,
            )
        except KeyboardInterrupt:
            print(f"Continue with: --out {out} --resume", file=sys.stderr)
            raise
        score = agent.evaluate(episodes)
    summary = {
        "steps": agent.steps,
        "eval_mean": score.mean,
        "eval_std": score.std,
        "eval_episodes": episodes,
        "eval_capped": score.capped,
        "loop": agent.loop,
        "device": agent.device,
    }
    checkpoint.replace_file(out / "summary.json", json.dumps(summary, indent=2) + "\n")
    print(
        f"{type(agent).__name__} after {agent.steps:,} steps ({agent.loop} loop, {agent.device}): "
        f"{score} of {config['env']}"
    )
    print(f"Saved in {out}")


def _saved_config(args: argparse.Namespace) -> dict[str, Any]:
    if args.resume and args.out is None:
        raise ValueError("--resume needs --out, to know which run to continue.")
    return (
        read_config(args.out / "config.json")
        if args.resume and (args.out / "config.json").exists()
        else {}
    )


def _new_folder(name: str) -> Path:
    name = re.sub(r"[^\w.-]", "_", name)
    paths = (Path("runs", f"{name}-{i}" if i > 1 else name) for i in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _use_cache() -> None:
    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return
    folder = platformdirs.user_cache_path("symgraph") / "xla"
    with contextlib.suppress(OSError):  # with no place to write, the run only starts slower
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
