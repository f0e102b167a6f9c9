"""A2C: the synchronous advantage actor-critic (Mnih et al. 2016)."""

from dataclasses import dataclass
from typing import Any

from agents.runtime.actor_critic import ActorCriticAgent, ActorCriticConfig
from agents.runtime.declaration import Declaration
from agents.runtime.options import Float, option
from symgraph.nn import optimizers

_SEPARATE = {"separate_optimizers": True}


class A2C(ActorCriticAgent):
    """Minimises −mean(log π · A) + c · mean(G − V)² − β H, with one update per rollout."""

    @dataclass(frozen=True, kw_only=True)
    class Config(ActorCriticConfig):
        learning_rate: Float = 7e-4
        n_steps: int = 5
        gae_lambda: Float = 1.0
        normalize_advantage: bool = False
        whole_episodes: bool = option(False, "Wait for each episode's end: Monte Carlo returns.")
        use_rms_prop: bool = option(True, "RMSProp; else Adam.")
        rms_prop_eps: Float = option(1e-5, "RMSProp's ε.", low=0, only_with={"use_rms_prop": True})
        separate_optimizers: bool = option(
            False, "One optimizer for each network.", only_with={"share_trunk": False}
        )
        critic_steps: int = option(
            1, "The critic's steps in one update.", low=1, high=2**20, only_with=_SEPARATE
        )
        critic_learning_rate: Float | None = option(
            None, "By default learning_rate.", low=0, only_with=_SEPARATE
        )

    def declare(self, g: Declaration) -> None:
        super().declare(g)
        g["policy_loss"] = -g.mean(g["log_prob"] * g["advantage"])
        g["value_loss"] = g.mean((g["returns"] - g["value"]) ** 2)
        g.watch("policy_loss")
        g.watch("value_loss")

        actor_loss = g["policy_loss"] - g.option("ent_coef") * g.mean(g["entropy"])
        critic_loss = g.option("vf_coef") * g["value_loss"]
        how: dict[str, Any] = {"optimizer": optimizers.Adam, "epsilon": 1e-5}
        if self.config.use_rms_prop:
            how = {
                "optimizer": optimizers.RMSProp,
                "decay": 0.99,
                "epsilon": g.option("rms_prop_eps"),
            }
        if not self.config.separate_optimizers:
            g.minimize(actor_loss + critic_loss, **how)
            return
        g.minimize(actor_loss, name="actor", **how)
        if self.config.critic_learning_rate is not None:
            how["learning_rate"] = g.option("critic_learning_rate")
        g.minimize(critic_loss, name="critic", steps=self.config.critic_steps, **how)
