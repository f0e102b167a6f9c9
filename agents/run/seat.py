"""One Session in the host loop: a compiled call for each vector step, and one for each round."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.envs.host import Transition, read_info
from agents.learn.program import Program
from agents.parts.fields import Kind
from agents.run.executor import Compiled
from agents.run.loop import Tally, logged
from agents.run.session import Session

Row = tuple[Any, ...]  # one step of all envs: a sequence for each stored field


class _Functions(NamedTuple):
    begin: Compiled  # takes whether the envs restart
    act: Compiled
    encode: Callable[[list[Row]], list[np.ndarray]]  # makes the arguments of `learn`
    learn: Compiled
    end: Compiled  # gives the totals, and which weights are finite


class Seat:
    """Acts, collects what the envs answer, and learns whenever it has a round.

    The Session's Variables are out of date between `begin` and `end`.

    Args:
        session: Who plays.
        whole_rounds: Whether a run ends only between its rounds.
    """

    def __init__(self, session: Session, *, whole_rounds: bool) -> None:
        self.session, self._whole_rounds = session, whole_rounds
        self._program: Program | None = None
        self._ticks: list[Any] = []
        self.forget()

    def forget(self) -> None:
        """Drop what belongs to the episodes under way, because the envs start new ones."""
        self._memory: dict[str, np.ndarray] = {}
        self._rows: list[Row] = []
        self._backlog: list[deque[Row]] = []
        self._tick, self._restarting = 0, True

    def begin(self) -> None:
        """Get ready to play, with the graph as it is now."""
        session = self.session
        if (program := session.program) is not self._program:
            self._attach(program)
        self._functions = session.cached("loop", self._compile)
        count = self._n * len(session.members)
        self._memory = {
            name: self._memory.get(name, np.zeros((count, *x.shape[1:]), x.dtype))
            for name, x in program.acting.memory.items()
        }
        self._tallies, self._first_step = [Tally() for _ in session.members], session.steps
        self._functions.begin(np.array(self._restarting))
        self._restarting = False

    def end(self) -> list[Tally]:
        """What each member did since `begin`."""
        totals, finite = self._functions.end()
        steps = self.session.steps - self._first_step
        for i, tally in enumerate(self._tallies):
            tally.steps = steps
            tally.add_updates(self.session.program, totals[i], finite[i])
        return self._tallies

    @property
    def episodes(self) -> list[int]:
        """How many have ended for each member since `begin`."""
        return [tally.episodes for tally in self._tallies]

    def act(self, obs: list[np.ndarray]) -> list[np.ndarray]:
        """The actions for the envs."""
        if self._tick == len(self._ticks):
            tick = np.array([self._tick, 0], "uint32")
            self._ticks.append(jax.device_put(tick, self.session.devices[0]))
        memory = self._memory
        chosen = self._functions.act(self._ticks[self._tick], *obs, *memory.values())
        if memory:
            chosen, states = chosen[: -len(memory)], chosen[-len(memory) :]
            self._memory = dict(zip(memory, map(np.array, states), strict=True))
        self._tick += 1
        self._acted = (*obs, *chosen)
        return self._to_env(chosen)

    def observe(self, step: Transition) -> bool:
        """Take the envs' answer to `act`. Returns whether that completed a round."""
        row = (*self._acted, *step.next_obs, step.reward, step.terminated, step.truncated)
        for key, like in self._infos:
            row += (self._info(key, like, step),)
        for i, score, length in step.episodes:
            tally = self._tallies[i // self._n]
            tally.episodes += 1
            tally.of_episodes.add({"episode_return": (score, 1), "episode_length": (length, 1)})
            if self._logged:
                found = logged(step.infos[i], self._logged, self.session.source.name)
                tally.of_episodes.add({f"info/{key}": x for key, x in found.items()})
        for state in self._memory.values():
            state[step.starting] = 0
        if step.skipped is None:
            self._rows.append(row)
        else:
            self._queue(row, step.skipped)
        if len(self._rows) < self._n_steps:
            return False
        rows, self._rows, self._tick = self._rows, [], 0
        self._functions.learn(*self._functions.encode(rows))
        return True

    def _attach(self, program: Program) -> None:
        """Episodes go on. Rows that wait for a round are dropped, as their fields may differ."""
        self._program, fields = program, program.fields
        self._n, self._n_steps = program.routine.n_envs, program.routine.n_steps
        self._to_env, self._logged = fields.actions.to_env, program.spec.config.log_info
        self._infos = [(fields.key(name), x) for name, x in fields.of(Kind.INFO).items()]
        self._chosen = [*fields.of(Kind.ACTION, Kind.RECORDED, Kind.MEMORY)]
        stepped = fields.of(Kind.NEXT_OBS, Kind.OUTCOME, Kind.INFO)
        self._names = [*fields.of(Kind.OBS), *self._chosen, *stepped]
        self._restarting |= bool(self._rows) or any(self._backlog)
        self._rows, self._backlog = [], []

    def _queue(self, row: Row, skipped: np.ndarray) -> None:
        """Envs that spend a step on resetting fall out of line, so their transitions queue up."""
        self._backlog = self._backlog or [deque() for _ in skipped]
        ends = self._names.index("terminated"), self._names.index("truncated")
        for i in np.flatnonzero(~skipped):
            queue = self._backlog[i]
            queue.append(tuple(x[i] for x in row))
            # An env with longer episodes runs ever further ahead. Drop its oldest whole episode.
            if len(queue) > 2 * self._n_steps + 64:
                last = [t for t, item in enumerate(queue) if item[ends[0]] or item[ends[1]]]
                if len(last) > 1:
                    self._backlog[i] = deque(
                        x for t, x in enumerate(queue) if not last[0] < t <= last[1]
                    )
        if all(self._backlog):
            self._rows.append(
                tuple(zip(*(queue.popleft() for queue in self._backlog), strict=True))
            )

    def _info(self, key: str, like: T.Tensor, step: Transition) -> np.ndarray:
        values = np.zeros((len(step.infos), *like.shape[1:]), like.dtype)
        for i, info in enumerate(step.infos):
            if step.skipped is None or not step.skipped[i]:
                values[i] = read_info(info, key, like.shape[1:], self.session.source.name)
        return values

    def _compile(self, program: Program) -> _Functions:
        executor = self.session.executor
        tick, restarting = T.Placeholder((2,), "uint32"), T.Placeholder((), bool)
        row = program.spec.fields.placeholders(self._n)
        obs = [row[name] for name in program.fields.of(Kind.OBS)]
        memory = {name: row[name] for name in program.acting.memory}
        choice = program.acting.for_loops(obs, memory, program.routine.warming_up)
        act = sg.Step([choice.fields[x] for x in self._chosen] + [choice.memory[x] for x in memory])
        rollout = program.rollout()
        learn = program.round(rollout)
        if self._whole_rounds:
            # Acting then need write nothing, which is faster: its streams move once a round, and
            # the step's number within the round is added to their keys.
            learn = sg.Step(updates=learn.then(sg.Step(updates=act.updates)).updates)
            act = sg.Step(sg.clone(act.outputs, {stream: stream + tick for stream in act.updates}))
        fields = [rollout[name] for name in self._names]
        pack, given = executor.packed([act, learn], fields)
        learn = learn.clone(dict(zip(fields, given.fields, strict=True)))
        begin = program.routine.restart().when(restarting).then(pack.gather)
        end = pack.scatter.then(sg.Step.then(*program.report()))
        axes = [None] + [0] * (len(obs) + len(memory))
        return _Functions(
            executor.compile([restarting], sg.Step(updates=begin.updates)),
            executor.compile([tick, *obs, *memory.values()], pack.apply(act), env_axes=axes),
            given.encode,
            executor.compile(given.inputs, pack.apply(learn), env_axes=[1] * len(given.inputs)),
            executor.compile([], sg.Step([x[None] for x in end.outputs[1]], end.updates)),
        )
