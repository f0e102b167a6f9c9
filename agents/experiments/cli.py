"""The `symgraph` command."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import symgraph as sg
from agents.envs import EnvError
from agents.experiments.verbs import compare, evaluate, export, graph, record, train, tune
from agents.run.loop import DivergenceError

_VERBS: dict[str, Any] = {
    verb.__name__.rpartition(".")[2]: verb
    for verb in (train, evaluate, compare, tune, record, export, graph)
}
_RAISING = ("strict", "surrogateescape")  # on a λ, say, where the terminal's encoding has none


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status: 2 for bad input, 1 for a run that failed."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in _RAISING:
        sys.stdout.reconfigure(errors="namereplace")
    verbs = "\n".join(f"  {name:10}{verb.__doc__.splitlines()[0]}" for name, verb in _VERBS.items())
    parser = argparse.ArgumentParser(
        prog="symgraph",
        description="Reinforcement-learning agents that are symbolic graphs.",
        epilog=f"verbs:\n{verbs}\n\n`symgraph VERB --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("verb")
    parser.add_argument("--version", action="version", version=sg.__version__)
    name = parser.parse_args(arguments[:1]).verb
    try:
        if name not in _VERBS:
            raise ValueError(f"There is no verb {name!r}. {sg.suggest(name, _VERBS)}")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            _VERBS[name].main(arguments[1:])
    except (ValueError, ImportError, FileExistsError) as error:
        _say("error", error)
        return 2
    except (DivergenceError, EnvError, OSError) as error:
        _say("error", error)
        return 1
    except KeyboardInterrupt:
        _say("stopped", "interrupted")
        return 130
    return 0


def _say(kind: str, message: object) -> None:
    print(f"symgraph: {kind}: {message}", file=sys.stderr)
