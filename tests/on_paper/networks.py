"""Networks over a dict of weights, and their optimizers."""

import collections
import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from on_paper import draws
from on_paper.policies import Categorical, Normal, Squashed

ACTIVATIONS = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "silu": lambda x: x * expit(x),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
}


class Seen(NamedTuple):
    """What the networks are given.

    `memory` is each cell's state before each row, as acting left it. A row that `follows` another
    one, which is any but −1, takes that one's new state instead.
    """

    inputs: list[np.ndarray]
    memory: Any = None
    follows: Any = None


def layers(scope):
    return (f"{scope}/Dense" + f"_{i}" * (i > 0) for i in itertools.count())


class Networks:
    """`w` holds the weights by path, and `o` the options.

    A method raises LookupError if the options call for weights other than those in `w`.
    """

    def __init__(self, weights, actions):
        self.w = {path: np.array(x, "float64") for path, x in weights.items()}
        self.unmoved = self.w  # the weights behind a stopped gradient
        self.n_choices, self.n_means = getattr(actions, "n", 0), sum(actions.shape)
        self.counts, self.moments = collections.Counter(), collections.defaultdict(float)
        self.gradient_sizes = collections.defaultdict(list)

    def weight(self, path, *shape):
        if self.w[path].shape != shape:
            raise LookupError(f"{path} is {self.w[path].shape}, and should be {shape}.")
        return self.w[path]

    def dense(self, path, x, width):
        return x @ self.weight(f"{path}/W", x.shape[1], width) + self.w[f"{path}/b"]

    def body(self, scope, inputs):
        o, names, acts = self.o, layers(scope), scope.endswith("actor")
        if own := getattr(o, "actor" if acts else "critic", None):
            return own(*inputs)

        def mlp(x, widths):
            for width in widths:
                x = ACTIVATIONS[o.activation](self.dense(next(names), x, width))
            return x

        widths = None if acts else getattr(o, "critic_arch", None)
        leaves = [mlp(x, o.leaf_arch) for x in inputs]
        return mlp(np.hstack(leaves), o.net_arch if widths is None else widths)

    def cell(self, scope, x, state):
        size, lstm = self.o.recurrent_size, self.o.recurrent == "lstm"
        path, gates = f"{scope}/{self.o.recurrent.upper()}Cell", 4 if lstm else 3
        from_h = state[:, :size] @ self.weight(f"{path}/U", size, gates * size)
        from_x = self.dense(path, x, gates * size)
        if lstm:
            enter, forget, new, leave = np.hsplit(from_x + from_h, 4)
            c = expit(forget) * state[:, size:] + expit(enter) * np.tanh(new)
            return np.hstack([expit(leave) * np.tanh(c), c])
        reset, keep, _ = np.hsplit(expit(from_x + from_h), 3)
        new = np.tanh(from_x[:, -size:] + reset * from_h[:, -size:])
        return keep * state + (1 - keep) * new

    def remember(self, scope, seen):
        """The state of the cell under `scope` after each row."""
        x, stored = self.body(scope, seen.inputs), seen.memory[scope]
        after, before = self.cell(scope, x, stored), stored
        while seen.follows is not None:  # each pass gets one more step of every sequence right
            carried = np.where(seen.follows[:, None] < 0, stored, after[seen.follows])
            if np.array_equal(carried, before):
                break
            after, before = self.cell(scope, x, carried), carried
        return after

    def features(self, scope, seen, *more):
        if getattr(self.o, "recurrent", None):
            return self.remember(scope, seen)[:, : self.o.recurrent_size]
        return self.body(scope, [*seen.inputs, *more])

    def head(self, scope, width, seen, *more):
        return self.dense(f"{scope}/head", self.features(scope, seen, *more), width)

    def policy(self, seen):
        features = self.features("/actor", seen)
        head = self.dense("/actor/head", features, self.n_choices + self.n_means)
        if self.n_choices:
            return Categorical(head)
        family = {"normal": Normal, "squashed": Squashed}[self.o.distribution]
        if self.o.use_sde:
            return family(head, np.log((self.noise_scales(seen) ** 2).sum(1) + 1e-6) / 2)
        return family(head, self.log_std(features))

    def log_std(self, features):
        return self.weight("/actor/log_std", self.n_means)

    def noise_scales(self, seen):
        """With `use_sde`, the deviation of what each feature adds to each action."""
        moved, self.w = self.w, self.unmoved
        features, self.w = self.features("/actor", seen), moved
        log_std = self.weight("/actor/log_std", features.shape[1], self.n_means)
        return features[:, :, None] * np.exp(log_std)

    def explore(self, seen):
        if not self.o.use_sde:
            return self.policy(seen).sample()
        scales = self.noise_scales(seen)
        return self.policy(seen).sample((scales * draws.normal(scales.shape[1:])).sum(1))

    def slopes(self, f, paths):
        """The derivative of `f()` by each weight in turn, along the first axis."""
        found, self.unmoved = [], {path: x.copy() for path, x in self.w.items()}
        for x in (self.w[path] for path in paths):
            for i in np.ndindex(x.shape):
                here = x[i]
                x[i] = here + 1e-6
                above = f()
                x[i] = here - 1e-6
                found.append((above - f()) / 2e-6)
                x[i] = here
        self.unmoved = self.w
        return np.array(found)

    def under(self, *scopes):
        return [path for path in self.w if path.startswith(scopes)]

    def move(self, paths, step):
        ends = np.cumsum([self.w[path].size for path in paths])
        for path, x in zip(paths, np.split(step, ends[:-1]), strict=True):
            self.w[path] += x.reshape(self.w[path].shape)

    def descend(self, name, loss, scopes, rule=("adam", 1e-8)):
        """One step of the optimizer `name` on the weights under `scopes`; `rule` is its default."""
        o, paths = self.o, self.under(*scopes)
        slope, rate = self.slopes(loss, paths), getattr(o, f"{name}_learning_rate", None)
        self.gradient_sizes[name].append(abs(slope).mean())
        if (limit := getattr(o, "max_grad_norm", None)) is not None:
            slope = slope * limit / max(limit, np.linalg.norm(slope))
        self.counts[name] += 1

        def running(of, x, decay, weight=None):
            weight = 1 - decay if weight is None else weight
            self.moments[name, of] = decay * self.moments[name, of] + weight * x
            return self.moments[name, of]

        def mean(of, x, decay):
            return running(of, x, decay) / (1 - decay ** self.counts[name])

        match rule if o.optimizer is None else (o.optimizer, 1e-8):
            case "adam", epsilon:
                step = mean("x", slope, 0.9) / (mean("x²", slope**2, 0.999) ** 0.5 + epsilon)
            case "rmsprop", epsilon:
                decay = 0.99 if o.optimizer is None else 0.9
                step = slope / (running("x²", slope**2, decay) ** 0.5 + epsilon)
            case "debiased rmsprop", epsilon:
                step = slope / (mean("x²", slope**2, 0.99) ** 0.5 + epsilon)
            case "nesterov", _:
                step = slope + 0.9 * running("velocity", slope, 0.9, weight=1)
            case "sgd", _:
                step = slope
        self.move(paths, -(o.learning_rate if rate is None else rate) * step)
