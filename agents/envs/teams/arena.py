"""Whatever a user passes as a Team's env, as one description from which envs can be made."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from agents.envs import adapters, ids
from agents.envs.formats import names_data
from agents.envs.host import HostEnvs
from agents.envs.identity import as_text, identity_of
from agents.envs.jax_team import AsParallel, JaxTeamEnv
from agents.envs.lineup import Lineup
from agents.envs.masks import width_for
from agents.envs.source import Source
from agents.envs.teams.games import Games
from agents.envs.unwrapping import offers
from agents.envs.workers import Workers
from agents.parts.spaces import MASK

# What a Team uses of both of PettingZoo's APIs. The env need not subclass PettingZoo's.
_OF_PLAYERS = "possible_agents", "observation_space", "action_space", "reset", "close"


@dataclass(frozen=True, kw_only=True, eq=False)
class Arena:
    """An env's players, and the ways to run it.

    Attributes:
        players: A Source for each, by its name, with any mask that the env gives.
        turns: Whether they move one at a time.
        saved_state: After a load with no env, the space of the state that its critics saw.
        make: Makes a new PettingZoo env. It is None after a load with no env.
        jax: The env as pure functions.
        given, kwargs: What the user passed, and the arguments for it.
    """

    name: str
    players: dict[Any, Source]
    turns: bool = False
    saved_state: Any = None
    make: Callable[[], Any] | None = None
    jax: JaxTeamEnv | None = None
    given: Any = None
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def id(self) -> str | None:
        """The text that names it, if it was given by one."""
        return self.given.strip() if isinstance(self.given, str) else None

    @property
    def identity(self) -> str:
        """Text that is equal for two Arenas only if their envs are known to be the same."""
        return f"{self.id or identity_of(self.given)} {as_text(self.kwargs)}"

    def state_space(self) -> Any:
        """The space of the env's `state()`, for a central critic; None if it has no state."""
        if self.make is None:
            return self.saved_state
        with contextlib.closing(self.make()) as env:
            env.reset(seed=0)
            try:  # the base classes have one that raises, and some envs have data by that name
                state = env.state()
            except (AttributeError, NotImplementedError, TypeError):
                return None
            with contextlib.suppress(AttributeError):
                return env.state_space
            return gym.spaces.Box(-np.inf, np.inf, np.shape(state))

    def check_playable(self) -> Callable[[], Any]:
        """`make`, or an error if there is no env to step."""
        if self.make is None:
            raise ValueError(
                f"This Team was loaded without its env, {self.id or self.name}. Pass the function "
                "that makes it to agents.load, as env=; on the command line, as --env."
            )
        return self.make

    def open(
        self,
        lineup: Lineup,
        sources: Sequence[Source],
        count: int,
        *,
        limit: int | None,
        workers: int = 0,
    ) -> HostEnvs:
        """`count` envs on the host; see `Games`."""
        games = functools.partial(_games, self.check_playable(), lineup, sources, limit)
        return Workers(games, count, self.name, workers) if workers else games(count)


def describe(env: Any, kwargs: Mapping[str, Any] | None = None) -> Arena:
    """The Arena of a function, a JaxTeamEnv or an id. `kwargs` go to whatever makes the env."""
    made = _maker(env, kwargs := kwargs or {})
    jax = made if isinstance(made, JaxTeamEnv) else None
    make = made if jax is None else functools.partial(AsParallel, jax)
    try:
        probe: Any = make() if callable(make) else None
    except TypeError as error:
        if not kwargs:
            raise
        raise ValueError(f"{env} cannot be called with {dict(kwargs)}: {error}.") from error
    if isinstance(probe, JaxTeamEnv):
        jax, make, probe = probe, functools.partial(AsParallel, probe), AsParallel(probe)
    if not offers(probe, *_OF_PLAYERS):
        raise ValueError(
            "A Team needs a function that makes a PettingZoo env, parallel or turn-based; a "
            "JaxTeamEnv; or an id such as pettingzoo:classic/tictactoe-v3."
        )
    with contextlib.closing(probe):
        turns = offers(probe, "last")
        found = probe.reset(seed=0)
        players = _players(probe, probe.infos if turns else found[1], turns=turns)
        how = {"make": make, "jax": jax, "given": env, "kwargs": kwargs, "turns": turns}
        return Arena(name=str(probe), players=players, **how)


def has_players(env: Any, kwargs: Mapping[str, Any] | None) -> bool:
    """Whether an id is that of an env for a Team. If it names a function, that is called."""
    if not isinstance(env, str) or ":" not in env or names_data(env):
        return isinstance(env, JaxTeamEnv)
    if package := ids.package_of(env):
        return package in adapters.OF_TEAMS
    if not callable(make := ids.find(env)):
        return False
    try:
        probe = make(**kwargs or {})
    except TypeError:  # building the agent meets the same fault, and names it
        return False
    of_players = offers(probe, *_OF_PLAYERS)
    if of_players or isinstance(probe, gym.Env | gym.vector.VectorEnv):
        probe.close()
    return of_players or isinstance(probe, JaxTeamEnv)


def _maker(env: Any, kwargs: Mapping[str, Any]) -> Any:
    if isinstance(env, str):
        if ids.package_of(env):
            return adapters.make(env, kwargs)
        env = ids.find(env)
    if kwargs and isinstance(env, JaxTeamEnv):
        raise ValueError("env_kwargs go to what makes the env, and a JaxTeamEnv is made already.")
    return functools.partial(env, **kwargs) if kwargs and callable(env) else env


def _players(env: Any, infos: Mapping[Any, Any], *, turns: bool) -> dict[Any, Source]:
    """A Source for each player. One that has yet to join or to move has a mask if any other has."""
    shown, found = any(MASK in x for x in infos.values()), {}
    for name in env.possible_agents:
        spaces = env.observation_space(name), env.action_space(name)
        masked = shown if turns or name not in infos else MASK in infos[name]
        found[name] = Source(
            name=f"{name} of {env}",
            observation_space=spaces[0],
            action_space=spaces[1],
            mask=width_for(*spaces) * masked,
        )
    return found


def _games(
    make: Callable[[], Any], lineup: Lineup, sources: Sequence[Source], limit: Any, count: int
) -> Games:
    envs = [make() for _ in range(count)]
    if len(set(map(id, envs))) < count:
        raise ValueError(f"The function that makes {envs[0]} must return a new env from each call.")
    return Games(envs, lineup, sources, limit)
