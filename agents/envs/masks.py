"""Action masks that an env gives in `info`, moved to where its observations go."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from agents.envs.host import EnvError
from agents.parts.spaces import MASK, Layout, WithMask


def mask_width(env: Any, observations: gym.Space[Any], actions: gym.Space[Any]) -> int:
    """The length of the mask in the `info` of this env's reset; 0 if there is none to obey."""
    width = Layout(actions).mask_width
    if not width or (isinstance(observations, gym.spaces.Dict) and MASK in observations.spaces):
        return 0
    try:
        return width if MASK in env.reset()[1] else 0
    except Exception:  # training meets the same fault, and says at which step
        return 0


def read_mask(info: Mapping[str, Any], width: int, name: str, *, ended: bool = False) -> np.ndarray:
    """The mask in one env's `info`. After an episode's last step there need be none."""
    if MASK not in info and ended:
        return np.ones(width, "int8")
    given = info.get(MASK, ())
    parts = given if isinstance(given, tuple) else [given]  # Gymnasium's form for a MultiDiscrete
    mask = np.concatenate([np.ravel(x) for x in parts] or [np.zeros(0)])
    if mask.size != width:
        raise EnvError(f"{name} gave {mask.size} entries as info[{MASK!r}], for {width} actions.")
    return (mask != 0).astype("int8")


class Masked(gym.Wrapper[Any, Any, Any, Any]):
    """Observes `(obs, mask)`."""

    def __init__(self, env: gym.Env[Any, Any], width: int, name: str) -> None:
        super().__init__(env)
        self.observation_space = WithMask(env.observation_space, width)
        self._about = width, name

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        return (obs, read_mask(info, *self._about)), info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        mask = read_mask(info, *self._about, ended=terminated or truncated)
        return (obs, mask), reward, terminated, truncated, info


def make_masked(make: Callable[[], gym.Env[Any, Any]], width: int, name: str) -> Masked:
    """A new env that observes `(obs, mask)`."""
    return Masked(make(), width, name)
