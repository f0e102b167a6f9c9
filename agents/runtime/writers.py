"""Where rows of metrics can go, beside `metrics.csv`."""

import os
from typing import Any, Protocol

from agents.parts.extras import require


class Writer(Protocol):
    """What `fit(writers=...)` takes."""

    def write(self, row: dict[str, float]) -> None:
        """Take one row of metrics, which has its env steps under "step"."""

    def close(self) -> None:
        """Finish. This is called when each `fit` ends, and a later one may write again."""


class TensorBoard:
    """A Writer of TensorBoard's event files in `folder`. It needs the `tensorboard` extra."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder, self._library = os.fspath(folder), require("tensorboardX", "tensorboard")
        self._file: Any = None

    def write(self, row: dict[str, float]) -> None:
        step = int(row["step"])
        # purge_step hides what a killed run logged after its last checkpoint.
        self._file = self._file or self._library.SummaryWriter(self._folder, purge_step=step)
        for name, value in row.items():
            if name != "step":
                self._file.add_scalar(name, value, step)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
