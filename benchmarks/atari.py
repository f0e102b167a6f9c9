"""Atari from the command line: speed beside RL Baselines3 Zoo's train.py, and PPO's score.

`atari.py speed` lets the two commands take turns. `atari.py learn` trains PPO on Breakout for an
hour. It needs the `atari` extra, and goes on where it was stopped.
"""

import argparse
import csv
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peers import python_for
from report import fill

# The zoo's wrapper skips frames whatever the env does, so on ALE/Breakout-v5 it would skip 16.
RACED = "BreakoutNoFrameskip-v4"
# The steps of a turn, and those before the clock starts. DQN learns from step 500 on, in both.
TURNS = {"ppo": (7168, 2048), "dqn": (4000, 1000)}
SYMGRAPH = [sys.executable, "-c", "import sys, agents.experiments.cli as x; sys.exit(x.main())"]


def rate(marks: list[tuple[float, float]], skip: int) -> float:
    """Steps per second, from pairs of steps and seconds."""
    (first, start), *_, (last, end) = (x for x in marks if x[0] >= skip)
    return (last - first) / (end - start)


def log_of(run: Path) -> list[dict[str, str]]:
    with open(run / "metrics.csv", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def ours(name: str, folder: Path) -> float:
    steps, skip = TURNS[name]
    flags = f"--steps {steps} --log-every 500 --eval-episodes 1 --eval-env-kwargs"
    flags += " max_episode_steps=10" + " --learning-starts 500" * (name == "dqn")
    command = [*SYMGRAPH, "train", name, RACED, *flags.split(), "--out", folder]
    subprocess.run(command, check=True, capture_output=True)
    return rate([(float(x["step"]), float(x["seconds"])) for x in log_of(folder)], skip)


def theirs(name: str, folder: Path) -> float:
    steps, skip = TURNS[name]
    flags = f"--algo {name} --env {RACED} -n {steps} --eval-freq -1 --log-interval 1 -f {folder}"
    flags += " --hyperparams learning_starts:500" * (name == "dqn")
    command = [python_for("zoo"), "-u", "-m", "rl_zoo3.train", *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        lines = (x for x in child.stdout or () if b"total_timesteps" in x)
        return rate([(float(x.split(b"|")[2]), time.perf_counter()) for x in lines], skip)


def speed(turns: int) -> None:
    python_for("zoo")
    lines = ["| Agent | symgraph | The zoo | Ratio | Each turn's |", "|---" * 5 + "|"]
    for name in TURNS:
        rates = []
        for _ in range(turns):
            with tempfile.TemporaryDirectory() as folder:
                rates.append([run(name, Path(folder, run.__name__)) for run in (ours, theirs)])
            print(name, *rates[-1], flush=True)
        ratios = [a / b for a, b in rates]
        medians = " | ".join(f"{x:.0f}" for x in np.median(rates, 0))
        each = ", ".join(f"{x:.2f}" for x in ratios)
        lines.append(f"| {name.upper()} | {medians} | {statistics.median(ratios):.2f} | {each} |")
    fill("benchmarks", "atari", lines)


def random_score(games: int = 100) -> float:
    """That of uniform actions, in the same preprocessing."""
    import ale_py  # noqa: F401
    import gymnasium as gym

    from agents.envs import Atari

    env, scores = Atari(gym.make("ALE/Breakout-v5"), clip_reward=False), []
    env.action_space.seed(0)
    env.reset(seed=0)
    while len(scores) < games:
        *_, terminated, truncated, info = env.step(env.action_space.sample())
        scores += [info["game"]["r"]] if "game" in info else []
        if terminated or truncated:
            env.reset()
    return statistics.mean(scores)


def learn(out: Path, minutes: float) -> None:
    """The preset as it is, interrupted when the time is up. Starting counts as training."""
    spent = out.with_suffix(".json")
    used = json.loads(spent.read_text()) if spent.exists() else 0
    if (left := 60 * minutes - used) > 0:
        flags = ["--out", os.fspath(out), "--resume", "--log-every", "20k"]
        started = time.monotonic()
        with subprocess.Popen([*SYMGRAPH, "train", "ppo", "ALE/Breakout-v5", *flags]) as child:
            try:
                child.wait(left)
            except subprocess.TimeoutExpired:
                child.send_signal(signal.SIGTERM)
            finally:
                spent.write_text(json.dumps(used + time.monotonic() - started))
    import agents

    rows, agent = log_of(out), agents.load(out)
    lines = ["| Minutes | Steps | Score of a game |", "|---" * 3 + "|"]
    lines.append(f"| Random play | | {random_score():.1f} |")
    for share in (0.25, 0.5, 0.75, 1):
        row = [x for x in rows[:-1] if float(x["seconds"]) <= 60 * minutes * share][-1]
        cells = float(row["seconds"]) / 60, int(row["step"]), float(row["episode_return"])
        lines.append("| {:.0f} | {:,} | {:.1f} |".format(*cells))
    score = agent.evaluate(20, deterministic=False)
    lines.append(f"| Evaluated at the end | {agent.steps:,} | {score.mean:.1f} ± {score.std:.1f} |")
    print(*lines, sep="\n")
    fill("scores", "atari", lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "learn"])
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--out", type=Path, default=Path("runs/breakout"))
    args = parser.parse_args()
    speed(args.turns) if args.what == "speed" else learn(args.out, args.minutes)
