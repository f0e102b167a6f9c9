"""The life cycle of an agent's graph: declared, derived, edited, and run in a loop."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents.envs.source import Source
from agents.parts import Replay
from agents.runtime import devices, state
from agents.runtime.checkpoint import weight_budget
from agents.runtime.compiled_loop import CompiledEnvs, CompiledLoop
from agents.runtime.config import Config
from agents.runtime.declaration import Declaration
from agents.runtime.direct import Direct
from agents.runtime.edit import Edit
from agents.runtime.host_loop import HostLoop
from agents.runtime.learners import Learner
from agents.runtime.loop import Executor, Loop
from agents.runtime.program import DERIVED, Program
from agents.runtime.training import Goal


class Core:
    """Owns the graph. It derives a Program from the Declaration at first use, and after each edit.

    It is also the Executor of a lone agent.
    """

    stacked = False

    def __init__(
        self,
        name: str,
        config: Config,
        source: Source,
        seed: int,
        declare: Callable[[Declaration], None],
        learner: Callable[[Program], Learner],
    ) -> None:
        self.name, self.config, self.source = name, config, source
        self.seeds: Sequence[int] = [seed]
        self.loop_name = devices.choose_loop(config, source)
        self.devices = devices.choose_devices(config, source, self.loop_name)
        self.compiler_options = devices.compiler_options(config, source, self.devices[0])
        self.graph = sg.Graph(seed, device=self.devices[0])
        self.graph.weight_budget = weight_budget.get()
        self.executor: Executor = self
        self.functions: list[sg.Function] = []
        self._learner = learner
        self._program: Program | None = None
        self._host: HostLoop | None = None
        self._loop: Loop | None = None
        self._warned = False
        self.chunk_rounds = 1  # how many rounds fit into one short call of the loop
        with self.graph:
            self.g = Declaration(config, source)
            declare(self.g)
            self.g._collect_updates()
        self.graph.weight_budget = float("inf")
        self.set_total(config.total_steps)

    def check(self) -> None:
        """Refuse now what deriving would refuse later, as far as that takes no allocation."""
        if (capacity := getattr(self.config, "buffer_size", None)) is not None:
            stored = ("obs", "action", "next_obs", "memory.obs")
            fields = {name: x for name, x in self.g._fields.items() if name.startswith(stored)}
            with sg.Graph():
                Replay.check_room(fields, capacity)

    @property
    def steps(self) -> int:
        """The env steps so far."""
        return self.g._clock.count

    @property
    def program(self) -> Program:
        """The final graph."""
        if self._program is None:
            self._derive()
        assert self._program is not None
        return self._program

    @property
    def direct(self) -> Direct:
        """The functions for a user's own loop."""
        if self._program is None:
            self._derive()
        return self._direct

    @property
    def derived_graph(self) -> sg.Graph:
        """The graph, with all that is derived in it."""
        if self._program is None:
            self._derive()
        return self.graph

    def running(self) -> tuple[Program, Loop]:
        """The program, and the loop that runs it."""
        program = self.program
        if self._loop is None and self._envs is not None:
            self._loop = CompiledLoop(program, self._envs, self.executor)
        elif self._loop is None:
            self._loop = self._host = self._host or HostLoop(
                self.source, self.executor, self.devices[0], lambda: self.steps
            )
            self._host.attach(program)
        return program, self._loop

    def compile(
        self,
        inputs: Iterable[T.Tensor],
        step: sg.Step,
        *,
        env_axes: Sequence[int | None] | None = None,
        debug: bool = False,
    ) -> sg.Function:
        """Compile a Step for this agent alone."""
        self.functions.append(
            sg.function(
                *inputs,
                outputs=step.outputs,
                updates=step.updates,
                debug=debug,
                compiler_options=self.compiler_options,
            )
        )
        return self.functions[-1]

    @contextlib.contextmanager
    def edit(self) -> Iterator[Edit]:
        """A draft that takes the Declaration's place if its block ends well and it derives."""
        if self.graph.scope_name != "/":
            raise ValueError("An edit of this agent is open already.")
        original, program, scope = self.g, self.program, sg.Scope("edit")
        old = state.lasting(self.graph)
        try:
            with self.graph, scope:
                draft = Edit(original)
                yield draft
                draft._collect_updates()
            self.g = copy.copy(draft)  # whatever is done to the draft later does not reach it
            self.g._body = draft._body.copy()
            self._derive()
            state.carry_over(self.graph, old)
        except BaseException:
            self.graph.discard(scope.path)
            self.g = original
            if self._program is not program:
                self._derive()
                state.carry_over(self.graph, old)
            raise
        finally:
            draft._open = False

    def become(self, seed: int, config: Config) -> None:
        """Start over with this seed, and with these values of the float options."""
        self.seeds, self.config, self._warned = [seed], config, False
        for name, setting in self.g._settings.items():
            setting.set(getattr(config, name))
        self.graph.reseed(seed)
        self.set_total(self.total_steps)

    def set_total(self, steps: int | None) -> None:
        """Set the env steps that schedules run over."""
        self.total_steps = steps
        self.g._clock.total.update(float(steps or 0))

    def plan(self, steps: Any, episodes: Any, log_every: Any, *periods: int) -> Goal:
        """The goal of a `fit`. The first one in steps also settles `total_steps`."""
        done = self.steps
        goal = Goal.of(
            steps,
            episodes,
            self.total_steps and self.total_steps - done,
            log_every,
            periods,
        )
        if self.total_steps is None and goal.unit == "episodes":
            self.check_total()
        elif self.total_steps is None:
            self.set_total(done + goal.amount if goal.amount else None)
        elif (
            not self._warned
            and goal.unit == "steps"
            and done + goal.amount > self.total_steps + self.program.round_steps
        ):
            self._warned = True
            if self._scheduled:
                warnings.warn(
                    f"This fit goes past total_steps={self.total_steps:,}, where the schedules end "
                    "and keep their last values. Set total_steps to the length of the whole run.",
                    stacklevel=4,
                )
        return goal

    @property
    def _scheduled(self) -> bool:
        return self.g.progress in sg.ancestors(self.program.body)

    def check_total(self) -> None:
        """Refuse to move the clock if schedules would not follow it."""
        if self.total_steps is None and self._scheduled:
            raise ValueError(
                "This agent has a schedule over env steps, so pass total_steps when you build it."
            )

    def close(self) -> None:
        """Close the host loop's envs."""
        if self._host is not None:
            self._host.close()

    def __deepcopy__(self, memo: dict[int, Any]) -> Core:
        old = state.lasting(self.derived_graph)
        twin = copy.copy(self)
        memo |= {id(x): x for x in (self.config, *self.devices)}
        twin.graph, twin.g = copy.deepcopy((self.graph, self.g), memo)
        twin.source = dataclasses.replace(self.source, instance=copy.deepcopy(self.source.instance))
        twin.executor, twin.functions, twin._host = twin, [], None
        twin._derive()
        state.carry_over(twin.graph, old)
        return twin

    def _derive(self) -> None:
        self._program = self._loop = None
        for scope in DERIVED:
            self.graph.discard(scope)
        with self.graph:
            program = Program(self.g, self._learner)
            unroll = 1 if self.devices[0].platform == "cpu" else 8
            self._envs = (
                CompiledEnvs(program, self.source, unroll) if self.loop_name == "compiled" else None
            )
        self._program, self._direct = program, Direct(program, self.compile)
