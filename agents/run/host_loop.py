"""The host loop, which steps envs from Python: those of one Session, or one that several share."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from agents.envs.stages import Solo, Stage
from agents.run.loop import Report, Tally
from agents.run.seat import Seat
from agents.run.session import Session


def env_seeds(count: int, *entropy: int) -> list[int]:
    """Seeds that share nothing with those for other `entropy`, as `seed + i` would."""
    return np.random.SeedSequence(entropy).generate_state(count).tolist()


class HostLoop:
    """Lets each Session act on its part of a Stage, and learn from its own transitions.

    Args:
        sessions: Those of the Stage's agents, in order.
        share: Opens a Stage that they share, of which each step is a round. With None there is
            one Session, with envs of its own, and a round lasts until it has learned.
    """

    def __init__(
        self, sessions: Sequence[Session], share: Callable[[], Stage] | None = None
    ) -> None:
        self._seats = [Seat(session) for session in sessions]
        self._share = share
        self._stage: Stage | None = None

    @property
    def round_steps(self) -> int:
        return 1 if self._share else self._seats[0].session.program.round_steps

    def run(
        self, plan: list[int], episodes: np.ndarray | None, stop: Callable[[], bool]
    ) -> list[Report]:
        with jax.default_device(self._seats[0].session.devices[0]):  # for a JaxEnv's own calls
            return self._run(plan, episodes, stop)

    def close(self) -> None:
        stage, self._stage = self._stage, None
        for seat in self._seats:
            seat.forget()
        if stage is not None:
            stage.close()

    def _run(
        self, plan: list[int], episodes: np.ndarray | None, stop: Callable[[], bool]
    ) -> list[Report]:
        if isinstance(self._stage, Solo) and (params := self._params()):
            self._stage.envs.set_params(params)
        stage = self._stage = self._stage or (self._share or self._open)()
        seats, done, error, stage.episodes = self._seats, 0, None, 0
        faults = [seat.session.source.faults for seat in seats]
        tallies: list[Tally] = []
        with contextlib.ExitStack() as stack:
            for seat in reversed(seats):  # so that they end in order
                seat.begin(stage.envs if isinstance(stage, Solo) else None)
                stack.callback(lambda seat=seat: tallies.extend(seat.end()))  # type: ignore[misc]
            try:
                while done < plan[0] and not stop() and not any(faults):
                    if episodes is not None and (self._episodes(stage) >= episodes).all():
                        break
                    self._round(stage)
                    done += 1
            except BaseException as raised:
                error = raised
        ended = self._episodes(stage).tolist()
        if error is not None:
            self.close()  # the envs' state is unknown, so the next run starts new episodes
        for seat in seats:
            error = seat.session.source.take_fault() or error
        return [Report(done if self._share else tallies[0].steps, ended, tallies, error)]

    def _round(self, stage: Stage) -> None:
        seats, over = self._seats, False
        while not over:
            steps = stage.step({i: seats[i].act(obs) for i, obs in stage.obs.items()})
            over = self._share is not None
            for i, step in steps.items():
                over |= seats[i].observe(step)

    def _episodes(self, stage: Stage) -> np.ndarray:
        return np.array([stage.episodes] if self._share else self._seats[0].episodes)

    def _open(self) -> Stage:
        session = self._seats[0].session
        config, steps = session.spec.config, session.steps
        seeds = [x for m in session.members for x in env_seeds(config.n_envs, m.seed, steps, 0)]
        return Solo(session.source.open(len(seeds), workers=config.workers), seeds, self._params())

    def _params(self) -> list[Any]:
        """Those of each copy of a JaxEnv."""
        session = self._seats[0].session
        return [x for x in session.params_of_members() for _ in range(session.spec.config.n_envs)]
