"""Scores are pooled only where they are of one task."""

import json
from pathlib import Path

import gymnasium as gym
import pytest

import agents
from helpers import fit, population, small


def run_folder(path, score, **config):
    Path(path).mkdir(parents=True)
    Path(path, "metrics.csv").write_text(f"step,episode_return\n10,{score or 7}\n")
    Path(path, "config.json").write_text(json.dumps({"env": "CartPole-v1"} | config))
    if score is not None:
        Path(path, "summary.json").write_text(json.dumps({"eval_mean": score}))
    return path


@pytest.mark.parametrize(
    ("score", "config", "message"),
    [
        (2, {"env_kwargs": {"sutton_barto_reward": True}}, "sutton_barto_reward"),
        (2, {"eval_env_kwargs": {"max_episode_steps": 9}}, "max_episode_steps"),
        (2, {"max_episode_steps": 9}, "max_episode_steps"),
    ],
)
def test_a_group_of_folders_that_mixes_tasks_is_refused(score, config, message, tmp_path):
    pair = [run_folder(tmp_path / "a", 1), run_folder(tmp_path / "b", score, **config)]
    with pytest.raises(ValueError, match=f"the group mixed has runs on .*{message}"):
        agents.compare({"mixed": pair})


@pytest.mark.parametrize(
    ("score", "config"),
    [
        (2, {"env": "CartPole-v0"}),
        (2, {"eval_env": "CartPole-v0"}),
        # With no last evaluation, the scores are those of training.
        (None, {"env": "CartPole-v0", "eval_env": "CartPole-v1"}),
    ],
)
def test_a_group_on_two_envs_is_compared_by_env(score, config, tmp_path):
    pair = [run_folder(tmp_path / "a", 1), run_folder(tmp_path / "b", score, **config)]
    found = {env: x.iqm("mixed").value for env, x in agents.compare({"mixed": pair}).tasks.items()}
    assert found == {"CartPole-v1": 1, "CartPole-v0": score or 7}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "config",
    [
        {"env": "gymnasium:cartpole-v1", "max_episode_steps": 500},
        {"env_kwargs": {"render_mode": "rgb_array"}},
        {"env": "CartPole-v0", "max_episode_steps": 9, "eval_env": "CartPole-v1"},
    ],
)
def test_one_task_under_another_description_is_pooled(config, tmp_path):
    pair = [run_folder(tmp_path / "a", 1), run_folder(tmp_path / "b", 2, **config)]
    assert agents.compare({"same": pair}).iqm("same").value == 1.5


@pytest.mark.filterwarnings("ignore:episodes has no effect")
def test_agents_populations_and_histories_know_their_task(tmp_path):
    pole, short = small("A2C"), population("A2C", [0], max_episode_steps=3)
    swing = small("A2C", gym.make("Acrobot-v1", max_episode_steps=3))
    fit(pole, 80, run_dir=tmp_path / "pole")
    fit(swing, 8, run_dir=tmp_path / "swing")
    for group in ([pole, swing], [pole.history, swing.history], list(tmp_path.iterdir())):
        found = agents.compare({"mixed": group}, episodes=1)
        assert found.tasks["Acrobot-v1"].scores["mixed"] == [-3] and len(found.tasks) == 2
    with pytest.raises(ValueError, match="cannot be compared: Acrobot-v1, CartPole-v1"):
        agents.compare({"a": short, "b": swing}, episodes=1)
    with pytest.warns(UserWarning, match='with {"max_episode_steps": 3} and {}'):
        assert agents.compare({"a": short, "b": pole}, episodes=1).scores["a"] == [3]


def test_episodes_for_runs_that_are_not_played_are_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="episodes has no effect"):
        assert agents.compare(run_folder(tmp_path / "a", 3), episodes=5).scores.popitem()[1] == 3


def test_evaluate_gives_no_mean_of_members_on_different_tasks(cli):
    for seed, limit in enumerate((2, 3)):
        small("A2C", seed=seed, max_episode_steps=limit).save(f"run/seed-{seed}")
    printed = cli("evaluate run --episodes 1")
    assert "There is no mean" in printed and "Interquartile" not in printed
