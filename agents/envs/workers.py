"""Envs in worker processes.

A worker is a new interpreter: forking a process in which JAX runs can deadlock, and
multiprocessing's spawn would run the user's script again. It ends when its pipe closes. One
whose env hangs never sees that, so a guard process kills it when the parent is gone.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from agents.envs.host import EnvError, HostEnvs, Transition, make_list

_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from agents.envs.workers import serve; serve()"
)

# Its standard input closes when the parent dies. The workers get three seconds to end on their own.
_GUARD = """
import contextlib, os, signal, sys, time
sys.stdin.read()
time.sleep(3)
for pid in sys.argv[1:]:
    with contextlib.suppress(OSError):
        os.kill(int(pid), signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)
"""


class Workers(HostEnvs):
    """`count` envs from `make`, spread over `processes` workers that step at the same time."""

    def __init__(
        self, make: Callable[[], Any], count: int, name: str, limit: int | None, processes: int
    ) -> None:
        self.count, self._name = count, name
        self._shares = [
            slice(x[0], x[-1] + 1) for x in np.array_split(range(count), min(processes, count))
        ]
        self._children: list[Any] = []
        guards: list[Any] = []
        self._finalizer = weakref.finalize(self, _stop, self._children, guards)
        for share in self._shares:
            recipe = cloudpickle.dumps((make, share.stop - share.start, name, limit))
            child: Any = subprocess.Popen(
                [sys.executable, "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            self._children.append(child)
            child.stdin.write(pickle.dumps(sys.path) + pickle.dumps(recipe))
            child.stdin.flush()
        command = [sys.executable, "-Ic", _GUARD, *(str(child.pid) for child in self._children)]
        guards.append(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))

    def reset(self, seeds: Sequence[int]) -> None:
        self._ask("reset", [seeds[share] for share in self._shares])

    def step(self, actions: Sequence[np.ndarray]) -> Transition:
        parts = self._ask("step", [[x[share] for x in actions] for share in self._shares])
        next_obs, *lists, episodes, _ = zip(*parts, strict=True)
        ended = [
            (share.start + i, *rest)
            for share, part in zip(self._shares, episodes, strict=True)
            for i, *rest in part
        ]
        joined = [[x for part in field for x in part] for field in lists]
        return Transition._make([_join(next_obs), *joined, ended, None])

    def close(self) -> None:
        self._finalizer()

    def _ask(self, method: str, arguments: list[Any]) -> list[Any]:
        for child, argument in zip(self._children, arguments, strict=True):
            with contextlib.suppress(BrokenPipeError):  # its reply, or the lack of one, says why
                child.stdin.write(pickle.dumps((method, argument)))
                child.stdin.flush()
        replies = []
        for child in self._children:
            try:
                replies.append(pickle.load(child.stdout))
            except (EOFError, pickle.UnpicklingError):
                raise EnvError(
                    f"A worker of {self._name} died with the status {child.wait()}."
                ) from None
            if isinstance(replies[-1], str):
                raise EnvError(f"{self._name} failed in a worker:\n{replies[-1]}")
        self.obs = _join([obs for _, obs in replies])
        return [result for result, _ in replies]


def _join(parts: Sequence[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(leaf) for leaf in zip(*parts, strict=True)]


def _stop(children: list[Any], guards: list[Any]) -> None:
    for child in children:
        for pipe in (child.stdin, child.stdout):
            with contextlib.suppress(OSError):
                pipe.close()
    for child in children:
        try:
            child.wait(5)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
    for guard in guards:
        with guard:
            guard.kill()


def serve() -> None:
    """A worker's main loop: requests on standard input, replies on standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    requests: Any = sys.stdin.buffer
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # what an env prints must not reach the pipe
    with contextlib.suppress(BrokenPipeError):
        try:
            with contextlib.closing(make_list(*pickle.loads(pickle.load(requests)))) as envs:
                while requests.peek(1):
                    method, argument = pickle.load(requests)
                    _send(replies, (getattr(envs, method)(argument), envs.obs))
        except Exception:
            _send(replies, traceback.format_exc())


def _send(pipe: Any, message: Any) -> None:
    data = memoryview(pickle.dumps(message))
    while data:
        data = data[pipe.write(data) :]
