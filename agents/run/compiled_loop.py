"""The loops that are one XLA program: on a JaxEnv, and on recorded data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.envs.border import EnvError
from agents.learn.program import Program
from agents.parts.fields import Kind
from agents.run.compiled_envs import CompiledEnvs
from agents.run.executor import Compiled
from agents.run.loop import MOST_STRETCHES, Report, Tally
from agents.run.session import Session


class _Sums(NamedTuple):
    """The outputs of a call. Each has a row for each member, and all but `finite` each stretch."""

    rounds: np.ndarray
    faults: np.ndarray  # the rounds in which an env gave NaN or inf
    episodes: np.ndarray  # the envs' columns
    totals: np.ndarray
    finite: np.ndarray


class CompiledLoop:
    """Runs a whole plan in one call, which costs about 2 ms and cannot be cancelled.

    With no envs, a round is one update from replay, and counts as one step.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def round_steps(self) -> int:
        return 1 if self._session.envs is None else self._session.program.round_steps

    def run(
        self, plan: list[int], episodes: np.ndarray | None, stop: Callable[[], bool]
    ) -> list[Report]:
        session, envs, most = self._session, self._session.envs, np.inf
        if episodes is not None and session.executor.alone:
            most = episodes.max()
        elif episodes is not None:  # no fewer rounds can end that many
            plan = [min(plan[0], -(-int(episodes.max()) // self.round_steps))]
        padded = np.array(plan + [0] * (MOST_STRETCHES - len(plan)), "int32")
        sums = _Sums(*session.cached("loop", self._compile)(padded, np.array(most, "float32")))
        reports = [self._report(sums, i, last=i == len(plan) - 1) for i in range(len(plan))]
        error = session.source.take_fault()
        if envs is not None and sums.faults.any():
            envs.started.update(0)
            session.spread(envs.started)
            error = EnvError(
                f"{session.source.name}, by step {session.steps:,}: an observation or a reward is "
                "NaN or inf, or an observation is not in its space. loop='host' tells which."
            )
        return [*reports[:-1], reports[-1]._replace(error=error)]

    def close(self) -> None:
        """The envs are graph state, so there is nothing to release."""

    def _report(self, sums: _Sums, stretch: int, *, last: bool) -> Report:
        program, envs, tallies = self._session.program, self._session.envs, []
        steps = int(sums.rounds[0, stretch]) * self.round_steps
        for member, episodes in enumerate(sums.episodes[:, stretch].tolist()):
            named = dict(zip(envs.columns, episodes, strict=True)) if envs else {}
            tallies.append(tally := Tally(steps, int(named.pop("episodes", 0))))
            tally.of_episodes.update({name: (x, tally.episodes) for name, x in named.items()})
            finite = sums.finite[member] if last else None
            tally.add_updates(program, sums.totals[member, stretch], finite)
        return Report(steps, [x.episodes for x in tallies], tallies)

    def _compile(self, program: Program) -> Compiled:
        envs, executor = self._session.envs, self._session.executor
        rounds, most = T.Placeholder((), "int32"), T.Placeholder(())
        plan = T.Placeholder((MOST_STRETCHES,), "int32")
        if envs is None:
            one = sg.Step((1, 0), program.counted(1, program.routine.replayed()).updates)
            start, until, episodes = sg.Step(), None, sg.Step(T.zeros(0))
        else:
            one, start = one_round(program, envs), envs.start
            ended = envs.episodes[envs.columns.index("episodes")].sum()
            until = ended >= most if executor.alone else None
            episodes = sg.Step(envs.episodes.sum(1), {envs.episodes: 0})
        totals, finite = program.report()
        stretch = one.repeat(rounds, until=until, keep="sum").then(episodes).then(totals)
        step = start.then(stretch.repeat(over={rounds: plan})).then(finite)
        (_, (((counts, faults), by_column), joined)), sound = step.outputs
        outputs = [x[None] for x in (counts, faults, by_column, joined, sound)]
        return executor.compile([plan, most], sg.Step(outputs, step.updates))


def one_round(program: Program, envs: CompiledEnvs) -> sg.Step:
    """One round. It outputs 1, and whether an env gave NaN or inf, which the weights never see."""
    rollout = program.rollout(fresh=True)
    feed = {x: envs.rollout.outputs[name] for name, x in rollout.items()}
    given = [rollout[name] for name in program.fields.of(Kind.OBS, Kind.NEXT_OBS, Kind.OUTCOME)]
    finite = {x: T.isfinite(feed[x]) for x in given if x.dtype.kind == "f"}
    feed |= {x: T.where(good, feed[x], 0) for x, good in finite.items()}
    learn = program.round(rollout, fresh=True)
    fault = ~T.concatenate([good.ravel() for good in finite.values()]).all()
    return sg.Step((1, fault * 1), envs.rollout.then(learn, feed=feed).updates)
