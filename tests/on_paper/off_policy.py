"""The algorithms that learn from replay.

`b` holds the drawn rows, and `ahead` those and the ones that follow them, a step at a time.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from on_paper import draws
from on_paper.networks import layers
from on_paper.run import Run, in_deviations


class Replayed(Run):
    """A subclass has `next_value(ahead)`, and `update(b)`, which returns the TD errors."""

    def __init__(self, *args):
        super().__init__(*args)
        self.priorities, self.largest, self.round_start = {}, 1.0, 0

    @property
    def round_steps(self):
        return self.o.train_freq

    @property
    def warming_up(self):
        return self.round_start < self.o.learning_starts

    def learn(self, new):
        o, self.round_start = self.o, len(self.rows)
        self.priorities |= dict.fromkeys(new, self.largest)
        if len(self.rows) <= o.learning_starts:
            return
        for _ in range(len(new) if o.gradient_steps < 0 else o.gradient_steps):
            rows, weight = self.draw()
            b = self.batch(rows)
            b.weight, b.target = weight, self.targets(rows)
            errors = self.update(b)
            ranks = (abs(errors) + o.prioritized_eps) ** o.prioritized_alpha
            self.priorities |= dict(zip(rows, ranks, strict=True))
            self.largest = max(self.largest, *ranks)

    def draw(self):
        """Rows and their weights. The buffer is a ring that the newest rows have written over."""
        o, weight = self.o, np.ones(self.o.batch_size)
        kept = range(len(self.rows))[-o.buffer_size :]
        ring = np.array(sorted(kept, key=lambda row: row % o.buffer_size))
        places = draws.integers(o.batch_size, len(ring))
        if o.prioritized:
            chances = np.array([self.priorities[row] for row in ring])
            places = draws.choice(chances[None] / chances.sum(), o.batch_size)
            weight = chances[places] ** -o.prioritized_beta
            weight /= weight.max()
        return ring[places], weight if o.sampler is None else o.sampler.reweigh(weight)

    def targets(self, rows):
        o, trace = self.o, 1 if self.o.td_lambda is None else self.o.td_lambda
        n = 8 if o.td_lambda is not None and o.n_steps == 1 else o.n_steps
        window = rows + o.n_envs * np.arange(n)[:, None]
        ahead = self.batch(np.minimum(window, len(self.rows) - 1).ravel())
        given = [x.reshape(n, -1) for x in (ahead.reward, ahead.terminated, self.next_value(ahead))]
        found = []
        for i, row in enumerate(rows):
            returns = self.n_step_returns(*(x[: len(self.episode(row)), i] for x in given), trace)
            found.append(sum(share * paid for share, paid, _ in returns))
        return np.array(found)

    def move_targets(self):
        for path in self.under("/target/"):
            self.w[path] += self.o.tau * (self.w[path.removeprefix("/target")] - self.w[path])


class DQN(Replayed):
    def q(self, seen, copy=""):
        q = self.head(f"{copy}/critic", self.n_choices, seen)
        if self.o.dueling:
            q = self.head(f"{copy}/value", 1, seen) + q - q.mean(1, keepdims=True)
        return q

    def act(self, seen):
        o, u = self.o, draws.uniform((self.o.n_envs,))
        ends = o.exploration_initial_eps, o.exploration_final_eps
        eps = 1 if self.warming_up else np.interp(self.progress, [0, o.exploration_fraction], ends)
        return np.where(u < eps, (u / eps * self.n_choices).astype(int), self.q(seen).argmax(1))

    def learn(self, new):
        for _ in np.flatnonzero((new + 1) % self.o.target_update_interval == 0):
            self.move_targets()
        super().learn(new)

    def next_value(self, ahead):
        later = self.q(ahead.later, "/target")
        best = (self.q(ahead.later) if self.o.double else later).argmax(1)
        return later[np.arange(len(best)), best]

    def update(self, b):
        def errors():
            return abs(b.target - self.q(b.seen)[np.arange(len(b.action)), b.action])

        def loss():
            error = errors()
            huber = np.where(error < 1, error**2 / 2, error - 0.5)
            return (b.weight * (huber if self.o.loss == "huber" else error**2)).mean()

        before = errors()
        self.descend("main", loss, ["/critic", "/value"])
        return before


class QActor(Replayed):
    """A subclass has `noisy(seen)`, its action once it has warmed up."""

    def act(self, seen):
        anything = draws.uniform((self.o.n_envs, self.n_means), -1, 1)
        noisy = self.noisy(seen)
        return anything if self.warming_up else noisy

    def qs(self, seen, action, copy=""):
        scopes = (f"{copy}/critic" + f"_{i + 1}" * (i > 0) for i in range(self.o.n_critics))
        return np.hstack([self.head(scope, 1, seen, action) for scope in scopes])

    def fit_critics(self, b):
        def errors():
            return b.target[:, None] - self.qs(b.seen, b.action)

        before = errors()[:, 0]
        self.descend("critic", lambda: (b.weight * (errors() ** 2).sum(1)).mean(), ["/critic"])
        return before


class DDPG(QActor):
    drift = 0  # each env's Ornstein-Uhlenbeck noise

    def mean(self, seen, copy=""):
        return np.tanh(self.head(f"{copy}/actor", self.n_means, seen))

    def noisy(self, seen):
        o, episodes = self.o, sum(row["ended"] for row in self.rows[: self.round_start])
        std = o.noise_std * (o.noise_decay or 1) ** (episodes // o.n_envs)
        noise = 0 if o.noise == "none" else std * draws.normal(self.n_means)
        if o.noise == "ou":
            going = np.array([[now["time"] > 0] for now in self.now])
            kept = going * self.drift * (1 - o.ou_theta * o.ou_dt)
            self.drift = noise = kept + noise * o.ou_dt**0.5
        return (self.mean(seen) + noise).clip(-1, 1)

    def target_action(self, seen):
        return self.mean(seen, "/target")

    def next_value(self, ahead):
        return self.qs(ahead.later, self.target_action(ahead.later), "/target").min(1)

    def update(self, b):
        def loss():
            return -(b.weight * self.qs(b.seen, self.mean(b.seen))[:, 0]).mean()

        errors = self.fit_critics(b)
        if self.counts["critic"] % self.o.policy_delay == 0:
            self.descend("actor", loss, ["/actor"])
            self.move_targets()
        return errors


class TD3(DDPG):
    def target_action(self, seen):
        reach = self.o.target_noise_clip
        noise = (self.o.target_policy_noise * draws.normal(self.n_means)).clip(-reach, reach)
        return (super().target_action(seen) + noise).clip(-1, 1)


class SAC(QActor):
    def __init__(self, *args):
        super().__init__(*args)
        if self.o.ent_coef == "auto":
            self.w["/log_alpha"] = np.array(np.log(self.o.ent_coef_init))

    def alpha(self):
        return np.exp(self.w["/log_alpha"]) if self.o.ent_coef == "auto" else self.o.ent_coef

    def log_std(self, features):
        return self.dense("/actor/log_std_head", features, self.n_means).clip(-20, 2)

    def noisy(self, seen):
        return self.explore(seen)

    def soft_value(self, seen, alpha, copy=""):
        policy = self.policy(seen)
        return self.qs(seen, policy.sample(), copy).min(1) + alpha * policy.entropy()

    def next_value(self, ahead):
        return self.soft_value(ahead.later, self.alpha(), "/target")

    def update(self, b):
        alpha, goal = self.alpha(), self.o.target_entropy
        if self.o.ent_coef == "auto":
            goal = -self.n_means if goal == "auto" else goal
            excess = (b.weight * (self.policy(b.seen).entropy() - goal)).mean()
            self.descend("temperature", lambda: self.w["/log_alpha"] * excess, ["/log_alpha"])
        errors = self.fit_critics(b)
        self.descend(
            "actor", lambda: -(b.weight * self.soft_value(b.seen, alpha)).mean(), ["/actor"]
        )
        self.move_targets()
        return errors


class DADS(SAC):
    """The draws are fixed, so each env keeps one skill."""

    def __init__(self, *args):
        super().__init__(*args)
        o, self.states, self.outcomes = self.o, [], []
        one_hot = np.eye(o.skill_size)[draws.integers(o.n_envs, o.skill_size)]
        anywhere = draws.uniform((o.n_envs, o.skill_size), -1, 1)
        self.skills = one_hot if o.discrete_skills else anywhere

    def see(self, b, name="obs"):
        seen = super().see(b, name)
        return seen._replace(inputs=[*seen.inputs, self.skills[getattr(b, "env", slice(None))]])

    def state_and_outcome(self, b):
        now = self.flat(b.obs)
        return now, self.flat(b.next_obs) - now * self.o.predict_change

    def learn(self, new):
        now, outcome = self.state_and_outcome(self.stacked([self.rows[i] for i in new]))
        self.states, self.outcomes = (
            np.array([*self.states, *now]),
            np.array([*self.outcomes, *outcome]),
        )
        super().learn(new)

    def log_q(self, b, skill):
        """Of each step of `b`, under its row of `skill`."""
        o, names = self.o, layers("/dynamics")
        now, outcome = map(in_deviations, self.state_and_outcome(b), (self.states, self.outcomes))
        x = np.hstack([now, np.broadcast_to(skill, (len(now), o.skill_size))])
        for width in o.dynamics_arch:
            x = np.maximum(self.dense(next(names), x, width), 0)
        means = self.dense(next(names), x, now.shape[1] * o.n_experts).reshape(
            len(x), o.n_experts, -1
        )
        experts = -((outcome[:, None] - means) ** 2 + np.log(2 * np.pi)).sum(2) / 2
        return logsumexp(experts, 1, b=softmax(self.dense(next(names), x, o.n_experts), 1))

    def reward(self, b):
        o, own = self.o, self.skills[b.env]
        others = draws.uniform((len(own), o.skill_samples - 1, o.skill_size), -1, 1)
        skills = np.eye(o.skill_size) if o.discrete_skills else [own, *others.swapaxes(0, 1)]
        return self.log_q(b, own) - np.log(np.exp([self.log_q(b, z) for z in skills]).mean(0))

    def update(self, b):
        def loss():
            return -(b.weight * self.log_q(b, self.skills[b.env])).mean()

        errors = super().update(b)
        self.descend("dynamics", loss, ["/dynamics"])
        return errors
