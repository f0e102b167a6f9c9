"""An off-policy agent of your own: soft Q-learning on discrete actions (Haarnoja et al. 2017).

symgraph train soft_q:SoftQ CartPole-v1 --steps 30k
"""

import agents
import symgraph.tensor as T
from agents import parts
from symgraph.probabilities import Categorical


class SoftQ(agents.OffPolicyAgent):
    """Fits Q to r + γ (1 − d) α log Σ exp(Q′ / α), and acts by softmax(Q / α)."""

    class Config(agents.OffPolicyAgent.Config):
        learning_rate: agents.Float = 1e-3
        batch_size: int = 64
        buffer_size: int = 50_000
        tau: agents.Float = 0.02
        alpha: agents.Float = agents.option(0.1, "The temperature.", low=1e-6)

    def declare(self, g: agents.Declaration) -> None:
        actions, alpha = parts.Enumeration(g.action_space), g.option("alpha")
        critic = self.make_critic(g, outputs=actions.n)
        g["features"], g["q"] = critic.features, critic.q_values

        logits = parts.masked(T.where(g.warming_up, 0, g["q"] / alpha), actions.legal(g.mask))
        policy = Categorical(logits=logits)
        g.act(explore=actions.action(policy.sample()), exploit=actions.action(policy.mode()))

        g["value"] = alpha * T.logsumexp(logits, -1)
        g["td_target"] = self.td_target(g, g.next(g.target(g["value"])))
        g["q_taken"] = (g["q"] * T.one_hot(actions.index(g["action"]), actions.n)).sum(-1)
        g["td_error"] = g["td_target"] - g["q_taken"]
        g["q_loss"] = g.mean(g["td_error"] ** 2)
        g.minimize(g["q_loss"])
        g.watch("q_loss")
