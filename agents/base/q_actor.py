"""What DDPG, TD3 and SAC share: critics of actions, and an actor that climbs them."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import symgraph as sg
import symgraph.tensor as T
from agents import parts
from agents.base.off_policy import OffPolicyAgent
from agents.declare.declaration import Declaration, spec_of
from agents.options.config import OffPolicyConfig
from agents.options.option import Float, option


@dataclass(frozen=True, kw_only=True)
class QActorConfig(OffPolicyConfig):
    """The options of off-policy agents with an actor."""

    n_critics: int = option(2, "Critics, of which the lowest is bootstrapped.", low=1, high=64)
    actor_learning_rate: Float | None = option(None, "By default learning_rate.", low=0)
    critic_learning_rate: Float | None = option(None, "By default learning_rate.", low=0)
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


class QActorAgent(OffPolicyAgent):
    """An off-policy agent whose `declare` makes the critics, and leaves the rest to its subclass.

    It names `encoded_action` (see `parts.Relaxation`); `q`, `q_taken` and `q_target`, of the first
    critic; `q_2` and so on; and the lowest of all, `min_q` and `min_q_target`. The options
    `layer_norm` and `dropout_rate` are for its critics alone.
    """

    Config: TypeAlias = QActorConfig
    config: Config
    search_space: ClassVar[Mapping[str, Any]] = {
        **OffPolicyAgent.search_space,
        "tau": (0.002, 0.08),
    }
    _regularised = ("critic",)

    def declare(self, g: Declaration) -> None:
        if any(
            leaf.is_box and not leaf.space.is_bounded() for leaf in spec_of(g).fields.actions.leaves
        ):
            raise ValueError(
                f"{type(self).__name__} needs bounded actions, and {spec_of(g).source.name} "
                f"has {g.action_space}. Use PPO, A2C, TRPO or REINFORCE."
            )
        g["encoded_action"] = action = parts.Relaxation(g.action_space).encode(g["action"])
        for name in self.critic_nodes:
            g[name] = self.critic_value(g, action, name.replace("q", "critic"))
        g["q_taken"], g["q_target"] = g["q"], self.critic_target(g, g["q"])
        others = [g[name] for name in self.critic_nodes[1:]]
        g["min_q"] = functools.reduce(T.minimum, others, g["q"])
        targets = [self.critic_target(g, q) for q in others]
        g["min_q_target"] = functools.reduce(T.minimum, targets, g["q_target"])

    @property
    def critic_nodes(self) -> list[str]:
        """The names of the critics' values: `q`, `q_2` and so on."""
        return ["q", *(f"q_{i + 1}" for i in range(1, self.config.n_critics))]

    def critic_value(self, g: Declaration, action: T.Tensor, name: str) -> T.Tensor:
        """Q of an encoded action, from a new critic in the scope `name`."""
        return self.make_critic(g, action, name=name).q_values

    def critic_target(self, g: Declaration, q: T.Tensor) -> T.Tensor:
        """`g.target(q)`, in which the dropout of `dropout_rate` stays on (Hiraoka et al. 2022)."""
        if self.config.inherited("dropout_rate") is not None and g.deterministic in sg.ancestors(q):
            q = g.copy(q, {g.deterministic: T.array(False)})
        return g.target(q)

    def q_of(self, g: Declaration, name: str, action: T.Tensor) -> T.Tensor:
        """The named value, of another encoded action than the one taken."""
        return g.copy(g[name], {g["encoded_action"]: action})

    def fit_critics(self, g: Declaration, next_value: T.Tensor) -> None:
        """Name `td_target`, `td_error` and `q_loss`, which is summed over critics; minimise it."""
        g["td_target"] = self.td_target(g, next_value)
        errors = [g.fixed(g["td_target"]) - g[name] for name in self.critic_nodes]
        g["td_error"] = errors[0]
        g["q_loss"] = g.mean(functools.reduce(T.add, [x**2 for x in errors]))
        g.minimize(g["q_loss"], name="critic")
        g.watch("q_loss")
        g.watch("q_taken")
