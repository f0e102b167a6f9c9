"""What the host loop steps: the envs of one agent, or one env that several agents share."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from agents.envs.border import Border
from agents.envs.host import HostEnvs, Transition
from agents.envs.masks import Guard, read_mask, width_for
from agents.envs.source import Source
from agents.parts.spaces import MASK, Layout

Leaves = list[np.ndarray]


class Stage(Protocol):
    """Envs that reset themselves. Agents are known by their numbers.

    Attributes:
        obs: What each agent that acts next observes, with a row for each of its envs.
        episodes: Counts the episodes that end in an env which the agents share.
    """

    obs: dict[int, Leaves]
    episodes: int

    def step(self, actions: Mapping[int, Leaves]) -> dict[int, Transition]:
        """Take the actions of the agents in `obs`."""

    def close(self) -> None:
        """Close the envs that this object made."""


class Solo:
    """The envs of agent 0. Those of a JaxEnv may start with other `params` than its own."""

    episodes = 0

    def __init__(self, envs: HostEnvs, seeds: Sequence[int], params: Sequence[Any] = ()) -> None:
        with contextlib.ExitStack() as unless_it_starts:
            unless_it_starts.callback(envs.close)
            if params:
                envs.set_params(params)
            envs.reset(seeds)
            unless_it_starts.pop_all()
        self.envs, self.obs = envs, {0: envs.obs}

    def close(self) -> None:
        self.envs.close()

    def step(self, actions: Mapping[int, Leaves]) -> dict[int, Transition]:
        step = self.envs.step(actions[0])
        self.obs = {0: self.envs.obs}
        return {0: step}


class Shared:
    """A PettingZoo ParallelEnv.

    Args:
        env: The env, which `close` closes.
        sources: Each actor's, by its name, in the order of the agents' numbers.
        seed: That of the first reset.
        cap: The longest episode, beside the actors' own limits.
    """

    def __init__(
        self, env: Any, sources: Mapping[Any, Source], seed: int, cap: float = math.inf
    ) -> None:
        self._env, self.episodes = env, 0
        self._names, self._sources = list(sources), list(sources.values())
        self._borders = [Border(x.name, x.observation_space) for x in self._sources]
        self._guards = {
            i: Guard(x.action_space, x.name, seed + i)
            for i, x in enumerate(self._sources)
            if x.masked and not x.mask
        }
        self._actions = [Layout(x.action_space, actions=True) for x in self._sources]
        self._limit = min(cap, *(x.limit or math.inf for x in self._sources))
        self._restart(seed)

    def step(self, actions: Mapping[int, Leaves]) -> dict[int, Transition]:
        for i in self._guards.keys() & actions.keys():
            self._guards[i].legalize(actions[i], 0, self._infos.get(self._names[i], {}))
        obs, rewards, terminated, truncated, infos = self._env.step(
            {
                self._names[i]: self._actions[i].as_declared([x[0] for x in leaves])
                for i, leaves in actions.items()
            }
        )
        self._time += 1
        staying, found = self._env.agents if self._time < self._limit else (), {}
        for i in actions:
            name, info = self._names[i], dict(infos.get(self._names[i], {}))
            self._borders[i].step = self._time
            reward = self._borders[i].reward(rewards[name])
            finished = bool(terminated[name])
            cut = bool(truncated[name]) or (name not in staying and not finished)
            score, length = self._running.pop(i, (0.0, 0))
            so_far = score + reward, length + 1
            if not (ended := finished or cut):
                self._running[i] = so_far
            after = self._leaves(i, obs[name], info)
            found[i] = Transition(
                after, [reward], [finished], [cut], [info], [(0, *so_far)] * ended
            )
        if staying:
            self._observe(obs, infos)
        else:
            self.episodes += 1
            self._restart(None)
        return found

    def close(self) -> None:
        self._env.close()

    def _restart(self, seed: int | None) -> None:
        self._time = 0
        self._running: dict[int, tuple[float, int]] = {}
        self._observe(*self._env.reset(seed=seed))

    def _observe(self, obs: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        self._infos = infos
        self.obs = {
            i: self._leaves(i, obs[name], infos.get(name, {}))
            for i, name in enumerate(self._names)
            if name in self._env.agents
        }

    def _leaves(self, i: int, obs: Any, info: Mapping[str, Any]) -> Leaves:
        source, border = self._sources[i], self._borders[i]
        border.write(leaves := border.empty(1), 0, obs)
        border.check(leaves)
        if not source.mask:
            return leaves
        return [*leaves, read_mask(info, source.action_space, source.mask, source.name)[None]]


@runtime_checkable
class _Parallel(Protocol):
    """What a Team uses of PettingZoo's API. The env need not subclass PettingZoo's."""

    possible_agents: Any
    observation_space: Any
    action_space: Any
    reset: Any
    close: Any


@runtime_checkable
class _TurnBased(Protocol):
    last: Any


def describe_actors(make: Callable[[], Any]) -> dict[Any, Source]:
    """A Source for each actor of the ParallelEnv that `make` makes, with any mask that it gives."""
    env = make() if callable(make) else None
    if not isinstance(env, _Parallel) or isinstance(env, _TurnBased):
        raise ValueError("A Team needs a function that makes a PettingZoo ParallelEnv.")
    with contextlib.closing(env):
        infos = env.reset(seed=0)[1]
        return {
            name: Source(
                name=f"{name} of {env}",
                observation_space=env.observation_space(name),
                action_space=env.action_space(name),
                mask=width_for(env.observation_space(name), env.action_space(name))
                * (MASK in infos.get(name, {})),
            )
            for name in env.possible_agents
        }
