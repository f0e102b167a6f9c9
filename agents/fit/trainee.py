"""What the trainer trains: any number of members, in one loop."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agents.envs.resolve import resolve_other
from agents.run import recorded
from agents.run.compiled_loop import CompiledLoop
from agents.run.evaluation import Evaluation
from agents.run.host_loop import HostLoop
from agents.run.loop import Loop
from agents.run.member import Record
from agents.run.processes import Processes
from agents.run.seat import Seat
from agents.run.session import Session
from agents.store import checkpoint, group, snapshot


class Slot(NamedTuple):
    """One set of weights in training: its Session, its index there, and its folder in a run's."""

    session: Session
    member: int
    folder: str

    @property
    def record(self) -> Record:
        """Its history, its best score and the like."""
        return self.session.members[self.member].record


class Checked(NamedTuple):
    """What `group.json` holds, the checkpoints, and the calls that restore each Session."""

    about: dict[str, Any]
    saved: list[group.Saved]
    restores: list[Callable[[], None]]


class Trainee:
    """A lone agent, a Population or a Team, as the trainer and its hooks see it.

    The methods here suit the members of one Session, each with envs of its own. A Team overrides
    them.

    Attributes:
        holder: The object that the user called `fit` on, which the callback gets.
        slots: One for each member; in a Team, for each agent of each member.
        shares_envs: Whether the slots of a member are the agents of a Team.
    """

    shares_envs = False

    def __init__(self, holder: Any, slots: Sequence[Slot], preset: str | None = None) -> None:
        self.holder, self.slots, self._preset = holder, slots, preset
        self.sessions = list(dict.fromkeys(slot.session for slot in slots))
        self.processes = Processes(self.sessions[0])

    @property
    def is_group(self) -> bool:
        """Whether each member has a folder of its own."""
        return bool(self.slots[0].folder)

    @property
    def members(self) -> int:
        """How many members there are. The agents of a Team make one."""
        return len(self.sessions[0].members)

    @property
    def steps(self) -> int:
        """The run's steps so far."""
        return self.sessions[0].steps

    @property
    def title(self) -> str:
        """What is trained, and where."""
        session = self.sessions[0]
        members = f", {len(self.slots)} members" * self.is_group
        preset = f", with {self._preset}" if self._preset else ""
        masks = ", obeying action masks" * session.source.shows_mask
        return f"{session.title}: {session.loop_name} loop, {session.place}{members}{masks}{preset}"

    def seed_of(self, member: int) -> int:
        """The seed that the user gave a member."""
        return self.sessions[0].members[member].seed

    def loop(self) -> Loop:
        """The loop, ready to run the graph as it is now."""
        session = self.sessions[0]
        compiled = session.envs is not None or session.loop_name == "recorded"
        if session.loop_name == "recorded":
            recorded.load_dataset(session)
        else:
            session.source.check_playable()
        if session.loop is None:
            session.loop = CompiledLoop(session) if compiled else HostLoop([Seat(session)])
        return session.loop

    def advance(self, steps: int) -> None:
        """Count steps that the loop has run, unless a Session's clock does that by itself."""

    def arranged(self, items: list[Any]) -> Any:
        """A list with an item for each slot, in the form that the user's callback gets."""
        return items

    def identity(self, where: Mapping[str, Any]) -> str:
        """Check the arguments `where` of an evaluation, and return text that differs for others."""
        if "opponent" in where:
            raise ValueError("eval_opponent is for a Team, and this env has one player.")
        env, kwargs = where.get("env"), where.get("env_kwargs")
        return resolve_other(self.sessions[0].source, env, kwargs).identity

    def evaluate(self, episodes: int, where: Mapping[str, Any]) -> list[Evaluation | None]:
        """Each slot's score, if it has one. `where` has keywords for the holder's `evaluate`."""
        raise NotImplementedError

    def evaluate_shown(
        self, slot: Slot, episodes: int, where: Mapping[str, Any]
    ) -> Evaluation | None:
        """A slot's score with the weights that its Session shows now, such as a checkpoint's."""
        return self.evaluate(episodes, where)[self.slots.index(slot)]

    def about(self) -> dict[str, Any]:
        """What `group.json` holds beside the members' checkpoints."""
        raise NotImplementedError

    def save_member(self, slot: Slot, folder: Path, *, replay: bool = True) -> None:
        """Write one member's checkpoint."""
        snapshot.write(slot.session, slot.member, folder, replay=replay)

    def save(self, root: Path, *, replay: bool = True, in_run: bool = False) -> None:
        """Save all members at once.

        With `in_run`, each goes to `checkpoint/` in its folder, and one that has diverged keeps its
        last good checkpoint.
        """
        folders = [slot.folder + "/checkpoint" * in_run for slot in self.slots]
        if not in_run and any((root / x / "metrics.csv").exists() for x in folders):
            raise checkpoint.CheckpointError(f"{root} holds a run. Save elsewhere.")
        snapshots = (
            None
            if in_run and slot.record.diverged and checkpoint.find(root / folder)
            else snapshot.take(slot.session, slot.member, replay=replay)
            for slot, folder in zip(self.slots, folders, strict=True)
        )
        diverged = [slot.record.diverged for slot in self.slots]
        if self.processes.writes:
            group.write(root, self.about() | {"diverged": diverged}, folders, snapshots)
        for _ in snapshots:  # a process that does not write must still send its shards
            pass
        self.processes.least(0)  # all wait until it is written

    def check_saved(self, path: str | os.PathLike[str]) -> Checked:
        """Read all members' checkpoints, and raise if any does not fit."""
        names = [slot.folder for slot in self.slots]
        about, saved = group.read(path, names)
        if (theirs := group.members_of(about)) != names:
            raise checkpoint.CheckpointError(
                f"The members in {path} are {', '.join(theirs)}, not {', '.join(names)}."
            )
        diverged, ready = about.get("diverged", [None] * len(names)), []
        for session in self.sessions:
            own = [i for i, slot in enumerate(self.slots) if slot.session is session]
            lost = {member: diverged[i] for member, i in enumerate(own) if diverged[i]}
            ready.append(snapshot.prepare(session, [saved[i] for i in own], lost))
        return Checked(about, saved, ready)


class Lone(Trainee):
    """One agent. It is scored and saved by its own methods, which a subclass may extend."""

    def __init__(self, agent: Any, session: Session, preset: str | None) -> None:
        super().__init__(agent, [Slot(session, 0, "")], preset)

    def arranged(self, items: list[Any]) -> Any:
        return items[0]

    def evaluate(self, episodes: int, where: Mapping[str, Any]) -> list[Evaluation | None]:
        return [self.holder.evaluate(episodes, **where)]

    def save_member(self, slot: Slot, folder: Path, *, replay: bool = True) -> None:
        self.holder.save(folder, **{} if replay else {"replay": False})

    def save(self, root: Path, *, replay: bool = True, in_run: bool = False) -> None:
        self.holder.save(root / "checkpoint")
