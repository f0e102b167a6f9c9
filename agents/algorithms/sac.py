"""SAC: the soft actor-critic, with a learned temperature (Haarnoja et al. 2018)."""

from dataclasses import dataclass
from typing import Any, Literal

import symgraph.tensor as T
from agents import Declaration, Float, PolicyConfig, QActorAgent, option, parts

_LEARNED = {"ent_coef": "auto"}


class SAC(QActorAgent):
    """Fits Q to r + γ (1 − d) (min Q′ − α log π), while the actor climbs min Q − α log π."""

    @dataclass(frozen=True, kw_only=True)
    class Config(QActorAgent.Config, PolicyConfig):
        net_arch: tuple[int, ...] = (256, 256)
        distribution: Literal["squashed", "beta"] | Any = "squashed"
        log_std_init: float = -3.0
        ent_coef: Float | Literal["auto"] = option("auto", "α; auto learns it.", low=0)
        ent_coef_init: float = option(
            1.0, "Where a learned α starts.", low=1e-12, schedule=False, only_with=_LEARNED
        )
        target_entropy: Float | Literal["auto"] = option(
            "auto",
            "auto is −1 for each Box element, and half of log n for each discrete one.",
            only_with=_LEARNED,
        )
        temperature_learning_rate: Float | None = option(
            None, "By default learning_rate.", low=0, only_with=_LEARNED
        )

    config: Config

    def declare(self, g: Declaration) -> None:
        super().declare(g)
        actions, actor = parts.Relaxation(g.action_space), self.make_actor(g, spread="head")
        policy = actor.actions
        if not isinstance(policy, parts.ActionDistribution):
            raise ValueError("SAC's actor must give the logits and means, or (mean, variance).")
        anything = actions.uniform(T.shape(g["features"])[0], g.mask)
        explore = T.where(g.warming_up, anything, actions.encode(self.explore(g, actor)))
        g.act(explore=actions.decode(explore), exploit=policy.mode())
        g["cloning_loss"] = -g.mean(policy.log_prob(g["action"]))

        action, g["log_prob"] = policy.relaxed()
        g["entropy"] = -g["log_prob"]
        g["alpha"] = T.copy(g.option("ent_coef")) if self._held else self._temperature(g)

        later, later_log_prob = policy.relaxed()
        g["next_q"] = g.next(self.q_of(g, "min_q", later))
        g["next_q_target"] = g.next(self.q_of(g, "min_q_target", later))
        self.fit_critics(g, g["next_q_target"] - g["alpha"] * g.next(later_log_prob))

        g["policy_loss"] = -g.mean(self.q_of(g, "min_q", action) + g["alpha"] * g["entropy"])
        g.minimize(g["policy_loss"], name="actor", frozen=g["min_q"])
        for name in ("policy_loss", "entropy", "alpha"):
            g.watch(name)

    @property
    def _held(self) -> bool:
        return self.config.ent_coef != "auto"

    def _temperature(self, g: Declaration) -> T.Tensor:
        target, actions = g.option("target_entropy"), parts.Relaxation(g.action_space)
        if target is None:
            target = 0.5 * actions.log_choices(g.mask) - int(actions.continuous.sum())
        log_alpha = T.Variable(T.log(g.option("ent_coef_init")), "log_alpha")
        g["temperature_loss"] = log_alpha * T.stop_gradient(g.mean(g["entropy"] - target))
        g.minimize(g["temperature_loss"], name="temperature")
        return g.fixed(T.exp(log_alpha))
