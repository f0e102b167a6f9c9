"""What the command line accepts has its effect, however it is typed."""

import io
import sys
from pathlib import Path

import pytest

import agents
from agents.experiments import runs
from agents.experiments.cli import main
from agents.options import catalogue


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_help_prints_in_any_encoding(encoding, monkeypatch):
    for name in catalogue.names():
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), encoding))
        with pytest.raises(SystemExit, match="0"):
            main(["train", name, "--help"])
        sys.stdout.flush()
        assert b"--learning-rate" in raw.getvalue()


@pytest.fixture
def planned(cli, monkeypatch):
    """The config and the plan that a line of `train` comes to, with this file as c.toml."""

    def run(config, plan, out):
        found.append((agents.from_config(config).config, plan))
        raise OSError

    def read(line, text):
        Path("c.toml").write_text(f"algorithm = 'a2c'\nenv = 'CartPole-v1'\nnet_arch = 8\n{text}")
        cli(f"train --config c.toml {line}", 1)
        return found[-1]

    found = []
    monkeypatch.setattr(runs, "run", run)
    return read


def test_flags_and_keys_beside_each_other(planned, cli):
    config, plan = planned("", "steps = 10\ntotal_steps = 50")
    assert (plan.steps, config.total_steps) == (10, 50)
    assert planned("--steps 20", "total_steps = 50")[0].total_steps == 20
    assert planned("", "preset = true")[0].n_envs == 8
    assert planned("--no-preset", "preset = true")[0].n_envs == agents.A2C.Config().n_envs != 8
    assert "an env first" in cli("train --config c.toml dqn", 2)
    assert "needs quotes" in cli("train a2c CartPole-v1 --env-kwargs a=1 b=2", 2)
    assert "only on a drawing" in cli("graph --config c.toml --depth 2")


def test_flags_from_a_script_and_paths_from_a_file(planned, cli, monkeypatch, tmp_path):
    config, plan = planned("--eval-every 5 --stop-at -.5e2 '--quiet\r'", "gamma = 0.5")
    assert (config.gamma, plan.flags["stop_at"], plan.progress) == (0.5, -50, False)
    assert "--gamma is repeated" in cli("graph --config c.toml --gamma 0.1 --Gamma=0.2")
    assert "--seeds was given an empty" in cli("train --config c.toml --seeds ''", 1)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    cli("graph --config=~/c.toml --out=~/a.svg")
    assert (tmp_path / "a.svg").exists()
