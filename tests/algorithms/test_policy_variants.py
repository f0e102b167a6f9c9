"""The proofs of AVEC-PPO, TRPO, MomentA2C, recurrence, the next-action head and lasting noise."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import agents
import symgraph.tensor as T
from agents.store import checkpoint
from helpers import ROOT, assign, fit, random_batch, same, small, state, weights
from worlds import LOOPS, UNIT, Table, bandit, clock, corridor


def test_avec_ignores_a_constant_in_the_loss_and_adds_the_mean_residual_back():
    agent = small("AVECPPO", learning_rate=0)
    batch = random_batch(agent, terminated=np.ones(8, bool))
    residual = batch["reward"] - agent.value(batch["obs"])
    assert agent.read("value_loss", batch) == pytest.approx(residual.var(), rel=1e-5)
    assign(agent, {"/critic/head/b": 7})
    assert agent.read("value_loss", batch) == pytest.approx(residual.var(), rel=1e-4)
    agent.train(batch)
    assert agent.value(batch["obs"]).mean() == pytest.approx(batch["reward"].mean(), abs=1e-5)
    batch["terminated"][:], batch["truncated"][:] = False, True
    expected = batch["reward"] + 0.99 * agent.value(batch["next_obs"])
    assert_allclose(agent.read("returns", batch), expected, atol=1e-5)


def test_avec_coef_blends_with_vf_coef():
    agent = small(
        "A2C",
        vf_coef=0.25,
        avec_coef=2,
        optimizer="sgd",
        learning_rate=0.1,
        net_arch=(),
        max_grad_norm=None,
    )
    batch = random_batch(agent, terminated=np.ones(8, bool))
    before, error = weights(agent)["/critic/head/W"], batch["reward"] - agent.value(batch["obs"])
    agent.train(batch)
    slope = -2 * batch["obs"].T @ (0.25 * error + 2 * (error - error.mean())) / 8
    assert_allclose(weights(agent)["/critic/head/W"][:, 0], before[:, 0] - 0.1 * slope, atol=1e-5)


@functools.cache
def trpo(**options):
    agent = small("TRPO", bandit(1, 0).host, net_arch=(), cg_damping=0, **options)
    with agent.edit() as g:
        g.replace("advantage", g["reward"])
    return agent


def trpo_step(agent, advantage, start=(0, 0)):
    assign(agent, {"/actor/head/W": 0, "/actor/head/b": start})
    before = weights(agent, "/actor/")
    agent.train(
        random_batch(agent, obs=[0] * 8, next_obs=[0] * 8, action=[0, 1] * 4, reward=advantage * 4)
    )
    return softmax(agent.read("logits", {"obs": [0]})[0]), same(before, weights(agent, "/actor/"))


def test_trpo_steps_to_the_edge_of_the_trust_region():
    assert trpo_step(trpo(), [1, -1])[0][0] == pytest.approx(0.5702, abs=1e-4)


def test_trpo_halves_a_step_whose_kl_is_too_large():
    old = softmax([-6, 0])
    new, _ = trpo_step(trpo(), [1, -1], start=(-6, 0))
    assert np.log(new[0] / new[1]) + 6 == pytest.approx(np.sqrt(0.02 / old.prod()) / 2, rel=1e-3)
    assert 0 < stats.entropy(old, new) <= 0.01


def test_trpos_line_search_has_its_factor_and_its_number_of_tries():
    new, _ = trpo_step(trpo(line_search_shrinking_factor=0.25), [1, -1], start=(-6, 0))
    longest = np.sqrt(0.02 / softmax([-6, 0]).prod())
    assert np.log(new[0] / new[1]) + 6 == pytest.approx(longest / 4, rel=1e-3)
    assert trpo_step(trpo(line_search_max_iter=1), [1, -1], start=(-6, 0))[1]


def test_trpo_stands_still_with_no_advantage():
    assert trpo_step(trpo(), [0, 0], start=(0.3, 0))[1]


@pytest.mark.parametrize("trace", [1, 0.25])
def test_the_second_moment_target_is_that_of_the_n_step_returns_around_v(trace):
    agent = small("MomentA2C", gamma=0.5, n_steps=2, gae_lambda=trace)
    assign(agent, {"/critic/head/W": 0, "/critic/head/b": 4, "/moment/Dense/b": 9})
    no = [False, False]
    batch = random_batch(agent, 2, reward=[0, 6], terminated=no, truncated=no)
    # V is 4, with a variance of 9. From the first row, one step returns 2 and two steps 4.
    first = (1 - trace) * ((2 - 4) ** 2 + 9 / 4) + trace * ((4 - 4) ** 2 + 9 / 16)
    assert_allclose(agent.read("moment_target", batch) - 4**2, [first, (8 - 4) ** 2 + 9 / 4])
    batch = random_batch(agent, 4000)
    baseline = agent.read("baseline", batch)
    assert (baseline.mean(), baseline.std()) == pytest.approx((4, 3), abs=0.15)


@pytest.mark.parametrize(
    ("means", "options"),
    [
        ((5, 5, 10), {}),  # V is 10 in each state, so the critic need not tell them apart
        pytest.param((1, 10, 30), {"gae_lambda": 0.5}, marks=pytest.mark.slow),
        pytest.param(
            (5, 5, 10), {"recurrent": "gru", "recurrent_size": 32}, marks=pytest.mark.slow
        ),
    ],
)
def test_the_second_moment_finds_each_states_variance(means, options):
    """Rewards have σ of ½, 1 and 2. At γ ½, returns have variances of ¼ + 2/4, 1 + 4/4 and 4."""

    def step(key, state, action):
        reward = jnp.array(means)[state] + 2.0 ** (state - 1) * jax.random.normal(key)
        return (state + 1) % 3, (state + 1) % 3, reward, state == 2

    env = dataclasses.replace(Table([1, 2, 0], 0).compiled(), step=step)
    options = options | {"n_envs": 64, "net_arch": (16,), "learning_rate": "linear:0.01,0"}
    agent = small("MomentA2C", env, gamma=0.5, n_steps=5, **options)
    with agent.edit() as g:
        for i in range(3):
            g.watch(f"at {i}", 3 * g["obs"][:, i] * g["variance"])
    row = fit(agent, 192_000, log_every=9600).rows[-1]
    assert_allclose([row[f"at {i}"] for i in range(3)], [0.75, 2, 4], rtol=0.1)


def test_a_checkpoint_from_before_the_variance_network_gives_the_variance_of_its_head():
    agent = agents.load(ROOT / "tests/fixtures/format-1/MomentA2C")
    batch, head = random_batch(agent, 50), weights(agent, "/moment/Dense/")
    features = agent.read("critic_features", batch)
    expected = features @ head["/moment/Dense/W"][:, 0] + head["/moment/Dense/b"]
    assign(agent, {"/variance_gain": 1})
    agent.restore(ROOT / "tests/fixtures/format-1/MomentA2C")
    assert expected.max() > 0.01
    assert_allclose(agent.read("variance", batch), expected.clip(0), atol=1e-6)


@pytest.mark.parametrize(("cell", "loop"), [("lstm", "host"), ("gru", "compiled")])
def test_stepwise_equals_unrolled(cell, loop):
    options = {"n_envs": 3, "n_steps": 12, "batch_size": 8, "learning_rate": 0}
    agent = small(
        "PPO", loop=loop, recurrent=cell, recurrent_size=4, max_episode_steps=5, **options
    )
    with agent.edit() as g:
        for name in ("features", "value"):
            g.watch(f"drift of {name}", abs(g[name] - g.recorded(name, g[name])).max())
    row = fit(agent, 72).rows[-1]
    assert row["drift of features"] < 1e-6 and row["drift of value"] < 1e-6


def test_the_next_value_of_a_recurrent_critic_carries_its_memory():
    agent = small("A2C", recurrent="gru", recurrent_size=4, gamma=1)
    obs = np.random.default_rng(0).normal(size=(2, 1, 4))
    first = agent.act(obs[0], extras=True, episode_start=True)[1]
    second = agent.act(obs[1], extras=True)[1]
    batch = first | {
        "obs": obs[0],
        "next_obs": obs[1],
        "reward": [0],
        "terminated": [0],
        "truncated": [1],
    }
    assert_allclose(agent.read("returns", batch), agent.value(obs[1], state=second), atol=1e-6)
    assert not np.allclose(agent.read("returns", batch), agent.value(obs[1]), atol=1e-3)


@pytest.mark.parametrize(("cell", "times"), [(None, 10), ("gru", 1)])
def test_a2cs_first_step_is_ten_times_its_rate_unless_it_is_recurrent(cell, times):
    agent = small("A2C", recurrent=cell, learning_rate=0.01, rms_prop_eps=1e-12)
    before = weights(agent)
    agent.train(random_batch(agent))
    for path, x in weights(agent).items():
        assert abs(x - before[path]).max() == pytest.approx(times * 0.01, rel=1e-3), path


def test_a_recurrent_a2c_that_was_saved_with_no_count_goes_on_as_it_did():
    folder = ROOT / "tests/fixtures/format-1-recurrent/A2C"
    agent = agents.load(folder)
    with np.load(folder.parent / "next-update.npz") as file:
        agent.train({name: file[name] for name in agent.batch_spec})
        for path, x in weights(agent).items():
            assert_allclose(x, file[path], atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:This checkpoint")
@pytest.mark.parametrize(("name", "zeros"), [("TRPO", 10), ("PPO", 0)])
def test_a_checkpoint_whose_optimizers_took_all_cells_for_one_keeps_its_moments(name, zeros):
    """TRPO's has no Adam moments for the five weights below the critic's head."""
    folder = ROOT / "tests/fixtures/format-1-recurrent" / name
    saved = checkpoint.read_arrays(folder, checkpoint.read_manifest(folder))
    found = state(agents.load(folder), ("/optimizers/actor/Adam/", "/optimizers/critic/Adam/"))
    assert all(np.array_equal(x, saved.get(path, 0 * x)) for path, x in found.items())
    assert sum(not x.any() for x in found.values()) == zeros


def test_no_memory_reaches_a_whole_episode_from_the_rows_before_it():
    agent = small("REINFORCE", clock(3).host, recurrent="gru", n_steps=4, learning_rate=0)
    assign(agent, {"/actor/GRUCell/b": 1})
    with agent.edit() as g:
        g.watch("drift", abs(g["features"] - g.recorded("features", g["features"])))
    for _ in range(2):  # after empty rows, and after an episode that was abandoned
        assert fit(agent, 4).rows[-1]["drift"] < 1e-6
        agent.close()


def test_the_returns_of_whole_episodes_hold_no_memory_that_older_weights_made():
    """Each update comes in the middle of the next episode. At γ = 1, a return is the steps left."""
    options = {"whole_episodes": True, "gamma": 1, "n_steps": 4, "learning_rate": 0.05}
    agent = small("A2C", corridor([1] * 5).compiled(), recurrent="gru", **options)
    with agent.edit() as g:
        g.watch("error", abs(g["returns"] - (5 - g["obs"].argmax(1))))
    assert fit(agent, 40)["error"] < 1e-5


def test_a_memory_that_reads_another_is_learned_through_both():
    """a ← a + u and b ← b + v·a, so in three steps b is uv (1, 3, 6), with a mean of 10uv/3."""

    class Stacked(agents.A2C):
        def declare(self, g):
            super().declare(g)
            u, v = T.Variable(2.0, "u"), T.Variable(5.0, "v")
            a = g.memory("a", (1,), lambda a: a + u)
            g.add_loss("b", g.mean(g.memory("b", (1,), lambda b: b + v * a)[:, 0]))

    options = {"optimizer": "sgd", "learning_rate": 0.3, "max_grad_norm": None}
    agent = Stacked(clock(3).host, net_arch=(), n_steps=3, **options)
    fit(agent, 3)
    assert (weights(agent)["/u"], weights(agent)["/v"]) == pytest.approx((2 - 5, 5 - 2))


def cue_recall():
    """A cue, two blank steps, and then 1 for the action that names the cue."""

    def reset(key):
        cue = jax.random.randint(key, (), 0, 2)
        return (cue, 0), cue

    def step(key, state, action):
        cue, time = state
        return (cue, time + 1), jnp.int32(2), (time == 3) * (action == cue), time == 3

    space = spaces.Discrete
    return agents.JaxEnv(
        reset=reset,
        step=step,
        observation_space=space(3),
        action_space=space(2),
        max_episode_steps=4,
    )


@pytest.mark.parametrize(
    ("name", "options", "score"),
    [
        ("PPO", {"recurrent": "lstm", "recurrent_size": 16, "batch_size": 64}, 1),
        pytest.param("A2C", {"recurrent": "gru"}, 1, marks=pytest.mark.slow),
        pytest.param("REINFORCE", {"recurrent": "gru"}, 1, marks=pytest.mark.slow),
        pytest.param("A2C", {"frame_stack": 4}, 1, marks=pytest.mark.slow),
        pytest.param("PPO", {"batch_size": 64}, 0.5, marks=pytest.mark.slow),
    ],
)
def test_only_an_agent_with_memory_recalls_a_cue(name, options, score):
    agent = small(name, cue_recall(), n_envs=16, learning_rate=0.005, **options)
    # With no baseline, about one seed in fifty loses by 30,000 steps what all know by 10,000.
    fit(agent, 10_000 if name == "REINFORCE" else 30_000)
    assert agent.evaluate(200).mean == pytest.approx(score, abs=0.1)


@pytest.mark.parametrize("determined", [True, False])
def test_the_next_action_is_predicted_only_where_it_is_determined(determined):
    table = Table([1, 2, 0], 0, starts=(0, 1, 2), limit=4)
    agent = small("A2C", table.compiled(), n_envs=16, next_action_coef=1, learning_rate=0.01)
    with agent.edit() as g:
        g.replace("logits", g["obs"] @ (30.0 * determined * T.array([[1, 0], [0, 1], [0, 1]])))
    row = fit(agent, 20_000, log_every=10_000).rows[-1]
    assert row["next_action_accuracy"] == pytest.approx(1 if determined else 0.5, abs=0.03)


@pytest.mark.parametrize("loop", LOOPS)
def test_lasting_noise_is_constant_between_draws(loop):
    options = {"use_sde": True, "sde_sample_freq": 4, "learning_rate": 0, "log_std_init": -1}
    agent = small("A2C", Table([0], 0, actions=UNIT).env(loop), n_steps=8, **options)
    with agent.edit() as g:
        for t in range(8):
            g.watch(f"at {t}", g["action"][t, 0])
    rows = fit(agent, 16, log_every=8).rows
    actions = np.reshape([[row[f"at {t}"] for t in range(8)] for row in rows], (4, 4))
    assert (actions == actions[:, :1]).all() and len(set(actions[:, 0])) == 4


def test_lasting_noise_has_the_log_probability_of_its_marginal():
    agent = small("PPO", clock(actions=UNIT).host, use_sde=True, log_std_init=-1)
    batch = {"obs": np.zeros(20_000, int)}
    batch["action"] = agent.act(batch["obs"], extras=True)[1]["action"]
    mean, std = (
        agent.read("mean", batch)[0, 0],
        np.linalg.norm(agent.read("features", batch)[0]) / np.e,
    )
    assert stats.kstest(batch["action"][:, 0], stats.norm(mean, std).cdf).pvalue > 0.01
    assert_allclose(
        agent.read("log_prob", batch),
        stats.norm.logpdf(batch["action"][:, 0], mean, std),
        atol=1e-3,
    )
