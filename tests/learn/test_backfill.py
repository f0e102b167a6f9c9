"""Fields that rows in replay lack, and that follow from those which they have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import agents
import symgraph.tensor as T
from helpers import fit, population, same, small, state, stored
from worlds import clock


@agents.named_edit
def remembering(g, *, with_memory: bool = True):
    time = g["obs"] @ T.arange(4.0)
    total = g.memory("total", (1,), lambda x: x + time[:, None] + 1)[:, 0] if with_memory else 0
    g.replace("reward", g["reward"] + total + g.recorded("code", 10 * time + g["action"]))


@pytest.mark.slow
@pytest.mark.parametrize("with_memory", [True, False])
def test_an_edit_fills_its_fields_as_if_it_had_been_there_from_the_start(with_memory):
    options = {"n_envs": 2, "buffer_size": 30, "learning_starts": 99, "train_freq": 1}
    edit = remembering(with_memory)
    late, early = (small("DQN", clock().compiled(), edits=x, **options) for x in ([], [edit]))
    for agent in (late, early):
        fit(agent, 42)  # the buffer has wrapped, and starts with whole episodes
    late.add_edit(edit)
    rows = stored(late)
    assert (
        same(rows, stored(early))
        and (rows["recorded.code"] == 10 * rows["obs"] + rows["action"]).all()
    )
    if with_memory:
        assert (rows["memory.total"][:, 0] == np.array([0, 1, 3])[rows["obs"]]).all()


def test_each_member_fills_its_own_rows_and_weights_are_todays():
    many = population("DQN", [0, 1])
    fit(many, 16)
    with pytest.warns(UserWarning, match="recorded.q from today's weights"), many.edit() as g:
        g.replace("reward", g["reward"] + g.recorded("q", g["q_taken"]))
    for agent in many:
        rows = stored(agent)
        assert_allclose(rows["recorded.q"], agent.q_values(rows["obs"], rows["action"]), atol=1e-6)


@pytest.mark.parametrize("field", ["info.cost", "recorded.noise"])
def test_what_the_env_told_or_acting_drew_is_refused(field):
    fit(agent := small("DQN", loop="host"), 8)
    before = state(agent)
    with pytest.raises(agents.EditError, match=f"{field}.*cannot be computed"), agent.edit() as g:
        drawn = T.random.normal(T.shape(g["q_taken"]))
        g.replace("reward", g.info("cost") if "info" in field else g.recorded("noise", drawn))
    assert same(state(agent), before)


def test_recorded_rows_get_the_memory_that_acting_would_have_had():
    rows = small("DQN").record(2)
    options = {"recurrent": "gru", "recurrent_size": 3, "net_arch": (), "learning_rate": 0}
    many = agents.Population(agents.DQN, agents.Dataset(rows), [0, 1], **options)
    fit(many, 1)
    for agent in many:
        starts = np.roll(rows["terminated"], 1)
        acted = [
            agent.act(x, extras=True, episode_start=y)[1]
            for x, y in zip(rows["obs"], starts, strict=True)
        ]
        assert_allclose(
            stored(agent)["memory.critic"], [x["memory.critic"] for x in acted], atol=1e-6
        )
