"""Whatever a user passes as `env`, as one description from which envs can be made."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
import warnings
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from agents.envs import masks, vector
from agents.envs.copies import copy_env
from agents.envs.dataset import Recording
from agents.envs.goals import Goals, HostGoals, JaxGoals
from agents.envs.host import EnvList, Groups, HostEnvs, Informing, make_several
from agents.envs.identity import as_text, identity_of
from agents.envs.jax_env import JaxEnv
from agents.envs.jax_team import JaxTeamEnv
from agents.envs.lineup import Role
from agents.envs.scores import warn_of_normalizers
from agents.envs.spaces import are_alike, difference, is_within
from agents.envs.unwrapping import bases
from agents.envs.workers import Workers
from agents.envs.wrapping import Wrapping
from agents.parts.fields import MASK_FIELD
from agents.parts.spaces import Layout, with_extras


@dataclass(kw_only=True)
class Source:
    """An env's spaces, and the ways to run it.

    Attributes:
        limit: The longest episode, if that is known.
        asked_limit: The limit that the option `max_episode_steps` gave, if any.
        id: The id, with any module or package before it, if the env was given by one.
        function: The user's class or function that makes the env, if it was given by one.
        kwargs: The arguments for that, or for whatever makes the env of the id.
        wrappers: The wrappers around it, which any other env to play in gets too.
        saved_id: The id in a checkpoint, if that env cannot be made in this process.
        make: Makes a new Gymnasium env, or a VectorEnv.
        instance: The user's own Env or VectorEnv.
        fixed_count: How many envs the instance is, or the VectorEnv that `make` makes.
        lent: Whether the user passed it for an evaluation, and not as the training env.
        jax: The env as pure functions.
        shortened: Whether a VectorEnv's episodes must be cut to keep to `limit`.
        mask: The length of the action mask that the agent sees beside observations, or 0.
        masked: Whether masks are obeyed, also one that the agent does not see.
        recording: The transitions, if it is recorded data.
        role: The agent's part in a Team, unless it learns just as with an env of its own.
        jax_team: That Team's env as pure functions.
        faults: What the env's functions raised inside compiled calls, which must not fail.
    """

    name: str
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    limit: int | None = None
    asked_limit: int | None = None
    id: str | None = None
    function: Callable[..., Any] | None = None
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapping, ...] = ()
    saved_id: str | None = None
    make: Callable[[], Any] | None = None
    instance: Any = None
    fixed_count: int | None = None
    lent: bool = False
    jax: JaxEnv | None = None
    shortened: bool = False
    mask: int = 0
    masked: bool = False
    recording: Recording | None = None
    role: Role | None = None
    jax_team: JaxTeamEnv | None = None
    faults: list[BaseException] = field(default_factory=list)

    @property
    def inputs(self) -> gym.Space[Any]:
        """The space of the agent's inputs: observations, with any mask and player's id."""
        ids = self.role.group.ids if self.role else 0
        return with_extras(self.observation_space, self.mask, ids)

    @property
    def shows_mask(self) -> bool:
        """Whether the agent's inputs hold an action mask that it obeys."""
        return self.masked and self._reads_mask

    @property
    def _reads_mask(self) -> bool:
        return MASK_FIELD in Layout(self.inputs).names("obs")

    @property
    def origin(self) -> str | Callable[..., Any] | None:
        """What makes the env from `kwargs`: its id, or the user's function."""
        return self.id or self.function

    @property
    def players(self) -> int:
        """How many players the agent controls in each env: 1 outside a Team."""
        return self.role.group.size if self.role else 1

    @property
    def is_absent(self) -> bool:
        """Whether there is neither an env nor data, as after a load with no `env`."""
        arrays = self.recording and self.recording.arrays
        return self.make is None and self.instance is None and arrays is None

    @property
    def identity(self) -> str:
        """Text that is equal for two Sources only if their envs are known to be the same."""
        if self.id is None and self.function and self.kwargs:
            return as_text([identity_of(self.function), self.limit, self.kwargs, *self.wrappers])
        if self.id is None:
            return identity_of(self.jax or self.make or self.instance)
        return as_text([self.name, self.limit, self.kwargs, *self.wrappers])

    def check_playable(self) -> None:
        """Refuse to go on if there is no env to step."""
        if self.make is not None or self.instance is not None:
            return
        if self.role is not None:
            raise ValueError(f"This agent plays {self.name}. Train and evaluate it by its Team.")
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
                fits = are_alike(ours, theirs)
            elif name == "action_space":
                fits = is_within(ours, theirs, bounds=True)
            else:
                fits = is_within(theirs, ours, bounds=False)
            if not fits:
                advice = " Give the Dataset the env's spaces." * bool(self.recording)
                name, ours, theirs = difference(name, ours, theirs)
                raise ValueError(
                    f"The agent is for {self.name}, whose {name} is {ours}; that of {other.name} "
                    f"is {theirs}.{advice}"
                )
        if self._reads_mask:
            orders = (Layout(x.action_space).mask_order for x in (self, other))
            if playing and self.recording is None and operator.ne(*orders):
                raise ValueError(
                    f"The action masks of {self.name} and {other.name} differ in their order, as "
                    "the keys of their action spaces do."
                )

    def take_fault(self) -> BaseException | None:
        """The first of `faults`, or None. The list is emptied."""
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
        made = None if self.make is None else self.make()
        env = self.instance if made is None else made
        env = vector.single(env, self.name) if isinstance(env, gym.vector.VectorEnv) else env
        goals = HostGoals.of(env, *about)
        if made is not None:
            weakref.finalize(goals, made.close)
            goals.try_on(env)
        else:  # the user's own takes no trial steps
            with contextlib.suppress(Exception):
                with warnings.catch_warnings(action="ignore"):
                    copied = copy_env(env)
                HostGoals.of(copied, *about).try_on(copied)
        return goals

    def shares_envs(self, other: Source) -> bool:
        """Whether playing in one steps an env of the other's."""
        ours, theirs = ([] if x.instance is None else bases(x.instance) for x in (self, other))
        return not set(map(id, ours)).isdisjoint(map(id, theirs))

    def stand_in(self) -> Source:
        """This Source with a copy of the user's env, so that playing leaves training episodes be.

        If the env cannot be copied, one that was `lent` is used itself, and any other is refused.
        """
        try:
            copied = copy_env(self.instance)
        except Exception as error:
            if self.lent:
                return self
            raise ValueError(
                f"The training env cannot be copied ({error!r}). Pass another as env=; or that "
                "one, whose training episodes then start anew."
            ) from error
        if isinstance(self.instance.unwrapped, gym.vector.AsyncVectorEnv):
            # Its envs were made anew, and those that come from `make` get closed.
            return dataclasses.replace(self, instance=None, make=lambda: copied)
        return dataclasses.replace(self, instance=copied)

    def open(self, count: int, *, workers: int = 0, cap: int | None = None) -> HostEnvs:
        """`count` envs on the host, or as many as a VectorEnv has if that is more.

        `workers` is the number of processes that step them. `cap` is given for an evaluation, and
        is the time limit of an env that has none.
        """
        self.check_playable()
        if workers:
            alone = dataclasses.replace(self, jax=None, faults=[])
            return Workers(alone.open, count, self.name, workers)
        owned, size = self.instance is None, self.fixed_count or 1
        made = (
            make_several(self.make, max(count // size, 1), self.name)
            if self.make
            else [self.instance]
        )
        if cap is not None and self.make:
            warn_of_normalizers(made[0], self.name)
        if not isinstance(made[0], gym.vector.VectorEnv):
            envs = [masks.asking(x) if self.masked else x for x in made]
            return self._obeying(EnvList(envs, self.name, self.limit or cap, owned))
        limit = self.limit if self.shortened else None
        groups = [
            self._obeying(vector.adapt(x, self.name, limit, masked=self.masked, owned=owned))
            for x in made
        ]
        return groups[0] if len(groups) == 1 else Groups(groups)

    def _obeying(self, envs: Informing) -> HostEnvs:
        """`envs`, made to obey action masks if any could apply."""
        if not self.masked or all(x.is_box for x in Layout(self.action_space).leaves):
            return envs
        return masks.Masked(envs, self.action_space, self.mask, self.name)
