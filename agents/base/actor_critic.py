"""What A2C, PPO and TRPO share: a policy, a value function, and advantage estimates."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import symgraph.tensor as T
from agents import parts
from agents.base.on_policy import OnPolicyAgent
from agents.declare.declaration import Declaration
from agents.options.config import OnPolicyConfig
from agents.options.option import Float, option
from symgraph import nn


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(OnPolicyConfig):
    """The options of on-policy agents with a value function."""

    gae_lambda: Float = option(0.95, "GAE's λ: 0 is one step, 1 the full return.", low=0, high=1)
    vf_coef: Float = option(0.5, "The weight of the value loss.", low=0)
    avec_coef: Float | None = option(None, "The weight of the residuals' variance.", low=0)
    separate_optimizers: bool = option(
        False, "One optimizer for each network. The next three options imply it."
    )
    actor_learning_rate: Float | None = option(None, "By default learning_rate.", low=0)
    critic_learning_rate: Float | None = option(None, "By default learning_rate.", low=0)
    critic_steps: int = option(1, "The critic's steps in one update.", low=1, high=2**20)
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

    It says how to act, and names `features`, the heads, `log_prob`, `entropy`, `kl`, `value`,
    `critic_features`, `old_value`, `returns`, `baseline` and `advantage`.
    """

    Config: TypeAlias = ActorCriticConfig
    config: Config
    search_space: ClassVar[Mapping[str, Any]] = {
        **OnPolicyAgent.search_space,
        "gae_lambda": [0.8, 0.9, 0.95, 0.98, 1.0],
    }

    def declare(self, g: Declaration) -> None:
        actor = self.make_actor(g)
        policy = actor.actions
        g.act(explore=self.explore(g, actor), exploit=policy.mode())
        g["log_prob"], g["entropy"] = policy.log_prob(g["action"]), policy.entropy()
        with contextlib.suppress(NotImplementedError):  # a user's distribution may have none
            g["kl"] = policy.map(g.fixed).kl(policy)
        if self.config.share_trunk:
            head = parts.Network(net_arch=(), ortho_init=self.config.ortho_init)
            critic = parts.Critic(actor.features, network=head)
        else:
            critic = self.make_critic(g)
        g["critic_features"], g["value"] = critic.features, critic.q_values

        rows = g["reward"], g["value"], g.next(g["value"]), g["terminated"], g["truncated"]
        gae = g.over_time(
            parts.gae, *rows, gamma=g.option("gamma"), gae_lambda=g.option("gae_lambda")
        )
        g["old_value"] = g.fixed(g["value"])
        g["returns"] = g.fixed(gae + g["value"])
        g["baseline"] = T.copy(g["old_value"])
        advantage = g["returns"] - g["baseline"]
        g["advantage"] = (
            parts.standardize(advantage, g.weight > 0)
            if self.config.normalize_advantage
            else advantage
        )
        g.watch("entropy")
        if not self.whole_episodes:
            returns, value = g["returns"], g["value"]
            if g.present is not None:  # at the means, absent rows add to neither variance
                returns, value = (T.where(g.present, x, g.mean(x)) for x in (returns, value))
            explained = nn.losses.explained_variance(returns, value)
            g.watch("explained_variance", g.fixed(explained))

    def weighted_losses(self, g: Declaration) -> tuple[T.Tensor, T.Tensor]:
        """The actor's and the critic's loss, from `policy_loss`, `value_loss` and the options."""
        g["entropy_loss"] = -g.mean(g["entropy"])
        critic_loss = g.option("vf_coef") * g["value_loss"]
        if g.option("avec_coef") is not None:
            residual = g["returns"] - g["value"]
            g["avec_loss"] = g.mean((residual - g.mean(residual)) ** 2)
            critic_loss += g.option("avec_coef") * g["avec_loss"]
        g.watch("policy_loss")
        g.watch("value_loss")
        return g["policy_loss"] + g.option("ent_coef") * g["entropy_loss"], critic_loss

    def minimize_losses(self, g: Declaration, optimizer: Any) -> None:
        """Minimise `weighted_losses`, with one optimizer or with two, as the options say."""
        config, (actor_loss, critic_loss) = self.config, self.weighted_losses(g)
        own_rates = config.actor_learning_rate, config.critic_learning_rate
        if config.separate_optimizers or config.critic_steps > 1 or own_rates != (None, None):
            g.minimize(actor_loss, name="actor", optimizer=optimizer)
            g.minimize(critic_loss, name="critic", optimizer=optimizer, steps=config.critic_steps)
        else:
            g.minimize(actor_loss + critic_loss, optimizer=optimizer)
