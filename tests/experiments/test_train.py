"""`symgraph train`, and following a run."""

import csv
import dataclasses
import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import agents
from agents.base.agent import session_of
from agents.store.run_folder import locked, read_metrics
from helpers import fit, same, small, state
from worlds import LOOPS, clock

TINY = "--net-arch 8 --eval-episodes 2"
COMMAND = [
    sys.executable,
    "-c",
    "import sys; from agents.experiments.cli import main; sys.exit(main())",
]


def test_a_run_folder_repeats_and_resumes(cli):
    printed = cli(f"train a2c cartpole-v1 --steps 2k --seed 3 --Normalize_Obs --out one {TINY}")
    summary, config = (
        json.loads(Path("one", x).read_text()) for x in ("summary.json", "config.json")
    )
    assert (summary["steps"], summary["loop"], config["n_envs"]) == (2000, "compiled", 8)
    assert f"{summary['eval_mean']:.1f}" in printed and config["normalize_obs"] is True
    cli("train --config one/config.json --out two --eval-episodes 2")
    assert same(state(agents.load("one")), state(agents.load("two")))
    assert f"{summary['eval_mean']:.1f}" in cli("evaluate one --episodes 2")
    assert "holds a run already" in cli("train a2c CartPole-v1 --out one", 2)
    cli("train --out one --resume --steps 3k --eval-episodes 1")
    assert [row["step"] for row in read_metrics(Path("one/metrics.csv"))] == [1000, 2000, 3000]
    with locked(Path("one")):
        assert "Another run is writing" in cli("train --out one --resume --steps 4k", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train ppo CartPole-v1 --gamma 1.1", "out of range"),
        ("train ppo CartPole-v1 --steps 1.5", "whole number"),
        ("train ppo CartPole-v1 --learning-rat 1", "--learning-rate"),
        ("train ppo CartPol-v1", "CartPole-v1"),
        ("train pop CartPole-v1", "PPO"),
        ("train dqn Pendulum-v1", "Use SAC"),
        ("train ppo CartPole-v1 --stop-at 3", "needs eval_every"),
        ("train ppo CartPole-v1 --seeds 0", "--seeds"),
        ("train ppo FrozenLake-v1 --loop compiled", "loop='host'"),
        ("train ppo CartPole-v1 --env-kwargs wind=3", "wind"),
        ("train dqn CartPole-v1 --buffer-size 2", "at least one round"),
        ("train ppo", "Name an algorithm and an env"),
        ("trian", "'train'"),
        ("tune ppo CartPole-v1 --trials 0", "trials"),
        ("evaluate nowhere", "no checkpoint"),
        ("compare nowhere", "no run"),
        ("graph ppo CartPole-v1 -o a.png", ".svg"),
    ],
)
def test_bad_input_gets_one_message_before_any_folder_is_made(cli, line, message):
    printed = cli(line, 2)
    assert message in printed and printed.count("\n") == 1 and not os.listdir()


def test_an_env_from_a_module_with_arguments_and_flags_over_a_file(cli):
    Path("own_envs.py").write_text(
        "import gymnasium as gym\ngym.register('Own-v0', "
        "'gymnasium.envs.classic_control:PendulumEnv', max_episode_steps=5)"
    )
    Path("a.yaml").write_text("gamma: 0.5\nn_steps: 4\nsteps: 8")
    cli(f"train a2c own_envs:Own-v0 --config a.yaml --gamma 0.7 --env-kwargs g=2 --out run {TINY}")
    agent = agents.load("run")
    assert (agent.config.gamma, agent.config.n_steps, agent.steps, agent.loop) == (
        0.7,
        4,
        8,
        "host",
    )
    assert session_of(agent).source.make().unwrapped.g == 2
    assert json.loads(Path("run/config.json").read_text())["env"] == "own_envs:Own-v0"


def test_the_graph_verb(cli):
    assert "Trainable in all" in cli("graph ddpg Pendulum-v1")
    cli("graph ppo CartPole-v1 -o a.svg --depth 2")
    assert ">head/<" in Path("a.svg").read_text()


@pytest.mark.slow
def test_signals_save_and_kills_lose_no_row(tmp_path):
    line = "train dqn CartPole-v1 --no-preset --loop host --buffer-size 999"
    line += f" --checkpoint-every 300 --log-every 100 {TINY}"
    command = [*COMMAND, *line.split(), "--out", tmp_path / "run", "--resume", "--steps"]
    environment, log = (
        os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
        tmp_path / "run/metrics.csv",
    )

    def steps():
        return [row["step"] for row in read_metrics(log)] if log.exists() else []

    for number, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)):
        known = len(steps())
        with subprocess.Popen([*command, "1m"], env=environment) as run:
            while len(steps()) < known + 5 and run.poll() is None:
                time.sleep(0.01)
            run.send_signal(number)
        assert run.returncode == status
        assert number == signal.SIGKILL or agents.load(tmp_path / "run").steps == steps()[-1]
    last = int(steps()[-1]) // 100 * 100 + 300
    subprocess.run([*command, str(last)], env=environment, check=True)
    assert steps() == sorted(set(steps())) and set(range(100, last + 1, 100)) <= set(steps())
    assert any((tmp_path / "cache/symgraph/xla").iterdir())


def test_the_folder_of_seeds_is_read_by_compare_evaluate_and_export(cli):
    printed = cli(f"train a2c CartPole-v1 --steps 2k --seeds 3 --seed 4 --out run {TINY}")
    assert "3 members" in printed and Path("run/curves.png").read_bytes()[1:4] == b"PNG"
    many = agents.load("run")
    scores = [f"{score.mean:.1f} ±" for score in many.evaluate(2)]
    evaluated = cli("evaluate run --episodes 2")
    assert many.seeds == [4, 5, 6] and all(x in printed and x in evaluated for x in scores)
    mean = np.mean([score.mean for score in many.evaluate(2)])  # of three, the IQM drops none
    assert evaluated.split()[-1] == f"{mean:.1f}" and f"{mean:.4g}" in cli("compare run")
    cli("export run")
    assert sorted(map(str, Path().glob("*.onnx"))) == [f"policy-seed-{x}.onnx" for x in (4, 5, 6)]


@pytest.mark.slow
def test_seeds_go_on_after_one_of_them_went_on_alone(cli):
    cli(f"train a2c CartPole-v1 --steps 40 --seeds 2 --out run {TINY}")
    assert "Pass --seeds" in cli("train --out run --resume", 2)
    cli("train --out run/seed-1 --resume --steps 80 --eval-env-kwargs max_episode_steps=3")
    assert '{"max_episode_steps": 3} and {}' in cli("compare run --metric updates")
    cli("train --out run --seeds 2 --resume --steps 120")
    assert agents.load("run").steps == 120


@pytest.mark.slow
def test_ten_seeds_survive_a_kill_bit_for_bit_and_end_in_a_figure(tmp_path):
    line = f"train a2c CartPole-v1 --seeds 10 --steps 60k --checkpoint-every 2k --resume {TINY}"
    command = [*COMMAND, *line.split(), "--no-cache", "--out"]
    log = tmp_path / "killed/seed-9/metrics.csv"
    with subprocess.Popen([*command, tmp_path / "killed"]) as run:
        while not (log.exists() and len(read_metrics(log)) > 6) and run.poll() is None:
            time.sleep(0.01)
        run.kill()
    assert 0 < agents.load(tmp_path / "killed").steps < 60_000
    for name in ("killed", "whole"):
        subprocess.run([*command, tmp_path / name], check=True)
    pair = (map(state, agents.load(tmp_path / name)) for name in ("killed", "whole"))
    assert all(map(same, *pair)) and (tmp_path / "killed/curves.png").exists()
    assert [row["step"] for row in read_metrics(log)] == list(range(1000, 60_001, 1000))


def test_evaluations_keep_the_best_and_stop_at_a_target_or_a_plateau(tmp_path, monkeypatch):
    agent, scores = small("A2C"), iter([1, 3, 2, 3, 5, 9])
    monkeypatch.setattr(
        agent, "evaluate", lambda n: agents.Evaluation(*[np.full(n, next(scores))] * 2)
    )
    history = fit(agent, 999, run_dir=tmp_path, eval_every=16, patience=2)
    assert (
        history["eval_mean"].tolist() == [1, 3, 2, 3] and agents.load(tmp_path / "best").steps == 32
    )
    fit(agent, 999, run_dir=tmp_path, eval_every=16, stop_at=8)
    assert agent.steps == agents.load(tmp_path / "best").steps == 96


@pytest.mark.parametrize("loop", LOOPS)
def test_info_keys_reach_writers_and_names_stay_text_in_the_csv(loop, tmp_path):
    def step(key, state, action):
        return state + 1, state + 1, 0.0, False, False, {"is_success": state == 2}

    class Rows(list):
        write = list.append

        def close(self):
            self.append("closed")

    agent = small(
        "A2C", dataclasses.replace(clock().compiled(), step=step), loop=loop, log_info="is_success"
    )
    with agent.edit() as g:
        g.watch('=1+1,"', g["reward"])
    history = fit(agent, 16, log_every=8, writers=[rows := Rows()], run_dir=tmp_path)
    assert rows == [*history, "closed"] and history["info/is_success"].tolist() == [1, 1]
    assert "'=1+1,\"" in next(csv.reader((tmp_path / "metrics.csv").read_text().splitlines()))


def test_tensorboard(cli):
    from tensorboardX.proto.event_pb2 import Event

    cli(f"train a2c CartPole-v1 --steps 2k --tensorboard --eval-every 1k --out run {TINY}")
    data, logged = next(Path("run/tensorboard").iterdir()).read_bytes(), {}
    while data:
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        logged |= {(event.step, x.tag): x.simple_value for x in event.summary.value}
    for row in read_metrics(Path("run/metrics.csv")):
        assert logged[row["step"], "eval_mean"] == pytest.approx(row["eval_mean"])


def test_progress_is_lines_in_a_file_and_a_bar_in_a_terminal(capsys, monkeypatch):
    agent = small("A2C")
    agent.fit(800, log_every=8)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 11 and lines[-1].startswith("800/800 steps") and "\x1b" not in lines[-1]
    ours, theirs = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(theirs, "w", encoding="utf-8") as terminal:
        monkeypatch.setattr("sys.stderr", terminal)
        agent.fit(8)
        assert "━" in os.read(ours, 9999).decode(errors="ignore")
