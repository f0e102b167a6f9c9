"""A run's folder: `config.json`, `metrics.csv`, `checkpoint/` and `summary.json`."""

import contextlib
import csv
import io
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from agents.store import checkpoint, group

CONTENTS = ("config.json", "metrics.csv", "checkpoint", "summary.json", "best")


def holds_run(path: Path) -> bool:
    """Whether writing a run to `path` would overwrite anything."""
    return any((path / name).exists() for name in CONTENTS)


class Flagged(NamedTuple):
    """A `run_dir`, with more for its `config.json`: the flags that `fit` does not see."""

    path: Path
    flags: dict[str, Any]

    def __fspath__(self) -> str:
        return os.fspath(self.path)


class RunFolder:
    """One member's folder. Hold its lock first.

    Args:
        path: The folder.
        config: What `config.json` holds.
        lineage: The agent's identity, which loading keeps. Only the same agent continues a run.
        step: The agent's steps. Later rows, from a run that was killed, are dropped.
    """

    def __init__(
        self, path: str | os.PathLike[str], config: dict[str, Any], lineage: str, step: int
    ) -> None:
        self.path = Path(path)
        self._config, self._lineage, self._step = config, lineage, step
        self._metrics = self.path / "metrics.csv"
        self._columns = ["step", "episodes", "episode_return", "episode_length"]
        self._check_owner()

    def begin(self) -> None:
        """Write the config, and make the log end where the agent stands."""
        checkpoint.replace_file(
            self.path / "config.json", json.dumps(self._config, indent=2) + "\n"
        )
        (self.path / "summary.json").unlink(missing_ok=True)  # it describes an earlier state
        self._rewrite([])

    def log(self, row: dict[str, float]) -> None:
        """Append a row. It is on disk when this returns."""
        row = {_as_text(name): value for name, value in row.items()}
        if not set(row) <= set(self._columns):
            self._rewrite(list(row))
        with open(self._metrics, "a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns).writerow(row)
        self._step = int(row["step"])

    def _rewrite(self, more: list[str]) -> None:
        old = self._metrics.read_bytes().decode() if self._metrics.exists() else ""
        reader = csv.DictReader(io.StringIO(old[: old.rfind("\n") + 1], newline=""))  # whole lines
        rows = [row for row in reader if int(row["step"]) <= self._step]
        self._columns = list(dict.fromkeys([*(reader.fieldnames or ()), *self._columns, *more]))
        writer = csv.DictWriter(text := io.StringIO(), self._columns)
        writer.writeheader()
        writer.writerows(rows)
        checkpoint.replace_file(self._metrics, text.getvalue())

    def _check_owner(self) -> None:
        saved = self.path / "checkpoint"
        if (saved / checkpoint.MANIFEST).exists():
            manifest = checkpoint.read_manifest(saved)
            if manifest["lineage"] == self._lineage and manifest["steps"] <= self._step:
                return
        elif not any((self.path / name).exists() for name in CONTENTS if name != "checkpoint"):
            return  # new, or killed while it wrote its first checkpoint
        raise FileExistsError(
            f"{self.path} holds another run. Choose a new folder, or load that run's agent to "
            f"continue it."
        )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other runs from writing to it."""
    folder.mkdir(parents=True, exist_ok=True)
    # The members of a group have one lock, because a thousand open files would be too many.
    owner = folder.parent if folder.name in group.names_in(folder.parent) else folder
    with open(owner / ".lock", "a") as file:
        _acquire(file, folder)
        yield


def read_metrics(path: Path) -> list[dict[str, float]]:
    """The whole rows of a `metrics.csv`."""
    text = path.read_bytes().decode()
    rows = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1], newline=""))
    return [{name: float(value) for name, value in row.items() if value} for row in rows]


def _acquire(file: Any, folder: Path) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise FileExistsError(f"Another run is writing to {folder} right now.") from None


def _as_text(name: str) -> str:
    """Keep a spreadsheet from reading a column's name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
