"""What all algorithms do: step the envs, and turn their transitions into inputs and rewards."""

import collections
from types import SimpleNamespace

import numpy as np

from on_paper.networks import Networks, Seen


def in_deviations(x, seen, centre=True):
    """`x` by the moments of the rows in `seen`."""
    if not len(seen):
        return x
    return ((x - centre * np.mean(seen, 0)) / np.sqrt(np.var(seen, 0) + 1e-8)).clip(-10, 10)


class Run(Networks):
    """A subclass has `act(seen)`, `learn(new)` and `round_steps`, the steps of each env.

    `rows` holds every transition so far, with the envs side by side, so the next one of a row's
    env is `n_envs` on. An observation there is a stack of frames.
    """

    def __init__(self, weights, options, envs, steps):
        super().__init__(weights, envs[0].action_space)
        self.options, self.envs, self.to_go = options, envs[: options["n_envs"]], steps
        self.rows, self.seen, self.returns, self.visits = [], [], [], collections.Counter()
        self.read_schedules()
        if "/actor/log_std" in self.w:
            self.w["/actor/log_std"][...] = self.o.log_std_init
        self.cells = [path.rsplit("/", 2)[0] for path in self.w if path.endswith("Cell/U")]
        self.now = [self.start(env) for env in self.envs]

    def read_schedules(self):
        self.progress = min(len(self.rows) / (self.options["total_steps"] or self.to_go), 1)
        self.o = SimpleNamespace(**self.options)
        for name, x in self.options.items():
            if isinstance(x, str) and x.startswith("linear:"):
                ends = [float(end) for end in x.removeprefix("linear:").split(",")]
                setattr(self.o, name, np.interp(self.progress, [0, 1], ends))

    def rounds(self):
        """After each round: the weights, the actions that the envs got, and what is logged."""
        while len(self.rows) + self.round_steps * self.o.n_envs <= self.to_go:
            first = len(self.rows)
            for _ in range(self.round_steps):
                self.step()
            self.read_schedules()
            self.learn(np.arange(first, len(self.rows)))
            self.seen += [row["obs"][-1] for row in self.rows[first:]]
            found = {path: x.copy() for path, x in self.w.items()}
            found["actions"] = np.array([env.got for env in self.envs])
            if self.o.gradient_stats:
                for name, sizes in self.gradient_sizes.items():
                    found[f"{name}/mean_abs_gradient"] = np.mean(sizes)
            yield found

    def start(self, env):
        """What an env carries into an episode."""
        first = env.reset()[0]
        frames = np.array([*[0 * first] * (self.o.frame_stack - 1), first], float)
        now = {"obs": frames, "time": 0, "paid": 0.0}
        for scope in self.cells:
            now[scope] = np.zeros(self.o.recurrent_size * (2 if self.o.recurrent == "lstm" else 1))
        return now

    def step(self):
        o, seen = self.o, self.see(self.stacked(self.now))
        actions, memory = self.act(seen), self.next_memory(seen)
        for i, (env, now, action) in enumerate(zip(self.envs, self.now, actions, strict=True)):
            obs, reward, terminated, _, info = env.step(
                action.clip(-1, 1) if self.n_means else action
            )
            later = {"obs": np.array([*now["obs"][1:], obs]), "time": now["time"] + 1}
            later |= {"paid": o.gamma * now["paid"] + reward} | {k: x[i] for k, x in memory.items()}
            ended = terminated or later["time"] == o.max_episode_steps
            row = {"action": action, "reward": reward, "terminated": terminated, "ended": ended}
            row |= {"next_obs": later["obs"], "info": info["exploration_bonus"], "env": i}
            self.rows.append(now | row | {"cell": self.cell_of(now["obs"][-1], action)})
            self.returns.append(later["paid"])
            self.visits[self.rows[-1]["cell"]] += 1
            self.now[i] = self.start(env) if ended else later

    def next_memory(self, seen):
        return {scope: self.remember(scope, seen) for scope in self.cells if self.o.recurrent}

    def cell_of(self, obs, action):
        """The cell of the grid on which visits are counted."""
        bins = self.o.bonus_bins
        action = ((action + 1) / 2 * bins // 1).clip(0, bins - 1) if self.n_means else action
        return str(np.hstack([obs / 4 * bins // 1, action]).astype(int))

    def stacked(self, rows):
        return SimpleNamespace(**{name: np.array([x[name] for x in rows]) for name in rows[0]})

    def flat(self, frames):
        frames = in_deviations(frames, self.seen) if self.o.normalize_obs else frames
        return frames.reshape(len(frames), -1)

    def see(self, b, name="obs"):
        return Seen([self.flat(vars(b)[name])], {scope: vars(b)[scope] for scope in self.cells})

    def batch(self, rows):
        """These rows, with `seen` and `later` for the networks, and the reward to learn from."""
        o, b = self.o, self.stacked([self.rows[i] for i in rows])
        b.seen = self.see(b)
        b.later = self.see(b, "next_obs")._replace(memory=self.next_memory(b.seen))
        b.reward = self.reward(b)
        if o.bonus is not None:
            novelty = {"info": b.info, "count": np.array([self.visits[x] ** -0.5 for x in b.cell])}
            b.reward = b.reward + (o.bonus_scale * novelty[o.bonus]).clip(0, o.bonus_max)
        return b

    def reward(self, b):
        return in_deviations(b.reward, self.returns, False) if self.o.normalize_reward else b.reward

    def episode(self, row):
        """`row` and those after it in its env, to the end of its episode or to the newest."""
        rows = np.arange(row, len(self.rows), self.o.n_envs)
        ends = np.flatnonzero([self.rows[i]["ended"] for i in rows])
        return rows[: ends[0] + 1] if len(ends) else rows

    def n_step_returns(self, rewards, terminated, later, trace):
        """For each n: its share in the λ-return, the n-step return, and the bootstrap's weight."""
        gamma = self.o.gamma
        for n in range(1, len(rewards) + 1):
            discount = gamma**n * (not terminated[n - 1])
            share = trace ** (n - 1) * (1 if n == len(rewards) else 1 - trace)
            yield share, rewards[:n] @ gamma ** np.arange(n) + discount * later[n - 1], discount
