"""A film of an agent."""

import contextlib
import os
from pathlib import Path
from typing import Any

import gymnasium as gym

from agents.base.agent import Agent, session_of
from agents.options.option import count
from agents.run.camera import Camera, drawing
from agents.run.evaluation import Evaluation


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
    with drawing(source) if env is None else contextlib.nullcontext(env) as env:
        camera = Camera(env, width)
        score = agent.evaluate(episodes, camera, seed, deterministic)
    camera.save(path)
    return score
