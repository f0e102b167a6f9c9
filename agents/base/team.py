"""Several named actors in one env, through PettingZoo's parallel API."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from agents.base.agent import Agent, overrides, session_of
from agents.envs.source import Source, identity_of
from agents.envs.stages import Shared, describe_actors
from agents.fit.arguments import Arguments
from agents.fit.trainee import Slot, Trainee
from agents.fit.trainer import train
from agents.fit.writers import Writer
from agents.options.option import count
from agents.parts.storage import check_room
from agents.run.evaluation import CAP, Evaluation, evaluate_together
from agents.run.history import History
from agents.run.host_loop import HostLoop, env_seeds
from agents.run.loop import Loop
from agents.store import group
from agents.store.checkpoint import CheckpointError
from agents.store.group import Saved
from agents.store.recipe import building, recipe

_OF_ONE_AGENT = {"n_envs", "workers", "loop", "env_kwargs", "wrappers"}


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
        sources, seed, agents = describe_actors(make), count("seed", seed, least=0), {}
        given = (
            algorithms if isinstance(algorithms, Mapping) else dict.fromkeys(sources, algorithms)
        )
        if set(given) != set(sources):
            raise ValueError(
                f"The env's actors are {list(sources)}, and algorithms has {list(given)}."
            )
        for name, own_seed in zip(sources, env_seeds(len(sources), seed), strict=True):
            algorithm, own = given[name] if isinstance(given[name], tuple) else (given[name], {})
            own = _checked(options | own)
            agents[name] = algorithm(_as_played(sources[name], own), own_seed, **own)
        self._open(make, agents, seed)

    def _open(self, make: Callable[[], Any] | None, agents: dict[str, Agent], seed: int) -> None:
        sessions = [session_of(x) for x in agents.values()]
        for device in {x.devices[0] for x in sessions}:
            needed = sum(x.replay_bytes for x in sessions if x.devices[0] == device)
            check_room(needed, "The replay of the Team's agents (buffer_size)", device)
        self._agents, self._make, self._seed, self._steps = agents, make, seed, 0

    def __getitem__(self, name: str) -> Agent:
        return self._agents[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._agents)

    def __len__(self) -> int:
        return len(self._agents)

    @property
    def steps(self) -> int:
        """The env's steps so far. An agent's own `steps` counts those that it has learned from."""
        return self._steps

    def fit(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        progress: bool = True,
        callback: Callable[[Self, dict[str, dict[str, float]]], Any] | None = None,
        run_dir: str | os.PathLike[str] | None = None,
        log_every: int | None = 1000,
        checkpoint_every: int | None = None,
        eval_every: int | None = None,
        eval_episodes: int = 10,
        eval_env: Any = None,
        eval_env_kwargs: Mapping[str, Any] | None = None,
        stop_at: float | None = None,
        patience: int | None = None,
        writers: Sequence[Writer] = (),
    ) -> dict[str, History]:
        """Train from a new episode as `Agent.fit` does, and return each actor's history.

        `steps` and `episodes` are the env's. An actor learns whenever it has a round of
        transitions; fewer are dropped at the end. `callback(team, rows)` gets each actor's row by
        its name, and `run_dir` holds a run's folder for each. All train until each has met
        `stop_at` or `patience`. `eval_env` and its arguments are as for `evaluate`.
        """
        given, actors = Arguments.of(locals()), _Actors(self)
        with contextlib.closing(actors.host_loop):
            train(actors, given)
        return {name: agent.history for name, agent in self.items()}

    def evaluate(
        self,
        episodes: int = 100,
        *,
        seed: int = 0,
        deterministic: bool = True,
        env: Callable[..., Any] | None = None,
        env_kwargs: Mapping[str, Any] | None = None,
    ) -> dict[str, Evaluation]:
        """Each actor's returns, in episodes that all play together. No training state changes.

        `env` makes another ParallelEnv with the same actors and spaces. It is called with
        `env_kwargs`, as the Team's own `make` is if there is no `env`.
        """
        episodes, seed = count("episodes", episodes), count("seed", seed, least=0)
        stage = self._stage(self._maker(env, env_kwargs), env_seeds(1, seed, 0, 1)[0], CAP)
        sessions = [session_of(agent) for agent in self.values()]
        found = evaluate_together(sessions, stage, episodes, seed, deterministic=deterministic)
        return {name: found[i] for i, name in enumerate(self) if i in found}

    def save(self, path: str | os.PathLike[str], *, replay: bool = True) -> None:
        """Write each agent's checkpoint to a folder of its own in `path`: all of them, or none."""
        _Actors(self).save(Path(path), replay=replay)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Take on what `save` or a run wrote. If that fails, nothing changes."""
        with warnings.catch_warnings(action="ignore"):  # each agent's own restore gives them
            about, saved = _Actors(self).check_saved(path)[:2]
        group.settle(Path(path))
        for agent, x in zip(self.values(), saved, strict=True):
            agent.restore(x.folder)
        for agent, cause in zip(self.values(), about.get("diverged", ()), strict=False):
            session_of(agent).members[0].record.diverged = cause
        self._steps = about.get("steps", max(agent.steps for agent in self.values()))

    def _maker(self, env: Any, kwargs: Mapping[str, Any] | None) -> Callable[[], Any]:
        """The function that makes an env for these actors to play in."""
        if env is None and self._make is None:
            raise ValueError(
                "This Team was loaded without its env. Pass the function that makes it to "
                "agents.load, as env=."
            )
        make: Any = self._make if env is None else env
        if env is None and not kwargs:
            return make
        make = functools.partial(make, **kwargs) if kwargs and callable(make) else make
        if list(sources := describe_actors(make)) != list(self):
            raise ValueError(f"The env's actors are {list(sources)}, and the Team's {list(self)}.")
        for name, source in sources.items():
            session_of(self[name]).source.check_spaces(source)
        return make

    def _stage(self, make: Callable[[], Any], seed: int, cap: float = math.inf) -> Shared:
        return Shared(make(), {name: session_of(x).source for name, x in self.items()}, seed, cap)


class _Actors(Trainee):
    holder: Team
    independent = False

    def __init__(self, team: Team) -> None:
        slots = [
            Slot(session_of(agent), 0, f"{i}-" + re.sub(r"[^\w-]", "_", str(name)))
            for i, (name, agent) in enumerate(team.items())
        ]
        super().__init__(team, slots)
        self.host_loop = HostLoop(self.sessions, self._share)

    @property
    def steps(self) -> int:
        return self.holder.steps

    @property
    def title(self) -> str:
        return f"Team of {len(self.slots)}: host loop"

    def loop(self) -> Loop:
        self.holder._maker(None, None)
        return self.host_loop

    def advance(self, steps: int) -> None:
        self.holder._steps += steps

    def arranged(self, items: list[Any]) -> Any:
        return dict(zip(self.holder, items, strict=True))

    def identity(self, env: Any, kwargs: Mapping[str, Any] | None) -> str:
        self.holder._maker(env, kwargs)
        return f"{identity_of(env or self.holder._make)} {kwargs or {}}"

    def evaluate(self, episodes: int, where: Mapping[str, Any]) -> list[Evaluation | None]:
        found = self.holder.evaluate(episodes, **where)
        return [found.get(name) for name in self.holder]

    def save_member(self, slot: Slot, folder: Path, *, replay: bool = True) -> None:
        agent = list(self.holder.values())[self.slots.index(slot)]
        agent.save(folder, **{} if replay else {"replay": False})

    def save(self, root: Path, *, replay: bool = True, in_run: bool = False) -> None:
        super().save(root, replay=replay, in_run=in_run)
        for agent, slot in zip(self.holder.values(), self.slots, strict=True):
            if overrides(agent, "save"):
                self.save_member(slot, root / slot.folder / ("checkpoint" * in_run), replay=replay)

    def about(self) -> dict[str, Any]:
        names = [name if isinstance(name, int) else str(name) for name in self.holder]
        return {"kind": "Team", "names": names, "seed": self.holder._seed, "steps": self.steps}

    def _share(self) -> Shared:
        team = self.holder
        seed = env_seeds(1, team._seed, sum(agent.steps for agent in team.values()))[0]
        return team._stage(team._maker(None, None), seed)


def load_team(
    path: str | os.PathLike[str],
    about: dict[str, Any],
    saved: list[Saved],
    make: Any,
    algorithm: Any,
    options: dict[str, Any],
) -> Team:
    """See `agents.load`."""
    names = about.get("names") or [folder.partition("-")[2] for folder in about["folders"]]
    sources: dict[Any, Any] = dict.fromkeys(names) if make is None else describe_actors(make)
    if len(sources) != len(saved):
        raise CheckpointError(f"{path} holds the actors {names}, and the env has {list(sources)}.")
    agents, takers = {}, {key: _takers(key, saved) for key in _checked(options)}
    for (name, source), x in zip(sources.items(), saved, strict=True):
        own = {key: value for key, value in options.items() if x in takers[key]}
        made = recipe(x, source, algorithm, own)
        source = made.env if source is None else _as_played(source, made.options)
        with building(x, source):
            agents[name] = made.algorithm(source, made.seed, **made.options)
    team = Team.__new__(Team)
    team._open(make, agents, about.get("seed", 0))
    team.restore(path)
    return team


def _takers(option: str, saved: list[Saved]) -> list[Saved]:
    """The actors that had code for an option; or else those that have it; or all, to refuse it."""
    coded = [x for x in saved if option in x.manifest["options_in_code"]]
    return coded or [x for x in saved if option in x.manifest["options"]] or saved


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    if refused := options.keys() & _OF_ONE_AGENT:
        raise ValueError(f"A Team steps one env itself, so it takes no {min(refused)}.")
    if options.get("hindsight") is not None:
        raise ValueError("hindsight needs a compute_reward, which a PettingZoo env does not have.")
    return options


def _as_played(source: Source, options: Mapping[str, Any]) -> Source:
    """An actor's Source, with the time limit and the mask that its options ask for."""
    mask = source.mask if options.get("action_mask", True) else 0
    return dataclasses.replace(source, limit=options.get("max_episode_steps"), mask=mask)
