"""The networks that an agent's options describe."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import symgraph.tensor as T
from agents import parts
from agents.parts import ActionDistribution, Actor, Critic, Network
from agents.runtime.agent import Agent
from agents.runtime.declaration import Declaration
from agents.runtime.options import describe
from symgraph import nn

_READ_LATER = ("tau", "prioritized_")


class Networked(Agent):
    """What `declare` can call on any agent."""

    _bodies: tuple[bool, ...] = ()  # for each network, whether it is the user's function

    def inputs(self, g: Declaration) -> Any:
        """What the networks see: `g["obs"]`, unless a subclass adds to it."""
        return g["obs"]

    def make_actor(self, g: Declaration, *, stochastic: bool = True, **how: Any) -> Actor:
        """The Actor that the options describe. `how` goes to its constructor.

        This names `features` and its heads: `logits`, `mean` and `log_std`, as far as it has them.
        """
        config, (kind, network) = self.config, self._network(g, "actor", Actor, "actor")
        if stochastic and hasattr(config, "distribution"):
            how |= {"family": config.distribution, "log_std_init": g.option("log_std_init")}
            how |= {"spread": "features"} if config.use_sde else {}
        actor = kind(
            self.inputs(g),
            ActionDistribution if stochastic else None,
            space=g.action_space,
            network=network,
            mask=g.mask,
            **how,
        )
        learned = any(v.name == "log_std" for v in actor.params())
        self._needs(learned, "Box actions and a learned log_std", "log_std_init", "use_sde")
        default = isinstance(actor.actions, ActionDistribution) and "mean" in actor.outputs
        self._needs(default, "Box actions and the default heads", "distribution")
        self._needs("memory.actor" in g._memory, "networks that call self.network", "recurrent")
        for name, x in {"features": actor.features, **actor.outputs}.items():
            g[name] = x
        return actor

    def make_critic(
        self,
        g: Declaration,
        actions: Any = None,
        *,
        outputs: int | None = None,
        name: str = "critic",
    ) -> Critic:
        """The Critic that the options describe: V, Q of `actions`, or a row of `outputs` values."""
        kind, network = self._network(g, "critic", Critic, name)
        space = None if actions is None else self.action_space
        return kind(self.inputs(g), actions, name, space=space, outputs=outputs, network=network)

    def explore(self, g: Declaration, actor: Actor) -> Any:
        """A stochastic actor's action while learning: a draw, with `use_sde` a lasting one."""
        config = self.config
        if not getattr(config, "use_sde", False):
            return actor.actions.sample()
        (rows, features), means = T.shape(actor.features), g["mean"].shape[1]
        width, steps = actor.features.shape[1] * means, config.sde_sample_freq
        steps = steps if steps > 0 else getattr(config, "train_freq", config.n_steps)
        draws = g.memory(
            "noise", (1 + width,), lambda x: parts.held(x, T.random.normal((rows, width)), steps)
        )
        return actor.actions.sample(actor.noise(draws[:, 1:].reshape(rows, features, means)))

    def _warn_of_idle_options(self, g: Declaration) -> None:
        """Only a warning, because a preset or a checkpoint may have brought them."""
        idle = [x for x in g._settings if x not in g._asked and not x.startswith(_READ_LATER)]
        if self._bodies and all(self._bodies):
            idle += ["net_arch", "leaf_arch", "activation"]
        for name, about in describe(type(self.config)).items():
            if name in idle and getattr(self.config, name) != about.default:
                warnings.warn(
                    f"{name} has no effect: nothing in this agent reads it.", stacklevel=5
                )

    def _needs(self, met: bool, what: str, *names: str) -> None:
        """Refuse options that were set where they would have no effect."""
        options = describe(type(self.config))
        for name in names:
            if not met and name in options and getattr(self.config, name) != options[name].default:
                raise ValueError(f"{name} has an effect only with {what}.")

    def _network(
        self, g: Declaration, role: str, base: Any, name: str
    ) -> tuple[Callable[..., Any], Network]:
        config, given = self.config, getattr(self.config, role, None)
        subclass = isinstance(given, type) and issubclass(given, Actor | Critic)
        if subclass and not issubclass(given, base):  # type: ignore[arg-type]
            raise ValueError(f"{role}= takes a function or a subclass of {base.__name__}.")
        self._bodies += (given is not None and not subclass,)
        widths, cell = getattr(config, f"{role}_arch", None), getattr(config, "recurrent", None)
        return given if subclass else base, Network(  # type: ignore[return-value]
            net_arch=config.net_arch if widths is None else widths,
            leaf_arch=config.leaf_arch,
            activation=config.activation,
            ortho_init=config.ortho_init,
            body=None if subclass else given,
            last=cell and functools.partial(_recur, g, name, cell, config.recurrent_size),
        )


def _recur(g: Declaration, name: str, kind: str, units: int, x: T.Tensor) -> T.Tensor:
    cell, vectors = (nn.layers.LSTMCell, 2) if kind == "lstm" else (nn.layers.GRUCell, 1)
    return g.memory(name, (vectors * units,), lambda state: cell(x, state))[:, :units]
