"""On four devices, an agent learns what it would on one."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import agents
import symgraph as sg
import symgraph.tensor as T
from games import RELAY, SHIFTS, Shifts
from helpers import (
    fit,
    population,
    random_batch,
    same,
    small,
    small_options,
    state,
    stored,
    weights,
)
from worlds import LOOPS, UNIT, Table, Walk, chain

pytestmark = pytest.mark.devices
slow = pytest.mark.slow
STATISTICS = {"n_envs": 8, "normalize_obs": True, "normalize_reward": True}


def assert_close(ours, theirs):
    assert ours.keys() == theirs.keys()
    for path, x in ours.items():
        assert_allclose(x, theirs[path], rtol=2e-3, atol=2e-5, err_msg=path)


def learned(agent):
    return weights(agent) | state(agent, "/normalize/")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PPO", {"batch_size": 24}),
        pytest.param(
            "PPO",
            {"batch_size": 16, "loop": "host", "recurrent": "gru", "recurrent_size": 4},
            marks=slow,
        ),
        pytest.param("PPO", {"n_steps": 64, "batch_size": 256, "target_kl": 1e-4}, marks=slow),
        pytest.param("PPO", {"batch_size": 4, "recurrent": "lstm", "frame_stack": 2}, marks=slow),
        pytest.param("A2C", {"bonus": "count", "normalize_advantage": True}, marks=slow),
        pytest.param("A2C", {"whole_episodes": True, "recurrent": "gru"}, marks=slow),
        pytest.param("REINFORCE", {"normalize_returns": True, "max_episode_steps": 12}, marks=slow),
        pytest.param("TRPO", {"batch_size": 16}, marks=slow),
        pytest.param("PQN", {"batch_size": 16, "loop": "host"}, marks=slow),
    ],
)
def test_an_on_policy_run_is_that_of_one_device(name, options):
    one, four = (small(name, **STATISTICS | options, devices=n) for n in (1, 4))
    before, steps = weights(four), 24 * one.config.n_steps
    rows = [fit(x, steps).rows[-1] | {"seconds": 0, "steps_per_s": 0} for x in (one, four)]
    assert not same(before, weights(four))
    assert_close(learned(four), learned(one))
    assert rows[1] == pytest.approx(rows[0], rel=2e-3, abs=2e-5)


@slow
def test_a_users_own_calls_are_those_of_one_device():
    one, four = (small("PPO", n_envs=4, batch_size=8, devices=n) for n in (1, 4))
    batch = random_batch(one, 16)
    assert_allclose(four.read("returns", batch), one.read("returns", batch), rtol=1e-5)
    for agent in (one, four):
        agent.train(batch)
        agent.imitate({"obs": batch["obs"], "action": batch["action"]}, 3, batch_size=8)
    assert_close(weights(four), weights(one))
    assert (four.act(batch["obs"]) == one.act(batch["obs"])).all()
    assert four.evaluate(2).mean == one.evaluate(2).mean
    assert same(state(copy.deepcopy(four)), state(four))


@pytest.mark.parametrize("loop", ["compiled", "host"])
@slow
def test_each_member_of_a_population_is_divided(loop):
    how = STATISTICS | {"batch_size": 16, "loop": loop}
    many = population("PPO", [3, 5], gamma=[0.9, 0.5], devices=2, **how)
    fit(many, 128)
    fit(alone := small("PPO", seed=5, gamma=0.5, **how), 128)
    assert_close(learned(many[1]), learned(alone))


@slow
@pytest.mark.parametrize("env", [SHIFTS, Shifts])
def test_a_team_is_that_of_one_device(env):
    how = small_options("PPO", batch_size=16, share=True, central_critic=True, **STATISTICS)
    one, four = (agents.Team(env, agents.PPO, devices=n, **how) for n in (1, 4))
    for team in (one, four):
        fit(team, 128)
    assert_close(learned(four["late"]), learned(one["late"]))


@pytest.mark.parametrize(
    ("loop", "options"),
    [
        ("compiled", {"prioritized": True}),
        pytest.param("host", {}, marks=slow),
        pytest.param("compiled", {"learning_starts": "ready", "double": True}, marks=slow),
    ],
)
def test_dqn_learns_the_chain_from_a_replay_that_is_divided(loop, options):
    how = {"gamma": 0.5, "net_arch": (), "learning_rate": "linear:0.03,0", "buffer_size": 2000}
    how |= {"target_update_interval": 20, "exploration_final_eps": 1, "train_freq": 1}
    agent = agents.DQN(chain().env(loop), n_envs=4, devices=4, **how | options)
    fit(agent, 4000)
    expected = [[0, 0.0625], [0, 0.125], [0, 0.25], [0, 0.5], [0, 1]]
    assert_allclose(agent.q_values(np.arange(5)), expected, atol=2e-3)
    shards = agent.graph.state["/replay/fields/obs"].array.addressable_shards
    assert len({x.device for x in shards}) == 4 and [x.data.size for x in shards] == [500] * 4
    assert len({x.data.tobytes() for x in shards}) == 4


@slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("DDPG", {}),
        ("TD3", {"n_steps": 3}),
        ("SAC", {"ent_coef": 0.0}),
        ("TQC", {"ent_coef": 0.0, "n_quantiles": 5, "top_quantiles_to_drop_per_net": 0}),
        ("CrossQ", {"ent_coef": 0.0, "renorm_warmup_steps": 100, "critic_arch": (16,)}),
        ("IQL", {}),
        ("TD3", {"recurrent": "gru", "recurrent_size": 8, "sequence_length": 3, "burn_in": 2}),
    ],
)
def test_critics_learn_the_values_of_a_corridor(name, options):
    """Rewards 1, 0 and 2 at γ 0.5. Replay ends with the policy's actions alone, so ask of those."""
    env = Table([1, 2, 2], [1, 0, 2], [False, False, True], limit=3, actions=UNIT).compiled()
    how = {"gamma": 0.5, "net_arch": (16,), "learning_rate": "linear:0.01,0", "batch_size": 32}
    how |= {"buffer_size": 1000} | ({} if name == "CrossQ" else {"tau": 0.1})
    agent = getattr(agents, name)(env, n_envs=4, devices=4, **how | options)
    fit(agent, 4000)
    obs = np.arange(1 if "recurrent" in options else 3)  # whose memory is blank
    found = agent.q_values(obs, agent.predict(obs, deterministic=True)[0])
    assert_allclose(found, [1.5, 1, 2][: len(obs)], atol=0.05)


@slow
@pytest.mark.parametrize("loop", LOOPS)
def test_22_of_45_rows_succeed_with_hindsight(loop):
    how = {"hindsight": "future", "batch_size": 64, "n_envs": 4, "train_freq": 1, "devices": 4}
    agent = small("DQN", Walk().env(loop), **how)
    with agent.edit() as g:
        g.watch("succeeds", g["reward"])
    assert fit(agent, 1200)["succeeds"][-1] == pytest.approx(22 / 45, abs=0.02)


def test_a_dataset_is_divided_and_none_of_it_is_lost():
    rows = small("DQN", chain().host).record(150, deterministic=False)
    how = {"gamma": 0.5, "net_arch": (), "learning_rate": "linear:0.03,0"}
    data = agents.Dataset(rows, chain().states, chain().actions)
    agent = agents.DQN(data, devices=4, target_update_interval=5, **how)
    fit(agent, 1000)
    assert_allclose(agent.q_values(np.arange(5))[:, 1], 0.5 ** np.arange(5)[::-1], atol=2e-3)
    assert (stored(agent)["obs"] == rows["obs"]).all() and len(rows["obs"]) % 4


class Newest(agents.Sampler):
    def build(self, replay):
        super().build(replay)
        self.uses = replay.column("uses", 0)

    def draw(self, count):
        return self.replay.at_age(T.zeros(count, "int32")), T.ones(count)

    def feedback(self, rows, errors):
        counted = sg.Step(updates={self.uses: T.index_add(self.uses, rows, 1)})
        return super().feedback(rows, errors).then(counted)


def test_a_users_sampler_and_a_later_edit_work_on_each_devices_share():
    agent = small("DQN", n_envs=4, devices=4, train_freq=1, sampler=Newest, learning_starts=0)
    fit(agent, 20)
    with agent.edit() as g:
        g.replace("reward", g["reward"] + g.recorded("place", g["obs"][:, 0]))
    rows = stored(agent)
    assert rows["uses"].tolist() == [2] * 20 and (rows["recorded.place"] == rows["obs"][:, 0]).all()


@slow
def test_a_team_of_central_critics_and_its_population_train():
    how = small_options("TD3", algorithms=agents.TD3, central_critic=True, n_envs=2, devices=2)
    many = agents.Population(agents.Team, RELAY, [0, 1], **how)
    before = weights(many[1]["b"])
    fit(many, 40)
    assert not same(before, weights(many[1]["b"])) and not many.diverged


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("PPO", {"n_envs": 6}, "n_envs=6 does not divide among devices=4. Use 4 or 8."),
        ("PPO", {"n_envs": 1}, r"n_envs=1 .* Use 4\."),
        ("PPO", {"batch_size": 10}, "batch_size=10 .* Use 8 or 12"),
        ("DQN", {"batch_size": 30}, "batch_size=30 .* Use 28 or 32"),
        ("DQN", {"buffer_size": 1001}, "buffer_size=1,001 .* Use 1,000 or 1,004"),
        ("DQN", {"devices": 5}, "JAX finds 4 cpu devices. .* JAX_NUM_CPU_DEVICES=5"),
    ],
)
def test_sizes_that_do_not_divide(name, options, message):
    with pytest.raises(ValueError, match=message):
        small(name, **{"n_envs": 4, "devices": 4} | options)
