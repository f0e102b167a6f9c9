"""What A2C and PPO share: a policy, a value function, and generalised advantage estimates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from agents import parts
from agents.runtime.config import OnPolicyConfig
from agents.runtime.declaration import Declaration
from agents.runtime.families import OnPolicyAgent
from agents.runtime.options import Float, option
from symgraph import nn


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(OnPolicyConfig):
    """The options of on-policy agents with a value function."""

    gae_lambda: Float = option(0.95, "GAE's λ: 0 is one step, 1 the full return.", low=0, high=1)
    vf_coef: Float = option(0.5, "The weight of the value loss.", low=0)
    normalize_advantage: bool = option(True, "Standardise the advantages of each minibatch.")
    share_trunk: bool = option(
        False,
        "Put the value head on the actor's features.",
        only_with={"critic": None, "critic_arch": None},
    )
    critic_arch: tuple[int, ...] | None = option(
        None,
        "The critic's widths; by default net_arch.",
        low=1,
        high=2**15,
        only_with={"critic": None},
    )
    critic: Callable[..., Any] | None = option(
        None, "A function from observations to features, or a Critic subclass."
    )


class ActorCriticAgent(OnPolicyAgent):
    """An on-policy agent whose `declare` leaves only the losses to its subclass.

    It says how to act, and names `features`, the heads, `log_prob`, `entropy`, `value`,
    `returns` and `advantage`.
    """

    Config: ClassVar[type[ActorCriticConfig]] = ActorCriticConfig

    def declare(self, g: Declaration) -> None:
        actor = self.make_actor(g)
        policy = actor.actions
        g.act(explore=policy.sample(), exploit=policy.mode())
        g["log_prob"], g["entropy"] = policy.log_prob(g["action"]), policy.entropy()
        if self.config.share_trunk:
            head = parts.Network(net_arch=(), ortho_init=self.config.ortho_init)
            g["value"] = parts.Critic(actor.features, network=head).q_values
        else:
            g["value"] = self.make_critic(g["obs"]).q_values

        rows = g["reward"], g["value"], g.next(g["value"]), g["terminated"], g["truncated"]
        gae = g.over_time(
            parts.gae, *rows, gamma=g.option("gamma"), gae_lambda=g.option("gae_lambda")
        )
        g["old_value"] = g.fixed(g["value"])
        g["returns"] = g.fixed(gae + g["value"])
        advantage = g["returns"] - g["old_value"]
        g["advantage"] = (
            parts.standardize(advantage, g.weight > 0)
            if self.config.normalize_advantage
            else advantage
        )
        g.watch("entropy")
        if not self.whole_episodes:
            g.watch(
                "explained_variance",
                g.fixed(nn.losses.explained_variance(g["returns"], g["value"])),
            )
