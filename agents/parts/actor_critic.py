"""Actors and critics: networks with their heads. They work with or without an agent."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

import symgraph as sg
import symgraph.tensor as T
from agents.parts.actions import Relaxation, masked
from agents.parts.distribution import ActionDistribution, Families
from agents.parts.networks import Network
from agents.parts.spaces import leaves_of, to_unit
from symgraph import probabilities


class _Model:
    features: Any = None

    def __init__(self, network: Network | None, space: Any) -> None:
        self.network = network or Network()
        self.space = space
        self._graph = sg.current_graph()
        self._scope = "/"

    def params(self, trainable: bool | None = True) -> sg.TensorList[T.Variable]:
        """The Variables in its scope; None takes the trainable ones and the others."""
        with self._graph:
            found = sg.get_variables(trainable=trainable)
        return sg.TensorList(v for v in found if v.scope.startswith(self._scope))

    def _find_features(self, output: Any, states: Any) -> None:
        """Unless `create_network` has set them, take the input of the last matrix product."""
        if self.features is None:
            products = [
                x
                for x in sg.ancestors(output)
                if x.op is T.matmul and x.scope.startswith(self._scope)
            ]
            self.features = products[-1].inputs[0] if products else leaves_of(states)[0]

    def _compile(self, inputs: Any, output: Any) -> Callable[..., Any]:
        with sg.Graph():
            fed = {
                x: T.Placeholder((None, *x.shape[1:]), x.dtype, x.name) for x in leaves_of(inputs)
            }
            function = sg.function(*fed.values(), outputs=sg.clone(output, fed))
        return lambda *values: function(*_values_like(inputs, values))


class Actor(_Model):
    """A policy. A subclass writes `create_network(states)`.

    Args:
        states: A batch of observations, or a nest of them.
        actions_distribution: None for a deterministic policy, whose network returns the actions.
            Else the class of the distribution, and the network returns its logits, its mean, its
            `(mean, cov)`, or the distribution itself. A bare mean gets a learned `log_std`.
        name: Its scope.
        space: The action space, which the default `create_network` needs.
        network: The default `create_network`'s body.
        log_std_init: Where a learned `log_std` starts.
        spread: What a bare mean's `log_std` is: one "variable" for each action; a second "head"
            on the features; or that of noise which is linear in the "features".
        expln: With "features", a scale is 1 + log(1 + x) where eˣ would pass 1.
        family, mask: As for `ActionDistribution`.

    Attributes:
        actions: The actions, or their distribution.
        features: The last hidden layer.
        outputs: What the heads give, by name: `logits`, `mean`, `log_std`.
    """

    def __init__(
        self,
        states: Any,
        actions_distribution: type[probabilities.Distribution] | None = None,
        name: str = "actor",
        *,
        space: Any = None,
        network: Network | None = None,
        log_std_init: Any = 0.0,
        spread: Literal["variable", "head", "features"] = "variable",
        expln: bool = False,
        family: Families = "normal",
        mask: T.Tensor | None = None,
    ) -> None:
        super().__init__(network, space)
        self.states, self.actions_distribution = states, actions_distribution
        self._log_std_init, self._spread, self._expln = log_std_init, spread, expln
        self._family, self._mask = family, mask
        self.outputs: dict[str, T.Tensor] = {}
        with sg.Scope(name) as scope:
            self._scope = scope.path
            self.actions: Any = self._interpret(self.create_network(states))
        self._find_features(self.outputs, states)

    def create_network(self, states: Any) -> Any:
        """The network. The default is `self.network` with one linear head."""
        if self.space is None:
            raise TypeError("An Actor needs space=, or a subclass that writes create_network.")
        self.features = self.network(states)
        if self.actions_distribution is None:
            relaxation = Relaxation(self.space)
            scores = self.network.dense(self.features, relaxation.width, gain=0.01, name="head")
            if not relaxation.continuous.all():
                self.outputs["logits"] = scores
            return relaxation.squash(scores, self._mask)
        width = sum(ActionDistribution.widths(self.space, self._family))
        return self.network.dense(self.features, width, gain=0.01, name="head")

    def noise(self, draws: T.Tensor) -> T.Tensor:
        """With `spread="features"`, the noise for `actions.sample`.

        `draws` are standard normal, `(batch, features, means)`. While they stay the same, the
        action is a function of the state (Raffin et al. 2021).
        """
        return (self._scales * draws).sum(1) / T.exp(self._marginal)

    def get_actions(self, states: Any) -> Any:
        """Actions for a batch of states, drawn if the policy is stochastic."""
        return self._act(states)

    def get_action(self, state: Any) -> Any:
        """The action for one state."""
        return _each(lambda x: x[0], self._act(_as_batch(self.states, state)))

    @functools.cached_property
    def _act(self) -> Callable[..., Any]:
        with self._graph, sg.Scope(self._scope.strip("/").replace("/", ".") + "_sample"):
            actions = self.actions if self.actions_distribution is None else self.actions.sample()
        return self._compile((self.states,), actions)

    def _interpret(self, output: Any) -> Any:
        kind: Any = self.actions_distribution
        if kind is None:
            return self._deterministic(output)
        if isinstance(output, tuple) and kind is ActionDistribution and output[1].ndim <= 2:
            mean, log_std = T.broadcast_arrays(output[0], 0.5 * T.log(output[1]))
            self.outputs = {"mean": mean, "log_std": log_std}
            return kind(self.space, **self.outputs, family=self._family)
        if isinstance(output, tuple):
            output = (probabilities.Normal if kind is ActionDistribution else kind)(*output)
        if isinstance(output, probabilities.Distribution):
            return self._ready_made(output)
        width = output.shape[-1]
        if kind is ActionDistribution:
            logits, means = kind.widths(self.space, self._family)
            if output.shape[1:] != (logits + means,):
                raise ValueError(
                    f"The actor gives {output.shape}; {self.space} needs (batch, {logits + means})."
                )
        else:
            logits = width if kind in (probabilities.Categorical, probabilities.Bernoulli) else 0
        if logits:
            self.outputs["logits"] = output if logits == width else output[:, :logits]
        if logits < width:
            mean = self.outputs["mean"] = output[:, logits:] if logits else output
            self._find_features(output, self.states)
            self.outputs["log_std"] = self._log_std(mean)
        if kind is ActionDistribution:
            return kind(self.space, **self.outputs, mask=self._mask, family=self._family)
        if logits:
            return kind(logits=masked(output, self._mask))
        return kind(mean, T.exp(2 * self.outputs["log_std"]))

    def _deterministic(self, output: T.Tensor) -> T.Tensor:
        if self.space is not None:
            box = isinstance(self.space, spaces.Box)
            shape = self.space.shape if box else (Relaxation(self.space).width,)
            if output.shape[1:] != shape:
                raise ValueError(f"The actor gives {output.shape}, and actions are {shape}.")
            if not box and type(self).create_network is not Actor.create_network:
                self.outputs["logits"] = output
                output = Relaxation(self.space).squash(output, self._mask)
        self.outputs["mean"] = output
        return output

    def _ready_made(self, policy: probabilities.Distribution) -> probabilities.Distribution:
        named = {"logits": policy.logits, "mean": policy.mean, "log_std": policy.log_std}
        self.outputs = {name: x for name, x in named.items() if isinstance(x, T.Tensor)}
        if self._mask is None:
            return policy
        if type(policy) is not probabilities.Categorical:
            raise ValueError("The action mask needs an actor that gives logits or a Categorical.")
        return probabilities.Categorical(logits=masked(policy.logits, self._mask))

    def _log_std(self, mean: T.Tensor) -> T.Tensor:
        means = mean.shape[1]
        if self._spread == "head":
            head = self.network.dense(self.features, means, gain=0.01, name="log_std_head")
            return T.clip(head, -20, 2)
        shape = (means,) if self._spread == "variable" else (self.features.shape[1], means)
        log_std: T.Tensor = T.Variable(self._log_std_init, "log_std", True, shape, "float32")
        if self._spread == "variable":
            return T.broadcast_to(log_std, T.shape(mean))
        if self._expln:
            log_std = T.where(log_std > 0, T.log1p(T.log1p(T.relu(log_std))), log_std)
        features = T.stop_gradient(self.features)
        self._scales = features[:, :, None] * T.exp(log_std)[None]
        self._marginal = 0.5 * T.log(features**2 @ T.exp(2 * log_std) + 1e-6)
        return self._marginal


class Critic(_Model):
    """V(s), or Q(s, a). A subclass writes `create_network(states, actions=None)`.

    Args:
        states: A batch of observations, or a nest of them.
        actions: A batch of actions, for a Q function that takes them as input.
        name: Its scope.
        space: The action space. The default network sees a bounded Box's actions in [−1, 1].
        outputs: The number of values to a row, such as one for each action; None for one.
        network: The default `create_network`'s body.

    Attributes:
        q_values: `(batch,)`, or `(batch, outputs)`.
        features: The last hidden layer.
    """

    def __init__(
        self,
        states: Any,
        actions: Any = None,
        name: str = "critic",
        *,
        space: Any = None,
        outputs: int | None = None,
        network: Network | None = None,
    ) -> None:
        super().__init__(network, space)
        self._inputs = (states,) if actions is None else (states, actions)
        self._shape = () if outputs is None else (outputs,)
        with sg.Scope(name) as scope:
            self._scope = scope.path
            takes_actions = actions is not None or self.create_network.__code__.co_argcount > 2
            q = (
                self.create_network(states, actions)
                if takes_actions
                else self.create_network(states)
            )
            self.q_values: T.Tensor = q[:, 0] if q.shape[1:] == (1,) and not self._shape else q
        if not self.q_values.ndim or self.q_values.shape[1:] != self._shape:
            raise ValueError(f"The critic gives {q.shape}, where {(None, *self._shape)} is needed.")
        self._find_features(q, states)

    def create_network(self, states: Any, actions: Any = None) -> T.Tensor:
        """The network. The default is `self.network` with one linear head."""
        if actions is not None and isinstance(self.space, spaces.Box) and self.space.is_bounded():
            actions = to_unit(self.space, actions)
        self.features = self.network(states) if actions is None else self.network(states, actions)
        return self.network.dense(self.features, math.prod(self._shape), gain=1.0, name="head")

    def get_q_values(self, states: Any, actions: Any = None) -> np.ndarray:
        """The values of a batch."""
        return self._read(*self._given(states, actions))

    def get_q_value(self, state: Any, action: Any = None) -> Any:
        """The value of one state, or of one state and action."""
        return self._read(*_as_batch(self._inputs, self._given(state, action)))[0]

    def _given(self, states: Any, actions: Any) -> tuple[Any, ...]:
        given = (states,) if actions is None else (states, actions)
        if len(given) != len(self._inputs):
            raise TypeError(f"This critic takes {'no ' * (actions is not None)}actions.")
        return given

    @functools.cached_property
    def _read(self) -> Callable[..., Any]:
        return self._compile(self._inputs, self.q_values)


def _each(f: Callable[..., Any], nest: Any, *others: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _each(f, x, *(other[key] for other in others)) for key, x in nest.items()}
    if isinstance(nest, tuple | list):
        return tuple(_each(f, *items) for items in zip(nest, *others, strict=True))
    return f(nest, *others)


def _values_like(tensors: Any, values: Any) -> list[Any]:
    return leaves_of(_each(lambda _, value: np.asarray(value), tensors, values))


def _as_batch(tensors: Any, values: Any) -> Any:
    return _each(lambda x, value: np.reshape(value, (1, *x.shape[1:])), tensors, values)
