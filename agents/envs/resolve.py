"""From what a user passes as `env` to a Source."""

import contextlib
import dataclasses
import functools
import importlib
import numbers
import os
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym

import symgraph as sg
from agents.envs import classic, masks
from agents.envs.dataset import Dataset, recording_of
from agents.envs.jax_env import AsGymnasium, JaxEnv, gives_mask
from agents.envs.source import Source
from agents.envs.wrapped import layers


@runtime_checkable
class _Steps(Protocol):
    def step(self, action: Any) -> Any: ...


def resolve(
    env: Any,
    *,
    limit: int | None = None,
    kwargs: Mapping[str, Any] | None = None,
    masked: bool = False,
) -> Source:
    """Describe `env`.

    `limit` replaces its time limit, and `kwargs` go to `gymnasium.make`. With `masked`, action
    masks are obeyed, and it is reset once to see whether it has one.
    """
    if names_data(env):
        env = Dataset(env)
    if kwargs and not isinstance(env, str | Source):
        raise ValueError("env_kwargs go to gymnasium.make, so they need an env id.")
    if isinstance(env, Source):
        return dataclasses.replace(env, masked=masked)
    return dataclasses.replace(_described(env, limit, kwargs or {}, masked), masked=masked)


def _described(env: Any, limit: int | None, kwargs: Mapping[str, Any], masked: bool) -> Source:
    if isinstance(env, str):
        return _from_id(env, limit, kwargs, masked)
    if isinstance(env, Dataset):
        recording = recording_of(env)
        return Source(
            name=recording.name,
            observation_space=env.observation_space,
            action_space=env.action_space,
            mask=recording.mask if masked else 0,
            recording=recording,
        )
    if isinstance(env, JaxEnv):
        about, limit = _spaces(env, masked), limit or env.max_episode_steps
        make = functools.partial(AsGymnasium, env)
        return Source(name=env.name, **about, limit=limit, make=make, jax=env)
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return _from_instance(env, limit, masked, instance=env)
    if callable(env):
        with contextlib.closing(_as_env(env())) as probe:
            return _from_instance(probe, limit, masked, make=env)
    return _as_env(env)


def resolve_other(own: Source, env: Any = None, kwargs: Mapping[str, Any] | None = None) -> Source:
    """An env for the agent of `own` to play in. With no `env`, `kwargs` go over its own."""
    if env is None and kwargs:
        if own.id is None:
            raise ValueError(
                f"The env's arguments need an env id, and {own.name} was not given by one."
            )
        limit = None if "max_episode_steps" in kwargs else own.limit
        other = resolve(own.id, limit=limit, kwargs={**own.kwargs, **kwargs})
    else:
        other = own if env is None else resolve(env, kwargs=kwargs)
    other.check_playable()
    own.check_spaces(other, playing=True)
    return dataclasses.replace(other, mask=own.mask, masked=own.masked, lent=env is not None)


def names_data(env: Any) -> bool:
    """Whether `env` is the path of a Dataset's file."""
    return isinstance(env, str | os.PathLike) and os.fspath(env).lower().endswith(".npz")


def id_of(env: Any) -> str | None:
    """The registered id of what a user passes as `env`, if it has one."""
    if isinstance(env, str) and not names_data(env):
        return find_spec(env).id
    return env.spec.id if isinstance(env, gym.Env | gym.vector.VectorEnv) and env.spec else None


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
    limit = limit or _stated_limit(spec, kwargs)
    # By its spec, so that a worker process can make an env that was registered at run time.
    make = functools.partial(
        gym.make, spec, **{**kwargs, "max_episode_steps": limit or -1, "disable_env_checker": True}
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
        kwargs=kwargs,
        make=make,
        jax=jax,
    )


def _from_instance(env: Any, limit: int | None, masked: bool, **how: Any) -> Source:
    single = env.envs[0] if isinstance(env, gym.vector.SyncVectorEnv) else env
    own = _own_limit(env)
    if limit and own and limit > own:
        raise ValueError(f"max_episode_steps is {limit}, but the env itself stops at {own}.")
    name = single.spec.id if single.spec else type(single.unwrapped).__name__
    # For a vector env that cannot be cut short, the option only states its limit.
    shortened = (
        bool(limit) and limit != own and (own is not None or type(env) is gym.vector.SyncVectorEnv)
    )
    if isinstance(env, gym.vector.VectorEnv) or "instance" in how:
        how["fixed_count"] = env.num_envs if isinstance(env, gym.vector.VectorEnv) else 1
    return Source(name=name, **_spaces(env, masked), limit=limit or own, shortened=shortened, **how)


def _own_limit(env: Any) -> int | None:
    """The longest episode of an Env, or of any of a VectorEnv's."""
    if isinstance(env.unwrapped, gym.vector.SyncVectorEnv):
        limits = [_own_limit(x) for x in env.unwrapped.envs]
        return max(filter(None, limits)) if all(limits) else None
    if wrappers := [x for x in layers(env) if isinstance(x, gym.wrappers.TimeLimit)]:
        return min(x._max_episode_steps for x in wrappers)
    if env.spec is None or not isinstance(env, gym.vector.VectorEnv):
        return env.spec and env.spec.max_episode_steps
    return _stated_limit(env.spec, env.spec.kwargs)


def _stated_limit(spec: Any, kwargs: Mapping[str, Any]) -> int | None:
    """The limit of an env that is made with these arguments. To Gymnasium, −1 is none."""
    if (given := kwargs.get("max_episode_steps")) is None:
        return spec.max_episode_steps
    if not isinstance(given, numbers.Integral) or (int(given) < 1 and given != -1):
        raise ValueError(f"max_episode_steps is a count, or -1 for no limit; not {given!r}.")
    return None if given == -1 else int(given)


def _spaces(env: Any, masked: bool = False) -> dict[str, Any]:
    try:
        if isinstance(env, gym.vector.VectorEnv):
            pair = env.single_observation_space, env.single_action_space
        else:
            pair = env.observation_space, env.action_space
    except AttributeError as error:
        raise ValueError(f"An env's spaces must be Gymnasium spaces, and {error}.") from None
    found: dict[str, Any] = {"observation_space": pair[0], "action_space": pair[1]}
    for name, space in found.items():
        if not isinstance(space, gym.Space):
            raise ValueError(
                f"{type(env).__name__}'s {name} must be a Gymnasium space, not {space!r}."
            )
    width = masks.width_for(*pair) if masked else 0
    has_mask = width and (gives_mask(env) if isinstance(env, JaxEnv) else masks.has_mask(env))
    return found | {"mask": width if has_mask else 0}


def _as_env(env: Any) -> Any:
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return env
    old = " An env for the old Gym API must be ported to gymnasium.Env." * isinstance(env, _Steps)
    raise ValueError(
        f"{type(env).__name__} is no Gymnasium env. Pass an id, an Env, a function that makes "
        f"one, a VectorEnv, a JaxEnv or a Dataset.{old}"
    )
