import numpy as np
import pytest
from numpy.testing import assert_allclose

import agents
import symgraph as sg
import symgraph.tensor as T
from agents.base.agent import session_of
from helpers import (
    FIVE,
    SMALL,
    assign,
    fit,
    names,
    random_batch,
    same,
    small,
    state,
    stored,
    weights,
)
from symgraph import nn
from worlds import LOOPS, Scripted, clock

EVERY = "obs action reward next_obs terminated truncated features"
POLICY = "log_prob entropy returns advantage policy_loss"
VALUE = "q q_taken q_target next_q next_q_target td_target td_error q_loss"


@pytest.mark.parametrize("name", SMALL)
def test_the_promised_names_are_there(name):
    agent = small(name)
    own = VALUE if isinstance(agent, agents.OffPolicyAgent) else f"{POLICY} logits"
    own += " value value_loss" * isinstance(agent, agents.ActorCriticAgent)
    own += " ratio" * isinstance(agent, agents.PPO | agents.TRPO)
    assert set(f"{EVERY} {own}".split()) <= set(names(agent))


def test_a_replaced_value_loss_is_what_ppo_minimises():
    agent = small("PPO", learning_rate=0.03, n_epochs=60)
    with agent.edit() as g:
        g.replace(g["value_loss"], ((g["value"] - 3) ** 2).mean())
    batch = random_batch(agent)
    agent.train(batch)
    assert_allclose(agent.value(batch["obs"]), 3, atol=0.3)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_replaced_q_reaches_acting_and_the_target_copy(loop):
    greedy = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 0}
    agent = small(
        "DQN", clock().env(loop), gamma=0.5, learning_rate=0, target_update_interval=999, **greedy
    )
    with agent.edit() as g:
        g.replace("q", 0 * g["q"] + T.Variable(np.float32([[1, 4]]), "table"))
        g.watch("td_target")
    assign(agent, {"/edit/table": [[8, 4]]})
    assert fit(agent, 16)["td_target"] == 1 + 0.5 * 4 and not stored(agent)["action"].any()
    agent.update_target(1)
    assert fit(agent, 4)["td_target"][-1] == 1 + 0.5 * 8


def test_replacements_apply_in_order_and_obs_reaches_the_next_observation():
    plain, agent = small("A2C"), small("A2C")
    with agent.edit() as g:
        g.replace("obs", g["obs"] + 1)
        g.replace("obs", 2 * g["obs"])
    batch = random_batch(agent)
    moved = batch | {name: 2 * (batch[name] + 1) for name in ("obs", "next_obs")}
    assert_allclose(agent.read("returns", batch), plain.read("returns", moved), atol=1e-5)
    assert_allclose(agent.read("next_obs", batch), moved["next_obs"])


def test_replacing_the_action_affects_training_alone():
    agent = small("DQN", clock().compiled(), learning_starts=0)
    with agent.edit() as g:
        g.replace("action", T.ones_like(g["action"]))
        g.watch("action")
    assert fit(agent, 40)["action"] == 1 and not stored(agent)["action"].all()


@pytest.mark.parametrize("narrowed", [False, True])
def test_an_added_loss_trains_what_it_reads_unless_params_narrows_it(narrowed):
    agent = small("DDPG")
    with agent.edit() as g:
        g.replace("policy_loss", 0 * g["policy_loss"])
        head = nn.layers.Dense(g["features"], 1, name="aux")
        g.add_loss("aux", ((head - 1) ** 2).mean(), params=head.variables() if narrowed else None)
    before = weights(agent, "/actor/"), weights(agent, "/edit/")
    assert agent.train(random_batch(agent))["aux"] > 0
    assert same(before[0], weights(agent, "/actor/")) == narrowed
    assert not same(before[1], weights(agent, "/edit/"))


def test_buffers_hold_the_fields_that_the_graph_reads():
    agent = small("DQN", Scripted([(np.zeros(1), 0.0, False, False, {"cost": 3})]))
    assert len(agent.batch_spec) == 6
    with agent.edit() as g:
        g.replace("reward", g["reward"] - g.info("cost"))
        g.info("unread")
    fit(agent, 12)
    assert len(agent.batch_spec) == 7 and (stored(agent)["info.cost"] == 3).all()


def fails_midway(g):
    g.replace("value", g["value"] + T.Variable(1.0))
    raise KeyError("the user's own")


BAD = {
    "Did you mean 'value_loss'": lambda g: g.replace("valu_loss", 0.0),
    r"is \(None,\), and its replacement \(None, 1\)": lambda g: g.replace(
        "value", g["value"][:, None]
    ),
    "Nothing reads kl": lambda g: g.replace("kl", 2 * g["kl"]),
    "by itself": lambda g: g.replace("value", g["value"]),
    "No gradient leads": lambda g: g.add_loss("idle", (g["returns"] ** 2).mean()),
    "must be a scalar": lambda g: g.add_loss("rows", g["value"]),
    "only on obs": lambda g: g.replace("logits", g["logits"] + g["reward"][:, None]),
    "is taken": lambda g: g.watch("step", g["value"]),
    "the user's own": fails_midway,
}


@pytest.fixture(scope="module")
def pair():
    return small("A2C"), small("A2C")


@pytest.mark.parametrize("message", BAD)
def test_an_edit_that_fails_leaves_the_agent_as_it_was(pair, message):
    agent, untouched = pair
    with pytest.raises((ValueError, KeyError), match=message), agent.edit() as g:
        BAD[message](g)
    batch = random_batch(agent)
    assert same(state(agent), state(untouched)) and not session_of(agent).spec.edits
    assert_allclose(agent.value(batch["obs"]), untouched.value(batch["obs"]))


@pytest.mark.parametrize(("name", "loop"), [*zip(FIVE, LOOPS * 3, strict=False)])
def test_editing_a_trained_agent_keeps_all_its_state_and_its_episodes(name, loop):
    edited, plain = (small(name, loop=loop, total_steps=48) for _ in range(2))
    fit(edited, 24)
    with edited.edit() as g:
        g.watch("reward")
    fit(edited, 24)
    fit(plain, 48)
    for path, x in state(plain).items():
        assert "/metrics/" in path or np.allclose(state(edited)[path], x, atol=1e-6), path


def test_an_edit_is_over_when_its_block_ends():
    agent = small("A2C")
    with agent.edit() as g:
        g.watch("value")
    with pytest.raises(agents.EditError, match="is over"):
        g.replace("value", 2 * g["value"])
    assert session_of(agent).spec.edits == ("watch value",)


def test_an_edited_checkpoint_points_to_restore(tmp_path):
    def build():
        agent = small("A2C")
        with agent.edit() as g:
            g.replace("value", g["value"] + T.Variable(0.0, "shift"))
        return agent

    agent = build()
    agent.train(random_batch(agent))
    agent.save(tmp_path)
    with pytest.raises(agents.CheckpointError, match=r"was edited.*restore"):
        agents.load(tmp_path)
    (again := build()).restore(tmp_path)
    assert same(state(again), state(agent)) and state(again)["/edit/shift"] != 0


def test_debug_mode_names_the_line_of_the_first_nan():
    agent = small("A2C")
    with agent.edit() as g:
        g.replace("reward", T.log(g["reward"]))
    with pytest.raises(sg.NaNError, match=r"log .*test_edits.py:\d+"):
        agent.read("value_loss", random_batch(agent), debug=True)


@pytest.mark.parametrize("name", ["PPO", "DDPG"])
def test_a_drawing_fits_one_screen_and_labels_what_can_be_edited(name):
    agent = small(name)
    svg = agent.draw().svg
    width, height = map(float, svg.split('viewBox="0 0 ')[1].split('"')[0].split())
    assert width < 1400 and height < 700
    assert all(f">{x}<" in svg for x in ("actor/", "critic/", "obs", "features", "policy_loss"))
    assert "policy_loss" in agent.summary() and "/actor/head/" in agent.summary()
