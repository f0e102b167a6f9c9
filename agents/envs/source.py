"""Whatever a user passes as `env`, as one description from which envs can be made."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

import symgraph as sg
from agents.envs import classic, masks, vector
from agents.envs.host import EnvList, HostEnvs, make_list
from agents.envs.jax_env import AsGymnasium, JaxEnv
from agents.envs.workers import Workers
from agents.parts.spaces import WithMask


@dataclass(kw_only=True)
class Source:
    """An env's spaces, and the ways to run it.

    Attributes:
        limit: The longest episode, if that is known.
        id: The registered id, with any module before it, if the env was given by one.
        saved_id: That of a checkpoint's env which is not registered here.
        make: Makes a new Gymnasium env.
        instance: The user's own Env or VectorEnv, of which no copy can be made.
        jax: The env as pure functions.
        shortened: Whether a VectorEnv's episodes must be cut to keep to `limit`.
        mask: The length of the action mask in the env's `info`, or 0.
    """

    name: str
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    limit: int | None = None
    id: str | None = None
    saved_id: str | None = None
    make: Callable[[], Any] | None = None
    instance: Any = None
    jax: JaxEnv | None = None
    shortened: bool = False
    mask: int = 0

    @property
    def inputs(self) -> gym.Space[Any]:
        """The space of what `open`'s envs observe."""
        return WithMask(self.observation_space, self.mask) if self.mask else self.observation_space

    @property
    def fixed_count(self) -> int | None:
        """How many envs an instance is."""
        return None if self.instance is None else getattr(self.instance, "num_envs", 1)

    def open(self, count: int, *, workers: int = 0, cap: int | None = None) -> HostEnvs:
        """`count` envs on the host, or the instance. `cap` is the limit if there is no other."""
        limit = self.limit or cap
        if isinstance(self.instance, gym.vector.VectorEnv):
            limit = self.limit if self.shortened else None
            return vector.adapt(self.instance, self.name, limit, self.mask)
        if self.instance is not None:
            env = masks.Masked(self.instance, self.mask, self.name) if self.mask else self.instance
            return EnvList([env], self.name, limit, owned=False)
        if self.make is None:
            raise ValueError(
                f"This agent was loaded without its env, {self.saved_id or self.name}. Pass env= "
                "to agents.load, or --env on the command line."
            )
        make = self.make
        if self.mask:
            make = functools.partial(masks.make_masked, make, self.mask, self.name)
        if workers:
            return Workers(make, count, self.name, limit, workers)
        return make_list(make, count, self.name, limit)


def resolve(
    env: Any,
    *,
    limit: int | None = None,
    kwargs: Mapping[str, Any] | None = None,
    masked: bool = False,
) -> Source:
    """Describe `env`.

    `limit` replaces its time limit, and `kwargs` go to `gymnasium.make`. With `masked`, it is
    reset once, to see whether its `info` has an action mask.
    """
    if kwargs and not isinstance(env, str | Source):
        raise ValueError("env_kwargs go to gymnasium.make, so they need an env id.")
    if isinstance(env, Source):
        return env
    if isinstance(env, str):
        return _from_id(env, limit, kwargs or {}, masked)
    if isinstance(env, JaxEnv):
        make = functools.partial(AsGymnasium, env)
        return Source(
            name=env.name, **_spaces(env), limit=limit or env.max_episode_steps, make=make, jax=env
        )
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return _from_instance(env, limit, masked, instance=env)
    if callable(env):
        with _as_env(env()) as probe:
            return _from_instance(probe, limit, masked, make=env)
    return _as_env(env)


def find_spec(env_id: str) -> gym.envs.registration.EnvSpec:
    """The registration of an id, in any letter case. `module:Env-v0` imports the module first."""
    module, _, name = env_id.strip().rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ValueError(f"The module of {env_id!r} cannot be imported: {error}") from error
    registry = gym.envs.registration.registry
    spec = registry.get(name) or {key.lower(): x for key, x in registry.items()}.get(name.lower())
    if spec is None:
        raise ValueError(f"There is no env {name!r}. {sg.suggest(name, registry)}")
    return spec


def _from_id(env_id: str, limit: int | None, kwargs: Mapping[str, Any], masked: bool) -> Source:
    spec = find_spec(env_id)
    limit = limit or kwargs.get("max_episode_steps") or spec.max_episode_steps
    # By its spec, so that a worker process can make an env that was registered at run time.
    make = functools.partial(
        gym.make, spec, **{**kwargs, "max_episode_steps": limit, "disable_env_checker": True}
    )
    try:
        probe = make()
    except (gym.error.Error, ImportError, TypeError) as error:
        raise ValueError(f"{spec.id} cannot be made: {error}") from error
    with probe:
        about = _spaces(probe, masked)
    jax = classic.twin(spec.id) if classic.has_twin(spec) and not kwargs else None
    return Source(
        name=spec.id,
        **about,
        limit=limit,
        id="".join(env_id.strip().rpartition(":")[:2]) + spec.id,
        make=make,
        jax=jax,
    )


def _from_instance(env: Any, limit: int | None, masked: bool, **how: Any) -> Source:
    single = env.envs[0] if isinstance(env, gym.vector.SyncVectorEnv) else env
    own = _own_limit(single)
    if limit and own and limit > own:
        raise ValueError(f"max_episode_steps is {limit}, but the env itself stops at {own}.")
    name = single.spec.id if single.spec else type(single.unwrapped).__name__
    # For a vector env that cannot be cut short, the option only states its limit.
    shortened = (
        bool(limit) and limit != own and (own is not None or type(env) is gym.vector.SyncVectorEnv)
    )
    return Source(name=name, **_spaces(env, masked), limit=limit or own, shortened=shortened, **how)


def _own_limit(env: Any) -> int | None:
    spec = env.spec
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            return env._max_episode_steps
        env = env.env
    return spec.max_episode_steps if spec else None


def _spaces(env: Any, masked: bool = False) -> dict[str, Any]:
    prefix = "single_" if isinstance(env, gym.vector.VectorEnv) else ""
    names = ("observation_space", "action_space")
    found: dict[str, Any] = {name: getattr(env, prefix + name, None) for name in names}
    for name, space in found.items():
        if not isinstance(space, gym.Space):
            raise ValueError(
                f"{type(env).__name__}'s {name} must be a Gymnasium space, not {space!r}."
            )
    return found | {"mask": masks.mask_width(env, *found.values()) if masked else 0}


def _as_env(env: Any) -> Any:
    if isinstance(env, gym.Env):
        return env
    old = " An env for the old Gym API must be ported to gymnasium.Env." * hasattr(env, "step")
    raise ValueError(
        f"{type(env).__name__} is no Gymnasium env. Pass an id, an Env, a function that makes "
        f"one, a VectorEnv or a JaxEnv.{old}"
    )
