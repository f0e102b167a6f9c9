"""Edits as values: their arguments, and their way through members, files and flags."""

import json
import sys
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agents
from agents.options.edit_list import Edits
from agents.store import checkpoint
from helpers import fit, population, python, same, small, state
from symgraph import nn

REWARD = {"reward": [1.0]}


@agents.named_edit
def scale(g, *, by: agents.Float = 2.0):
    g.replace("reward", by * g["reward"])


@agents.named_edit
def shift(g, amount=1.0, *, times: int = agents.option(1, "How often.", low=1)):
    g.replace("reward", g["reward"] + times * amount)


@agents.named_edit
def head(g, *, kind: Literal["square", "abs"] = "square", widths: tuple[int, ...] = (2,), f=None):
    x = nn.layers.Dense(g["features"], sum(widths))
    g.add_loss("head", g.mean((f or (lambda y: y))(x**2 if kind == "square" else abs(x))))


def test_edits_stack_in_order_and_follow_schedules():
    assert small("DQN", edits=[scale(by=3), shift(2, times=2)]).read("reward", REWARD) == 7
    assert small("DQN", edits=[shift, scale, scale(5)]).read("reward", REWARD) == 20
    agent = small("DQN", edits=[scale(by="linear:4,0")], total_steps=100)
    agent.steps = 25
    assert agent.read("reward", REWARD) == 3
    with agent.edit() as g:
        shift("linear:0,8")(g)
    assert agent.read("reward", REWARD) == 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: scale(bi=3), "no argument 'bi'.*by"),
        (lambda: scale(by="much"), "scale's by: 'much' is neither"),
        (lambda: scale(1, by=2), "once"),
        (lambda: shift(times=0), "at least 1"),
        (lambda: shift(times=1.5), "whole number"),
        (lambda: head(kind="cube"), "one of square, abs"),
        (lambda: small("DQN", edits=[scale(by=[1, 2])]), "only a Population"),
        (lambda: small("DQN", edits=[lambda g: None]), "Put @agents.named_edit"),
        (lambda: small("DQN", edits=["munchhausen"]), "no edit 'munchhausen'.*munchausen"),
        (lambda: small("DQN", edits=["json:loads"]), "is no edit"),
        (lambda: small("DQN", edits=["kl_penalty"]), "kl_penalty does not fit"),
        (lambda: small("DQN", edits=[scale] * 65), "at most 64"),
        (lambda: agents.named_edit(same)(), "b needs a value"),
        (lambda: population("DQN", edits=[scale(by=[1, 2])]), "2 values of by for 3 seeds"),
        (lambda: population("DQN", [0, 1], edits=[[scale], [shift]]), "only in their Float"),
        (
            lambda: population("DQN", [0, 1], edits=[[shift(times=2)], [shift]]),
            "only in their Float",
        ),
    ],
)
def test_bad_edits_are_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_edit_that_changes_nothing_is_refused():
    @agents.named_edit
    def idle(g):
        pass

    with pytest.raises(agents.EditError, match="idle changes nothing"):
        small("DQN", edits=[idle])


@given(st.floats(-1e6, 1e6), st.integers(1, 99), st.lists(st.integers(0, 9), max_size=3))
def test_edits_come_back_from_json_and_from_text(amount, times, widths):
    edits = Edits.read([shift(amount, times=times), head(kind="abs", widths=widths)])
    assert Edits.read(json.loads(json.dumps(edits.write()))) == edits
    text = f"{__name__}:shift amount={amount!r}, times = {times}", f"head kind=ABS widths={widths}"
    assert Edits.read(text) == edits
    assert Edits.read({"name": "shift", "amount": amount, "times": times}) == edits[:1]


@pytest.mark.slow
def test_members_differ_in_arguments_and_come_back_from_a_checkpoint(tmp_path):
    many = population("A2C", [3, 3], edits=[scale(by=[0, 4]), head])
    fit(many, 16)
    many.add_edit(shift([1, 2]))
    many.save(tmp_path)
    loaded = agents.load(tmp_path)
    assert [x.read("reward", REWARD) for x in loaded] == [1, 6]
    assert loaded[1].config.edits == (scale(4), head(), shift(2))
    lone = small("A2C", seed=3, edits=[scale(4), head])
    fit(lone, 16)
    lone.add_edit("shift amount=2")
    for path, x in state(lone).items():
        np.testing.assert_allclose(state(loaded[1], path)[path], x, atol=1e-6, err_msg=path)


def test_restore_compares_names_order_and_arguments(tmp_path):
    agent = small("DQN", edits=[scale(3), shift])
    agent.save(tmp_path)
    assert same(state(agents.load(tmp_path)), state(agent))
    for others in (
        [scale(2), shift],
        [shift, scale(3)],
        [scale(3), shift(times=2)],
        [scale(3)],
        [],
    ):
        with pytest.raises(agents.CheckpointError, match=r"named edits .*scale\(by=3.0\)"):
            small("DQN", edits=others).restore(tmp_path)


def test_an_argument_that_is_code_must_be_given_again(tmp_path):
    small("DQN", edits=[head(f=abs, kind="abs")]).save(tmp_path)
    with pytest.raises(agents.CheckpointError, match="code for edits"):
        agents.load(tmp_path)
    with pytest.raises(agents.CheckpointError, match="kind='abs'"):
        agents.load(tmp_path, edits=[head(f=abs)])
    assert agents.load(tmp_path, edits=[head(f=abs, kind="abs")]).steps == 0


def test_a_failed_add_edit_changes_nothing():
    agent = small("DQN")
    with pytest.raises(agents.EditError, match="does not fit"):
        agent.add_edit("kl_penalty")
    agent.add_edit(scale)
    assert agent.config.edits == (scale(),)
    assert state(agent).keys() == state(small("DQN", edits=[scale])).keys()


MODULE = """
import agents, pathlib
pathlib.Path("imported").touch()

@agents.named_edit
def bonus(g, *, size: agents.Float = 1.0):
    g.replace("reward", g["reward"] + size)
"""


@pytest.mark.slow
def test_flags_give_edits_that_are_recorded_and_resumed_and_never_imported_unasked(cli):
    Path("my_edits.py").write_text(MODULE)
    run = "--out run --eval-episodes 1 --quiet"
    edits = "--edit kl_penalty beta=3 --edit my_edits:bonus size=linear:1,0"
    try:
        cli(f"train a2c CartPole-v1 --no-preset --steps 20 --net-arch 4 {edits} {run}")
        expected = [
            {"name": "kl_penalty", "arguments": {"beta": 3.0}},
            {"name": "my_edits:bonus", "arguments": {"size": "linear:1.0,0.0,1.0"}},
        ]
        assert json.loads(Path("run/config.json").read_text())["edits"] == expected
        assert "after 40 steps" in cli(f"train --resume --steps 40 {run}")
        assert "beta=3.0" in cli(f"train --resume --steps 60 --edit kl_penalty beta=1 {run}", 2)
    finally:
        sys.modules.pop("my_edits", None)
    Path("imported").unlink()
    code = """
import os, agents
from agents.experiments.cli import main
try:
    agents.load("run")
except ValueError as error:
    print(error, os.path.exists("imported"))
main("evaluate run --episodes 1 --edit my_edits:bonus".split())
"""
    printed = python(code)
    assert "imports no module unasked" in printed and "False" in printed and "±" in printed


def test_the_option_edits_imports_nothing_whatever_else_the_manifest_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("their_edits.py").write_text(MODULE)
    small("A2C").save("saved")
    file = Path("saved/agent.json")
    manifest = checkpoint.read_manifest(file.parent)
    manifest["options"]["edits"] = ["their_edits:bonus"]
    checkpoint.write_json(file, manifest)
    with pytest.raises(ValueError, match="imports no module unasked"):
        agents.load("saved")
    assert not Path("imported").exists()


def test_a_config_file_and_a_search_space_hold_edits(cli):
    lines = ['algorithm = "dqn"', 'env = "CartPole-v1"', 'edits = [{name = "Munchausen", tau = 2}]']
    Path("config.toml").write_text("\n".join(lines))
    assert "munchausen" in cli("graph --config config.toml")

    class Swept(agents.DQN):
        search_space = {"edits": [[], [scale(3)]]}  # noqa: RUF012

    trial = pytest.importorskip("optuna").trial.FixedTrial({"edits": "[scale(by=3.0)]"})
    assert Swept.Config(**Swept.sample_parameters(trial)).edits == (scale(3),)
