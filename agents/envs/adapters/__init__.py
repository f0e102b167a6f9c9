"""Other packages' JAX envs as JaxEnvs, and the ids that name them, such as `brax:ant`."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any

from agents.envs.adapters.common import library
from agents.envs.adapters.gymnax_like import from_craftax, from_gymnax
from agents.envs.adapters.jumanji import from_jumanji
from agents.envs.adapters.physics import from_brax, from_playground
from agents.envs.jax_env import JaxEnv

__all__ = ["BY_PREFIX", "library", "make"]

BY_PREFIX: dict[str, Callable[..., JaxEnv]] = {
    "gymnax": from_gymnax,
    "craftax": from_craftax,
    "brax": from_brax,
    "playground": from_playground,
    "jumanji": from_jumanji,
}
_made: dict[str, JaxEnv] = {}  # a new JaxEnv would compile again at each evaluation


def make(env_id: str, kwargs: Mapping[str, Any]) -> JaxEnv:
    """The env of an id such as `brax:ant`. `kwargs` go to its adapter."""
    prefix, _, name = env_id.strip().partition(":")
    prefix = prefix.lower()
    key = json.dumps([prefix, name, kwargs], sort_keys=True, default=lambda x: [repr(x), id(x)])
    if key not in _made:
        try:
            env = BY_PREFIX[prefix](name, **kwargs)
        except (TypeError, KeyError) as error:
            raise ValueError(f"{env_id} cannot be made: {error}") from error
        _made[key] = dataclasses.replace(env, name=f"{prefix}:{env.name}")
    return _made[key]
