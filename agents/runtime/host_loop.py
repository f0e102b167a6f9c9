"""The host loop: one compiled call per vector step, and one per round of updates."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.envs.host import EnvError, HostEnvs
from agents.envs.source import Source
from agents.runtime.loop import Executor, Report, by_member
from agents.runtime.program import Program

Row = list[np.ndarray]  # one step of all envs: an array for each stored field


def env_seeds(count: int, *entropy: int) -> list[int]:
    """Seeds that share nothing with those for other `entropy`, as `seed + i` would."""
    return np.random.SeedSequence(entropy).generate_state(count).tolist()


class HostLoop:
    """Steps Gymnasium envs from Python."""

    def __init__(self, source: Source, executor: Executor, steps: Callable[[], int]) -> None:
        self._source, self._executor, self._steps = source, executor, steps
        self._envs: HostEnvs | None = None
        self._memory: dict[str, np.ndarray] = {}

    def attach(self, program: Program) -> None:
        """Run this program from now on. Episodes that are under way go on."""
        self._program, self._n = program, program.g._config.n_envs
        observations = program.g._observations
        self._actions = program.g._actions.names("action")
        self._infos = {name: x for name, x in program.fields.items() if name.startswith("info.")}
        stepped = [
            *observations.names("next_obs"),
            "reward",
            "terminated",
            "truncated",
            *self._infos,
        ]
        seen = observations.names("obs")
        self._chosen = self._actions + [
            name for name in program.fields if name not in {*seen, *stepped, *self._actions}
        ]
        self._names = [*seen, *self._chosen, *stepped]
        self._backlog: list[deque[Row]] = []
        count = self._n * len(self._executor.seeds)
        self._memory = {
            name: self._memory.get(name, np.zeros((count, *x.shape[1:]), "float32"))
            for name, x in program.acting.memory.items()
        }
        vars(self).pop("_functions", None)

    def run(self, rounds: int, episodes: int | None, stop: Callable[[], bool]) -> Report:
        _, learn, report, _ = self._functions
        self._ended = np.zeros((len(self._executor.seeds), 3))
        done = 0
        while done < rounds and not stop() and (episodes is None or self._ended[0, 0] < episodes):
            try:
                rollout = self._collect(self._envs or self._start())
            except BaseException:
                self.close()  # the envs' state is unknown, so the next run starts new episodes
                raise
            learn(*rollout)
            done += 1
        return Report(done, self._ended, *by_member(self._executor, *report()))

    def close(self) -> None:
        envs, self._envs = self._envs, None
        if envs is not None:
            envs.close()

    def _start(self) -> HostEnvs:
        seeds = [
            x for seed in self._executor.seeds for x in env_seeds(self._n, seed, self._steps(), 0)
        ]
        self._envs = self._source.open(len(seeds), workers=self._program.g._config.workers)
        self._envs.reset(seeds)
        self._scores, self._lengths = np.zeros(len(seeds)), np.zeros(len(seeds))
        self._memory = {name: np.zeros_like(x) for name, x in self._memory.items()}
        self._backlog = []
        self._functions[3]()
        return self._envs

    def _collect(self, envs: HostEnvs) -> list[np.ndarray]:
        """A rollout's fields as (time, env, ...)."""
        rows: list[Row] = []
        while len(rows) < self._program.learner.n_steps:
            if self._backlog and all(self._backlog):
                rows.append(
                    [
                        np.array(x)
                        for x in zip(*(queue.popleft() for queue in self._backlog), strict=True)
                    ]
                )
                continue
            row, skipped = self._step(envs)
            if skipped is None:
                rows.append(row)
            else:
                self._queue(row, skipped)
        return [np.array(field) for field in zip(*rows, strict=True)]

    def _queue(self, row: Row, skipped: np.ndarray) -> None:
        """Envs that spend a step on resetting fall out of line, so their transitions queue up."""
        self._backlog = self._backlog or [deque() for _ in skipped]
        ends = self._names.index("terminated"), self._names.index("truncated")
        for i in np.flatnonzero(~skipped):
            queue = self._backlog[i]
            queue.append([x[i] for x in row])
            # An env with longer episodes runs ever further ahead. Drop its oldest whole episode.
            if len(queue) > 2 * self._program.learner.n_steps + 64:
                last = [t for t, item in enumerate(queue) if item[ends[0]] or item[ends[1]]]
                if len(last) > 1:
                    self._backlog[i] = deque(
                        x for t, x in enumerate(queue) if not last[0] < t <= last[1]
                    )

    def _step(self, envs: HostEnvs) -> tuple[Row, np.ndarray | None]:
        obs, memory = envs.obs, self._memory
        found = self._functions[0](*obs, *memory.values())
        if self._executor.stacked:
            found = [x.reshape(-1, *x.shape[2:]) for x in found]
        chosen = found[: len(self._chosen)]
        next_obs, reward, terminated, truncated, infos, skipped = envs.step(
            self._program.g._actions.to_env(chosen[: len(self._actions)])
        )
        row = [*obs, *chosen, *next_obs, reward, terminated, truncated]
        row += [self._info(name, like, infos, skipped) for name, like in self._infos.items()]
        self._scores += reward
        self._lengths += 1
        if memory:
            self._memory = memory = dict(zip(memory, found[len(chosen) :], strict=True))
        over = terminated | truncated if skipped is None else terminated | truncated | skipped
        for i in over.nonzero()[0].tolist():
            if skipped is None or not skipped[i]:
                self._ended[i // self._n] += 1, self._scores[i], self._lengths[i]
            self._scores[i] = self._lengths[i] = 0
            for state in memory.values():
                state[i] = 0
        return row, skipped

    def _info(
        self, name: str, like: T.Tensor, infos: Sequence[dict[str, Any]], skipped: np.ndarray | None
    ) -> np.ndarray:
        key, values = (
            name.removeprefix("info."),
            np.zeros((len(infos), *like.shape[1:]), like.dtype),
        )
        for i, info in enumerate(infos):
            if skipped is None or not skipped[i]:
                if key not in info or np.size(info[key]) != values[i].size:
                    raise EnvError(
                        f"The graph reads info[{key!r}] of shape {like.shape[1:]}, and "
                        f"{self._source.name}'s step gave {info.get(key, 'none')!r}."
                    )
                values[i] = np.reshape(info[key], like.shape[1:])
        return values

    @functools.cached_property
    def _functions(self) -> list[Callable[..., Any]]:
        """Acting, learning, reporting and restarting."""
        program, compile = self._program, self._executor.compile
        with sg.Graph():
            row = program.placeholders(self._n)
            obs = [row[name] for name in program.g._observations.names("obs")]
            memory = {
                name: T.Placeholder((self._n, *x.shape[1:]))
                for name, x in program.acting.memory.items()
            }
            choice = program.acting.on(obs, memory, warming_up=program.learner.warming_up)
            outputs = [choice.fields[name] for name in self._chosen] + [
                choice.memory[name] for name in memory
            ]
            rollout = program.placeholders(program.learner.n_steps, self._n)
            return [
                compile([*obs, *memory.values()], sg.Step(outputs), env_axis=0),
                compile(
                    [rollout[name] for name in self._names], program.round(rollout), env_axis=1
                ),
                compile([], program.report()),
                compile([], program.learner.restart()),
            ]
