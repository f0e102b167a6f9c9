"""DDPG: the deep deterministic policy gradient (Lillicrap et al. 2016)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from gymnasium import spaces

import symgraph.tensor as T
from agents import parts
from agents.runtime.config import OffPolicyConfig
from agents.runtime.declaration import Declaration
from agents.runtime.families import OffPolicyAgent
from agents.runtime.options import Float, option


class DDPG(OffPolicyAgent):
    """Fits Q(s, a) to r + γ (1 − d) Q′(s′, μ′(s′)), while the actor μ climbs Q."""

    @dataclass(frozen=True, kw_only=True)
    class Config(OffPolicyConfig):
        learning_rate: Float = 1e-3
        net_arch: tuple[int, ...] = (400, 300)
        noise: Literal["normal", "ou", "none"] = option(
            "normal", "Exploration noise: Gaussian, or Ornstein-Uhlenbeck."
        )
        noise_std: Float = option(
            0.1,
            "Its σ, for actions scaled to [-1, 1].",
            low=0,
            only_with={"noise": ("normal", "ou")},
        )
        ou_theta: Float = option(0.15, "Its pull toward 0.", low=0, only_with={"noise": "ou"})
        ou_dt: Float = option(0.01, "Its time step.", low=0, only_with={"noise": "ou"})
        critic_arch: tuple[int, ...] | None = option(
            None,
            "The critic's widths; by default net_arch.",
            low=1,
            high=2**15,
            only_with={"critic": None},
        )
        actor: Callable[..., Any] | None = option(
            None, "A function from observations to features, or an Actor subclass."
        )

    def declare(self, g: Declaration) -> None:
        self.require_actions(spaces.Box)
        mean = self.make_actor(g, stochastic=False).actions
        g.act(explore=self._explore(g, mean), exploit=mean)

        g["q"] = g["q_taken"] = q = self.make_critic(g["obs"], g["action"]).q_values
        q_of_policy = g.copy(q, {g["action"]: mean})
        g["q_target"] = g.target(q)
        g["next_q"] = g.next(q_of_policy)
        g["next_q_target"] = g.next(g.copy(g["q_target"], {g["action"]: g.target(mean)}))
        g["td_target"] = parts.td_target(
            g["reward"], g["next_q_target"], g["terminated"], g.option("gamma")
        )
        g["td_error"] = g.fixed(g["td_target"]) - q
        g["q_loss"] = g.mean(g["td_error"] ** 2)
        g["policy_loss"] = -g.mean(q_of_policy)

        g.minimize(g["q_loss"], name="critic")
        g.minimize(g["policy_loss"], name="actor", frozen=q)
        for name in ("q_loss", "policy_loss", "q_taken"):
            g.watch(name)

    def _explore(self, g: Declaration, mean: T.Tensor) -> T.Tensor:
        space, sigma = self.action_space, g.option("noise_std")
        unit = parts.to_unit(space, mean)
        if self.config.noise == "normal":
            unit += sigma * T.random.normal(T.shape(mean))
        elif self.config.noise == "ou":
            theta, dt = g.option("ou_theta"), g.option("ou_dt")
            unit += g.memory(
                "noise",
                space.shape,
                lambda x: parts.ornstein_uhlenbeck(x, sigma=sigma, theta=theta, dt=dt),
            )
        anywhere = T.random.uniform(T.shape(mean), minval=-1, maxval=1)
        return parts.rescale(space, T.where(g.warming_up, anywhere, T.clip(unit, -1, 1)))
