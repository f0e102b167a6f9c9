"""Looking through Gymnasium's wrappers and vector envs."""

from typing import Any

import gymnasium as gym

LISTED = (gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv)  # these hold single envs


def layers(env: Any) -> list[Any]:
    """An env's wrappers from the outside in, and then the env itself."""
    found = [env]
    while isinstance(found[-1], gym.Wrapper | gym.vector.VectorWrapper):
        found.append(found[-1].env)
    return found


def offers(env: Any, *names: str) -> bool:
    """Whether an env has these attributes, even if a wrapper passes them on with `__getattr__`.

    PettingZoo's wrappers do that, and from Python 3.12 a Protocol does not see such attributes.
    """
    return all(hasattr(env, name) for name in names)


def bases(env: Any) -> list[Any]:
    """The unwrapped envs in this process that stepping `env` steps."""
    base = layers(env)[-1]
    if isinstance(base, gym.vector.SyncVectorEnv):
        return [x.unwrapped for x in base.envs]
    return [base]


def ask_each(env: Any, method: str, *arguments: Any) -> list[Any]:
    """A method's result for each single env in a VectorEnv; none if it is native."""
    base = env.unwrapped
    return list(base.call(method, *arguments)) if isinstance(base, LISTED) else []
