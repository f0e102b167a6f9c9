"""Imitation, and warm starts."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import agents
from helpers import fit, random_batch, same, small, state, stored, weights
from worlds import Table, chain, clock


def line(n=7):
    """From the middle, left or right. No step pays."""
    places = np.arange(n)
    moves = np.stack([np.maximum(places - 1, 0), np.minimum(places + 1, n - 1)], 1)
    return Table(moves, 0, starts=(n // 2,), limit=6)


@pytest.mark.parametrize(
    ("signal", "path"),
    [
        ("logit_change", [3, 4, 5, 6, 6, 6]),
        pytest.param("logit_change", [3, 2, 1, 0, 0, 0], marks=pytest.mark.slow),
        pytest.param("gail", [3, 2, 1, 0, 0, 0], marks=pytest.mark.slow),
    ],
)
def test_imitation_reaches_the_demonstrated_goal_with_no_reward(signal, path):
    shown = {"obs": path, "truncated": np.arange(6) == 5}
    options = {"n_envs": 8, "batch_size": 64, "learning_rate": 3e-3, "net_arch": (32,)}
    agent = small(
        "AdversarialImitation", line().compiled(), demonstrations=shown, signal=signal, **options
    )
    fit(agent, 10_000)
    assert agent.record(1)["obs"].tolist() == path


def test_the_discriminator_is_at_chance_on_identical_data():
    shown = {"obs": [0, 1, 2], "truncated": [0, 0, 1]}
    options = {"n_envs": 16, "n_steps": 6, "batch_size": 96, "learning_rate": 0.01}
    agent = small("AdversarialImitation", clock().compiled(), demonstrations=shown, **options)
    row = fit(agent, 10_000, log_every=5000).rows[-1]
    assert row["discriminator_accuracy"] == pytest.approx(0.5, abs=0.03)
    assert row["discriminator_loss"] == pytest.approx(2 * np.log(2), abs=0.02)


def test_the_advantage_is_the_clipped_change_of_the_logit_and_0_at_an_end():
    agent = small("AdversarialImitation", frame_stack=1, advantage_clip=0.3)
    batch = random_batch(agent, 30)
    change = agent.read("expert_logit", {"obs": batch["next_obs"]}) - agent.read(
        "expert_logit", batch
    )
    going = ~(batch["terminated"] | batch["truncated"])
    batch["reward"] += np.nan
    assert_allclose(agent.read("advantage", batch), going * change.clip(-0.3, 0.3), atol=1e-6)


def test_gail_says_that_it_does_not_normalize_its_reward():
    with pytest.warns(UserWarning, match="normalize_reward has no effect"):
        small("AdversarialImitation", signal="gail", normalize_reward=True)


def test_a_checkpoint_holds_its_demonstrations(tmp_path):
    np.savez(tmp_path / "shown.npz", obs=np.ones((9, 4)))
    agent = small("AdversarialImitation", demonstrations=tmp_path / "shown.npz")
    agent.save(tmp_path / "agent")
    (tmp_path / "shown.npz").unlink()
    assert same(state(agents.load(tmp_path / "agent")), state(agent))


def test_recorded_episodes_are_whole_and_in_order():
    found = small("A2C", clock().host).record(12)
    assert found["obs"].tolist() == [0, 1, 2] * 12 and (found["next_obs"] == found["obs"] + 1).all()
    assert found["truncated"].tolist() == [False, False, True] * 12 and found["reward"].sum() == 36


def test_values_are_learned_from_recorded_transitions_with_no_env_steps(tmp_path):
    np.savez(tmp_path / "shown.npz", **small("A2C", chain().host).record(150, deterministic=False))
    options = {
        "gamma": 0.5,
        "net_arch": (),
        "learning_rate": 0.003,
        "buffer_size": 999,
        "batch_size": 64,
    }
    agent = small("DQN", chain().host, n_envs=2, **options)
    with pytest.raises(ValueError, match="Replay is empty"):
        agent.update(1)
    agent.add_transitions(tmp_path / "shown.npz")
    assert (stored(agent)["obs"] == np.load(tmp_path / "shown.npz")["obs"]).all()
    agent.update(3000)
    assert_allclose(agent.q_values(np.arange(5))[:, 1], [0.0625, 0.125, 0.25, 0.5, 1], atol=0.01)
    assert agent.steps == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PPO", {"normalize_obs": True}),
        ("A2C", {"recurrent": "gru"}),
        ("DQN", {"frame_stack": 2}),
        ("TD3", {}),
        ("SAC", {}),
    ],
)
def test_a_policy_is_fitted_to_recorded_actions(name, options):
    agent = small(name, net_arch=(32,), **options)
    obs = np.random.default_rng(0).normal(size=(400, *agent.observation_space.shape))
    action = (obs[:, 0] > 0) * 1 if agent.action_space.shape == () else np.tanh(obs[:, :1])
    # The likelihood of exact actions has no maximum: σ shrinks until Adam's steps overshoot.
    noise = np.random.default_rng(1).uniform(-0.2, 0.2, action.shape)
    shown = np.tanh(obs[:, :1] + noise) if name == "SAC" else action
    critic = weights(agent, "/critic/")
    agent.imitate(
        {"obs": obs, "action": shown, "terminated": np.ones(400)},
        400,
        batch_size=64,
        learning_rate=0.01,
    )
    assert abs(agent.act(obs, deterministic=True) - action).mean() < 0.08
    assert same(critic, weights(agent, "/critic/")) != (name == "DQN")
    for path, x in state(agent, "/target/").items():
        assert path.endswith("phase") or (x == state(agent)[path.removeprefix("/target")]).all()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"obs": np.ones((3, 4))}, "lack action"),
        ({"obs": np.ones((3, 5)), "action": [0, 1, 0]}, r"float64\[5\].*float32\[4\]"),
        ({"obs": np.ones((3, 4)), "action": [0, 1]}, "one number of rows"),
        ({"obs": np.ones((3, 4)), "action": [0, 1, 0.5]}, "action has rows of float64"),
        ({"obs": np.full((1, 4), np.nan), "action": [0]}, "finite numbers"),
        ({"obs": np.array([{}], object)}, "cannot be read"),
    ],
)
def test_bad_demonstrations(arrays, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        small("A2C").imitate(tmp_path / "bad.npz")


def test_a_file_that_is_no_archive(tmp_path):
    with pytest.raises(ValueError, match="cannot be read"):
        agents.read_demonstrations(shutil.copy(__file__, tmp_path / "text.npz"))
