"""What the verbs' arguments have in common, and those that name a saved agent."""

import argparse
import os
import re
import shlex
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import symgraph as sg
from agents.base.loading import load
from agents.envs import ids
from agents.envs.wrapping import find_wrapper
from agents.experiments.trust import admit, look_here
from agents.options import named_edit
from agents.options.files import parse_mapping, read_config
from agents.store import checkpoint, group


class Verb(argparse.ArgumentParser):
    """A verb's arguments. Bad ones raise ValueError."""

    def __init__(self, verb: str, description: str | None, **how: Any) -> None:
        super().__init__(f"symgraph {verb}", description=description, allow_abbrev=False, **how)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)

    def add_import(self) -> None:
        """Offer `--import`."""
        text = "import it first, so that saved files may name its wrappers, edits and envs"
        how: dict[str, Any] = {"dest": "modules", "nargs": 1, "action": Each, "default": ()}
        self.add_argument("--import", metavar="MODULE", help=text, **how)

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """The arguments. A flag may have any letter case, and `_` for `-`."""
        args, unknown = self.parse_known_args(argv := [canonical(word) for word in argv])
        self.refuse_unknown(unknown, "There is no flag", {})
        self.warn_of_idle(argv, args)
        return args

    def warn_of_idle(self, argv: Sequence[str], args: argparse.Namespace) -> None:
        """Name the flags that were typed, and whose value has no effect."""
        flags = (self._option_string_actions.get(word.partition("=")[0]) for word in argv)
        for flag, times in Counter(filter(None, flags)).items():
            name = flag.option_strings[-1]
            if times > 1 and flag.nargs != 0 and not isinstance(flag, Merged | Each):
                warnings.warn(f"{name} is repeated, and only the last counts.", stacklevel=1)
            if flag.nargs is None and vars(args)[flag.dest] == "":  # from an unset $VARIABLE, say
                warnings.warn(f"{name} was given an empty value.", stacklevel=1)

    def refuse_unknown(self, words: Sequence[str], complaint: str, reasons: dict[str, str]) -> None:
        """Name the first of the words that no argument took."""
        if words and not words[0].startswith("-"):
            raise ValueError(
                f"{words[0].strip()!r} belongs to no flag. A flag starts with two plain hyphens, "
                "and a value with a space in it needs quotes."
            )
        if words:
            flag = words[0].partition("=")[0]
            reason = reasons.get(flag[2:].replace("-", "_"))
            hint = reason or sg.suggest(flag, self._option_string_actions)
            raise ValueError(f"{complaint} {flag}. {hint}")


class Loaded(NamedTuple):
    """A saved agent. `env` is where it plays, if that is not the env that it was loaded with."""

    agent: Any
    env: str | None
    env_kwargs: dict[str, Any] | None


class RunParser(Verb):
    """The arguments that name saved agents. A verb adds its own, and calls `read`."""

    def __init__(self, verb: str, description: str | None) -> None:
        super().__init__(verb, description)
        self.add_argument("run", metavar="RUN", help="a run's folder, or a checkpoint's")
        self.add_argument("--env", metavar="ENV", help="an id; default: the run's")
        self.add_argument("--algorithm", metavar="MODULE:CLASS", help="if it is one of your own")
        for flag in ("--edit", "--wrapper"):
            text = "each of your own that it has"
            self.add_argument(flag, metavar="MODULE:NAME", nargs=1, action=Each, help=text)
        self.add_import()

    def read(
        self, argv: Sequence[str], *, plays: bool = True
    ) -> tuple[argparse.Namespace, dict[str, Path]]:
        """The arguments, and the folder of each member by its name; a lone one's is empty.

        For a verb that `plays`, a Team is one member; otherwise each of its agents is.
        """
        args = self.parse(argv)
        look_here(args.algorithm)
        edits, wrappers = args.edit or [], args.wrapper or []
        admit(modules=args.modules, pieces=[*edits, *wrappers], envs=[args.env])
        for name in edits:  # loading finds them by itself, and this names a misspelt one
            named_edit.find(name)
        for name in wrappers:
            find_wrapper(name)
        if checkpoint.find(args.run) is not None:
            return args, {"": Path(args.run)}
        about = group.read(args.run)[0]
        if about["kind"] == group.TEAM and plays:
            return args, {"": Path(args.run)}
        listed = [x.partition("/")[0] if plays else x for x in group.members_of(about)]
        names = list(dict.fromkeys(listed))
        for name, cause in zip(listed, about.get("diverged", ()), strict=False):
            if cause and name in names:
                warnings.warn(f"{name} is left out, because it diverged: {cause}.", stacklevel=1)
                names.remove(name)
        return args, {name: Path(args.run, name) for name in names}

    @staticmethod
    def load(args: argparse.Namespace, folder: Path) -> Loaded:
        """What a folder holds. An agent that learned from data plays where its run evaluated it."""
        if not checkpoint.find(folder) or not group.Saved.at(folder).manifest["env"].get("data"):
            return Loaded(load(folder, args.env, algorithm=args.algorithm), None, None)
        run = folder.parent if folder.name in ("best", "checkpoint") else folder
        agent, config = load(folder, algorithm=args.algorithm), run / "config.json"
        own = read_config(config) if config.exists() and args.env is None else {}
        # As for a checkpoint's own env, no module is imported unasked.
        saved = own.get("eval_env") or ""
        env = args.env or ids.safely(saved) or saved.rpartition(":")[2] or None
        return Loaded(agent, env, own.get("eval_env_kwargs"))


def path(text: str) -> Path:
    """A flag's path. No shell expands the `~` in `--out=~/run`, or in a config file."""
    return Path(os.path.expanduser(text))


def quoted(file: Path) -> str:
    """A path for a command that the user is told to type."""
    return shlex.quote(file.as_posix())


class Merged(argparse.Action):
    """Reads an env's arguments. Where the flag is repeated, they add up."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        found, earlier = parse_mapping(values, option_string), vars(namespace)[self.dest]
        earlier = {} if earlier is self.default or found is None else earlier
        setattr(namespace, self.dest, earlier | (found or {}))


class Each(argparse.Action):
    """Takes `--edit NAME beta=3` as the text of one more item of a list."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, [*(vars(namespace)[self.dest] or ()), " ".join(values)])


class Joined(argparse.Action):
    """Takes `64 64` as it takes `64,64`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, ",".join(values))


def canonical(word: str) -> str:
    """`--N_Envs=4` is `--n-envs=4`; and `-1e-3` is a value, which argparse would not see."""
    word = word.removesuffix("\r")  # the end of a line, in a script that Windows has saved
    if word.startswith("--"):
        flag, equals, value = word.partition("=")
        return flag.lower().replace("_", "-") + equals + value
    return f" {word}" if re.match(r"-(\.?\d|inf$)", word) else word
