"""The algorithms that learn from each rollout once.

`b` holds all transitions so far, and `rows` are those that an update learns from.
"""

import numpy as np
from scipy.special import log_softmax

from on_paper import draws
from on_paper.networks import Seen
from on_paper.run import Run


def softplus(x):
    return np.logaddexp(0, x)


def standardized(x):
    return (x - x.mean()) / x.std(ddof=1) if len(x) > 1 else x


class REINFORCE(Run):
    @property
    def round_steps(self):
        return self.o.n_steps

    def act(self, seen):
        return self.explore(seen)

    def whole_episodes(self, new):
        """The rows of the episodes that ended among the `new` ones."""
        last = [self.episode(row)[-1] for row in range(len(self.rows))]
        return np.flatnonzero([self.rows[i]["ended"] and i in new for i in last])

    def part(self, b, rows, length=None):
        """A minibatch. Memory runs along its episodes, but for a cut at every `length` steps."""
        m = type(b)(**{name: x[rows] for name, x in vars(b).items() if isinstance(x, np.ndarray)})
        n, place = self.o.n_envs, {row: i for i, row in enumerate(rows)}
        joined = (m.time > 0) & (rows // n % (length or len(self.rows)) > 0)
        follows = np.where(joined, [place.get(row - n, -1) for row in rows], -1)
        memory = {scope: x[rows] for scope, x in b.seen.memory.items()}
        m.seen = Seen([x[rows] for x in b.seen.inputs], memory, follows)
        m.next_action = b.action[np.minimum(rows + n, len(self.rows) - 1)]
        m.goes_on = ~m.ended & (rows + n < len(self.rows))
        return m

    def added_loss(self, m):
        if self.o.next_action_coef is None:
            return 0
        x = np.hstack([self.features("/actor", m.seen), np.eye(self.n_choices)[m.action]])
        x = np.tanh(self.dense("/next_action/Dense", x, 64))
        log_p = log_softmax(self.dense("/next_action/Dense_1", x, self.n_choices), 1)
        return -self.o.next_action_coef * log_p[m.goes_on, m.next_action[m.goes_on]].mean()

    def actor_loss(self, m):
        policy = self.policy(m.seen)
        entropy = self.o.ent_coef * policy.entropy().mean()
        return self.policy_loss(m, policy.log_prob(m.action)) - entropy

    def policy_loss(self, m, log_prob):
        return -(log_prob * m.advantage).mean()

    def learn(self, new):
        if not len(rows := self.whole_episodes(new)):
            return
        b = self.batch(range(len(self.rows)))
        m, paid = self.part(b, rows), [b.reward[self.episode(row)] for row in rows]
        returns = np.array([x @ self.o.gamma ** np.arange(len(x)) for x in paid])
        m.advantage = standardized(returns) if self.o.normalize_returns else returns
        scopes = ["/actor", "/next_action"]
        self.descend("main", lambda: self.actor_loss(m) + self.added_loss(m), scopes)


class A2C(REINFORCE):
    def critic_features(self, seen):
        return self.features("/actor" if self.o.share_trunk else "/critic", seen)

    def value(self, seen):
        return self.dense("/critic/head", self.critic_features(seen), 1)[:, 0]

    def over_n_steps(self, b, f):
        """For each row, GAE's mixture of `f(row, n-step return, its last row, its discount)`."""
        later, found = self.value(b.later), np.zeros(len(self.rows))
        for row in range(len(self.rows)):
            rows = self.episode(row)
            given = b.reward[rows], b.terminated[rows], later[rows], self.o.gae_lambda
            for last, (share, paid, discount) in zip(
                rows, self.n_step_returns(*given), strict=True
            ):
                found[row] += share * f(row, paid, last, discount)
        return found

    def fixed(self):
        """All rows, with what is computed before the update."""
        b = self.batch(range(len(self.rows)))
        if self.o.recurrent and getattr(self.o, "whole_episodes", False):
            # Older weights made some of the stored memory.
            along = REINFORCE.part(self, b, np.arange(len(self.rows))).seen
            after = self.next_memory(along)
            going = along.follows[:, None] >= 0
            b.seen = b.seen._replace(memory={k: going * x[along.follows] for k, x in after.items()})
            b.later = b.later._replace(memory=after)
        b.old_value = b.baseline = self.value(b.seen)
        b.returns = self.over_n_steps(b, lambda row, paid, last, discount: paid)
        b.old_log_prob = self.policy(b.seen).log_prob(b.action)
        return b

    def part(self, b, rows, length=None):
        m = super().part(b, rows, length)
        advantage = m.returns - m.baseline
        m.advantage = standardized(advantage) if self.o.normalize_advantage else advantage
        return m

    def value_loss(self, m, value, returns):
        return ((returns - value) ** 2).mean()

    def critic_loss(self, m):
        o, value = self.o, self.value(m.seen)
        variance = (o.avec_coef or 0) * (m.returns - value).var()
        return o.vf_coef * self.value_loss(m, value, m.returns) + variance

    def rule(self):
        if not self.o.use_rms_prop:
            return "adam", 1e-5
        return "debiased rmsprop" if self.o.recurrent else "rmsprop", self.o.rms_prop_eps

    def update(self, m):
        def descend(name, losses, scopes):
            self.descend(name, lambda: sum(f(m) for f in losses), scopes, self.rule())

        o, rates = self.o, (self.o.actor_learning_rate, self.o.critic_learning_rate)
        actor = ["/actor", "/discriminator", "/next_action"]
        if o.separate_optimizers or o.critic_steps > 1 or rates != (None, None):
            descend("actor", [self.actor_loss, self.added_loss], actor)
            for _ in range(o.critic_steps):
                scopes = ["/critic", *self.trunk()]
                descend("critic", [self.critic_loss, *[self.added_loss] * o.share_trunk], scopes)
        else:
            losses = [self.actor_loss, self.critic_loss, self.added_loss]
            descend("main", losses, [*actor, "/critic"])

    def trunk(self):
        """The actor's weights that the value reads."""
        own = self.under("/actor/head", "/actor/log_std")
        return [path for path in self.under("/actor") if self.o.share_trunk and path not in own]

    def learn(self, new):
        if len(rows := self.whole_episodes(new) if self.o.whole_episodes else new):
            m = self.part(self.fixed(), rows)
            for _ in range(self.o.n_epochs):
                self.update(m)


class MomentA2C(A2C):
    def variance(self, seen):
        head = self.dense("/moment/Dense", self.critic_features(seen), 1)
        return (head + self.w["/variance_gain"] * self.head("/variance", 1, seen))[:, 0]

    def fixed(self):
        b = super().fixed()
        later = self.variance(b.later)

        def spread(row, paid, last, discount):
            return (paid - b.old_value[row]) ** 2 + discount**2 * later[last]

        b.spread = self.over_n_steps(b, spread)
        b.baseline = b.old_value + np.sqrt(self.variance(b.seen).clip(0)) * draws.normal(())
        return b

    def update(self, m):
        def loss():
            return ((m.spread - self.variance(m.seen)) ** 2).mean()

        super().update(m)
        self.descend("moment", loss, ["/moment", "/variance"])


class PPO(A2C):
    def policy_loss(self, m, log_prob):
        ratio, reach = np.exp(log_prob - m.old_log_prob), self.o.clip_range
        clipped = ratio.clip(1 - reach, 1 + reach)
        return -np.minimum(ratio * m.advantage, clipped * m.advantage).mean()

    def value_loss(self, m, value, returns):
        reach = self.o.clip_range_vf
        near = value if reach is None else value.clip(m.old_value - reach, m.old_value + reach)
        return np.maximum((returns - value) ** 2, (returns - near) ** 2).mean()

    def rule(self):
        return "adam", 1e-5

    def minibatches(self, b, new):
        """Of single rows, or with a cell of the longest sequences that fit and divide a rollout."""
        o = self.o
        if o.batch_size >= len(new):
            return [self.part(b, new)]
        fitting = range(1, o.batch_size + 1 if o.recurrent else 2)
        length = max(n for n in fitting if o.n_steps % n == 0)
        sequences = new.reshape(-1, length, o.n_envs).transpose(0, 2, 1).reshape(-1, length)
        sequences, size = sequences[draws.order(len(sequences))], o.batch_size // length
        parts = np.split(sequences, range(size, len(sequences), size))
        return [self.part(b, rows.T.ravel(), length) for rows in parts]

    def learn(self, new):
        b, limit = self.fixed(), self.o.target_kl
        for m in self.minibatches(b, new) * self.o.n_epochs:
            log_ratio = self.policy(m.seen).log_prob(m.action) - m.old_log_prob
            if limit is not None and (np.expm1(log_ratio) - log_ratio).mean() > 1.5 * limit:
                break
            self.update(m)
        self.finish(self.part(b, new))

    def finish(self, m):
        """What follows the minibatches, on the whole rollout."""


class AVECPPO(PPO):
    def value(self, seen):
        return super().value(seen) + self.w["/value_offset"]

    def value_loss(self, m, value, returns):
        return super().value_loss(m, value, returns - (returns - value).mean())

    def finish(self, m):
        self.w["/value_offset"] += (m.returns - self.value(m.seen)).mean()


class AdversarialImitation(PPO):
    def logit(self, seen):
        return self.dense("/discriminator/Dense", self.features("/actor", seen), 1)[:, 0]

    def reward(self, b):
        return softplus(self.logit(b.later))

    def fixed(self):
        b = super().fixed()
        if self.o.signal == "logit_change":
            change, reach = self.logit(b.later) - self.logit(b.seen), self.o.advantage_clip
            b.returns, b.baseline = change.clip(-reach, reach) * ~b.ended, 0 * change
        return b

    def policy_loss(self, m, log_prob):
        return self.o.policy_coef * super().policy_loss(m, log_prob)

    def value_loss(self, m, value, returns):
        return super().value_loss(m, value, returns) if self.o.signal == "gail" else 0

    def added_loss(self, m):
        o = self.o
        shown = o.demonstrations["obs"][: o.demonstration_steps]  # one episode
        rows = draws.integers(len(m.action), len(shown))[:, None] + np.arange(1 - o.frame_stack, 1)
        expert = self.logit(Seen([self.flat(shown[rows] * (rows >= 0)[:, :, None])]))
        loss = softplus(self.logit(m.seen)).mean() + softplus(-expert).mean()
        return o.discriminator_coef * loss + super().added_loss(m)


class TRPO(PPO):
    def policy_loss(self, m, log_prob):
        return -(np.exp(log_prob - m.old_log_prob) * m.advantage).mean()

    value_loss = A2C.value_loss

    def learn(self, new):
        b = self.fixed()
        for m in self.minibatches(b, new) * self.o.n_critic_updates:
            self.update(m)
        self.finish(self.part(b, new))

    def update(self, m):
        scopes = ["/critic", "/next_action"]
        self.descend("critic", lambda: self.critic_loss(m) + self.added_loss(m), scopes)

    def finish(self, m):
        def loss():
            return self.actor_loss(m) + self.added_loss(m)

        o, paths, old, before = self.o, self.under("/actor"), self.policy(m.seen), loss()
        jacobian = self.slopes(lambda: self.policy(m.seen).parameters, paths)
        fisher = np.einsum("ira,jra,ra->ij", jacobian, jacobian, old.curvature) / len(m.action)
        fisher += o.cg_damping * np.eye(len(fisher))
        slope = -self.slopes(loss, paths)
        # k steps of conjugate gradients give the best x among the sums of g, Fg, … and Fᵏ⁻¹g.
        powers = [np.linalg.matrix_power(fisher, k) @ slope for k in range(o.cg_max_steps)]
        basis = np.linalg.qr(np.transpose(powers))[0]
        x = basis @ np.linalg.solve(basis.T @ fisher @ basis, basis.T @ slope)
        longest = x * np.sqrt(2 * o.target_kl / (x @ fisher @ x))
        for k in range(o.line_search_max_iter):
            self.move(paths, step := longest * o.line_search_shrinking_factor**k)
            if old.kl(self.policy(m.seen)).mean() <= o.target_kl and loss() < before:
                break
            self.move(paths, -step)
