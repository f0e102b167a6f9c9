"""Default networks, built from the shapes of their inputs."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import symgraph.tensor as T
from agents.parts.spaces import leaves_of
from symgraph import nn

_NATURE_CNN = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # filters, size, stride (Mnih et al. 2015)
_SMALL_CNN = ((16, 2, 1), (32, 2, 1), (64, 2, 1))


@dataclass(frozen=True, kw_only=True)
class Network:
    """A function from any nest of input tensors to one batch of features.

    Each grid, `(batch, channels, height, width)`, goes through a CNN: the Nature CNN from 36 by 36
    up, else a small one. The results and the other inputs are flattened and joined, and go
    through an MLP.

    Attributes:
        net_arch: The widths of the MLP's layers.
        activation: The name of a function in `T`.
        ortho_init: Orthogonal weights and zero biases; else both uniform within ±1/√(fan in).
        leaf_arch: The widths of an MLP that each input goes through before they are joined.
        body: A function that takes the place of the CNNs and the MLPs.
        last: A function that the features go through at the end, such as a recurrent cell.
    """

    net_arch: tuple[int, ...] = (64, 64)
    activation: str = "tanh"
    ortho_init: bool = True
    leaf_arch: tuple[int, ...] = ()
    body: Callable[..., T.Tensor] | None = None
    last: Callable[[T.Tensor], T.Tensor] | None = None

    def __call__(self, *inputs: Any) -> T.Tensor:
        features = (self.body or self._default)(*inputs)
        if not isinstance(features, T.Tensor) or features.ndim < 2:
            raise ValueError(
                f"A network must return a tensor of (batch, features), not {features!r}."
            )
        return self.last(_flat(features)) if self.last else _flat(features)

    def dense(
        self, x: T.Tensor, units: int, *, gain: float = 2**0.5, name: str = "Dense"
    ) -> T.Tensor:
        """A linear layer with this network's initialisation; `gain` scales orthogonal weights."""
        return nn.layers.Dense(
            x, units, name=name, **self._initializers(math.prod(x.shape[1:]), gain)
        )

    def _default(self, *inputs: Any) -> T.Tensor:
        parts = [self._convolve(x) if _is_grid(x) else _flat(x) for x in leaves_of(inputs)]
        parts = [self._mlp(x, self.leaf_arch) for x in parts]
        return self._mlp(parts[0] if len(parts) == 1 else T.concatenate(parts, -1), self.net_arch)

    def _mlp(self, x: T.Tensor, widths: tuple[int, ...]) -> T.Tensor:
        for width in widths:
            x = getattr(T, self.activation)(self.dense(x, width))
        return x

    def _convolve(self, x: T.Tensor) -> T.Tensor:
        large = min(x.shape[2:]) >= 36
        for filters, size, stride in _NATURE_CNN if large else _SMALL_CNN:
            start = self._initializers(x.shape[1] * size**2, 2**0.5)
            x = T.relu(nn.layers.Conv2D(x, filters, size, strides=stride, **start))
        return T.relu(self.dense(x, 512 if large else 128))

    def _initializers(self, fan_in: int, gain: float) -> dict[str, Any]:
        if self.ortho_init:
            return {"W": functools.partial(nn.initializers.orthogonal, scale=gain)}
        return dict.fromkeys("Wb", functools.partial(nn.initializers.uniform, scale=fan_in**-0.5))


def _is_grid(x: T.Tensor) -> bool:
    return x.ndim == 4 and min(x.shape[2:]) >= 4


def _flat(x: T.Tensor) -> T.Tensor:
    return x if x.ndim == 2 else T.flatten2d(x)
