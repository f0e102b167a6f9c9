"""Where rows of metrics can go, beside `metrics.csv`."""

import os
import time
from typing import Any, Protocol

from symgraph.extras import require


class Writer(Protocol):
    """What `fit(writers=...)` takes.

    Of a Population or a Team it gets each member's row in turn, with its index under "member".
    """

    def write(self, row: dict[str, float]) -> None:
        """Take one row of metrics, which has its env steps under "step"."""

    def close(self) -> None:
        """Finish. This is called when each `fit` ends, and a later one may write again."""


class TensorBoard:
    """A Writer of TensorBoard's event files in `folder`. It needs the `tensorboard` extra.

    The members of a Population or a Team get the folders `member-0`, `member-1` and so on in it.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder, self._library = os.fspath(folder), require("tensorboardX", "tensorboard")
        self._files: dict[str, Any] = {}

    def write(self, row: dict[str, float]) -> None:
        step, folder = int(row["step"]), self._folder
        if "member" in row:
            folder = os.path.join(folder, f"member-{int(row['member'])}")
        if folder not in self._files:
            # purge_step hides what a killed run logged after its last checkpoint. Files are named
            # by the second, so without the suffix a quick second fit would write over the first.
            self._files[folder] = self._library.SummaryWriter(
                folder, purge_step=step, filename_suffix=f".{time.time_ns()}"
            )
        for name, value in row.items():
            if name not in ("step", "member"):
                self._files[folder].add_scalar(name, value, step)

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
