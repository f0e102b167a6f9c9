"""Small envs whose values are known, each for both loops."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import agents

LOOPS = ["host", "compiled"]
UNIT = spaces.Box(-1, 1, (1,))


@dataclass
class Table:
    """A deterministic MDP. Each table is indexed by state, or by state and action."""

    successor: Any
    reward: Any
    terminated: Any = False
    truncated: Any = False
    starts: tuple = (0,)
    limit: int | None = None
    actions: gym.Space = None

    def __post_init__(self):
        self.actions = self.actions or spaces.Discrete(2)
        self.states = spaces.Discrete(len(self.successor))
        shape = (self.states.n, getattr(self.actions, "n", 1))
        self.tables = [
            np.broadcast_to(np.reshape(x, (len(x), -1)) if np.ndim(x) else x, shape)
            for x in (self.successor, self.reward, self.terminated, self.truncated)
        ]

    def column(self, action):
        return action if isinstance(self.actions, spaces.Discrete) else 0

    def env(self, loop):
        """What to pass to an agent so that it takes this loop."""
        return self.host if loop == "host" else self.compiled()

    def host(self):
        env = _Tabular(self)
        return gym.wrappers.TimeLimit(env, self.limit) if self.limit else env

    def compiled(self):
        def reset(key):
            state = jax.random.choice(key, jnp.array(self.starts))
            return state, state

        def step(key, state, action):
            state, *rest = (jnp.asarray(x)[state, self.column(action)] for x in self.tables)
            return state, state, *rest

        return agents.JaxEnv(
            reset=reset,
            step=step,
            observation_space=self.states,
            action_space=self.actions,
            max_episode_steps=self.limit,
        )


class _Tabular(gym.Env):
    def __init__(self, table):
        self.table, self.observation_space, self.action_space = table, table.states, table.actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.table.starts[self.np_random.integers(len(self.table.starts))]
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action)
        row = [x[self.state, self.table.column(action)].item() for x in self.table.tables]
        self.state = row[0]
        return *row, {}


def two_states(**options):
    """A or B, then B; reward 1 in B; time limit 1. At γ 0.5, V is (1, 2)."""
    return Table([1, 1], [0, 1], starts=(0, 1), limit=1, **options)


def chain(n=5, **options):
    """Action 1 moves on, and pays 1 from the last state. Action 0 ends the episode."""
    last = np.arange(n) == n - 1
    return Table(
        np.minimum(np.arange(n) + 1, n - 1),
        np.stack([0 * last, 1 * last], 1),
        np.stack([np.ones(n, bool), last], 1),
        **{"starts": tuple(range(n)), "limit": n} | options,
    )


def corridor(rewards, **options):
    """One path, whatever the action. The last state is only ever a final observation."""
    n = len(rewards)
    return Table(
        [*range(1, n + 1), n], [*rewards, 0], np.arange(n + 1) >= n - 1, **{"limit": n} | options
    )


def bandit(*payouts):
    return Table([0], [payouts], True, limit=1, actions=spaces.Discrete(len(payouts)))


def clock(limit=3, **options):
    """The observation is the step count."""
    return Table([*range(1, limit + 1), limit], 1.0, limit=limit, **options)


class Scripted(gym.Env):
    """Plays back `steps`, over and over. It keeps the actions that it got."""

    def __init__(self, steps, first=None, observations=UNIT, actions=None):
        self.observation_space, self.action_space = observations, actions or spaces.Discrete(2)
        self.steps, self.first, self.got = steps, steps[0][0] if first is None else first, []

    def reset(self, *, seed=None, options=None):
        return self.first, {}

    def step(self, action):
        self.got.append(action)
        return self.steps[(len(self.got) - 1) % len(self.steps)]


def screen(shape=(84, 84)):
    space = spaces.Box(0, 255, shape, np.uint8)
    steps = [(np.full(shape, i, "uint8"), 0.0, False, i == 20, {}) for i in range(2, 21)]
    return lambda: Scripted(steps, np.ones(shape, "uint8"), space)


@dataclass
class Walk:
    """A goal task of 3 steps. Episode e achieves 10e + 1, 2 and 3, and never its goal, −1.

    The reward is 1 where the goal is achieved. With `ends`, that also ends the episode.
    """

    actions: gym.Space = None
    ends: bool = False

    def __post_init__(self):
        self.actions = self.actions or spaces.Discrete(2)
        line = spaces.Box(-np.inf, np.inf, (1,))
        self.observations = spaces.Dict(dict.fromkeys(["achieved_goal", "desired_goal"], line))

    @staticmethod
    def reached(achieved, desired, info):
        return (achieved == desired).all(-1)

    @staticmethod
    def observe(place, xp=np):
        return {"achieved_goal": xp.full(1, place, "float32"), "desired_goal": -xp.ones(1)}

    def env(self, loop):
        return self.host if loop == "host" else self.compiled()

    def host(self):
        env = _Walking()
        env.observation_space, env.action_space = self.observations, self.actions
        env.compute_reward = self.reached
        if self.ends:
            env.compute_terminated = self.reached
        return gym.wrappers.TimeLimit(env, 3)

    def compiled(self):
        def reset(key):
            place = 10 * jax.random.randint(key, (), 0, 100_000)
            return place, self.observe(place, jnp)

        def step(key, place, action):
            return place + 1, self.observe(place + 1, jnp), 0.0, False, False, {"toll": 2.0}

        return agents.JaxEnv(
            reset=reset,
            step=step,
            observation_space=self.observations,
            action_space=self.actions,
            max_episode_steps=3,
            compute_reward=self.reached,
            compute_terminated=self.reached if self.ends else None,
        )


class _Walking(gym.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 10 * self.np_random.integers(100_000)
        return Walk.observe(self.place), {}

    def step(self, action):
        self.place += 1
        return Walk.observe(self.place), 0.0, False, False, {"toll": 2.0}
