"""From what a user passes as `env` to a Source."""

import contextlib
import dataclasses
import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from agents.envs import adapters, classic, ids, masks
from agents.envs.dataset import Dataset, open_dataset, recording_of
from agents.envs.formats import names_data
from agents.envs.jax_env import AsGymnasium, JaxEnv, gives_mask
from agents.envs.jax_team import JaxTeamEnv
from agents.envs.source import Source
from agents.envs.unwrapping import layers, offers
from agents.envs.wrapping import Wrapping, lacking, make_wrapped, wrap


@runtime_checkable
class _Steps(Protocol):
    def step(self, action: Any) -> Any: ...


class _Asked(NamedTuple):
    """The arguments of `resolve`."""

    limit: int | None
    kwargs: Mapping[str, Any]
    wrappers: tuple[Wrapping, ...]
    masked: bool

    def wrapped(self, make: Callable[[], Any]) -> Callable[[], Any]:
        return functools.partial(make_wrapped, make, self.wrappers) if self.wrappers else make


def resolve(
    env: Any,
    *,
    limit: int | None = None,
    kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Wrapping] = (),
    masked: bool = False,
) -> Source:
    """The Source of whatever was passed as `env`.

    `limit` replaces its time limit, `kwargs` go to whatever makes it, and `wrappers` go around it.
    With `masked`, action masks are obeyed, and it is reset once to see whether it has one.
    """
    if names_data(env):
        env = open_dataset(env, kwargs)
    if isinstance(env, Dataset) and kwargs == {"columns": recording_of(env).columns}:
        kwargs = None
    if kwargs and not isinstance(env, str | Source) and not callable(env):
        raise ValueError(
            "env_kwargs go to what makes the env, so they need an env id, a class or a function."
        )
    asked = _Asked(limit, kwargs or {}, tuple(wrappers), masked)
    found = env if isinstance(env, Source) else _described(env, asked)
    return dataclasses.replace(found, masked=masked, asked_limit=limit, wrappers=asked.wrappers)


def resolve_other(own: Source, env: Any = None, kwargs: Mapping[str, Any] | None = None) -> Source:
    """The Source of an env in which to evaluate or record the agent that trains on `own`.

    With no `env` it is the training env, with `kwargs` over the arguments that it has.
    """
    if env is None and kwargs:
        if own.origin is None:
            raise ValueError(
                f"The env's arguments need an env id, a class or a function, and {own.name} was "
                "not given by one."
            )
        limit = None if "max_episode_steps" in kwargs else own.asked_limit
        kwargs = {**own.kwargs, **kwargs}
        other = resolve(own.origin, limit=limit, kwargs=kwargs, wrappers=own.wrappers)
    elif env is None:
        other = own
    else:
        other = resolve(env, kwargs=kwargs, wrappers=_lacking(env, kwargs or {}, own.wrappers))
    other.check_playable()
    own.check_spaces(other, playing=True)
    return dataclasses.replace(other, mask=own.mask, masked=own.masked, lent=env is not None)


def id_of(env: Any) -> str | None:
    """The id of what a user passes as `env`, with no module or package before it, if it has one."""
    if isinstance(env, str) and not names_data(env):
        if ids.package_of(env) in adapters.OF_TEAMS:
            return env.partition(":")[2]
        if ids.package_of(env):
            return adapters.make(env, {}).name.partition(":")[2]
        return found.id if isinstance(found := ids.find(env), EnvSpec) else None
    if isinstance(env, JaxEnv):
        return env.name
    return env.spec.id if isinstance(env, gym.Env | gym.vector.VectorEnv) and env.spec else None


def _lacking(
    env: Any, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapping]
) -> Sequence[Wrapping]:
    """The wrappers that an evaluation's env still needs. The user may have applied some."""
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return lacking(env, wrappers)
    if wrappers and callable(env):
        with contextlib.closing(_as_env(env(**kwargs))) as probe:
            return lacking(probe, wrappers)
    return wrappers


def _described(env: Any, asked: _Asked) -> Source:
    if isinstance(env, str):
        return _from_id(env.strip(), asked)
    if isinstance(env, Dataset):
        recording = recording_of(env)
        return Source(
            name=recording.name,
            observation_space=env.observation_space,
            action_space=env.action_space,
            mask=recording.mask if asked.masked else 0,
            recording=recording,
        )
    if isinstance(env, JaxEnv):
        return _from_jax(env, asked.limit or env.max_episode_steps, asked)
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        env = wrap(env, asked.wrappers)
        return _from_instance(env, asked.limit, asked.masked, instance=env)
    if callable(env) and asked.kwargs:
        return _from_function(env, ids.name_of(env), asked)
    if callable(env):
        return dataclasses.replace(_from_maker(env, asked), function=env)
    return _as_env(env)


def _from_maker(make: Callable[[], Any], asked: _Asked) -> Source:
    with contextlib.closing(_as_env(make())) as probe:
        wrapped = wrap(probe, asked.wrappers)
        return _from_instance(wrapped, asked.limit, asked.masked, make=asked.wrapped(make))


def _from_function(function: Callable[..., Any], name: str, asked: _Asked) -> Source:
    try:
        found = _from_maker(functools.partial(function, **asked.kwargs), asked)
    except TypeError as error:
        raise ValueError(f"{name} cannot be called with {dict(asked.kwargs)}: {error}.") from error
    return dataclasses.replace(found, name=name, function=function, kwargs=asked.kwargs)


def _from_id(env_id: str, asked: _Asked) -> Source:
    kwargs = asked.kwargs
    if ids.package_of(env_id) in adapters.OF_TEAMS:
        raise ValueError(f"{env_id} has several players. Pass it to agents.Team.")
    if ids.package_of(env_id):
        env = adapters.make(env_id, {k: x for k, x in kwargs.items() if k != "max_episode_steps"})
        found = _from_jax(env, asked.limit or _stated_limit(env, kwargs), asked)
        return dataclasses.replace(found, id=env.name, kwargs=kwargs)
    if isinstance(named := ids.find(env_id), EnvSpec):
        return _from_spec(named, "".join(env_id.rpartition(":")[:2]), asked)
    return dataclasses.replace(_from_function(named, env_id, asked), id=env_id)


def _from_spec(spec: EnvSpec, module: str, asked: _Asked) -> Source:
    kwargs = asked.kwargs
    limit = asked.limit or _stated_limit(spec, kwargs)
    # By its spec, so that a worker process can make an env that was registered at run time.
    make = functools.partial(
        gym.make, spec, **{**kwargs, "max_episode_steps": limit or -1, "disable_env_checker": True}
    )
    try:
        probe = make()
    except (gym.error.Error, ImportError, TypeError) as error:
        raise ValueError(f"{spec.id} cannot be made: {error}") from error
    with probe:
        wrapped = wrap(probe, asked.wrappers)
        about = _spaces(wrapped, asked.masked)
    plain = classic.has_twin(spec) and not kwargs and not asked.wrappers
    return Source(
        name=spec.id,
        **about,
        limit=_own_limit(wrapped) if asked.wrappers else limit,
        id=module + spec.id,
        kwargs=kwargs,
        make=asked.wrapped(make),
        jax=classic.twin(spec.id) if plain else None,
    )


def _from_jax(env: JaxEnv, limit: int | None, asked: _Asked) -> Source:
    make = functools.partial(AsGymnasium, env)
    if not asked.wrappers:
        return Source(name=env.name, **_spaces(env, asked.masked), limit=limit, make=make, jax=env)
    # Gymnasium's wrappers run in Python, so the env is stepped from there.
    timed = [Wrapping(gym.wrappers.TimeLimit, {"max_episode_steps": limit})] * bool(limit)
    found = _from_maker(make, asked._replace(limit=None, wrappers=(*timed, *asked.wrappers)))
    return dataclasses.replace(found, name=env.name)


def _from_instance(env: Any, limit: int | None, masked: bool, **how: Any) -> Source:
    """The Source of an Env or a VectorEnv. `how` is `instance=` or `make=`."""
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


def _spaces(env: Any, masked: bool) -> dict[str, Any]:
    """The fields of a Source for one env's spaces and for the length of its mask."""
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
    if width and not has_mask:
        masks.warn_of_misnamed(pair[0], width)
    return found | {"mask": width if has_mask else 0}


def _as_env(env: Any) -> Any:
    """`env` if it is an Env or a VectorEnv. Anything else is refused with advice."""
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return env
    if isinstance(env, JaxTeamEnv) or offers(env, "possible_agents"):
        raise ValueError(f"{type(env).__name__} has several players. Pass it to agents.Team.")
    old = " An env for the old Gym API must be ported to gymnasium.Env." * isinstance(env, _Steps)
    raise ValueError(
        f"{type(env).__name__} is no Gymnasium env. Pass an id, an Env, a function that makes "
        f"one, a VectorEnv, a JaxEnv or a Dataset.{old}"
    )
