"""Datasets that Minari's own collector has made, and ours as Minari reads them."""

import json

import gymnasium as gym
import numpy as np
import pytest

import agents
from helpers import same, small

minari = pytest.importorskip("minari", reason="no minari extra")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.* is set to None")]
FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "truncated")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    return tmp_path / "store"


def collect(name, steps=60, **how):
    """The dataset, and what the loop that made it has seen. Its last episode is not finished."""
    env, rows = minari.DataCollector(gym.make(name, max_episode_steps=14), **how), []
    env.action_space.seed(0)
    obs, info = env.reset(seed=0)
    for _ in range(steps):
        action = env.action_space.sample(info.get("action_mask"))
        later, reward, *ends, info = env.step(action)
        rows.append((obs, action, reward, later, *ends))
        obs, info = env.reset(seed=len(rows)) if any(ends) else (later, info)
    seen = dict(zip(FIELDS, map(np.array, zip(*rows, strict=True)), strict=True))
    seen["truncated"][-1] |= not seen["terminated"][-1]
    return env.create_dataset("tests/played-v0"), seen


@pytest.mark.parametrize("form", ["hdf5", "arrow"])
def test_a_dataset_has_the_collectors_transitions_however_it_is_named(form, store):
    made, seen = collect("CartPole-v1", data_format=form)
    assert seen["terminated"].any() and seen["truncated"].sum() > 1
    for source in (made, "tests/played-v0", "minari:tests/played-v0", store / "tests/played-v0"):
        data = agents.Dataset(source)
        assert same(data.arrays, seen) and data.observation_space == made.observation_space
    first = made.filter_episodes(lambda x: x.id == 0)
    assert len(agents.Dataset(first)) == len(made[0].rewards)
    assert small("PPO").imitate(made, 2) == small("PPO").imitate(seen, 2)


def test_masks_and_tuples_are_read():
    made, seen = collect("Taxi-v4", record_infos=True)
    taxi = gym.make("Taxi-v4").unwrapped
    found = agents.Dataset(made).arrays
    for field in ("obs", "next_obs"):
        assert (found[f"{field}.action_mask"] == list(map(taxi.action_mask, seen[field]))).all()
    minari.delete_dataset(made.id)
    made, seen = collect("Blackjack-v1")
    assert (agents.Dataset(made).arrays["next_obs.1"] == seen["next_obs"][:, 1]).all()


@pytest.mark.parametrize("env", ["Pendulum-v1", "Taxi-v4", "Blackjack-v1"])
def test_record_writes_a_dataset_that_minari_and_train_read(env, cli):
    (agent := small("A2C", env, max_episode_steps=5)).save("expert")
    cli("record expert --episodes 3 -o minari:tests/mine-v0")
    assert "exists already" in cli("record expert -o minari:tests/mine-v0", 2)
    theirs, ours = minari.load_dataset("tests/mine-v0"), agent.record(3)
    assert theirs.total_episodes == 3 and theirs.action_space == agent.action_space
    assert np.allclose(np.concatenate([x.rewards for x in theirs]), ours["reward"])
    assert same(agents.Dataset(theirs).arrays, agents.Dataset(ours).arrays)
    if env == "Pendulum-v1":
        line = f"train iql minari:tests/mine-v0 --eval-env {env} --eval-episodes 1 --out run"
        cli(f"{line} --steps 2 --net-arch 4")
        assert "after 4 steps" in cli("train --out run --resume --steps 4")


def test_a_dataset_makes_no_env_and_is_not_read_past_the_memory(store):
    collect("CartPole-v1", 5)
    about = json.loads((file := store / "tests/played-v0/data/metadata.json").read_text())
    file.write_text(json.dumps(about | {"total_steps": 10**12}))
    with pytest.raises(ValueError, match=r"needs [\d,.]+ GiB"):
        agents.Dataset("tests/played-v0")
    file.write_text(json.dumps({key: x for key, x in about.items() if key != "action_space"}))
    with pytest.raises(ValueError, match="it stores no spaces"):
        agents.Dataset("tests/played-v0")
    with pytest.raises(ValueError, match="minari download tests/other-v0"):
        agents.Dataset("tests/other-v0")
