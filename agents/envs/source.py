"""Whatever a user passes as `env`, as one description from which envs can be made."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import json
import uuid
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from agents.envs import masks, vector
from agents.envs.dataset import Recording
from agents.envs.goals import Goals, HostGoals, JaxGoals
from agents.envs.host import EnvList, HostEnvs, make_list
from agents.envs.jax_env import JaxEnv
from agents.envs.spaces import is_within, space_to_json
from agents.envs.workers import Workers
from agents.parts.spaces import WithMask

_tokens: dict[int, str] = {}


@dataclass(kw_only=True)
class Source:
    """An env's spaces, and the ways to run it.

    Attributes:
        limit: The longest episode, if that is known.
        id: The registered id, with any module before it, if the env was given by one.
        kwargs: The arguments for `gymnasium.make`.
        saved_id: That of a checkpoint's env which is not registered here.
        make: Makes a new Gymnasium env.
        instance: The user's own Env or VectorEnv, of which no copy can be made.
        jax: The env as pure functions.
        shortened: Whether a VectorEnv's episodes must be cut to keep to `limit`.
        mask: The length of the action mask in the env's `info`, or 0.
        recording: The transitions, if it is recorded data.
        faults: What the env's functions raised inside compiled calls, which must not fail.
    """

    name: str
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    limit: int | None = None
    id: str | None = None
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    saved_id: str | None = None
    make: Callable[[], Any] | None = None
    instance: Any = None
    jax: JaxEnv | None = None
    shortened: bool = False
    mask: int = 0
    recording: Recording | None = None
    faults: list[BaseException] = field(default_factory=list)

    @property
    def inputs(self) -> gym.Space[Any]:
        """The space of what `open`'s envs observe."""
        return WithMask(self.observation_space, self.mask) if self.mask else self.observation_space

    @property
    def fixed_count(self) -> int | None:
        """How many envs an instance is."""
        if isinstance(self.instance, gym.vector.VectorEnv):
            return self.instance.num_envs
        return None if self.instance is None else 1

    @property
    def is_absent(self) -> bool:
        """Whether there is neither an env nor data, as after a load with no `env`."""
        arrays = self.recording and self.recording.arrays
        return self.make is None and self.instance is None and arrays is None

    @property
    def identity(self) -> str:
        """Text that is equal for two Sources only if their envs are known to be the same."""
        if self.id is None:
            return identity_of(self.jax or self.make or self.instance)
        return json.dumps([self.name, self.limit, self.kwargs], sort_keys=True, default=repr)

    def check_playable(self) -> None:
        """Refuse to go on if there is no env to step."""
        if self.make is not None or self.instance is not None:
            return
        if self.recording is not None:
            raise ValueError(
                "This agent learns from recorded data, and has no env to play in. Pass one as "
                "env= to evaluate or eval_env= to fit; on the command line, as --eval-env to "
                "train, or --env to evaluate and record."
            )
        raise ValueError(
            f"This agent was loaded without its env, {self.saved_id or self.name}. Pass env= to "
            "agents.load, or --env on the command line."
        )

    def check_spaces(self, other: Source, *, playing: bool = False) -> None:
        """Refuse another env whose spaces are not these.

        For `playing` in it, spaces that were read off recorded data need only fit.
        """
        inferred = self.recording.inferred if playing and self.recording else ()
        for name, ours, theirs in (
            ("observation_space", self.observation_space, other.observation_space),
            ("action_space", self.action_space, other.action_space),
        ):
            if name not in inferred:
                fits = ours is theirs or space_to_json(ours) == space_to_json(theirs)
            elif name == "action_space":
                fits = is_within(ours, theirs, bounds=True)
            else:
                fits = is_within(theirs, ours, bounds=False)
            if not fits:
                advice = " Give the Dataset the env's spaces." * bool(self.recording)
                raise ValueError(
                    f"The agent is for {self.name}, whose {name} is {ours}; that of {other.name} "
                    f"is {theirs}.{advice}"
                )

    def take_fault(self) -> BaseException | None:
        """The first of `faults`, which are then forgotten."""
        found, self.faults[:] = self.faults[:1], []
        return found[0] if found else None

    def goals(self) -> Goals:
        """The env's rewards and ends as functions of goals, for hindsight."""
        about = self.name, self.observation_space, self.faults
        if self.jax is not None:
            return JaxGoals(self.jax.compute_reward, self.jax.compute_terminated, *about)
        if self.is_absent:  # the agent can still act, and refuses to learn
            return HostGoals(lambda *_: np.nan, None, *about)
        if self.recording is not None:
            return HostGoals(*self.recording.goal_functions, *about)
        if isinstance(self.instance, gym.vector.VectorEnv):
            return HostGoals.of(vector.single(self.instance, self.name), *about)
        if self.make is None:
            return HostGoals.of(self.instance, *about)
        weakref.finalize(goals := HostGoals.of(env := self.make(), *about), env.close)
        goals.try_on(env)
        return goals

    def stand_in(self) -> Source:
        """This Source, with another env in place of the user's own, whose episodes must go on."""
        if self.instance is None:
            return self
        if type(self.instance) is gym.vector.AsyncVectorEnv:
            return dataclasses.replace(self, instance=None, make=self.instance.env_fns[0])
        try:
            return dataclasses.replace(self, instance=copy.deepcopy(self.instance))
        except Exception as error:
            raise ValueError(
                f"The training env cannot be copied ({error!r}). Pass another as env=."
            ) from error

    def open(self, count: int, *, workers: int = 0, cap: int | None = None) -> HostEnvs:
        """`count` envs on the host, or the instance. `cap` is the limit if there is no other."""
        limit = self.limit or cap
        if isinstance(self.instance, gym.vector.VectorEnv):
            limit = self.limit if self.shortened else None
            return vector.adapt(self.instance, self.name, limit, self.mask)
        if self.instance is not None:
            env = masks.Masked(self.instance, self.mask, self.name) if self.mask else self.instance
            return EnvList([env], self.name, limit, owned=False)
        self.check_playable()
        make: Any = self.make
        if self.mask:
            make = functools.partial(masks.make_masked, make, self.mask, self.name)
        if workers:
            return Workers(make, count, self.name, limit, workers)
        return make_list(make, count, self.name, limit)


def identity_of(env: object) -> str:
    """Text that stands for one object, in this process alone."""
    if id(env) not in _tokens:
        with contextlib.suppress(TypeError):  # with no weak reference, it is never known again
            weakref.finalize(env, _tokens.pop, id(env))
            _tokens[id(env)] = uuid.uuid4().hex
    return _tokens.get(id(env)) or uuid.uuid4().hex
