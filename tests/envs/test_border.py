"""What an env or a file declares is obeyed, and what contradicts that is refused by name."""

import dataclasses
import warnings

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import DictInfoToList

import agents
from helpers import fit, random_batch, small, state, stored
from worlds import LOOPS, UNIT, Scripted, clock, corridor

PIXELS = spaces.Box(0, 255, (16, 16), np.uint8)


def showing(space, *observations):
    steps = [(x, 0.0, False, False, {}) for x in observations]
    return lambda: Scripted(steps, None, space)


@pytest.mark.parametrize(
    ("space", "good", "bad", "cause"),
    [
        (PIXELS, np.zeros((16, 16)), np.full((16, 16), 0.5), "has 0.5, which Box.* cannot hold"),
        (PIXELS, np.zeros((16, 16)), np.eye(16), "floats from 0 to 1"),
        (PIXELS, np.zeros((16, 16), int), np.full((16, 16), 256), "has 256"),
        (spaces.Discrete(3), 1, 1.5, "has 1.5"),
        (spaces.Discrete(3), 1, 2**32 + 1, "has 4294967297"),
        (spaces.Discrete(3), 1, 3, "outside Discrete"),
        (spaces.MultiBinary(2), [0, 1], [0, 0.7], "has 0.7"),
        (
            spaces.Dict(a=UNIT, b=spaces.Discrete(2)),
            {"a": [0], "b": 0},
            {"a": [0], "b": 0.5},
            "obs.b",
        ),
    ],
)
def test_a_value_that_the_space_cannot_hold_is_refused_at_any_step(space, good, bad, cause):
    agent = small("A2C", showing(space, *[good] * 200, bad), n_steps=250)
    with pytest.raises(agents.EnvError, match=f"Scripted, step 201: .*{cause}"):
        fit(agent, 250)


def test_a_vector_wrapper_that_scales_and_leaves_the_space_is_refused():
    class Scaled(gym.vector.VectorObservationWrapper):
        def observations(self, observations):
            return observations / 255

    env = Scaled(SyncVectorEnv([showing(PIXELS, np.full((16, 16), 9, "uint8"))] * 2))
    with pytest.raises(agents.EnvError, match="cannot hold"):
        fit(small("A2C", env), 16)


def test_whole_floats_are_bytes():
    frames = [np.full((16, 16), x, "float32") for x in (0, 200, 1)]
    agent = small("DQN", showing(PIXELS, *frames), learning_starts=99, train_freq=3)
    fit(agent, 3)
    assert stored(agent)["next_obs"][:, 0, 0].tolist() == [0, 200, 1]


@pytest.mark.parametrize("at", [0, 150])
def test_an_observation_past_its_bounds_warns_once(at):
    agent = small("A2C", showing(UNIT, *[[0.0]] * at, [7.0], *[[1.0]] * 200), n_steps=64)
    with pytest.warns(UserWarning, match=r"Scripted has .* obs\[0\] outside .* -1 to 1") as caught:
        fit(agent, 512)
    assert len(caught) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "value"), [(PIXELS, np.full((16, 16), 0.5)), (spaces.Discrete(3), 3)]
)
@pytest.mark.parametrize("when", ["reset", "step"])
def test_a_jax_env_is_held_to_its_space_too(space, value, when):
    first, later = (value, 0 * value) if when == "reset" else (0 * value, value)
    env = agents.JaxEnv(
        reset=lambda key: (0, first),
        step=lambda key, state, action: (state, later, 0.0, False),
        observation_space=space,
        action_space=spaces.Discrete(2),
    )
    with pytest.raises(agents.EnvError, match="not in its space"):
        fit(small("A2C", env), 8)


@pytest.mark.parametrize("call", ["imitate", "add_transitions"])
@pytest.mark.parametrize(
    ("observations", "actions", "field", "values", "cause"),
    [
        (UNIT, spaces.Discrete(3), "action", [0, 2, 3], r"outside Discrete\(3\); row 2 has 3"),
        (UNIT, spaces.Discrete(3, start=1), "action", [1, 0, 1], "row 1 has 0"),
        (UNIT, spaces.MultiBinary(1), "action", [[0], [1], [2]], "row 2 has 2"),
        (UNIT, UNIT, "action", [[0], [1.5], [0]], "row 1 has 1.5"),
        (spaces.Discrete(2), UNIT, "obs", [0, -1, 0], "row 1 has -1"),
        (PIXELS, UNIT, "obs", np.full((3, 16, 16), 300), "row 0 has 300"),
        (PIXELS, UNIT, "obs", np.ones((3, 16, 16)), "floats from 0 to 1"),
    ],
)
def test_recorded_values_outside_their_space(call, observations, actions, field, values, cause):
    agent = small("SAC", Scripted([(None,)], 0, observations, actions))
    rows = {name: 0 * x for name, x in random_batch(agent, 3).items()}
    rows["action"] += getattr(actions, "start", 0)
    with pytest.raises(ValueError, match=f"recorded {field} .*{cause}"):
        getattr(agent, call)(rows | {field: np.array(values)})
    assert not len(stored(agent)["reward"])


def test_recorded_observations_past_their_bounds_warn():
    agent = small("DQN", showing(UNIT, [0.0]))
    rows = {name: 0 * x for name, x in random_batch(agent, 2).items()} | {"obs": [[0], [9.0]]}
    with pytest.warns(UserWarning, match="recorded data has values of obs"):
        agent.add_transitions(rows)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda agent, _: agent.act(16), r"obs has 16, which lies outside Discrete\(16"),
        (lambda agent, _: agent.predict([0, -1]), "obs has -1"),
        (lambda agent, _: agent.q_values(0, 4), r"action has 4, which lies outside Discrete\(4"),
        (lambda agent, x: agent.train(x | {"action": [0, 4]}), "action has 4"),
        (lambda agent, x: agent.read("q_loss", x | {"next_obs": [16, 0]}), "next_obs has 16"),
    ],
)
def test_ones_own_calls_refuse_what_names_no_choice(call, cause):
    agent = small("DQN", "FrozenLake-v1")
    with pytest.raises(ValueError, match=cause):
        call(agent, random_batch(agent, 2, terminated=[False, True]))


def test_what_follows_a_terminal_step_may_be_anything():
    agent = small("DQN", "FrozenLake-v1")
    batch = random_batch(agent, 2, terminated=[False, True], next_obs=[3, 0])
    assert agent.read("q_loss", batch | {"next_obs": [3, -1]}) == agent.read("q_loss", batch)


def test_acting_on_nan_warns():
    with pytest.warns(UserWarning, match="obs holds NaN") as caught:
        small("A2C").act([0, 0, np.nan, 0])
    assert caught[0].filename == __file__


def test_rows_that_do_not_fit_are_counted():
    agent = small("DQN", clock().host, buffer_size=100)
    rows = random_batch(agent, 1000, reward=np.arange(1000.0))
    with pytest.warns(UserWarning, match="first 900 of these 1,000 do not fit"):
        agent.add_transitions(rows)
    assert sorted(stored(agent)["reward"]) == list(range(900, 1000))


@pytest.mark.parametrize("n_envs", [1, 16])
def test_recorded_returns_are_scaled_as_one_envs(n_envs):
    options = {"normalize_reward": True, "buffer_size": 640, "learning_starts": 999}
    agent = small("DQN", clock(50).host, n_envs=n_envs, train_freq=1, gamma=0.9, **options)
    reward, ended = np.random.default_rng(0).normal(3, size=600), np.arange(600) % 100 == 99
    returns, total = [], 0
    for x, end in zip(reward, ended, strict=True):
        returns.append(total := 0.9 * total + x)
        total *= not end
    path = "/normalize/running/returns"
    agent.graph.state[path].update(np.full(n_envs, 50.0))  # episodes that are under way
    agent.add_transitions(
        random_batch(agent, 600, reward=reward, terminated=ended, truncated=0 * ended)
    )
    assert state(agent)["/normalize/returns/var"] == pytest.approx(np.var(returns), rel=1e-4)
    assert (state(agent)[path] == 50).all()


def test_stacked_colour_frames_warn_and_say_how():
    frame = spaces.Box(0, 255, (3, 8, 8), np.uint8)
    env = gym.wrappers.FrameStackObservation(showing(frame, frame.sample())(), 2)
    with pytest.warns(UserWarning, match="unscaled.*frame_stack=2"):
        small("A2C", env)


PEDALS = spaces.Dict([("steer", spaces.Discrete(3)), ("gas", UNIT)])


def test_actions_come_in_their_spaces_order(tmp_path):
    env = Scripted([([0.0], 0.0, False, False, {})], actions=PEDALS)
    fit(agent := small("A2C", env), 8)
    agent.save(tmp_path)
    actions = [*env.got, agent.act([0.0]), agent.act([[0.0]]), agents.load(tmp_path).act([0.0])]
    assert {tuple(x) for x in actions} == {("steer", "gas")}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_jax_env_gets_actions_in_their_spaces_order(loop):
    def step(key, state, action):
        return state, jnp.zeros(1), float(list(action) == ["steer", "gas"]), True

    about = {"observation_space": UNIT, "action_space": PEDALS}
    env = agents.JaxEnv(reset=lambda key: (0, jnp.zeros(1)), step=step, **about)
    assert fit(small("A2C", env, loop=loop), 8)["episode_return"] == 1


def test_minus_1_is_no_time_limit():
    agent = small(
        "DQN",
        "MountainCar-v0",
        env_kwargs={"max_episode_steps": -1},
        learning_starts=999,
        buffer_size=300,
    )
    assert fit(agent, 300)["episodes"] == 0 and not stored(agent)["truncated"].any()
    with pytest.raises(ValueError, match="-1 for no limit"):
        small("DQN", env_kwargs={"max_episode_steps": -2})


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_a_vector_env_has_the_limit_that_it_was_made_with(mode):
    env = gym.make_vec("CartPole-v1", 2, mode, max_episode_steps=2000)
    assert small("A2C", env, max_episode_steps=2000).config.n_envs == 2
    with pytest.raises(ValueError, match="stops at 2000"):
        small("A2C", env, max_episode_steps=2001)
    env.close()


@pytest.mark.slow
def test_a_step_that_only_resets_is_not_stored_without_shared_memory():
    env = AsyncVectorEnv([clock().host] * 2, shared_memory=False, context="spawn")
    fit(agent := small("DQN", env, train_freq=3, learning_starts=100), 36)
    env.close()
    assert (stored(agent)["next_obs"] == stored(agent)["obs"] + 1).all()


class Native(gym.vector.VectorEnv):
    """As EnvPool's and ALE's are: its infos have no masks, and its seeds are int32."""

    num_envs, single_observation_space, single_action_space = 3, UNIT, spaces.Discrete(2)
    metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        assert seed + self.num_envs <= 2**31
        self.time = 0
        return np.zeros((3, 1)), {}

    def step(self, actions):
        self.time += 1
        ended, info = np.full(3, self.time % 3 == 2), {"cost": np.array([1, 2, 6]), "level": 4}
        return np.zeros((3, 1)), np.ones(3), ended, np.zeros(3, bool), info


@pytest.mark.parametrize("make", [Native, lambda: DictInfoToList(SyncVectorEnv([costly] * 3))])
def test_infos_with_no_masks_and_infos_as_a_list(make):
    env = make()
    for seed in range(4):
        row = fit(small("A2C", env, seed, log_info=["cost", "level"]), 24).rows[0]
        assert (row["info/cost"], row["info/level"], row["episode_length"]) == (3, 4, 2)


def costly():
    info = {"cost": 3, "level": 4}
    return Scripted([([0.0], 1.0, False, False, info), ([0.0], 1.0, True, False, info)])


@pytest.mark.parametrize("wrap", [lambda x: x, VectorWrapper])
def test_a_function_may_make_a_vector_env(wrap):
    def make():
        return wrap(SyncVectorEnv([corridor([1, 2, 4]).host] * 3))

    agent = small("A2C", make)
    assert agent.config.n_envs == 3 and fit(agent, 48)["episode_return"] == 7
    assert agent.evaluate(5).returns.tolist() == [7] * 5
    many = agents.Population(agents.A2C, make, [0, 1], net_arch=(8,), n_steps=6)
    assert [(x["episode_return"], x["episodes"]) for x in fit(many, 18)] == [(7, 6)] * 2
    with pytest.raises(ValueError, match="makes one env"):
        small("A2C", make, workers=2)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("generator", ["threefry2x32", "philox4x32"])
def test_a_key_in_a_jax_envs_state(loop, generator, tmp_path):
    def reset(key):
        return {"key": key, "first": jax.random.uniform(key)}, jnp.zeros(1)

    def step(_, state, action):  # pays only if the key is still the one of the reset
        return state, jnp.zeros(1), jax.random.uniform(state["key"]) == state["first"], False

    about = {"reset": reset, "step": step, "observation_space": UNIT, "generator": generator}
    env = dataclasses.replace(clock().compiled(), **about)
    agent = small("A2C", env, loop=loop, n_envs=2)
    assert fit(agent, 16)["episode_return"] == 3
    agent.save(tmp_path)
    assert fit(agents.load(tmp_path, env), 16)["episode_return"] == 3


def test_a_sampler_that_draws_rows_that_are_not_there_is_named():
    class Beyond(agents.Sampler):
        def draw(self, count):
            rows, weights = super().draw(count)
            return rows + 150, weights

    with pytest.raises(ValueError, match=r"sampler drew \d+ rows that replay does not hold"):
        fit(small("DQN", sampler=Beyond, train_freq=8), 24)


def test_the_envs_of_the_manual_say_nothing():
    with warnings.catch_warnings(action="error"):
        # NumPy 2.6 warns of Gymnasium's own code for Acrobot.
        warnings.filterwarnings("ignore", "np.append", FutureWarning, "gymnasium")
        for env in ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "Taxi-v4"):
            fit(small("A2C", env, loop="host", n_steps=64), 256)
