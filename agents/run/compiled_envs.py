"""A JaxEnv's copies as graph state."""

from typing import Any

import jax

import symgraph as sg
import symgraph.tensor as T
from agents.envs.jax_env import JaxEnvs
from agents.learn.acting import restarted
from agents.learn.program import Program
from agents.parts.fields import Kind
from agents.parts.state import Lifetime, Owned


class CompiledEnvs:
    """The Steps that run the envs.

    Attributes:
        start: Resets them, unless `started` says that they are running.
        rollout: Collects a round, whose fields it outputs.
        episodes: For each of `columns` and each env, a sum over the episodes that ended.
        columns: `episodes`, which counts them, and the metrics of an episode.
    """

    def __init__(self, program: Program, params: list[T.Variable], unroll: int) -> None:
        source, config = program.spec.source, program.spec.config
        assert source.jax is not None
        self._program, self._n, self._name = program, config.n_envs, source.name
        self.columns = ["episodes", "episode_return", "episode_length"]
        self.columns += [f"info/{key}" for key in config.log_info]
        envs = JaxEnvs(source.jax, source.limit, source.mask)
        self._params, self._costly_reset = params, source.jax.costly_reset
        self._reset, self._step = (
            sg.Op[Any](f, name=f"env_{f.__name__}") for f in (envs.reset, envs.step)
        )
        with sg.Scope("loop", reuse=True):
            first, running = self._reset(T.random.key(), self._n, params), Lifetime.EPISODE
            self._running = jax.tree.map(
                lambda x: Owned(0, "env", x.shape, x.dtype, lifetime=running), first
            )
            self._memory = {
                name: Owned(0, name, (self._n, *x.shape[1:]), x.dtype, lifetime=running)
                for name, x in program.acting.memory.items()
            }
            self.started = Owned(0, "started", (), "int32", lifetime=running, shared=True)
            with sg.Scope("metrics"):
                shape = len(self.columns), self._n
                self.episodes = Owned(0.0, "episodes", shape, lifetime=Lifetime.UNSAVED)
            start = sg.Step(updates={**_assigned(self._running, first), self.started: 1})
            self.start = start.then(program.routine.restart()).when(self.started == 0)
            self.rollout = self._transition().repeat(program.routine.n_steps, unroll=unroll)

    def _transition(self) -> sg.Step:
        program, running, fields = self._program, self._running, self._program.fields
        choice = program.acting.for_loops(running.obs, self._memory, program.routine.warming_up)
        actions = [choice.fields[name] for name in fields.of(Kind.ACTION)]
        fresh = T.random.key()
        fresh = fresh if self._costly_reset else self._reset(fresh, self._n, self._params)
        after, outcome = self._step(T.random.key(), running, fresh, actions, self._params)
        names = fields.of(Kind.OBS, Kind.NEXT_OBS, Kind.OUTCOME)
        given = (
            *running.obs,
            *outcome.next_obs,
            outcome.reward,
            outcome.terminated,
            outcome.truncated,
        )
        row = choice.fields | dict(zip(names, given, strict=True))

        def info(key: str) -> T.Tensor:
            if key not in outcome.info:
                raise ValueError(f"info[{key!r}] is needed, and {self._name}'s step returns none.")
            return outcome.info[key]

        for name, like in fields.of(Kind.INFO).items():
            row[name] = info(fields.key(name)).astype(like.dtype).reshape(self._n, *like.shape[1:])
        ended, logged = outcome.terminated | outcome.truncated, program.spec.config.log_info
        columns = T.stack([T.ones(self._n), outcome.score, outcome.length, *map(info, logged)])
        updates = _assigned((running, self._memory), (after, restarted(choice.memory, ended)))
        return sg.Step(
            row, updates | {self.episodes: self.episodes + T.where(ended[None], columns, 0)}
        )


def _assigned(variables: Any, values: Any) -> dict[T.Variable, T.Tensor]:
    return dict(zip(jax.tree.leaves(variables), jax.tree.leaves(values), strict=True))
