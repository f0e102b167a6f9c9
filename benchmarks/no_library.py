"""PPO and DQN on CartPole in bare JAX, to show what the graph layer costs.

They have the generator and the XLA settings that symgraph uses. They report no metrics, check
nothing, and DQN's ε is constant.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax, random
from workloads import Workload

SETTINGS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def cartpole(carts: Any, action: Any, fresh: Any) -> tuple[Any, Any, Any, Any]:
    """A cart's row is x, speed, angle, spin and age. Gives the rows, the next obs and two flags."""
    _, speed, angle, spin, age = carts.T
    force = (20.0 * action - 10 + 0.05 * spin**2 * jnp.sin(angle)) / 1.1
    turn = (9.8 * jnp.sin(angle) - jnp.cos(angle) * force) / (2 / 3 - jnp.cos(angle) ** 2 / 22)
    obs = carts[:, :4] + 0.02 * jnp.stack(
        [speed, force - turn * jnp.cos(angle) / 22, spin, turn], 1
    )
    fallen = (abs(obs[:, 0]) > 2.4) | (abs(obs[:, 2]) > np.radians(12))
    ended = fallen | (age == 499)
    return jnp.where(ended[:, None], fresh, jnp.column_stack([obs, age + 1])), obs, fallen, ended


def starts(key: Any, *shape: int) -> Any:
    return random.uniform(key, (*shape, 5), minval=-0.05, maxval=0.05).at[..., 4].set(0)


def network(rng: np.random.Generator, *sizes: int) -> Any:
    return [(jnp.float32(rng.normal(0, m**-0.5, (m, n))), jnp.zeros(n)) for m, n in pairwise(sizes)]


def apply(layers: Any, x: Any, activation: Callable[[Any], Any]) -> Any:
    for i, (w, b) in enumerate(layers):
        x = (activation(x) if i else x) @ w + b
    return x


def chosen(table: Any, action: Any) -> Any:
    return jnp.where(action == 1, table[..., 1], table[..., 0])


def stepper(loss: Callable[..., Any], limit: float, adam: Any) -> tuple[Any, Callable[..., Any]]:
    optimizer = optax.chain(optax.clip_by_global_norm(limit), adam)

    def step(learner: Any, batch: Any) -> tuple[Any, None]:
        change, moments = optimizer.update(jax.grad(loss)(learner[0], *batch), learner[1])
        return (optax.apply_updates(learner[0], change), moments), None

    return optimizer.init, step


def ppo(work: Workload, rng: np.random.Generator) -> tuple[Any, Callable[..., Any], int]:
    n, horizon, size = work.n_envs, work.options["n_steps"], work.options["batch_size"]
    rows = n * horizon

    def loss(nets: Any, obs: Any, action: Any, old: Any, advantage: Any, returns: Any) -> Any:
        ratio = jnp.exp(chosen(jax.nn.log_softmax(apply(nets[0], obs, jnp.tanh)), action) - old)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        clipped = jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
        return 0.5 * ((apply(nets[1], obs, jnp.tanh)[:, 0] - returns) ** 2).mean() - clipped.mean()

    init, step = stepper(loss, 0.5, optax.adam(3e-4, eps=1e-5))

    def one_round(state: Any, key: Any) -> Any:
        learner, carts = state
        (actor, critic), keys = learner[0], random.split(key, 3)

        def act(carts: Any, noise: Any) -> Any:
            logits = apply(actor, carts[:, :4], jnp.tanh)
            action = (logits + noise[0]).argmax(1)
            later, *outcome = cartpole(carts, action, noise[1])
            return later, (carts[:, :4], action, logits, *outcome)

        noise = random.gumbel(keys[0], (horizon, n, 2)), starts(keys[1], horizon, n)
        carts, (obs, action, logits, next_obs, fallen, ended) = lax.scan(act, carts, noise)
        value, later = (
            apply(critic, x.reshape(rows, 4), jnp.tanh).reshape(-1, n) for x in (obs, next_obs)
        )
        deltas = 1 + jnp.where(fallen, 0, 0.99 * later) - value, jnp.where(ended, 0, 0.99 * 0.95)
        gae = lax.scan(lambda a, x: (x[0] + x[1] * a,) * 2, jnp.zeros(n), deltas, reverse=True)[1]
        columns = obs, action, chosen(jax.nn.log_softmax(logits), action), gae, gae + value
        low = jnp.uint32(rows - 1)  # rows is a power of two: sort words of noise above an index
        words = random.bits(keys[2], (work.options["n_epochs"], rows)) & ~low
        order = jnp.sort(words | jnp.arange(rows, dtype="uint32"), stable=False) & low
        batches = [x.reshape(rows, *x.shape[2:])[order.reshape(-1, size)] for x in columns]
        return lax.scan(step, learner, batches)[0], carts

    nets = network(rng, 4, *work.net_arch, 2), network(rng, 4, *work.net_arch, 1)
    return ((nets, init(nets)), starts(random.key(0), n)), one_round, rows


def dqn(work: Workload, rng: np.random.Generator) -> tuple[Any, Callable[..., Any], int]:
    capacity, horizon = work.options["buffer_size"], work.options["train_freq"]

    def loss(net: Any, target: Any, rows: Any) -> Any:
        goal = 1 + 0.99 * (1 - rows[:, 9]) * apply(target, rows[:, 4:8], jax.nn.relu).max(1)
        return optax.huber_loss(
            chosen(apply(net, rows[:, :4], jax.nn.relu), rows[:, 8]), goal
        ).mean()

    init, step = stepper(loss, 10, optax.adam(1e-4))

    def one_round(state: Any, key: Any) -> Any:
        learner, target, carts, replay, count = state
        keys = random.split(key, 3)

        def act(carts: Any, noise: Any) -> Any:
            greedy = apply(learner[0], carts[:, :4], jax.nn.relu).argmax(1)
            action = jnp.where(noise[0] < 0.05, noise[0] < 0.025, greedy)
            later, obs, fallen, _ = cartpole(carts, action, noise[1])
            return later, jnp.column_stack([carts[:, :4], obs, action, fallen])[0]

        noise = random.uniform(keys[0], (horizon, 1)), starts(keys[1], horizon, 1)
        carts, rows = lax.scan(act, carts, noise)
        replay, count = (
            lax.dynamic_update_slice(replay, rows, (count % capacity, 0)),
            count + horizon,
        )
        picks = random.randint(
            keys[2], (work.options["batch_size"],), 0, jnp.minimum(count, capacity)
        )
        learner = step(learner, (target, replay[picks]))[0]
        target = jax.tree.map(lambda a, b: jnp.where(count % 10_000, a, b), target, learner[0])
        return learner, target, carts, replay, count

    net = network(rng, 4, *work.net_arch, 2)
    state = (
        (net, init(net)),
        jax.tree.map(jnp.copy, net),
        starts(random.key(0), 1),
        jnp.zeros((capacity, 10)),
        jnp.int32(0),
    )
    return state, one_round, horizon


def trainer(work: Workload) -> Callable[[int], int]:
    """A function that trains for one chunk, and returns its env steps."""
    rng = np.random.default_rng(0)
    state, one_round, steps = {"PPO": ppo, "DQN": dqn}[work.algorithm](work, rng)

    def chunk(state: Any, seed: Any) -> Any:
        keys = random.split(random.key(seed, impl="philox4x32"), work.chunk // steps)
        return lax.scan(lambda state, key: (one_round(state, key), None), state, keys)[0]

    on_cpu = jax.default_backend() == "cpu"
    compiled = jax.jit(chunk, donate_argnums=0, compiler_options=SETTINGS if on_cpu else None)

    def train(_: int) -> int:
        nonlocal state
        state = jax.block_until_ready(compiled(state, rng.integers(2**31)))
        return work.chunk // steps * steps

    return train
