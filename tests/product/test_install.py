"""Installs of the wheel, of the repository and of the example plugin, outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv

import pytest

from helpers import ROOT

pytestmark = pytest.mark.slow
TRAIN = ["CartPole-v1", "--steps", "256", "--net-arch", "8", "--eval-episodes", "1", "--no-cache"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def install(tmp_path):
    """Installs into a new environment, which borrows this one's packages but symgraph."""
    venv.create(tmp_path / "env")
    next((tmp_path / "env").glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        "\n".join(site.getsitepackages())
    )
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        tmp_path / "env/bin/python",
        "install",
        "--no-deps",
        "--ignore-installed",
    ]
    return lambda *what: run(*pip, *what, cwd=tmp_path)


@pytest.fixture
def source(tmp_path):
    for name in ("symgraph", "agents", "examples"):
        shutil.copytree(
            ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    return tmp_path / "source"


def test_an_install_from_git_trains(install, source, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ("init", "add .", "commit -m test"):
        run("git", *identity, *words.split(), cwd=source)
    install(f"git+file://{source}")
    assert "Saved in" in run(tmp_path / "env/bin/symgraph", "train", "ppo", *TRAIN, cwd=tmp_path)
    code = "import agents, sys; print(agents.__file__, *sys.modules)"
    where, *loaded = run(tmp_path / "env/bin/python", "-c", code, cwd=tmp_path).split()
    assert where.startswith(str(tmp_path / "env"))
    assert not {
        "matplotlib",
        "optuna",
        "onnx",
        "ray",
        "yaml",
        "PIL",
        "tensorboardX",
        "networkx",
    } & set(loaded)


def test_the_wheel_trains_with_a_plugin_beside_a_broken_one(install, source, tmp_path):
    run(sys.executable, "-m", "build", "--wheel", source, cwd=tmp_path)
    broken = shutil.copytree(
        source / "examples/plugin", tmp_path / "broken", ignore=shutil.ignore_patterns("*.py")
    )
    text = (broken / "pyproject.toml").read_text()
    (broken / "pyproject.toml").write_text(
        text.replace("symlog", "broken").replace("SymlogPPO =", "Broken =")
    )
    install(*source.glob("dist/*.whl"), source / "examples/plugin", broken)
    flags = *TRAIN, "--out", "run", "--edit", "symlog_reward", "scale=2"
    printed = run(tmp_path / "env/bin/symgraph", "train", "symlog-ppo", *flags, cwd=tmp_path)
    assert "warning: The op plugin 'broken'" in printed and "SymlogPPO, seed 0" in printed
    code = """
import sys, agents, symgraph as sg, symgraph.tensor as T
assert "symgraph_symlog" not in sys.modules
x = T.array([0.0, 1.0])
agent = agents.load("run")
print(sg.gradients(T.symlog(x).sum(), x).get(), type(agent).__name__, *agent.config.edits)
"""
    printed = run(tmp_path / "env/bin/python", "-c", code, cwd=tmp_path)
    assert "[1.  0.5] SymlogPPO symlog_reward(scale=2.0)" in printed
    assert os.path.exists(tmp_path / "run/summary.json")
