import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents.store import checkpoint
from helpers import ROOT, SMALL, assign, fit, python, same, small, state, stored
from worlds import clock

FIXTURES = ROOT / "tests/fixtures/format-1"
RICH = {
    "total_steps": 96,
    "learning_rate": "linear:1e-2,0",
    "normalize_obs": True,
    "normalize_reward": True,
    "n_envs": 2,
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    agent, folder = (
        small("DQN", total_steps=1000, exploration_fraction=1, exploration_final_eps=0.1),
        tmp_path_factory.mktemp("saved"),
    )
    fit(agent, 500)
    agent.save(folder)
    return agent, folder


def rewrite(source, folder, change):
    """A copy of a checkpoint whose manifest is changed, and has the right checksum."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    manifest = checkpoint.read_manifest(folder)
    arrays = checkpoint.read_arrays(folder, manifest)
    change(manifest, arrays)
    checkpoint.write(folder, manifest, arrays)
    return folder


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("DQN", {"prioritized": True, "n_steps": 3, "frame_stack": 2, "bonus": "count"}),
        pytest.param("PPO", {"recurrent": "lstm"}, marks=pytest.mark.slow),
        pytest.param("REINFORCE", {}, marks=pytest.mark.slow),
        pytest.param("TD3", {"noise": "ou"}, marks=pytest.mark.slow),
    ],
)
def test_n_steps_a_load_in_a_new_process_and_n_more_equal_2n(name, options, tmp_path):
    agent = small(name, device="cpu", **RICH | options)
    fit(agent, 48)
    agent.save(tmp_path)
    code = "import agents, sys; a = agents.load(sys.argv[1], device='cpu'); "
    code += "a.fit(48); a.save(sys.argv[1])"
    python(code, tmp_path)
    fit(agent, 48)
    assert same(state(agent), state(agents.load(tmp_path)))


def test_a_schedule_goes_on_where_it_was_saved(saved):
    assert agents.load(saved[1]).read("epsilon") == pytest.approx(0.55)


def test_a_normaliser_works_in_a_new_process_with_no_env(tmp_path):
    agent = small("A2C", lambda: gym.make("MountainCar-v0"), normalize_obs=True)
    assign(agent, {"/normalize/obs/mean": 100, "/normalize/obs/var": 4})
    agent.save(tmp_path)
    code = "import agents, sys; print(agents.load(sys.argv[1]).read('obs', {'obs': [[104, 98]]}))"
    assert python(code, tmp_path) == "[[ 2. -1.]]\n"
    with pytest.raises(ValueError, match="Pass env="):
        agents.load(tmp_path).evaluate(1)


def test_leaving_replay_out_is_said_on_loading(saved, tmp_path):
    saved[0].save(tmp_path, replay=False)
    with pytest.warns(UserWarning, match="without replay"):
        assert len(stored(agents.load(tmp_path))["reward"]) == 0


def test_a_loaded_agent_goes_on_with_another_env_count_and_rate(saved):
    env = lambda: gym.make("CartPole-v1", max_episode_steps=3)  # noqa: E731
    agent = agents.load(saved[1], env, n_envs=3, learning_rate=0, buffer_size=500)
    assert fit(agent, 12)["episode_length"] == 3 and len(stored(agent)["reward"]) == 212
    assert same(state(agent, "/critic/"), state(saved[0], "/critic/"))
    with pytest.raises(ValueError, match=r"CartPole-v1.*Box.*Acrobot-v1.*Box"):
        agents.load(saved[1], "Acrobot-v1")


def cut_arrays(folder):
    (path,) = folder.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-5])


def edit_manifest(old, new):
    return lambda folder: (folder / "agent.json").write_text(
        (folder / "agent.json").read_text().replace(old, new)
    )


def wrong_shape(folder):
    rewrite(
        folder, folder / "x", lambda _, arrays: arrays.update({"/critic/head/b": np.zeros(3, "f")})
    )
    shutil.copytree(folder / "x", folder, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_arrays, "cut short"),
        (edit_manifest('"seed": 0', '"seed": 1'), "checksum"),
        (edit_manifest('"symgraph_format": 2', '"symgraph_format": 3'), "format 3.*Upgrade"),
        (edit_manifest("}", ""), "damaged"),
        (wrong_shape, r"/critic/head/b is float32\[3\].*float32\[2\]"),
        (lambda folder: (folder / "agent.json").unlink(), "no checkpoint"),
    ],
)
def test_a_damaged_checkpoint_leaves_the_live_agent_unchanged(saved, damage, message, tmp_path):
    shutil.copytree(saved[1], tmp_path, dirs_exist_ok=True)
    damage(tmp_path)
    agent = small("DQN", seed=5)
    before = state(agent)
    with pytest.raises(agents.CheckpointError, match=message):
        agent.restore(tmp_path)
    assert same(before, state(agent))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda m, _: m["options"].update(net_arch=[32768] * 9),
            "more weights than the checkpoint",
        ),
        (lambda m, _: m["options"].update(net_arch=[1] * 999), "at most 64"),
        (lambda m, _: m["options"].update(buffer_size=2**28, frame_stack=64, net_arch=[]), "GiB"),
        (
            lambda m, _: m["env"].update(
                id=None, observation_space={"Box": [["0"], ["1"], [10**6] * 2, "float32"]}
            ),
            "limit of 16,777,216",
        ),
        (lambda m, _: m.update(algorithm="this:s"), "imports no module unasked"),
        (
            lambda m, _: m["env"].update(
                id="this:CartPole-v1", action_space={"Discrete": [10**9, 0]}
            ),
            "limit",
        ),
    ],
)
def test_what_a_checkpoint_may_ask_for_is_limited(saved, change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        agents.load(rewrite(saved[1], tmp_path, change))
    assert "this" not in sys.modules


def test_saving_deletes_nothing_that_is_not_ours(saved, tmp_path):
    for name in ("notes.txt", "mine.safetensors"):
        (tmp_path / name).write_text("mine")
    for _ in range(2):
        saved[0].save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    (tmp_path / "agent.json").write_text("{}")
    with pytest.raises(agents.CheckpointError, match="not symgraph's"):
        saved[0].save(tmp_path)


@pytest.mark.parametrize("room", [100, 12_000])
def test_a_full_disk_leaves_the_last_good_checkpoint(saved, room, tmp_path):
    (agent := small("A2C", clock().host, net_arch=())).save(tmp_path)
    before, limits = sorted(tmp_path.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError):
            checkpoint.write(tmp_path, {"filler": "x" * 20_000}, {"x": np.zeros(100)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(tmp_path.iterdir()) == before and same(state(agents.load(tmp_path)), state(agent))


# One process imports, and forks a writer for each line. No JAX backend runs in it.
WRITER = """
import itertools, os, sys
from pathlib import Path
import numpy as np
from agents.store import checkpoint
for _ in sys.stdin:
    if not os.fork():
        for i in itertools.count():
            checkpoint.write(Path(sys.argv[1]), {"i": i}, {"x": np.full(300_000, i)})
            i or print(os.getpid(), flush=True)
    os.wait()
    print(flush=True)
"""


def test_a_kill_at_any_moment_leaves_a_whole_checkpoint(tmp_path):
    pipes, rng, leftovers = (
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
        random.Random(0),
        0,
    )
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], text=True, **pipes) as parent:
        for _ in range(60):
            print(file=parent.stdin, flush=True)
            writer = int(parent.stdout.readline())
            time.sleep(rng.uniform(0, 0.04))
            os.kill(writer, signal.SIGKILL)
            parent.stdout.readline()
            manifest = checkpoint.read_manifest(tmp_path)
            assert (checkpoint.read_arrays(tmp_path, manifest)["x"] == manifest["i"]).all()
            leftovers += len(list(tmp_path.iterdir())) > 2
    assert leftovers > 10  # so most kills did land inside a write
    checkpoint.write(tmp_path, {}, {"x": np.zeros(1)})
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("name", SMALL)
def test_checkpoints_of_format_1_open_whole(name):
    folder = FIXTURES / name
    agent, expected = agents.load(folder), json.loads((folder / "expected.json").read_text())
    for path, x in checkpoint.read_arrays(folder, checkpoint.read_manifest(folder)).items():
        assert np.array_equal(state(agent, path)[path][tuple(map(slice, x.shape))], x), path
    np.testing.assert_allclose(
        agent.act(expected["obs"], deterministic=True), expected["action"], atol=1e-5
    )
    assert agent.steps == 32


def test_weights_are_refused_where_they_would_mean_something_else(saved):
    with pytest.raises(agents.CheckpointError, match="activation='relu'"):
        agents.load(saved[1], activation="tanh")
    with pytest.raises(agents.CheckpointError, match="holds a DQN"):
        agents.PPO.load(saved[1])
