"""The compiled loop: rollouts, returns, replay and updates as one XLA program."""

import functools
from collections.abc import Callable
from typing import Any

import jax

import symgraph as sg
import symgraph.tensor as T
from agents.envs.host import EnvError
from agents.envs.jax_env import JaxEnvs
from agents.envs.source import Source
from agents.parts.counters import Counter
from agents.runtime.acting import restarted
from agents.runtime.loop import MOST_STRETCHES, Executor, Report, by_member
from agents.runtime.program import Program


class CompiledEnvs:
    """A JaxEnv's copies as graph state, and the Step that collects a rollout from them."""

    def __init__(self, program: Program, source: Source, unroll: int) -> None:
        assert source.jax is not None
        self._program, self._n, self.name = program, program.g._config.n_envs, source.name
        envs = JaxEnvs(source.jax, source.limit)
        self._reset, self._step = (
            sg.Op[Any](f, name=f"env_{f.__name__}") for f in (envs.reset, envs.step)
        )
        with sg.Scope("loop"):
            first = self._reset(T.random.key(), self._n)
            self._running = jax.tree.map(
                lambda x: T.Variable(0, "env", False, x.shape, x.dtype), first
            )
            self._memory = {
                name: T.Variable(0, name, False, (self._n, *x.shape[1:]), x.dtype)
                for name, x in program.acting.memory.items()
            }
            self.started = started = Counter("started")
            with sg.Scope("metrics"):
                self.episodes = T.Variable(
                    0.0, "episodes", False, (3 + 2 * len(program.g._config.log_info), self._n)
                )
            start = sg.Step(updates={**_assigned(self._running, first), started: 1})
            self.start = start.then(program.learner.restart()).when(started == 0)
            self.rollout = self._transition().repeat(program.learner.n_steps, unroll=unroll)

    def _transition(self) -> sg.Step:
        program, running = self._program, self._running
        observations = program.g._observations
        choice = program.acting.for_loops(running.obs, self._memory, program.learner.warming_up)
        actions = [choice.fields[name] for name in program.g._actions.names("action")]
        fresh = self._reset(T.random.key(), self._n)
        after, outcome = self._step(T.random.key(), running, fresh, actions)
        row = choice.fields | {
            name: getattr(outcome, name) for name in ("reward", "terminated", "truncated")
        }
        row |= dict(zip(observations.names("obs"), running.obs, strict=True))
        row |= dict(zip(observations.names("next_obs"), outcome.next_obs, strict=True))

        def info(key: str) -> T.Tensor:
            if key not in outcome.info:
                raise ValueError(f"info[{key!r}] is needed, and {self.name}'s step returns none.")
            return outcome.info[key]

        for name, like in program.fields.items():
            if name not in row:
                value = info(name.removeprefix("info.")).astype(like.dtype)
                row[name] = value.reshape(self._n, *like.shape[1:])
        ended, one = outcome.terminated | outcome.truncated, T.ones(self._n)
        logged = [x for key in program.g._config.log_info for x in (one, info(key))]
        finished = T.where(ended[None], T.stack([one, outcome.score, outcome.length, *logged]), 0)
        updates = _assigned((running, self._memory), (after, restarted(choice.memory, ended)))
        return sg.Step(row, updates | {self.episodes: self.episodes + finished})


class CompiledLoop:
    """Runs a whole plan in one call, which costs about 2 ms and cannot be cancelled."""

    def __init__(self, program: Program, envs: CompiledEnvs, executor: Executor) -> None:
        self._program, self._envs, self._executor = program, envs, executor

    def run(self, plan: list[int], episodes: int | None, stop: Callable[[], bool]) -> list[Report]:
        padded = plan + [0] * (MOST_STRETCHES - len(plan))
        found = self._chunk(padded, float("inf") if episodes is None else episodes)
        done, broken, ended, totals, finite = by_member(self._executor, *found)
        if broken.any():
            self._envs.started.update(0)
            raise EnvError(
                f"{self._envs.name}, by step {self._program.g._clock.count:,}: an observation or a "
                "reward is NaN or inf."
            )
        return [
            Report(int(done[0, i]), ended[:, i], totals[:, i], finite | (i < len(plan) - 1))
            for i in range(len(plan))
        ]

    def close(self) -> None:
        """The envs are graph state, so there is nothing to release."""

    @functools.cached_property
    def _chunk(self) -> Callable[..., Any]:
        program, envs = self._program, self._envs
        with sg.Graph():
            rounds, episodes = T.Placeholder((), "int32"), T.Placeholder(())
            plan = T.Placeholder((MOST_STRETCHES,), "int32")
            rollout = program.placeholders(program.learner.n_steps, program.g._config.n_envs)
            feed = {x: envs.rollout.outputs[name] for name, x in rollout.items()}
            # NaN from the env is reported, and kept from the weights.
            given = [
                x for name, x in rollout.items() if name.startswith(("obs", "next_", "reward"))
            ]
            finite = {x: T.isfinite(feed[x]) for x in given if x.dtype.kind == "f"}
            feed |= {x: T.where(good, feed[x], 0) for x, good in finite.items()}
            broken = ~T.concatenate([good.ravel() for good in finite.values()]).all()
            one = sg.Step(
                (1, broken * 1), envs.rollout.then(program.round(rollout), feed=feed).updates
            )
            # Members end different numbers of episodes, so only a lone agent can stop on them.
            until = None if self._executor.stacked else envs.episodes[0].sum() >= episodes
            counts = sg.Step(envs.episodes.sum(1), {envs.episodes: 0})
            totals, sound = program.report()
            stretch = one.repeat(rounds, until=until, keep="sum").then(counts).then(totals)
            step = envs.start.then(stretch.repeat(over={rounds: plan})).then(sound)
        return self._executor.compile(
            [plan, episodes], sg.Step(jax.tree.leaves(step.outputs), step.updates)
        )


def _assigned(variables: Any, values: Any) -> dict[T.Variable, T.Tensor]:
    return dict(zip(jax.tree.leaves(variables), jax.tree.leaves(values), strict=True))
