"""From a batch of raw transitions to the tensors that every agent starts with."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax

import symgraph as sg
import symgraph.tensor as T
from agents.parts.normalize import RunningMoments, running_returns
from agents.parts.spaces import MASK, Leaf, encode
from agents.runtime import markers

if TYPE_CHECKING:
    from agents.runtime.declaration import Declaration


def declare_transition(g: Declaration) -> None:
    """Make the Placeholders, and name `obs`, `action`, `reward` and the others."""
    config, observations, actions = g._config, g._observations, g._actions
    obs, next_obs = observations.placeholders("obs"), observations.placeholders("next_obs")
    action = actions.placeholders("action")
    g._fields |= {x.name: x for x in (*obs, *action, *next_obs)}
    g._later = dict(zip(obs, next_obs, strict=True))
    reward = g._field("reward", (), "float32")
    ends = [g._field(name, (), bool) for name in ("terminated", "truncated")]
    with sg.Scope("normalize"):
        seen = [_seen(g, leaf, x) for leaf, x in zip(g._seen.leaves, obs, strict=False)]
        if config.normalize_obs and not g._body.after:
            raise ValueError(
                f"normalize_obs standardises Boxes that are no images, and {g.observation_space} "
                "has none."
            )
        if config.normalize_reward:
            reward = _scaled(g, reward, ends[0] | ends[1])
    g["obs"] = g._seen.unflatten([markers.FIELD(x) for x in seen])
    g["next_obs"] = jax.tree.map(markers.NEXT, g["obs"])
    indices = [
        x - leaf.start[None] if leaf.start.any() else x
        for leaf, x in zip(actions.leaves, action, strict=True)
    ]
    g["action"] = actions.unflatten([markers.FIELD(x) for x in indices])
    g["reward"], g["terminated"], g["truncated"] = map(markers.FIELD, (reward, *ends))
    if config.action_mask and actions.mask_width and f"obs.{MASK}" in g._fields:
        mask = T.flatten2d(g._fields[f"obs.{MASK}"])
        if mask.shape[1] != actions.mask_width:
            raise ValueError(
                f"The observation's {MASK} has {mask.shape[1]} entries, and {g.action_space} needs "
                f"{actions.mask_width}. If it is no mask, pass action_mask=False."
            )
        g[MASK] = mask != 0


def _seen(g: Declaration, leaf: Leaf, raw: T.Tensor) -> T.Tensor:
    """One leaf as the networks see it: encoded, standardised, and stacked with the oldest first."""
    frames, earlier = [raw], g._config.frame_stack - 1
    if earlier:

        def push(old: T.Tensor) -> T.Tensor:
            frames[:0] = [old[:, i] for i in range(earlier)]
            return T.concatenate([old[:, 1:], raw[:, None]], 1)

        g.memory(leaf.name("obs"), (earlier, *leaf.shape), push, dtype=leaf.dtype)
    frames = [encode(leaf, x) for x in frames]
    if g._config.normalize_obs and leaf.is_box and not leaf.is_image:
        moments = RunningMoments(frames[-1].shape[1:], name=leaf.name("obs"))
        # Only after learning, so that an update sees the inputs that the policy acted on.
        g._body.after.extend(moments.updates(frames[-1]).items())
        frames = [moments.standardize(x) for x in frames]
    if not earlier:
        return frames[0]
    return T.stack(frames, 1) if frames[0].ndim == 1 else T.concatenate(frames, 1)


def _scaled(g: Declaration, reward: T.Tensor, ended: T.Tensor) -> T.Tensor:
    moments, n = RunningMoments(name="returns"), g._config.n_envs
    with sg.Scope("running"):
        running = T.Variable(0.0, "returns", False, (n,))
    last, returns = running_returns(
        by_time(reward, n), by_time(ended, n), running, g.option("gamma")
    )
    g.track({running: last} | moments.updates(returns.ravel()))
    return moments.standardize(reward, centre=False)


def by_time(x: T.Tensor, lanes: T.Tensor | int) -> T.Tensor:
    """Rows in time order, with `lanes` sequences side by side, as (time, lane, ...)."""
    # At run time this is a reshape. Unlike one, it has a shape for any number of rows.
    return T.resize(x, ((T.shape(x)[0] + lanes - 1) // lanes, lanes, *x.shape[1:]))


def by_row(x: T.Tensor, like: T.Tensor) -> T.Tensor:
    """The inverse of `by_time`, for a batch with as many rows as `like`."""
    return T.resize(x, (T.shape(like)[0], *x.shape[2:]))
