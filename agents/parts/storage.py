"""Room for transitions, refused up front if the device cannot hold it."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

import symgraph as sg
import symgraph.tensor as T

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def row_bytes(x: T.Tensor) -> int:
    """The size of one row of a batch."""
    return math.prod(x.shape[1:]) * x.dtype.itemsize


def memory_bytes() -> float:
    """The machine's memory, or less where a container or a job's scheduler allows less."""
    try:
        found = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):
        return math.inf
    for file in _limit_files():
        with contextlib.suppress(OSError, ValueError):  # no such group, or "max"
            found = min(found, int(file.read_text("ascii")))
    return found


def check_room(needed: float, what: str, device: Any = None) -> None:
    """Refuse `what` if `device`, by default the current Graph's, has not its `needed` bytes."""
    device = device or sg.current_graph().device
    own = device and device.platform != "cpu" and (device.memory_stats() or {}).get("bytes_limit")
    own = own and own * len(sg.current_graph().devices or [None])  # which divide it
    if needed > (memory := own or memory_bytes()):
        raise ValueError(
            f"{what} needs {needed / 2**30:,.1f} GiB, and {'the GPU' if own else 'this machine'} "
            f"has {memory / 2**30:,.1f} GiB. Make it smaller."
        )


def _limit_files() -> list[Path]:
    """Where Linux states the limits of this process's control group, and of those above it."""
    groups = {Path()}
    for line in _MEMBERSHIP.read_text("utf-8").splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            own = Path(path.lstrip("/"))
            groups |= {own, *own.parents}
    second = [_GROUPS / x / "memory.max" for x in groups]
    return second + [_GROUPS / "memory" / x / "memory.limit_in_bytes" for x in groups]
