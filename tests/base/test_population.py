import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import agents
from helpers import fit, population, python, same, small, state, weights
from symgraph import nn
from worlds import LOOPS, screen


def assert_close(a, b):
    assert a.keys() == b.keys()
    for path in a:
        assert_allclose(a[path], b[path], atol=2e-5, err_msg=path)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", ["PPO", "DQN"])
def test_a_member_trains_as_a_lone_agent_with_its_seed_and_options(name, loop):
    many = population(name, loop=loop, n_envs=2, learning_rate=[0, 1e-3, 1e-2])
    lone = small(name, seed=8, loop=loop, n_envs=2, learning_rate=1e-2)
    still = weights(many[0])
    assert same(state(many[2]), state(lone))
    histories = fit(many, 64)
    compilations = many.compilations
    assert histories[2]["episodes"] == fit(lone, 64)["episodes"] and many.steps == 64
    assert_close(weights(many[2]), weights(lone))
    assert same(still, weights(many[0]))
    fit(many, 64)
    assert many.compilations == compilations
    scores = many.evaluate(3)
    assert (scores[-1].returns == many[-1].evaluate(3).returns).all() and len(scores) == 3


@pytest.mark.parametrize(
    ("name", "options"),
    [("DQN", {"env": screen((2, 48, 48))}), ("A2C", {"net_arch": (512,), "loop": "compiled"})],
)
@pytest.mark.slow
def test_wide_members_run_apart_and_as_lone_agents_do(name, options):
    many, lone = population(name, n_envs=2, **options), small(name, seed=5, n_envs=2, **options)
    assert fit(many, 24)[1]["episodes"] == fit(lone, 24)["episodes"]
    assert_close(weights(many[1]), weights(lone))


def test_a_member_is_an_ordinary_agent(tmp_path):
    many = population("A2C", gamma=[0.5, 0.6, 0.7])
    fit(many, 16)
    member = many[1]
    member.save(tmp_path)
    loaded = agents.load(tmp_path)
    assert (loaded.seed, loaded.config.gamma, loaded.steps) == (5, 0.6, 16)
    fit(loaded, 16)
    fit(many, 16)
    assert_close(weights(loaded), weights(many[1]))


def test_an_edit_reaches_all_members_and_keeps_their_state():
    def edit(agent):
        with agent.edit() as g:
            g.add_loss("guess", ((nn.layers.Dense(g["features"], 4) - g["next_obs"]) ** 2).mean())

    many, lone = population("A2C"), small("A2C", seed=5)
    for agent in (many, lone):
        fit(agent, 16)
        edit(agent)
        fit(agent, 16)
    assert_close(weights(many[1]), weights(lone))


def test_a_member_that_diverges_does_not_stop_the_others():
    many = population("A2C", learning_rate=[1e-3, 1e38, 1e-3], activation="relu")
    with pytest.warns(UserWarning, match=r"Member 1 \(seed 5\) diverged"):
        histories = fit(many, 400, log_every=200)
    assert list(many.diverged) == [1] and histories[0]["step"][-1] == 400
    assert np.isnan([score.mean for score in many.evaluate(1)]).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": []}, "at least one seed"),
        ({"gamma": [0.9]}, "1 values for 3 seeds"),
        ({"gamma": [0.9, 1.1, 0.9]}, "out of range"),
        ({"gamma": [0.9, "linear:1,0", 0.9]}, "all numbers, or all schedules"),
    ],
)
def test_bad_populations(options, message):
    with pytest.raises(ValueError, match=message):
        population("A2C", **options)


@pytest.mark.slow
def test_members_spread_over_several_devices():
    code = """
import agents, numpy as np
many = agents.Population(agents.A2C, "CartPole-v1", range(5), net_arch=(8,), device="cpu")
lone = agents.A2C("CartPole-v1", 4, net_arch=(8,), device="cpu")
many.fit(20, progress=False), lone.fit(20, progress=False)
np.testing.assert_allclose(many[4].value(np.ones(4)), lone.value(np.ones(4)), atol=1e-5)
print(sorted({x.device.id for group in many._session.executor._groups for x in group.values()}))
"""
    assert python(code, env=os.environ | {"JAX_NUM_CPU_DEVICES": "3"}) == "[0, 1, 2]\n"


def test_a_target_copy_from_an_edit_starts_from_each_members_trained_weights():
    many = population("A2C", seeds=[0, 1], learning_rate=0.1)
    fit(many, 16)
    with many.edit() as g:
        g.add_loss("near", g.mean((g["value"] - g.target(g["value"])) ** 2))
    found = state(many[1])
    assert (found["/target/critic/head/W"] == found["/critic/head/W"]).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("DQN", {"prioritized": True, "n_steps": 2, "gamma": [0.5, 0.6, 0.7]}),
        pytest.param("PPO", {"recurrent": "gru", "normalize_obs": True}, marks=pytest.mark.slow),
    ],
)
def test_a_population_resumes_bit_for_bit(name, options, tmp_path):
    many = population(name, total_steps=96, learning_rate="linear:1e-2,0", n_envs=2, **options)
    fit(many, 48, run_dir=tmp_path)
    fit(many)
    fit(loaded := agents.load(tmp_path))
    assert loaded.seeds == many.seeds and loaded.steps == 96
    assert all(map(same, map(state, loaded), map(state, many)))


def test_a_run_goes_on_from_its_folder_after_a_member_diverged(tmp_path, cli):
    many = population("A2C", learning_rate=[1e-3, 1e38, 1e-3], activation="relu")
    with pytest.warns(UserWarning, match="diverged"):
        fit(many, 400, run_dir=tmp_path)
    fit(loaded := agents.load(tmp_path), 16, run_dir=tmp_path)
    assert list(loaded.diverged) == [1]
    assert [agents.load(tmp_path / f"seed-{x}").steps for x in (3, 5, 8)] == [416, 0, 416]
    printed = cli("evaluate . --episodes 1")
    assert "seed-5 is left out" in printed and "mean of 2 seeds" in printed
    assert "differ in learning_rate" in cli("train --out . --seeds 3 --resume", 2)


def test_other_seeds_are_not_restored(tmp_path):
    population("A2C").save(tmp_path)
    with pytest.raises(agents.CheckpointError, match="seed-3, seed-5, seed-8, not seed-3, seed-5"):
        population("A2C", (3, 5)).restore(tmp_path)


def test_an_older_checkpoint_in_the_same_folder_hides_no_newer_one(tmp_path):
    small("A2C").save(tmp_path / "lone")
    with pytest.raises(agents.CheckpointError, match="holds one agent"):
        (many := population("A2C")).save(tmp_path / "lone")
    many.save(tmp_path / "run")
    fit(many, 16, run_dir=tmp_path / "run")
    assert agents.load(tmp_path / "run").steps == agents.load(tmp_path / "run/seed-3").steps == 16
    with pytest.raises(agents.CheckpointError, match="holds a run"):
        population("A2C").save(tmp_path / "run")
