"""Jumanji's envs."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from agents.envs.adapters import common
from agents.envs.jax_env import JaxEnv
from agents.parts.spaces import MASK

_TRAINING = ("AutoResetWrapper", "VmapWrapper", "VmapAutoResetWrapper")


def from_jumanji(env: Any, **settings: Any) -> JaxEnv:
    """Make a JaxEnv of a Jumanji env. It needs the `jumanji` extra.

    Observations are Dicts, whose `action_mask` is obeyed, and `info` has the extras. Where a mask
    is over combinations, such as a row and a column, an action is one number for both, as
    `numpy.ravel_multi_index` gives it. The rewards of several players are summed. Reaching
    `time_limit` truncates an episode, though most of these envs report it as terminal.

    Args:
        env: The env, with or without Jumanji's wrappers for resets and batches; or its id.
        settings: With an id, the arguments of `jumanji.make`.
    """
    jumanji = common.library("jumanji")
    if isinstance(env, str):
        name = common.known_as(env, jumanji.registered_environments(), "Jumanji")
        env = jumanji.make(name, **settings)
    else:
        common.refuse_settings(env, settings)
        name = type(env.unwrapped).__name__
    env = common.stripped(env, "_env", _TRAINING)
    limit = vars(env.unwrapped).get("time_limit")
    endless = common.altered(env, "_env", time_limit=common.ENDLESS) if limit else env
    first = _as_dict(jax.eval_shape(env.reset, jax.random.PRNGKey(0))[1].observation)
    action_space, theirs = _actions(env.action_spec, first.get(MASK))

    def observed(step: Any) -> dict[str, Any]:
        obs = _as_dict(step.observation)
        return obs | ({MASK: obs[MASK].astype(bool).ravel()} if MASK in obs else {})

    def reset(key: Any) -> tuple[Any, Any]:
        state, step = env.reset(common.raw(key))
        return state, observed(step)

    def step(key: Any, state: Any, action: Any) -> tuple[Any, ...]:
        action = theirs(action).astype(env.action_spec.dtype)
        after, real = env.step(state, action)
        unlimited = endless.step(state, action)[1] if limit else real
        terminated = unlimited.last() & (unlimited.discount == 0).all()
        ends = terminated, real.last() & ~terminated
        return after, observed(real), real.reward.sum(), *ends, dict(real.extras or {})

    return JaxEnv(
        reset=reset,
        step=step,
        observation_space=common.space_like(jax.eval_shape(reset, jax.random.key(0))[1]),
        action_space=action_space,
        max_episode_steps=limit and int(limit),
        name=name,
        costly_reset=True,
    )


def _actions(spec: Any, mask: Any) -> tuple[spaces.Space[Any], Callable[[Any], Any]]:
    """The space of actions, and the function from one of them to the env's own."""
    low, high = (np.broadcast_to(x, spec.shape) for x in (spec.minimum, spec.maximum))
    if np.dtype(spec.dtype).kind == "f":
        return spaces.Box(np.float32(low), np.float32(high)), jnp.asarray
    if not spec.shape:
        return spaces.Discrete(int(high) + 1), jnp.asarray
    if mask is not None and mask.shape == tuple((high + 1).tolist()):
        joint: spaces.Space[Any] = spaces.Discrete(math.prod(mask.shape))
        return joint, lambda x: jnp.stack(jnp.unravel_index(x, mask.shape))
    # The mask has the last word: MultiCVRP's spec allows one node more than there are.
    counts = high + 1 if mask is None else np.full(spec.shape, mask.shape[-1])
    return spaces.MultiDiscrete(counts), jnp.asarray


def _as_dict(x: Any) -> Any:
    """Named tuples and dataclasses as dicts, at any depth."""
    if dataclasses.is_dataclass(x):
        return {field.name: _as_dict(getattr(x, field.name)) for field in dataclasses.fields(x)}
    return {k: _as_dict(item) for k, item in x._asdict().items()} if isinstance(x, tuple) else x  # type: ignore[attr-defined]
