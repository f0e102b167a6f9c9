"""A checkpoint opens on any number of devices."""

import numpy as np
import pytest

import agents
import symgraph as sg
from agents.base.agent import session_of
from helpers import fit, population, same, small, state, stored, weights
from worlds import Walk, screen

pytestmark = pytest.mark.devices
slow = pytest.mark.slow


def sampled(agent, count=400):
    """What the samplers of all devices read, as (count, time, ...)."""
    routine = (session := session_of(agent)).program.routine
    with session.scratch():
        rows, _ = routine._sampler.draw(count)
        read = {name: x.swapaxes(0, 1) for name, x in routine._sampler.read(rows[None]).items()}
        return sg.function(outputs=routine.shards.joined(read))()


def by_content(agent):
    """Each row of replay with its priority, in no order."""
    rows, found = stored(agent), state(agent)
    sizes = found["/replay/cursor"].reshape(-1, 2)[:, 1]
    leaves = found["/replay/priorities/sums"].reshape(len(sizes), -1)
    priorities = np.concatenate([x[:n] for x, n in zip(leaves, sizes, strict=True)])
    return sorted(zip(map(bytes, rows["obs"]), rows["action"], priorities, strict=True))


def test_the_same_number_goes_on_exactly(tmp_path):
    fit(
        agent := small("DQN", n_envs=4, devices=4, prioritized=True, n_steps=2, total_steps=480),
        240,
    )
    agent.save(tmp_path)
    loaded = agents.load(tmp_path, devices=4)
    for x in (agent, loaded):
        fit(x)
    assert same(state(loaded), state(agent))


def test_an_on_policy_run_goes_on_with_its_episodes(tmp_path):
    fit(agent := small("A2C", n_envs=4, devices=4, normalize_reward=True), 32)
    agent.save(tmp_path)
    for devices in (1, 2):
        assert same(state(agents.load(tmp_path, devices=devices)), state(agent))
    assert agents.load(tmp_path).config.devices == 1


@pytest.mark.parametrize(
    ("first", "second", "steps"), [(4, 1, 240), (1, 4, 240), (4, 2, 80), (2, 4, 240)]
)
@slow
def test_replay_keeps_its_rows_their_priorities_and_their_order_in_episodes(
    first, second, steps, tmp_path
):
    fit(agent := small("DQN", n_envs=4, devices=first, prioritized=True, n_steps=3), steps)
    agent.save(tmp_path)
    loaded = agents.load(tmp_path, devices=second)
    assert by_content(loaded) == by_content(agent) and same(weights(loaded), weights(agent))
    for _ in range(2):
        batch = sampled(loaded)
        follows = ~(batch["cut"] | batch["terminated"] | batch["truncated"])[:, 0]
        assert follows.mean() > 0.5
        assert (batch["next_obs"][follows, 0] == batch["obs"][follows, 1]).all()
        fit(loaded, 32)


@slow
@pytest.mark.parametrize(("first", "second"), [(4, 1), (1, 4), (2, 4)])
def test_frames_and_goals_stay_with_their_rows(first, second, tmp_path):
    how = {"n_envs": 4, "devices": first, "learning_starts": 999, "train_freq": 1}
    fit(agent := small("DQN", screen((36, 36)), frame_stack=2, **how), 260)
    agent.save(tmp_path / "frames")
    loaded = agents.load(tmp_path / "frames", screen((36, 36)), devices=second)
    for _ in range(2):
        batch = {k: x.reshape(len(x), -1).max(1) for k, x in sampled(loaded).items()}
        assert (batch["next_obs"] == batch["obs"] + 1).all() and len(set(batch["obs"])) == 19
        assert (batch["memory.obs"] == batch["obs"] - 1).all()
        fit(loaded, 20)

    fit(agent := small("DQN", Walk().host, hindsight="final", **how), 260)
    agent.save(tmp_path / "goals")
    loaded = agents.load(tmp_path / "goals", Walk().host, devices=second)
    for _ in range(2):
        batch = sampled(loaded)
        goal, reached = batch["obs.desired_goal"].ravel(), batch["next_obs.achieved_goal"].ravel()
        swapped = goal != -1
        assert swapped.mean() > 0.7 and (goal // 10 == reached // 10)[swapped].all()
        fit(loaded, 20)


@slow
def test_a_population_a_dataset_and_a_run_from_the_command_line(cli, tmp_path):
    fit(many := population("DQN", n_envs=2, devices=2, prioritized=True), 40)
    many.save("many")
    assert by_content(agents.load("many")[2]) == by_content(many[2])
    data = agents.Dataset(many[0].record(3))
    fit(agent := agents.DQN(data, net_arch=(), devices=4), 5)
    agent.save("offline")
    assert same(stored(agents.load("offline", devices=2)), stored(agent))
    line = "train a2c CartPole-v1 --no-preset --out run --eval-episodes 1"
    assert "4 cpu devices" in cli(f"{line} --n-envs 4 --devices 4 --steps 40")
    assert "2 cpu devices, on from step 40" in cli(f"{line} --resume --devices 2 --steps 80")
