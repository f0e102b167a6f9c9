"""One run from a config: train in a folder, and score on the real env."""

import contextlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import platformdirs

from agents.runtime import checkpoint
from agents.runtime.settings import from_config
from agents.runtime.writers import TensorBoard

Files = dict[str, bytes]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the flags of `symgraph train` say beside the agent. `fit` is keywords for that."""

    steps: int
    episodes: int
    resume: bool
    tensorboard: bool
    cache: bool
    fit: dict[str, Any]


def run(config: dict[str, Any], plan: Plan, out: Path) -> dict[str, Any]:
    """Train up to `plan.steps`, and return what it writes to `summary.json`."""
    if plan.cache:
        use_cache()
    with contextlib.closing(from_config(config)) as agent:
        if plan.resume and (out / "checkpoint" / checkpoint.MANIFEST).exists():
            if (seed := checkpoint.read_manifest(out / "checkpoint")["seed"]) != agent.seed:
                raise ValueError(f"The run in {out} has the seed {seed}, not {agent.seed}.")
            agent.restore(out)
        writers = [TensorBoard(out / "tensorboard")] if plan.tensorboard else []
        agent.fit(max(plan.steps - agent.steps, 0), run_dir=out, writers=writers, **plan.fit)
        score = agent.evaluate(plan.episodes)
    summary = {
        "algorithm": type(agent).__name__,
        "steps": agent.steps,
        "eval_mean": score.mean,
        "eval_std": score.std,
        "eval_episodes": plan.episodes,
        "eval_capped": score.capped,
        "loop": agent.loop,
        "device": agent.device,
    }
    checkpoint.replace_file(out / "summary.json", json.dumps(summary, indent=2) + "\n")
    return summary


def run_apart(config: dict[str, Any], plan: Plan, files: Files) -> Files:
    """`run` on another machine: from the folder's files, to its files afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        unpack(files, Path(folder))
        run(config, plan, Path(folder))
        return pack(Path(folder))


def pack(folder: Path) -> Files:
    """The files of a run."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def unpack(files: Files, folder: Path) -> None:
    """Write a run's files. Manifests go after their arrays, so that checkpoints stay whole."""
    last = (checkpoint.MANIFEST, "summary.json")
    for name in sorted(files, key=lambda name: (name.endswith(last), name)):
        if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
            raise OSError(f"A job returned the file {name!r}, which lies outside its run.")
        path.parent.mkdir(parents=True, exist_ok=True)
        checkpoint.replace_file(path, files[name])
        if path.name == checkpoint.MANIFEST:
            checkpoint.tidy(path.parent, json.loads(files[name])["arrays"])


def use_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given one."""
    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return
    folder = platformdirs.user_cache_path("symgraph") / "xla"
    with contextlib.suppress(OSError):  # with no place to write, the run only starts slower
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
