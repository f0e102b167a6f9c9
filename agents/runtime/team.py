"""Several named actors in one env, through PettingZoo's parallel API."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import symgraph as sg
from agents.envs.host import EnvError, check_values, read_info
from agents.envs.masks import read_mask
from agents.envs.source import Source
from agents.parts.spaces import MASK, Layout
from agents.runtime.agent import Agent
from agents.runtime.direct import as_batch, first_row
from agents.runtime.evaluation import CAP, Evaluation
from agents.runtime.history import History
from agents.runtime.host_loop import env_seeds
from agents.runtime.progress import Display
from agents.runtime.training import DivergenceError, count


class Team(Mapping[str, Agent]):
    """An agent for each actor of an env. Each learns from its own transitions alone.

    `team[name]` is an ordinary agent, which can be edited, read and saved.

    Args:
        make: Makes a new `pettingzoo.ParallelEnv`.
        algorithms: One algorithm for all actors, or one for each by its name. An algorithm is its
            class, or a pair of the class and its own options.
        seed: Decides the agents' seeds and the env's.
        options: Options for all agents.
    """

    def __init__(
        self, make: Callable[[], Any], algorithms: Any, seed: int = 0, **options: Any
    ) -> None:
        if (
            not callable(make)
            or not hasattr(env := make(), "possible_agents")
            or hasattr(env, "last")
        ):
            raise ValueError("A Team needs a function that makes a PettingZoo ParallelEnv.")
        self._make, self._seed, self._agents = make, count("seed", seed, least=0), {}
        with contextlib.closing(env):
            names, infos = list(env.possible_agents), env.reset(seed=0)[1]
            given = (
                algorithms if isinstance(algorithms, Mapping) else dict.fromkeys(names, algorithms)
            )
            if set(given) != set(names):
                raise ValueError(f"The env's actors are {names}, and algorithms has {list(given)}.")
            for name, own_seed in zip(names, env_seeds(len(names), self._seed), strict=True):
                algorithm, own = (
                    given[name] if isinstance(given[name], tuple) else (given[name], {})
                )
                own = options | own
                if refused := own.keys() & {"n_envs", "workers", "loop", "env_kwargs", "log_info"}:
                    raise ValueError(f"A Team steps one env itself, so it takes no {min(refused)}.")
                masked = own.get("action_mask", True) and MASK in infos.get(name, {})
                source = Source(
                    name=f"{name} of {env}",
                    observation_space=env.observation_space(name),
                    action_space=env.action_space(name),
                    limit=own.get("max_episode_steps"),
                    mask=Layout(env.action_space(name)).mask_width if masked else 0,
                )
                self._agents[name] = algorithm(source, own_seed, **own)

    def __getitem__(self, name: str) -> Agent:
        return self._agents[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._agents)

    def __len__(self) -> int:
        return len(self._agents)

    def fit(
        self, steps: int, *, progress: bool = True, log_every: int = 1000
    ) -> dict[str, History]:
        """Play `steps` env steps from a new episode, and return each actor's history.

        An actor learns whenever it has a round of transitions; fewer are dropped at the end.
        """
        steps, period = count("steps", steps), count("log_every", log_every)
        seats = {name: _Seat(agent, steps) for name, agent in self.items()}
        play = self._play(env_seeds(1, self._seed, sum(x.steps for x in self.values()))[0], None)
        with (
            contextlib.closing(play),
            Display(f"Team of {len(self)}: host loop", steps, "steps", shown=progress) as display,
        ):
            for done, rows in zip(range(1, steps + 1), play, strict=False):
                for name, row in rows.items():
                    seats[name].add(row)
                if done % period == 0 or done == steps:
                    display.show(done, [seat.log() for seat in seats.values()])
        return {name: agent.history for name, agent in self.items()}

    def evaluate(
        self, episodes: int = 100, *, seed: int = 0, deterministic: bool = True
    ) -> dict[str, Evaluation]:
        """Each actor's returns, in episodes that all play together. No training state changes."""
        found: dict[str, list[tuple[float, int]]] = {name: [] for name in self}
        with contextlib.ExitStack() as stack:
            for agent in self.values():
                stack.enter_context(
                    agent._core.direct.drawing_from([seed], deterministic=deterministic)
                )
            for rows in self._play(
                env_seeds(1, seed, 0, 1)[0], deterministic, count("episodes", episodes)
            ):
                for name, row in rows.items():
                    found[name] += [row["episode"]] if "episode" in row else []
        return {
            name: Evaluation(np.array(x)[:, 0], np.array(x, int)[:, 1], sum(n >= CAP for _, n in x))
            for name, x in found.items()
            if x
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write each agent's checkpoint to a folder of its own in `path`."""
        for folder, agent in self._folders(path):
            agent.save(folder)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Take on what `save` wrote."""
        for folder, agent in self._folders(path):
            agent.restore(folder)

    def _folders(self, path: str | os.PathLike[str]) -> Iterator[tuple[Path, Agent]]:
        for i, (name, agent) in enumerate(self.items()):
            yield Path(path, f"{i}-" + re.sub(r"[^\w-]", "_", str(name))), agent

    def _play(self, seed: int | None, deterministic: bool | None, episodes: float = np.inf) -> Any:
        """For each step, the row of each actor in it. With no `deterministic` it explores."""
        with contextlib.closing(self._make()) as env:
            while (episodes := episodes - 1) >= 0:
                (obs, infos), seed, length = env.reset(seed=seed), None, 0
                players = {name: _Player(agent, deterministic) for name, agent in self.items()}
                cut = False
                while env.agents and not cut:
                    actions = {x: players[x].act(obs[x], infos.get(x, {})) for x in env.agents}
                    obs, rewards, terminated, truncated, infos = env.step(actions)
                    length += 1
                    limits = [x._source.limit or np.inf for x in self.values()]
                    cut = length >= min(*limits, np.inf if deterministic is None else CAP)
                    yield {
                        x: players[x].observe(
                            obs[x], rewards[x], terminated[x], truncated[x] or cut, infos.get(x, {})
                        )
                        for x in actions
                    }


class _Player:
    """One actor in one episode."""

    def __init__(self, agent: Agent, deterministic: bool | None) -> None:
        self._core, self._deterministic = agent._core, deterministic
        self._memory: Any = None
        self._score, self._length = 0.0, 0

    def act(self, obs: Any, info: dict[str, Any]) -> Any:
        g, leaves = self._core.g, self._leaves(obs, info, ended=False)
        how = {"deterministic": bool(self._deterministic), "in_loop": self._deterministic is None}
        fields, self._memory = self._core.direct.act(leaves, self._memory, False, **how)
        self._row = fields | dict(zip(g._observations.names("obs"), leaves, strict=True))
        chosen = g._actions.to_env([fields[name] for name in g._actions.names("action")])
        return first_row(g._actions.unflatten(chosen))

    def observe(
        self, obs: Any, reward: Any, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> dict[str, Any]:
        name, leaves = (
            self._core.source.name,
            self._leaves(obs, info, ended=terminated or truncated),
        )
        if not np.isfinite(reward):
            raise EnvError(f"{name}, step {self._length + 1}: the reward is {reward}.")
        self._score, self._length = self._score + float(reward), self._length + 1
        row: dict[str, Any] = self._row | {
            "reward": [reward],
            "terminated": [terminated],
            "truncated": [truncated],
        }
        row |= dict(zip(self._core.g._observations.names("next_obs"), leaves, strict=True))
        for key, like in self._core.program.fields.items():
            if key.startswith("info."):
                row[key] = [read_info(info, key.removeprefix("info."), like.shape[1:], name)]
        return row | ({"episode": (self._score, self._length)} if terminated or truncated else {})

    def _leaves(self, obs: Any, info: dict[str, Any], *, ended: bool) -> list[np.ndarray]:
        source, layout = self._core.source, self._core.g._observations
        obs = (obs, read_mask(info, source.mask, source.name, ended=ended)) if source.mask else obs
        leaves = [
            x.astype(leaf.dtype)
            for leaf, x in zip(layout.leaves, as_batch(layout, obs, "obs")[0], strict=True)
        ]
        check_values(source.name, self._length, layout, leaves)
        return leaves


class _Seat:
    """One actor in one fit."""

    def __init__(self, agent: Agent, steps: int) -> None:
        self._agent, self._program = agent, agent._core.program
        agent._core.plan(steps, None, None)
        agent._core.direct.function("restart", lambda: ([], self._program.learner.restart()))()
        self._rows: list[dict[str, Any]] = []
        self._episodes: list[tuple[float, int]] = []
        self._totals: Any = 0
        self._since = time.perf_counter(), agent.steps

    def add(self, row: dict[str, Any]) -> None:
        program = self._program
        self._episodes += [row["episode"]] if "episode" in row else []
        self._rows.append(row)
        if len(self._rows) < program.learner.n_steps:
            return

        def build() -> tuple[Any, sg.Step]:
            rollout = program.placeholders(program.learner.n_steps, 1)
            return rollout.values(), program.reporting(program.round(rollout))

        arrays = [np.array([row[name] for row in self._rows]) for name in program.fields]
        totals, self._rows = self._agent._core.direct.function("round", build)(*arrays), []
        self._totals += totals
        for name, value in program.metrics(totals).items():
            if name in program.update.losses and not np.isfinite(value):
                raise DivergenceError(f"{name} of {self._agent._source.name} is not finite.")

    def log(self) -> dict[str, float]:
        record, (then, before) = self._agent._record, self._since
        self._since = now, steps = time.perf_counter(), self._agent.steps
        record.episodes += len(self._episodes)
        record.seconds += now - then
        row: dict[str, float] = {"step": steps, "episodes": record.episodes}
        if self._episodes:
            row["episode_return"], row["episode_length"] = np.mean(self._episodes, 0).tolist()
        if np.ndim(self._totals):
            row |= {"updates": int(self._totals[0]), **self._program.metrics(self._totals)}
        self._episodes, self._totals = [], 0
        record.history.rows.append(
            row | {"steps_per_s": (steps - before) / (now - then), "seconds": record.seconds}
        )
        return record.history.rows[-1]
