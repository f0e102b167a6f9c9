"""REINFORCE (Williams 1992): the policy gradient with the returns of whole episodes."""

from dataclasses import dataclass

import symgraph.tensor as T
from agents import Declaration, Float, OnPolicyAgent, option, parts


class REINFORCE(OnPolicyAgent):
    """Minimises −mean(log π · G) − β H. Every `n_steps`, it learns from the episodes that ended."""

    @dataclass(frozen=True, kw_only=True)
    class Config(OnPolicyAgent.Config):
        learning_rate: Float = 1e-3
        max_grad_norm: Float | None = None
        normalize_returns: bool = option(False, "Standardise the returns of each update.")

    config: Config
    whole_episodes = True

    def declare(self, g: Declaration) -> None:
        actor = self.make_actor(g)
        policy = actor.actions
        g.act(explore=self.explore(g, actor), exploit=policy.mode())
        g["log_prob"], g["entropy"] = policy.log_prob(g["action"]), policy.entropy()

        discount = T.where(g["terminated"] | g["truncated"], 0, g.option("gamma"))
        g["returns"] = g.fixed(g.over_time(parts.discounted_sum, g["reward"], discount))
        if self.config.normalize_returns:
            g["advantage"] = parts.standardize(g["returns"], g.weight > 0)
        else:
            g["advantage"] = T.copy(g["returns"])

        g["policy_loss"] = -g.mean(g["log_prob"] * g["advantage"])
        g["entropy_loss"] = -g.mean(g["entropy"])
        g.minimize(g["policy_loss"] + g.option("ent_coef") * g["entropy_loss"])
        g.watch("policy_loss")
        g.watch("entropy")
