"""The host loop: one compiled call per vector step, and one per round of updates."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.envs.host import HostEnvs, read_info
from agents.envs.source import Source
from agents.runtime.loop import Executor, Report, by_member
from agents.runtime.packing import Pack, Records
from agents.runtime.program import Program

Row = tuple[Any, ...]  # one step of all envs: a sequence for each stored field


def env_seeds(count: int, *entropy: int) -> list[int]:
    """Seeds that share nothing with those for other `entropy`, as `seed + i` would."""
    return np.random.SeedSequence(entropy).generate_state(count).tolist()


class _Functions(NamedTuple):
    begin: Callable[..., Any]  # takes whether the envs restart
    act: Callable[..., Any]
    encode: Callable[[list[Row]], list[np.ndarray]]  # makes the arguments of `learn`
    learn: Callable[..., Any]
    end: Callable[..., Any]  # gives the report


class HostLoop:
    """Steps Gymnasium envs from Python."""

    def __init__(
        self, source: Source, executor: Executor, device: Any, steps: Callable[[], int]
    ) -> None:
        self._source, self._executor, self._device, self._steps = source, executor, device, steps
        self._envs: HostEnvs | None = None
        self._memory: dict[str, np.ndarray] = {}
        self._ticks: list[Any] = []

    def attach(self, program: Program) -> None:
        """Run this program from now on. Episodes that are under way go on."""
        self._program, self._n = program, program.g._config.n_envs
        observations, actions = program.g._observations, program.g._actions.names("action")
        self._to_env = program.g._actions.to_env
        self._logged = program.g._config.log_info
        self._infos = {name: x for name, x in program.fields.items() if name.startswith("info.")}
        seen = observations.names("obs")
        stepped = [
            *observations.names("next_obs"),
            "reward",
            "terminated",
            "truncated",
            *self._infos,
        ]
        self._chosen = actions + [x for x in program.fields if x not in {*seen, *stepped, *actions}]
        self._names = [*seen, *self._chosen, *stepped]
        self._backlog: list[deque[Row]] = []
        count = self._n * len(self._executor.seeds)
        self._memory = {
            name: self._memory.get(name, np.zeros((count, *x.shape[1:]), x.dtype))
            for name, x in program.acting.memory.items()
        }
        vars(self).pop("_functions", None)

    def run(self, plan: list[int], episodes: int | None, stop: Callable[[], bool]) -> list[Report]:
        functions, done, rounds = self._functions, 0, plan[0]
        ended = self._ended = [[0.0] * (3 + 2 * len(self._logged)) for _ in self._executor.seeds]
        functions.begin(self._envs is None)
        try:
            while done < rounds and not stop() and (episodes is None or ended[0][0] < episodes):
                functions.learn(*functions.encode(self._collect(self._envs or self._start())))
                done += 1
        except BaseException:
            self.close()  # the envs' state is unknown, so the next run starts new episodes
            raise
        finally:
            report = functions.end()
        return [Report(done, np.array(ended), *by_member(self._executor, *report))]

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
        self._memory = {name: np.zeros_like(x) for name, x in self._memory.items()}
        self._backlog = []
        return self._envs

    def _collect(self, envs: HostEnvs) -> list[Row]:
        rows: list[Row] = []
        wanted, tick = self._program.learner.n_steps, 0
        while len(rows) < wanted:
            if self._backlog and all(self._backlog):
                rows.append(tuple(zip(*(queue.popleft() for queue in self._backlog), strict=True)))
                continue
            if tick == len(self._ticks):
                self._ticks.append(jax.device_put(np.array([tick, 0], "uint32"), self._device))
            row, skipped = self._step(envs, self._ticks[tick])
            tick += 1
            if skipped is None:
                rows.append(row)
            else:
                self._queue(row, skipped)
        return rows

    def _queue(self, row: Row, skipped: np.ndarray) -> None:
        """Envs that spend a step on resetting fall out of line, so their transitions queue up."""
        self._backlog = self._backlog or [deque() for _ in skipped]
        ends = self._names.index("terminated"), self._names.index("truncated")
        for i in np.flatnonzero(~skipped):
            queue = self._backlog[i]
            queue.append(tuple(x[i] for x in row))
            # An env with longer episodes runs ever further ahead. Drop its oldest whole episode.
            if len(queue) > 2 * self._program.learner.n_steps + 64:
                last = [t for t, item in enumerate(queue) if item[ends[0]] or item[ends[1]]]
                if len(last) > 1:
                    self._backlog[i] = deque(
                        x for t, x in enumerate(queue) if not last[0] < t <= last[1]
                    )

    def _step(self, envs: HostEnvs, tick: Any) -> tuple[Row, np.ndarray | None]:
        obs, memory = envs.obs, self._memory
        chosen = self._functions.act(tick, *obs, *memory.values())
        if self._executor.stacked:
            chosen = [x.reshape(-1, *x.shape[2:]) for x in chosen]
        if memory:
            chosen, states = chosen[: -len(memory)], chosen[-len(memory) :]
            self._memory = memory = dict(zip(memory, map(np.array, states), strict=True))
        step = envs.step(self._to_env(chosen))
        row = (*obs, *chosen, *step.next_obs, step.reward, step.terminated, step.truncated)
        for name, like in self._infos.items():
            row += (self._info(name, like, step.infos, step.skipped),)
        for i, score, length in step.episodes:
            sums = self._ended[i // self._n]
            sums[:3] = sums[0] + 1, sums[1] + score, sums[2] + length
            for j, key in enumerate(self._logged):
                if key in step.infos[i]:
                    sums[3 + 2 * j] += 1
                    sums[4 + 2 * j] += read_info(step.infos[i], key, (), self._source.name)
        for state in memory.values():
            state[step.starting] = 0
        return row, step.skipped

    def _info(
        self, name: str, like: T.Tensor, infos: Sequence[dict[str, Any]], skipped: np.ndarray | None
    ) -> np.ndarray:
        values = np.zeros((len(infos), *like.shape[1:]), like.dtype)
        for i, info in enumerate(infos):
            if skipped is None or not skipped[i]:
                key = name.removeprefix("info.")
                values[i] = read_info(info, key, like.shape[1:], self._source.name)
        return values

    @functools.cached_property
    def _functions(self) -> _Functions:
        program, compile = self._program, self._executor.compile
        with sg.Graph(device=self._device):
            tick, restarting = T.Placeholder((2,), "uint32"), T.Placeholder((), bool)
            row = program.placeholders(self._n)
            obs = [row[name] for name in program.g._observations.names("obs")]
            memory = {
                name: T.Placeholder((self._n, *x.shape[1:]), x.dtype)
                for name, x in program.acting.memory.items()
            }
            choice = program.acting.for_loops(obs, memory, program.learner.warming_up)
            act = sg.Step(
                [choice.fields[x] for x in self._chosen] + [choice.memory[x] for x in memory]
            )
            rollout = program.placeholders(program.learner.n_steps, self._n)
            # Acting writes nothing: its streams move once a round, and the step's number within
            # the round is added to their keys.
            learn = sg.Step(
                updates=program.round(rollout).then(sg.Step(updates=act.updates)).updates
            )
            act = sg.Step(sg.clone(act.outputs, {stream: stream + tick for stream in act.updates}))
            begin, end = program.learner.restart().when(restarting), sg.Step.then(*program.report())
            inputs, encode = [rollout[name] for name in self._names], _by_field
            if not self._executor.stacked:  # there, the members share the cost of each array
                pack, records = Pack([act, learn]), Records(inputs)
                learn = learn.clone(dict(zip(inputs, records.fields, strict=True)))
                inputs, encode = [records.placeholder], records.encode
                act, learn = pack.apply(act), pack.apply(learn)
                begin, end = begin.then(pack.gather), pack.scatter.then(end)
            axes = [None] + [0] * (len(obs) + len(memory))
            acting = compile([tick, *obs, *memory.values()], act, env_axes=axes)
            learning = compile(inputs, learn, env_axes=[1] * len(inputs))
            return _Functions(
                compile([restarting], sg.Step(updates=begin.updates)),
                getattr(acting, "unchecked", acting),  # the envs' arrays are checked, and kept
                encode,
                getattr(learning, "unchecked", learning),
                compile([], sg.Step(jax.tree.leaves(end.outputs), end.updates)),
            )


def _by_field(rows: list[Row]) -> list[np.ndarray]:
    return [np.array(field) for field in zip(*rows, strict=True)]
