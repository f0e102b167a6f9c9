"""An on-policy agent of your own: advantage-weighted regression (Peng et al. 2019).

symgraph train awr:AWR CartPole-v1 --n-envs 8
"""

import agents
import symgraph.tensor as T
from agents import parts


class AWR(agents.OnPolicyAgent):
    """Imitates its own actions, each weighted by exp(A / β)."""

    class Config(agents.OnPolicyAgent.Config):
        learning_rate: agents.Float = 1e-3
        batch_size: int = agents.option(256, "Transitions in a minibatch.", low=1)
        n_epochs: int = agents.option(8, "Passes over each rollout.", low=1)
        beta: agents.Float = agents.option(1.0, "The temperature of the weights.", low=1e-6)

    def declare(self, g: agents.Declaration) -> None:
        actor = self.make_actor(g)
        g.act(explore=self.explore(g, actor), exploit=actor.actions.mode())
        g["log_prob"] = actor.actions.log_prob(g["action"])
        g["value"] = value = self.make_critic(g).q_values

        rows = g["reward"], value, g.next(value), g["terminated"], g["truncated"]
        gae = g.over_time(parts.gae, *rows, gamma=g.option("gamma"), gae_lambda=0.95)
        g["returns"], g["advantage"] = g.fixed(gae + value), g.fixed(parts.standardize(gae))

        weight = T.minimum(T.exp(g["advantage"] / g.option("beta")), 20)
        bonus = g.option("ent_coef") * actor.actions.entropy()
        g["policy_loss"] = -g.mean(weight * g["log_prob"] + bonus)
        g["value_loss"] = g.mean((g["returns"] - value) ** 2)
        g.minimize(g["policy_loss"], name="actor")
        g.minimize(g["value_loss"], name="critic")
        g.watch("value_loss")
