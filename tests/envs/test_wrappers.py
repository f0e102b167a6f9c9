"""Wrappers are recorded with an agent, and a file's names run no code of its choice."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

import agents
from agents.options.wrapper_list import Wrappers
from agents.store import checkpoint
from helpers import fit, small, stored
from worlds import clock

SHORT = ("TimeLimit", {"max_episode_steps": 3})
QUICK = "--no-preset --steps 10 --net-arch 4 --eval-episodes 1 --quiet"
OWN = """
import pathlib, gymnasium as gym
pathlib.Path("imported").touch()

class Paid(gym.RewardWrapper):
    def __init__(self, env, times):
        super().__init__(env)
        self.times = times
    def reward(self, reward):
        return self.times * reward

def make(steps=2, **more):
    pathlib.Path("called").touch()
    return gym.make("CartPole-v1", max_episode_steps=steps, **more)
"""


class Paid(gym.RewardWrapper):
    def __init__(self, env, times=2):
        super().__init__(env)
        self.times = times

    def reward(self, reward):
        return self.times * reward


@pytest.fixture
def own(cli, monkeypatch):
    """A user's module in the working folder. Calling this forgets it, as a new process would."""
    Path("my_own.py").write_text(OWN)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def forget():
        module = sys.modules.pop("my_own", None)
        if module:
            module.Paid.__module__ = "gone"
        agents.envs.ids._named.clear()
        for name in ("imported", "called"):
            Path(name).unlink(missing_ok=True)

    yield forget
    forget()


def test_wrappers_go_on_in_order_and_come_back_with_load(tmp_path):
    wrappers = [(Paid, {"times": 5}), "ClipReward max_reward=3", SHORT, "TimeAwareObservation"]
    agent = small("DQN", wrappers=wrappers, learning_starts=99)
    fit(agent, 8)
    assert agent.loop == "host" and stored(agent)["reward"].tolist() == [3] * 8
    assert stored(agent)["obs"][:, -1].tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    agent.save(tmp_path / "saved")
    loaded = agents.load(tmp_path / "saved")
    assert loaded.config == agent.config and loaded.evaluate(2).mean == 9
    assert agents.film(loaded, tmp_path / "film.gif").mean == 9


def test_every_env_that_an_agent_plays_in_is_wrapped_once():
    agent = small("A2C", wrappers=[Paid, SHORT])
    for env in ("CartPole-v0", gym.make("CartPole-v1"), lambda: Paid(gym.make("CartPole-v1"))):
        assert agent.evaluate(1, env).mean == 6
    assert agent.evaluate(1, env_kwargs={"max_episode_steps": 2}).mean == 4


def test_a_limit_outside_a_wrapper_that_skips_counts_the_agents_steps():
    wrappers = [("RepeatAction", {"num_repeats": 2}), SHORT]
    agent = small("A2C", "MountainCar-v0", wrappers=wrappers)
    assert agent.evaluate(1).mean == agent.evaluate(1, env_kwargs={"goal_velocity": 1}).mean == -6


@pytest.mark.parametrize("env", [clock().host, clock().host(), clock().compiled()])
def test_functions_instances_and_jax_envs_take_wrappers(env):
    assert small("A2C", env, wrappers=[Paid]).evaluate(1).mean == 6


def test_a_wrapper_that_is_code_is_asked_for_again(tmp_path):
    wrappers = [(gym.wrappers.TransformReward, {"func": lambda x: -x}), SHORT]
    small("A2C", wrappers=wrappers).save(tmp_path / "saved")
    with pytest.raises(agents.CheckpointError, match="built with code for wrappers"):
        agents.load(tmp_path / "saved")
    assert agents.load(tmp_path / "saved", wrappers=wrappers).evaluate(1).mean == -3


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        (["TimeLimt"], "no wrapper 'TimeLimt'.*TimeLimit"),
        (["TimeLimit"], "missing a required argument: 'max_episode_steps'"),
        ([("ClipAction", {"low": 0})], "unexpected keyword argument 'low'"),
        (["ClipAction"], "ClipAction.. cannot wrap"),
        (["os:system"], "no subclass of gymnasium.Wrapper"),
        ([3], "3 is no wrapper"),
        (["Atari"], "atari extra|ale-py game"),
    ],
)
def test_a_bad_wrapper_is_named(wrappers, message):
    with pytest.raises((ValueError, ImportError), match=message):
        small("A2C", wrappers=wrappers)


def test_what_cannot_be_wrapped_is_refused():
    with pytest.raises(ValueError, match="not a VectorEnv"):
        small("A2C", gym.make_vec("CartPole-v1", 2), wrappers=[SHORT])


values = st.recursive(
    st.integers() | st.text() | st.none(), lambda x: st.lists(x) | st.tuples(x, x), max_leaves=4
)


@given(values)
def test_arguments_survive_json(value):
    wrappers = Wrappers.read([(Paid, {"times": value}), SHORT])
    assert Wrappers.read(json.loads(json.dumps(wrappers.write()))) == wrappers


def test_a_list_is_the_tuple_that_gymnasium_asks_for():
    (wrapper,) = Wrappers.read({"name": "reshapeobservation", "shape": [2, 2]})
    assert wrapper(gym.make("CartPole-v1")).observation_space.shape == (2, 2)


def test_a_file_imports_no_wrapper_that_the_user_has_not_named(cli, own):
    flags = "--wrapper my_own:Paid times=4 --wrapper TimeLimit max_episode_steps=2"
    assert "8.0 ± 0.0" in cli(f"train a2c CartPole-v1 {QUICK} {flags} --out run")
    own()
    for line in ("evaluate run", "train --config run/config.json", "train --out run --resume"):
        assert "--import my_own" in cli(line, 2) and not Path("imported").exists()
    for flag in ("--import my_own", "--wrapper my_own:Paid"):
        assert "8.0 ± 0.0" in cli(f"evaluate run --episodes 1 {flag}")
        own()
    assert "8.0 ± 0.0" in cli("train --out run --resume --steps 20 --import my_own")


def test_a_file_imports_no_edit_either(cli, own):
    Path("c.json").write_text(json.dumps({"edits": ["my_own:edit"]}))
    assert "--import my_own" in cli("graph a2c CartPole-v1 --config c.json", 2)
    assert not Path("imported").exists()


def test_a_function_is_an_env_only_where_the_user_names_it(cli, own):
    assert "4.0 ± 0.0" in cli(f"train a2c my_own:make --env-kwargs steps=4 {QUICK} --out run")
    own()
    for line in ("evaluate run", "train --config run/config.json", "train --out run --resume"):
        assert "my_own:make" in cli(f"{line} --import my_own", 2) and not Path("called").exists()
    assert "4.0 ± 0.0" in cli("record run --env my_own:make -o film.gif")
    assert agents.load("run").evaluate(1).mean == 4
    assert "cannot be called with {'step': 1}" in cli(
        "graph a2c my_own:make --env-kwargs step=1", 2
    )


def test_a_checkpoint_cannot_call_what_happens_to_be_imported(tmp_path):
    (kept := tmp_path / "kept").mkdir()
    small("A2C").save(tmp_path / "saved")
    about = checkpoint.read_manifest(tmp_path / "saved")
    arrays = load_file(checkpoint.arrays_path(tmp_path / "saved", about))
    about["env"]["id"], about["options"]["env_kwargs"] = "shutil:rmtree", {"path": str(kept)}
    checkpoint.write(
        tmp_path / "hostile", {k: x for k, x in about.items() if k != "checksum"}, arrays
    )
    assert agents.load(tmp_path / "hostile").act(np.zeros(4)) in (0, 1) and kept.exists()
    with pytest.raises(ValueError, match="There is no env 'rmtree'"):
        agents.from_config({"algorithm": "a2c", "env": "shutil:rmtree"})


@pytest.mark.parametrize(
    ("env", "module", "extra"),
    [
        ("ALE/Nothing-v5", "ale_py", "atari"),
        ("brax:ant", "brax.envs", "brax"),
        ("playground:CartpoleBalance", "mujoco_playground", "playground"),
        ("jumanji:Snake-v1", "jumanji", "jumanji"),
        ("craftax:Craftax-Symbolic-v1", "craftax.craftax_env", "craftax"),
        ("gymnax:Nothing", "gymnax", "gymnax"),
        ("minari:some/thing-v0", "minari", "minari"),
        ("logs.csv", "pandas", "csv"),
        ("CartPole-v1 --mlflow", "mlflow", "mlflow"),
        ("CartPole-v1 --wandb", "wandb", "wandb"),
    ],
)
def test_a_missing_package_gives_its_install_command(env, module, extra, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in cli(f"train dqn {env}", 2) and not Path("runs").exists()


def test_a_config_still_names_a_module_that_registers_an_id_with_no_version(cli, own):
    Path("my_own.py").write_text(OWN + "gym.register('Unversioned', make)")
    Path("c.toml").write_text('algorithm = "a2c"\nenv = "my_own:Unversioned"')
    assert "A2C on Unversioned" in cli("graph --config c.toml")
    del gym.registry["Unversioned"]
