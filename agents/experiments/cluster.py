"""Running jobs here, or on Ray. A job is a function of values, so it needs no shared disk."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agents.parts.extras import require

Runner = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterator[tuple[int, Any]]]
_RETRIES = 3


def run_here(
    job: Callable[..., Any], calls: Sequence[tuple[Any, ...]]
) -> Iterator[tuple[int, Any]]:
    """Each call's index and result, one after another."""
    return ((i, job(*arguments)) for i, arguments in enumerate(calls))


@contextlib.contextmanager
def runner(address: str | None) -> Iterator[Runner]:
    """`run_here`; or its like on the Ray cluster at `address`, of which "local" starts one.

    There, results come as they are ready, and a job whose worker dies is run again.
    """
    if address is None:
        yield run_here
        return
    ray = require("ray", "ray")

    def run(job: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        remote = ray.remote(max_retries=_RETRIES)(job)
        pending = {remote.remote(*arguments): i for i, arguments in enumerate(calls)}
        while pending:
            (ready,), _ = ray.wait(list(pending))
            try:
                yield pending.pop(ready), ray.get(ready)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:
                raise OSError(f"A job on Ray was lost {_RETRIES + 1} times: {error}") from None

    own = {"include_dashboard": False} if address == "local" else {}
    ray.init(address, logging_level=logging.WARNING, **own)
    try:
        yield run
    finally:
        ray.shutdown()
