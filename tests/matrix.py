"""The choices that combine, which pairs of them are refused, and rows that cover all other pairs.

`python tests/matrix.py` writes the table in docs/envs.md.
"""

import itertools
import random
import re

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import agents
from agents.parts.spaces import Layout
from helpers import ROOT, SMALL, small
from symgraph import nn

BOX = spaces.Box(-2, 3, (2,))
OBSERVATIONS = {
    "Box": spaces.Box(-9, 9, (2, 3), np.float64),
    "image, channels last": spaces.Box(0, 255, (19, 18, 3), np.uint8),
    "image, channels first": spaces.Box(0, 255, (1, 5, 5), np.uint8),
    "Discrete": spaces.Discrete(3, start=2),
    "MultiDiscrete": spaces.MultiDiscrete([[2, 3]]),
    "MultiBinary": spaces.MultiBinary((2, 2)),
    "Dict and Tuple": spaces.Dict(
        a=spaces.Tuple([spaces.Box(0, 1, ()), spaces.Dict(b=spaces.Discrete(2))])
    ),
}
ACTIONS = {
    "Box": spaces.Box(-2, 3, (1, 2)),
    "unbounded Box": spaces.Box(-np.inf, np.inf, (1,)),
    "Discrete": spaces.Discrete(3, start=-1),
    "MultiDiscrete": spaces.MultiDiscrete([2, 3], start=[1, 0]),
    "MultiBinary": spaces.MultiBinary(2),
    "mixed Dict and Tuple": spaces.Dict(a=BOX, b=spaces.Tuple([spaces.Discrete(3)])),
}
CHOICES = {
    "agent": list(SMALL),
    "observations": list(OBSERVATIONS),
    "actions": list(ACTIONS),
    "loop": ["host", "compiled"],
    "population": [False, True],
    "mask": [None, "in the observation", "in info"],
    "recurrent": [None, "lstm", "gru"],
    "frame_stack": [1, 3],
    "normalize_obs": [False, True],
    "normalize_reward": [False, True],
    "bonus": [None, "count", "rnd", "info"],
    "use_sde": [False, True],
    "prioritized": [False, True],
    "td_lambda": [None, 0.5],
    "dropout and batch norm": [False, True],
}
PLAIN = {key: values[0] for key, values in CHOICES.items()}
REPLAYED = ["DQN", "DDPG", "TD3", "SAC", "DADS"]
DISCRETE = ["Discrete", "MultiDiscrete", "MultiBinary"]
ON_POLICY = [name for name in SMALL if name not in REPLAYED]
# A choice, its values, another choice, its values, and why they have no meaning together.
REFUSED = [
    (
        "agent",
        ["DQN"],
        "actions",
        ["Box", "unbounded Box", "mixed Dict and Tuple"],
        "It needs a value for each action.",
    ),
    ("agent", REPLAYED[1:], "actions", ["unbounded Box"], "Their actors squash into the bounds."),
    ("agent", REPLAYED, "recurrent", ["lstm", "gru"], "Replay samples single steps; stack frames."),
    (
        "agent",
        ["AdversarialImitation"],
        "recurrent",
        ["lstm", "gru"],
        "Demonstrations hold no memory; it stacks frames.",
    ),
    (
        "agent",
        ["AdversarialImitation"],
        "bonus",
        ["count", "rnd", "info"],
        "It reads no reward, unless `signal='gail'`.",
    ),
    (
        "agent",
        ["AdversarialImitation", "DADS"],
        "normalize_reward",
        [True],
        "They do not read the env's reward.",
    ),
    ("agent", ["DQN", "DDPG", "TD3"], "use_sde", [True], "Their policies are not distributions."),
    ("agent", ON_POLICY, "prioritized", [True], "They have no replay."),
    ("agent", ON_POLICY, "td_lambda", [0.5], "They have no replay; see `gae_lambda`."),
    ("recurrent", ["lstm", "gru"], "prioritized", [True], "No agent has both."),
    ("recurrent", ["lstm", "gru"], "td_lambda", [0.5], "No agent has both."),
    ("actions", ["unbounded Box"], "prioritized", [True], "No agent has both."),
    ("actions", ["unbounded Box"], "td_lambda", [0.5], "No agent has both."),
    ("actions", DISCRETE, "use_sde", [True], "The noise is continuous."),
    (
        "observations",
        list(OBSERVATIONS)[1:-1],
        "normalize_obs",
        [True],
        "Only Boxes that are no images are standardised.",
    ),
]
# These cannot be set up at all: a JaxEnv's reset has no info, and only categories have a mask.
IMPOSSIBLE = [
    ("loop", ["compiled"], "mask", ["in info"], ""),
    (
        "actions",
        ["Box", "unbounded Box", "MultiBinary"],
        "mask",
        ["in the observation", "in info"],
        "",
    ),
]


def allowed(row, rules=(*REFUSED, *IMPOSSIBLE)):
    return not any(
        a in row and b in row and row[a] in xs and row[b] in ys for a, xs, b, ys, _ in rules
    )


def pairs(row):
    return set(itertools.combinations([(key, row[key]) for key in CHOICES if key in row], 2))


def completed(row, rng, wanted):
    """`row` with a value for each choice, greedily for the pairs still wanted; None if stuck."""
    for key in rng.sample(list(CHOICES), len(CHOICES)):
        if key not in row:
            options = [row | {key: x} for x in rng.sample(CHOICES[key], len(CHOICES[key]))]
            if not (options := list(filter(allowed, options))):
                return None
            row = max(options, key=lambda x: len(pairs(x) & wanted))
    return row


def covering():
    """Rows in which each allowed pair of values occurs."""
    items = [(key, x) for key, values in CHOICES.items() for x in values]
    order = [
        (a, b)
        for a, b in itertools.combinations(items, 2)
        if a[0] != b[0] and allowed(dict([a, b]))
    ]
    wanted, rng, rows = set(order), random.Random(0), []
    for pair in order:
        if pair in wanted:
            rows.append(
                next(filter(None, (completed(dict(pair), rng, wanted) for _ in range(999))))
            )
            wanted -= pairs(rows[-1])
    return rows


def legal_mask(layout, time, xp=np):
    """One value of each categorical element is illegal, and which one moves with time."""
    sizes = [n for leaf in layout.leaves if leaf.is_categorical for n in leaf.choices.flat]
    return xp.concatenate([xp.arange(n) != time % n for n in sizes]).astype("int8")


class Strict(gym.Env):
    """Shows five fixed observations. It pays 1 for a legal action and raises at any other."""

    def __init__(self, row):
        self.row, self.action_space, space = (
            row,
            ACTIONS[row["actions"]],
            OBSERVATIONS[row["observations"]],
        )
        if space.shape == (19, 18, 3) and row["agent"] not in REPLAYED:
            space = spaces.Box(0, 255, (5, 5, 3), np.uint8)  # only replay treats large ones apart
        self.layout, self.seen = Layout(self.action_space), Layout(space)
        space.seed(0)
        self.shown = [space.sample() for _ in range(5)]
        if row["mask"] == "in the observation":
            space = spaces.Dict(x=space, action_mask=spaces.MultiBinary(self.layout.mask_width))
        self.observation_space = space

    def observe(self, x, time, xp=np):
        if self.row["mask"] == "in the observation":
            return {"x": x, "action_mask": legal_mask(self.layout, time, xp)}
        return x

    def legal(self, action, time):
        good = True
        for leaf, x in zip(self.layout.leaves, self.layout.flatten(action), strict=True):
            if leaf.is_categorical and self.row["mask"]:
                good &= (x - leaf.start != time % leaf.choices).all()
        return good

    def reset(self, *, seed=None, options=None):
        self.time = -1
        return self.advance()

    def step(self, action):
        assert self.action_space.contains(action) and self.legal(action, self.time)
        obs, info = self.advance()
        return obs, 1.0, self.time == 4, False, info

    def advance(self):
        self.time += 1
        info = (
            {"action_mask": legal_mask(self.layout, self.time)}
            if self.row["mask"] == "in info"
            else {}
        )
        return self.observe(self.shown[self.time], self.time), info | {"exploration_bonus": 0.1}

    def compiled(self):
        table = [
            jnp.array(np.array(x)) for x in zip(*map(self.seen.flatten, self.shown), strict=True)
        ]

        def at(time):
            return time, self.observe(self.seen.unflatten([x[time] for x in table]), time, jnp)

        def step(key, time, action):
            return (
                *at(time + 1),
                self.legal(action, time) * 1.0,
                time == 3,
                False,
                {"exploration_bonus": 0.1},
            )

        about = {"observation_space": self.observation_space, "action_space": self.action_space}
        return agents.JaxEnv(reset=lambda key: at(jnp.int32(0)), step=step, **about)


def noisy(*inputs):
    x = nn.layers.Dense(agents.parts.flatten(inputs), 4)
    return nn.layers.Dropout(nn.layers.BatchNormalization(x, 1), 0.2)


def build(row):
    """The agent or Population for a row."""
    env, name = Strict(row), row["agent"]
    options = {key: row[key] for key in list(CHOICES)[6:-1] if row[key] != PLAIN[key]}
    options |= {"n_envs": 2, "max_episode_steps": 6, "net_arch": (4,)}
    if row["dropout and batch norm"]:
        options["critic" if name in REPLAYED else "actor"] = noisy
    if name == "AdversarialImitation":
        shown = [env.observe(x, t) for t, x in enumerate(env.shown)]
        options["demonstrations"] = {"obs": jax.tree.map(lambda *x: np.array(x), *shown)}
    given = env.compiled() if row["loop"] == "compiled" else lambda: Strict(row)
    if row["population"]:
        return agents.Population(getattr(agents, name), given, [0, 1], **SMALL[name] | options)
    return small(name, given, **options)


def table():
    def listed(key, values):
        if key in ("agent", "actions", "observations"):
            return ", ".join(values) + f" {key}" * (key != "agent")
        return f"`{key}`"

    lines = ["| Choice | Values |", "|---|---|"]
    lines += [f"| {key} | {', '.join(map(str, values))} |" for key, values in CHOICES.items()]
    lines += [
        "",
        "These pairs are refused when the agent is built:",
        "",
        "| This | With | Why |",
        "|---|---|---|",
    ]
    return lines + [
        f"| {listed(a, xs)} | {listed(b, ys)} | {why} |" for a, xs, b, ys, why in REFUSED
    ]


if __name__ == "__main__":
    page, marked = ROOT / "docs/envs.md", r"(?s)(?<=<!-- matrix -->\n).*(?=<!-- /matrix -->)"
    page.write_text(re.sub(marked, "\n".join(table()) + "\n", page.read_text("utf-8")), "utf-8")
