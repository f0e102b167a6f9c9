"""No illegal action reaches an env, wherever and whenever its mask appears."""

import contextlib

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo import ParallelEnv

import agents
from helpers import assign, fit, random_batch, small, stored
from worlds import LOOPS, UNIT


def random_mask(space, rng):
    """In the form that Gymnasium's `sample` takes."""
    if isinstance(space, spaces.Dict):
        return {key: random_mask(x, rng) for key, x in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(random_mask(x, rng) for x in space)
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(random_mask(spaces.Discrete(n), rng) for n in space.nvec)
    if isinstance(space, spaces.Discrete):
        scores = rng.random(space.n)
        return ((scores > 0.7) | (scores == scores.max())).astype("int8")
    return None


def is_legal(space, mask, action):
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        return all(is_legal(space[key], mask[key], action[key]) for key in keys)
    if isinstance(space, spaces.MultiDiscrete):
        return all(x[i] for x, i in zip(mask, action - space.start, strict=True))
    return mask is None or mask[action - space.start]


def joined(mask):
    if isinstance(mask, dict | tuple):
        return [
            x for part in (mask.values() if isinstance(mask, dict) else mask) for x in joined(part)
        ]
    return [] if mask is None else [bool(x) for x in mask]


class Strict(gym.Env):
    """Fails on an action that is illegal or not in its space. It masks from step `start` on."""

    observation_space = UNIT

    def __init__(self, actions=None, where="info", form=joined, start=0):
        self.action_space = actions or spaces.Discrete(5)
        self.where, self.form, self.start = where, form, start
        if where == "method":
            self.action_masks = lambda: form(self.mask)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.time < self.start or is_legal(self.action_space, self.mask, action)
        self.time += 1
        obs, info = self.observe()
        return obs, 1.0, self.time == 5 and self.np_random.random() < 0.5, self.time == 6, info

    def observe(self):
        self.mask = random_mask(self.action_space, self.np_random)
        shown = self.where == "info" and self.time >= self.start
        return np.zeros(1, "float32"), {"action_mask": self.form(self.mask)} if shown else {}


def by_method():
    return gym.Wrapper(Strict(where="method"))


_LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    st.lists(st.integers(2, 3), min_size=1, max_size=3).map(
        lambda n: spaces.MultiDiscrete(n, start=[1] * len(n))
    ),
    st.builds(spaces.MultiBinary, st.integers(1, 2)),
    st.sampled_from([UNIT, spaces.Box(2, 5, (2,), np.int64), spaces.Box(0.1, 0.3, (), np.float64)]),
)
SPACES = st.recursive(
    _LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=2).map(spaces.Tuple)
        | st.lists(inner, min_size=2, max_size=3).map(
            lambda parts: spaces.Dict(list(zip("zam", parts, strict=False)))
        )
    ),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=8)
@given(
    SPACES,
    st.sampled_from(["A2C", "SAC", "DDPG"]),
    st.sampled_from([("info", 0), ("method", 0), ("info", 2)]),
    st.sampled_from([joined, lambda mask: mask]),
)
@pytest.mark.filterwarnings("ignore:.*the agent does not see")
def test_what_reaches_the_env_is_in_its_space_and_legal(space, name, when, form):
    actions = spaces.Dict([("y", space), ("b", spaces.Discrete(3))])
    agent = small(name, lambda: Strict(actions, when[0], form, when[1]))
    assert fit(agent, 24)["episodes"] >= 4 and agent.evaluate(2).mean >= 5


@pytest.mark.parametrize("name", ["PPO", "DQN"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: by_method,
        by_method,
        lambda: SyncVectorEnv([by_method] * 2),
        *(
            lambda mode=mode: VectorWrapper(SyncVectorEnv([by_method] * 2, autoreset_mode=mode))
            for mode in AutoresetMode
        ),
    ],
)
def test_a_mask_from_action_masks_is_seen_by_the_agent(make, name, recwarn):
    agent = small(name, make())
    assert fit(agent, 64)["episodes"] >= 8 and "obs.action_mask" in agent.batch_spec
    assert not [x for x in recwarn if "mask" in str(x.message)]


@pytest.mark.slow
@pytest.mark.parametrize("start", [None, 2])
@pytest.mark.filterwarnings("ignore:.*the agent does not see")
def test_masks_in_other_processes(start):
    make = by_method if start is None else lambda: Strict(start=start)
    with contextlib.closing(AsyncVectorEnv([make] * 2, context="spawn")) as env:
        for agent in (small("A2C", env), small("A2C", make, n_envs=2, workers=2)):
            assert fit(agent, 64)["episodes"] >= 8 and agent.evaluate(4).mean >= 5
            agent.close()


def test_predict_takes_a_mask_in_every_form():
    agent = small("DQN", by_method)
    assign(agent, {"/critic/head/W": 0, "/critic/head/b": [1, 2, 3, 4, 5]})
    obs, masks = np.zeros((2, 1)), np.array([[1, 1, 0, 0, 0], [1, 0, 0, 1, 0]], bool)
    assert agent.predict(obs[0], deterministic=True, action_masks=list(masks[0]))[0] == 1
    for given_as in (masks, tuple(masks), masks.tolist()):
        assert agent.predict(obs, deterministic=True, action_mask=given_as)[0].tolist() == [1, 3]
    with pytest.warns(UserWarning, match="action_masks()"):
        assert agent.predict(obs[0], deterministic=True)[0] == 4


def test_a_batch_of_masks_in_parts():
    actions = spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Discrete(3))])
    agent = small("A2C", lambda: Strict(actions))
    mask = {"a": np.eye(3)[[2, 0]], "z": np.eye(2)[[0, 1]]}
    found = agent.act(np.zeros((2, 1)), action_mask=mask)
    assert (found["a"].tolist(), found["z"].tolist()) == ([2, 0], [0, 1])


def test_a_mask_that_appears_late_or_only_in_evaluation_is_obeyed_and_named():
    agent = small("DQN", lambda: Strict(start=3))
    with pytest.warns(UserWarning, match="does not see.*from its reset on"):
        fit(agent, 64)
    with pytest.warns(UserWarning, match="does not see"):
        assert agent.evaluate(10, env=by_method).mean >= 5
    with pytest.raises(AssertionError):
        fit(small("DQN", by_method, action_mask=False), 64)


def test_with_no_mask_in_a_step_all_actions_are_legal():
    class First(Strict):
        def step(self, action):
            return np.zeros(1, "float32"), 0.0, False, False, {}

    fit(agent := small("DQN", First, learning_starts=99), 8)
    assert stored(agent)["obs.action_mask"].all(1).tolist() == [False] + [True] * 7


def test_bits_are_masked_as_maskable_ppo_masks_them():
    class Bits(Strict):
        def step(self, action):
            assert action[:2].tolist() == [1, 0]
            return np.zeros(1, "float32"), 1.0, True, False, {}

        def action_masks(self):
            return [False, True, True, False, True, True]

    with pytest.warns(UserWarning, match="does not see"):
        assert fit(small("A2C", lambda: Bits(spaces.MultiBinary(3), None)), 32)["episodes"] == 32


@pytest.mark.parametrize("loop", LOOPS)
def test_a_jax_envs_mask_in_info(loop):
    def move(key):
        legal = jax.random.randint(key, (), 0, 4)
        return legal, jnp.zeros(1), {"action_mask": jnp.arange(4) == legal}

    def step(key, legal, action):
        state, obs, info = move(key)
        return state, obs, action == legal, False, False, info

    about = {"observation_space": UNIT, "action_space": spaces.Discrete(4), "max_episode_steps": 4}
    agent = small("DQN", agents.JaxEnv(reset=move, step=step, **about), loop=loop, n_envs=2)
    assert fit(agent, 32)["episode_return"] == 4 and agent.evaluate(3).mean == 4


def test_a_teams_late_mask():
    class Solitaire(ParallelEnv):
        possible_agents, metadata = ("me",), {}

        def __init__(self):
            self.env = Strict(start=2)
            self.observation_space = lambda name: UNIT
            self.action_space = lambda name: self.env.action_space

        def reset(self, seed=None, options=None):
            self.agents = ["me"]
            return [{"me": x} for x in self.env.reset(seed=seed)]

        def step(self, actions):
            result = self.env.step(actions["me"])
            self.agents = [] if any(result[2:4]) else ["me"]
            return [{"me": x} for x in result]

    with pytest.warns(UserWarning, match="does not see"):
        assert fit(agents.Team(Solitaire, agents.A2C), 40)["me"]["episodes"] >= 6


def test_recorded_actions_keep_to_their_masks_and_need_none():
    agent = small("DQN", by_method)
    rows = {name: 0 * x for name, x in random_batch(agent, 2).items() if "mask" not in name}
    agent.add_transitions(rows)
    assert stored(agent)["next_obs.action_mask"].all() and np.isfinite(agent.train(rows)["q_loss"])
    for call in (agent.add_transitions, agent.imitate):
        with pytest.raises(ValueError, match="action_mask forbids; row 1 has 0"):
            call(rows | {"obs.action_mask": np.eye(5)[:2]})


@pytest.mark.parametrize("name", ["DQN", "REINFORCE"])
def test_a_checkpoint_from_before_its_envs_mask_was_seen_opens(name, tmp_path):
    options = {"max_episode_steps": 6}
    fit(old := small(name, lambda: Strict(where=None, start=99), **options), 16)
    old.save(tmp_path)
    agent = agents.load(tmp_path, by_method)
    if name == "DQN":
        assert stored(agent)["obs.action_mask"].sum() == 16 * 5
    assert fit(agent, 32)["step"] == 48
