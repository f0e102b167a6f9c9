"""A film of an agent."""

import contextlib
import os
from pathlib import Path
from typing import Any

import gymnasium as gym

from agents.base.agent import Agent, session_of
from agents.options.option import count
from agents.run.evaluation import Evaluation
from symgraph.extras import require

_MOST_FRAMES = 600


def film(
    agent: Agent,
    path: str | os.PathLike[str],
    *,
    env: gym.Env[Any, Any] | None = None,
    episodes: int = 1,
    seed: int = 0,
    deterministic: bool = True,
    width: int = 400,
) -> Evaluation:
    """Write a GIF of whole episodes, and return their score. It needs the `video` extra.

    `env` must have `render_mode="rgb_array"`; by default it is made from the agent's id. Frames
    are skipped to keep to 25 a second and to 600 in all, and are shrunk to `width` pixels.
    """
    if isinstance(path, str | os.PathLike) and Path(path).suffix.lower() not in ("", ".gif"):
        raise ValueError(
            f"A film is a GIF, so {os.fspath(path)} must end in .gif. For a video, wrap the env in "
            "gymnasium.wrappers.RecordVideo and pass it to evaluate."
        )
    source, width = session_of(agent).source, count("width", width)
    with contextlib.ExitStack() as stack:
        if env is None and source.id is None:
            raise ValueError("This agent's env has no id. Pass env=, with render_mode='rgb_array'.")
        if env is None:
            options = {**source.kwargs, "max_episode_steps": source.limit or -1}
            options["render_mode"] = "rgb_array"
            env = stack.enter_context(gym.make(str(source.id), **options))
        if env.render_mode != "rgb_array":
            raise ValueError(f"A film needs render_mode='rgb_array', not {env.render_mode!r}.")
        camera = _Camera(env, width)
        try:
            score = agent.evaluate(episodes, camera, seed, deterministic)
        except gym.error.DependencyNotInstalled as error:
            raise ImportError(f"{error} (symgraph's video extra has pygame.)") from error
    first, *rest = camera.frames
    first.save(path, "GIF", save_all=True, append_images=rest, duration=camera.milliseconds, loop=0)
    return score


class _Camera(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], width: int) -> None:
        super().__init__(env)
        self._image, self._width, rate = (
            require("PIL.Image", "video"),
            width,
            env.metadata.get("render_fps") or 25,
        )
        self._steps, self._every = 0, max(1, round(rate / 25))
        self.milliseconds = 1000 * self._every / rate
        self.frames: list[Any] = []

    def step(self, action: Any) -> Any:
        if self._steps % self._every == 0:
            frame = self._image.fromarray(self.env.render())
            frame.thumbnail((self._width, 10 * self._width))
            self.frames.append(frame.quantize(64))
        if len(self.frames) > _MOST_FRAMES:
            self.frames, self._every = self.frames[::2], 2 * self._every
        self._steps += 1
        return self.env.step(action)
