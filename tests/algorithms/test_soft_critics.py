"""The proofs of TQC and CrossQ, and of SAC as REDQ and DroQ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import agents
import symgraph as sg
import symgraph.tensor as T
from helpers import assign, fit, random_batch, small, state, weights
from symgraph import nn

PLAIN = {"ent_coef": 0, "gamma": 1}
GOING = {"reward": np.zeros(8), "terminated": np.zeros(8, bool)}


def worth(agent, values, scopes=("", "/target")):
    """Let each critic give these values for any input."""
    for i, x in enumerate(values):
        for head in (f"{scope}/critic{f'_{i + 1}' * bool(i)}/head/" for scope in scopes):
            assign(agent, {head + "W": 0, head + "b": x})
    return agent


def test_tqc_drops_from_the_pool_and_its_actor_climbs_all_atoms():
    agent = small("TQC", n_quantiles=3, top_quantiles_to_drop_per_net=1, **PLAIN)
    batch = random_batch(worth(agent, [[1, 2, 3], [4, 5, 6]]), **GOING)
    assert_allclose(agent.read("td_target", batch), [[1, 2, 3, 4]] * 8)
    assert agent.read("policy_loss", batch) == pytest.approx(-3.5)
    u = np.arange(1, 5) - np.arange(1, 7)[:, None]
    levels = np.array([1, 3, 5, 1, 3, 5])[:, None] / 6
    loss = abs(levels - (u < 0)) * np.where(abs(u) <= 1, u**2 / 2, abs(u) - 0.5)
    assert agent.read("q_loss", batch) == pytest.approx(loss.mean())
    with pytest.raises(ValueError, match="must be below n_quantiles"):
        small("TQC", top_quantiles_to_drop_per_net=3)


def test_tqc_adds_the_entropy_of_the_action_that_it_values():
    agent = small("TQC", ent_coef=0.5, gamma=1)
    with agent.edit() as g:  # each atom is the action itself
        for name in ("quantiles", "quantiles_2"):
            g.replace(name, 0 * g[name] + g["encoded_action"])
    heads = {"/actor/head/W": 0, "/actor/head/b": 0, "/actor/log_std_head/W": 0}
    assign(agent, heads | {"/actor/log_std_head/b": -1})
    with agent.edit() as g:
        g["both"] = T.concatenate([g["td_target"][:, :1], g.next(g["policy_action"])], 1)
    target, action = agent.read("both", random_batch(agent, **GOING)).T
    u = np.arctanh(action / 2)
    log_prob = -0.5 * (u * np.e) ** 2 + 1 - 0.5 * np.log(2 * np.pi) - np.log(1 - np.tanh(u) ** 2)
    assert_allclose(target, action - 0.5 * log_prob, atol=1e-4)


@pytest.mark.parametrize(("warmup", "expected"), [(0, [1 / 6, 5 / 6]), (1, [-1, 1])])
def test_batch_renormalisation_corrects_toward_its_averages_after_its_warm_up(warmup, expected):
    x = T.array([[1.0], [3.0]])
    layer = nn.layers.BatchRenormalization(x, deterministic=False, const=0, warmup=warmup)
    layer.avg_var.update([[16]])
    assert_allclose(layer.get()[:, 0], expected, atol=1e-6)
    # Gradients pass through the batch's moments, so two rows have none.
    assert_allclose(sg.gradients(layer[0, 0], x).get(), 0, atol=1e-6)
    sg.function(updates=layer.updates)()
    assert_allclose([layer.avg_mean.value, layer.avg_var.value], [[[0.02]], [[15.85]]], rtol=1e-6)


def test_crossq_normalises_both_steps_together_and_has_no_target():
    options = {"critic_arch": (), "n_critics": 1, "renorm_momentum": 0.9, "policy_delay": 2}
    agent = small("CrossQ", learning_rate=0, renorm_warmup_steps=9, **options, **PLAIN)
    heads = {"/actor/head/W": 0, "/actor/head/b": np.arctanh(0.5), "/actor/log_std_head/W": 0}
    assign(agent, heads | {"/actor/log_std_head/b": -20})
    batch, w = random_batch(agent, **GOING), state(agent)
    now = np.hstack([batch["obs"], batch["action"] / 2])
    both = np.vstack([now, np.hstack([batch["next_obs"], np.full((8, 1), 0.5)])])

    def q(x, mean, var):
        return ((x - mean) / np.sqrt(var + 1e-3) @ w["/critic/head/W"] + w["/critic/head/b"])[:, 0]

    first, second = np.split(q(both, both.mean(0), both.var(0)), 2)
    assert agent.train(batch)["q_loss"] == pytest.approx(np.mean((second - first) ** 2), rel=1e-4)
    assert not state(agent, "/target/")

    def averages(scope):
        found = state(agent, f"/{scope}/BatchRenormalization/").values()
        return list(found)[2:]

    assert_allclose(averages("critic")[0][0], 0.1 * both.mean(0), atol=1e-6)
    assert averages("actor")[2] == 0
    # The actor's loss uses the critic's averages and leaves them alone. The actor's own move.
    loss = agent.train(batch)["policy_loss"]
    mean, var = 0.19 * both.mean(0), 0.81 + 0.19 * both.var(0)
    assert_allclose(averages("critic")[1][0], var, atol=1e-6)
    assert loss == pytest.approx(
        -q(np.hstack([batch["obs"], both[8:, 3:]]), mean, var).mean(), 1e-4
    )
    assert_allclose(averages("actor")[0][0], 0.1 * batch["obs"].mean(0), atol=1e-6)
    assert_allclose(agent.q_values(batch["obs"], batch["action"]), q(now, mean, var), atol=1e-5)


def test_crossq_gives_adam_half_the_momentum():
    agent = small("CrossQ", critic_arch=(), n_critics=1, policy_delay=1, **PLAIN)
    agent.train(random_batch(agent))
    for scope in ("actor", "critic"):
        found = state(agent, f"/optimizers/{scope}/Adam/")
        mu, nu = (found[f"/optimizers/{scope}/Adam/0.{x}.{scope}.head.W"] for x in ("mu", "nu"))
        assert_allclose(abs(mu) / 0.5, np.sqrt(nu / 0.001), rtol=1e-3)


def test_redq_bootstraps_from_the_lower_of_a_random_pair_and_climbs_the_mean():
    agent = small("SAC", net_arch=(), n_critics=10, n_target_critics=2, **PLAIN)
    batch = random_batch(worth(agent, range(1, 11)), **GOING)
    targets = np.array([agent.read("td_target", batch) for _ in range(3000)])
    assert (targets == targets[:, :1]).all() and targets.mean() == pytest.approx(11 / 3, abs=0.12)
    assert agent.read("policy_loss", batch) == pytest.approx(-5.5)
    with pytest.raises(ValueError, match="n_target_critics is 3, and n_critics only 2"):
        small("SAC", n_target_critics=3)


@pytest.mark.parametrize(
    ("options", "climbed"),
    [({}, 1), ({"actor_value": "mean"}, 2), ({"dropout_rate": 0.1}, 2)],
)
def test_the_actor_climbs_the_minimum_except_in_droq(options, climbed):
    agent = worth(small("SAC", **options, **PLAIN), [1, 3])
    assert agent.read("policy_loss", random_batch(agent)) == pytest.approx(-climbed)


def test_droq_drops_before_its_layer_norm_in_targets_too_and_never_in_the_actor():
    agent = small("SAC", net_arch=(2,), n_critics=1, dropout_rate=0.25, layer_norm=True, **PLAIN)
    layers = {"Dense/W": 0, "Dense/b": [2, 1], "head/W": [[1], [5]], "head/b": 0}
    assign(agent, {f"{s}/critic/{k}": x for s in ("", "/target") for k, x in layers.items()})
    batch = random_batch(agent, 20_000, reward=np.zeros(20_000), terminated=np.zeros(20_000, bool))
    # The norm makes the larger unit 1. That is the second where only the first is dropped.
    values, counts = np.unique(agent.read("td_target", batch).round(2), return_counts=True)
    assert values.tolist() == [0, 1, 5]
    assert_allclose(counts / 20_000, [1 / 16, 12 / 16, 3 / 16], atol=0.01)
    assert_allclose(agent.q_values(batch["obs"], batch["action"]), 1, atol=1e-3)
    assert not [path for path in state(agent, "/actor/") if "Norm" in path or "Drop" in path]


@pytest.mark.parametrize(("interval", "moves"), [(1, 12), (5, 3)])
def test_sac_delays_its_actor_and_moves_targets_by_their_own_count(interval, moves):
    options = {"policy_delay": 4, "target_update_interval": interval, "gradient_steps": 3}
    agent = small("SAC", critic_learning_rate=0, tau=0.5, net_arch=(), **options)
    assign(agent, {"/critic/head/b": 0, "/target/critic/head/b": 1})
    assert fit(agent, 12)["updates"].sum() == 12
    assert state(agent)["/target/critic/head/b"] == pytest.approx(0.5**moves)
    counts = [state(agent)[f"/optimizers/{x}/Adam/0.count"] for x in ("actor", "temperature")]
    assert counts == [3, 3]


def test_a_subclass_keeps_options_and_names_that_it_had_before_sac_did():
    class Own(agents.SAC):
        class Config(agents.SAC.Config):
            layer_norm: bool = agents.option(True, "Mine.")
            network: str = "large"
            policy_delay: int = agents.option(7, "Mine.")
            edits: int = 3

        def declare(self, g):
            super().declare(g)
            g["policy_q"] = 2 * g["reward"]

    own = Own("Pendulum-v1", net_arch=(8,))
    assert weights(own).keys() == weights(small("SAC")).keys()
    assert not [path for path in state(own) if path.endswith("phase")]
    assert own.read("policy_q", {"reward": [4]}) == 8
