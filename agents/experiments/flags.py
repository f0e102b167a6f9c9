"""From a verb's arguments to an agent. Each option of the algorithm is a flag."""

import argparse
import os
import re
import shlex
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import symgraph as sg
from agents.base.loading import load
from agents.envs import ids
from agents.envs.dataset import names_data
from agents.envs.resolve import id_of
from agents.envs.wrapping import find_wrapper
from agents.experiments.trust import admit, check_config, look_here
from agents.options import catalogue, named_edit
from agents.options.edit_list import Edits
from agents.options.files import parse_mapping, read_config
from agents.options.option import boolean, describe
from agents.options.porting import REASONS
from agents.options.presets import Preset, find_preset, over_preset, preset_for
from agents.options.wrapper_list import Wrappers
from agents.store import checkpoint, group

# Flags that a config has no key for, or that is the agent's.
_NO_KEYS = ("help", "config", "modules", "seed")
_LISTS = {Edits: ("--edit", "A named edit"), Wrappers: ("--wrapper", "A Gymnasium wrapper")}


class Verb(argparse.ArgumentParser):
    """A verb's arguments. Bad ones raise ValueError."""

    def __init__(self, verb: str, description: str | None, **how: Any) -> None:
        super().__init__(f"symgraph {verb}", description=description, allow_abbrev=False, **how)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)

    def add_import(self) -> None:
        """Offer `--import`."""
        text = "import it first, so that saved files may name its wrappers, edits and envs"
        how: dict[str, Any] = {"dest": "modules", "nargs": 1, "action": _Each, "default": ()}
        self.add_argument("--import", metavar="MODULE", help=text, **how)

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """The arguments. A flag may have any letter case, and `_` for `-`."""
        args, unknown = self.parse_known_args(argv := [_canonical(word) for word in argv])
        self._refuse_unknown(unknown, "There is no flag", {})
        self._warn_of_idle(argv, args)
        return args

    def _warn_of_idle(self, argv: Sequence[str], args: argparse.Namespace) -> None:
        """Name the flags that were typed, and whose value has no effect."""
        flags = (self._option_string_actions.get(word.partition("=")[0]) for word in argv)
        for flag, times in Counter(filter(None, flags)).items():
            name = flag.option_strings[-1]
            if times > 1 and flag.nargs != 0 and not isinstance(flag, Merged | _Each):
                warnings.warn(f"{name} is repeated, and only the last counts.", stacklevel=1)
            if flag.nargs is None and vars(args)[flag.dest] == "":  # from an unset $VARIABLE, say
                warnings.warn(f"{name} was given an empty value.", stacklevel=1)

    def _refuse_unknown(
        self, words: Sequence[str], complaint: str, reasons: dict[str, str]
    ) -> None:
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
            self.add_argument(flag, metavar="MODULE:NAME", nargs=1, action=_Each, help=text)
        self.add_import()

    def read(
        self, argv: Sequence[str], *, plays: bool = True
    ) -> tuple[argparse.Namespace, dict[str, Path]]:
        """The arguments, and the folder of each member by its name; a lone agent's is empty."""
        args = self.parse(argv)
        look_here(args.algorithm)
        edits, wrappers = args.edit or [], args.wrapper or []
        admit(modules=args.modules, pieces=[*edits, *wrappers], envs=[args.env])
        _ = *map(named_edit.find, edits), *map(find_wrapper, wrappers)  # a misspelt one is named
        if checkpoint.find(args.run) is not None:
            return args, {"": Path(args.run)}
        about = group.read(args.run)[0]
        names = [folder.partition("/")[0] for folder in about["folders"]]
        if about["kind"] == "Team" and plays:
            raise ValueError(f"{args.run} holds a Team. Give agents.load its env, in Python.")
        for name, cause in zip(list(names), about.get("diverged", ()), strict=False):
            if cause:
                warnings.warn(f"{name} is left out, because it diverged: {cause}.", stacklevel=1)
                names.remove(name)
        return args, {name: Path(args.run, name) for name in names}

    @staticmethod
    def load(args: argparse.Namespace, folder: Path) -> Loaded:
        """The agent in a folder. One that learned from data plays where its run evaluated it."""
        if not group.Saved.at(folder).manifest["env"].get("data"):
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


class Parser(Verb):
    """The arguments that name a new agent. A verb adds its own, and calls `read`.

    Attributes:
        given: After `read`, the keys of the config that came from no preset.
        in_file: After `read`, what the file of `--config` holds.
        preset: After `read`, the one that the config starts from, if any.
    """

    def __init__(self, verb: str, description: str | None) -> None:
        super().__init__(
            verb,
            description,
            usage="%(prog)s ALGORITHM ENV [flags]",
            epilog=f"`symgraph {verb} ALGORITHM --help` lists the algorithm's options too.",
        )
        self._taken: set[str] = set()
        self.add_argument(
            "algorithm",
            nargs="?",
            metavar="ALGORITHM",
            help=f"{', '.join(catalogue.names())}, or module:Class",
        )
        self.add_argument(
            "env",
            nargs="?",
            metavar="ENV",
            help="an id such as CartPole-v1, brax:ant or module:function; or recorded data",
        )
        self.add_argument("--seed", metavar="S", help="default: 0")
        self.add_argument(
            "--config", metavar="FILE", help="settings in TOML, YAML or JSON; flags take precedence"
        )
        self.add_argument(
            "--no-preset", action="store_true", help="do not start from the env's tuned options"
        )
        self.add_import()

    def read(
        self,
        argv: Sequence[str],
        saved: Callable[[argparse.Namespace], dict[str, Any]] | None = None,
    ) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The verb's arguments, and the config from the preset, `saved`, the file and the flags."""
        argv = [_canonical(word) for word in argv]
        leading = next((i for i, word in enumerate(argv) if word.startswith("-")), len(argv))
        plain = [word for word in argv if word not in ("-h", "--help")]
        file = self.parse_known_args(plain)[0].config
        self.in_file = read_config(path(file)) if file else {}
        config = self._take_flags(self.in_file)
        earlier = saved(self.parse_known_args(plain)[0]) if saved else {}
        config = self._take_flags(earlier) | config
        config |= dict(zip(("algorithm", "env"), argv[:leading], strict=False))
        look_here(config.get("algorithm"), config.get("env"))
        named = config.get("algorithm")
        algorithm = None if named is None else catalogue.find_algorithm(str(named))
        names = self._add_options(algorithm) if algorithm else []
        args, unknown = self.parse_known_args(argv)
        late = [word for word in (args.algorithm, args.env)[leading:] if word is not None]
        if algorithm is None or config.get("env") is None or late:
            lacking = " and no ".join(x for x in ("algorithm", "env") if config.get(x) is None)
            raise ValueError(
                f"Name an algorithm and an env first, as in `{self.prog} ppo CartPole-v1`."
                + (f" {file} has no {lacking}." if file and lacking else "")
            )
        self._refuse_unknown(unknown, f"{algorithm.__name__} has no option", REASONS)
        self._warn_of_idle(argv, args)
        config |= {
            name: x for name, x in vars(args).items() if name in ("seed", *names) and x is not None
        }
        lists = [x for x in self._actions if isinstance(x, _Each) and x.dest != "modules"]
        eval_env = vars(args).get("eval_env")
        typed_envs = [*argv[1:leading], eval_env if self.typed(argv, "--eval-env") else None]
        pieces = [text for x in lists for text in vars(args)[x.dest] or ()]
        admit(modules=args.modules, pieces=pieces, envs=typed_envs)
        config |= check_config(algorithm, config, eval_env)
        if args.no_preset:
            config.pop("preset", None)
        # A run that goes on has all its options. An earlier release's lacks only newer ones.
        wanted = not (args.no_preset or earlier) and config.get("preset") is None
        self.preset = _preset(algorithm, config, eval_env) if wanted else None
        self.given = set(config)
        return args, over_preset(
            algorithm.Config, self.preset.options if self.preset else {}, config
        )

    @staticmethod
    def typed(argv: Sequence[str], flag: str) -> bool:
        """Whether a flag is among the words, and so has not got its value from a file."""
        return any(_canonical(word).partition("=")[0] == flag for word in argv)

    def _take_flags(self, config: dict[str, Any]) -> dict[str, Any]:
        """Make a config's values the defaults of the verb's own flags, and return the rest."""
        flags = {x.dest: x for x in self._actions if x.option_strings and x.dest not in _NO_KEYS}
        for name in flags.keys() & config.keys() - self._taken:
            try:
                value = config[name]
                if flags[name].nargs == 0:
                    value = boolean(value)
                elif isinstance(value, int | float) and value is not False:
                    value = str(value)  # the flag's own type then reads it
                elif not isinstance(value, str | None) and not name.endswith("kwargs"):
                    raise ValueError(f"{value!r} is no single value.")
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            self.set_defaults(**{name: value})
            self._taken.add(name)
        return {name: value for name, value in config.items() if name not in flags}

    def _add_options(self, algorithm: Any) -> list[str]:
        group, names = self.add_argument_group(f"options of {algorithm.__name__}"), []
        for name, about in describe(algorithm.Config).items():
            if about.is_code:
                continue
            names.append(name)
            if about.type in (Edits, Wrappers):
                flag, what = _LISTS[about.type]
                text = f"{what}, or module:NAME, and its arguments. Repeat it for several."
                group.add_argument(
                    flag,
                    dest=name,
                    nargs="+",
                    action=_Each,
                    metavar=("NAME", "KEY=X"),
                    help=text,
                )
                continue
            how: dict[str, Any] = {"metavar": "X"}
            if about.kinds[0] is bool:
                how = {"nargs": "?", "const": True, "metavar": "BOOL"}
            elif isinstance(about.default, tuple) or name.endswith("_arch"):
                how = {"nargs": "*", "metavar": "X", "action": _Joined}
            elif name == "env_kwargs":
                how = {"metavar": "ARGS", "action": Merged}
            text = f"{about.help} {about.choices}Default: {about.default}.".replace("%", "%%")
            group.add_argument(f"--{name.replace('_', '-')}", dest=name, help=text, **how)
        return names


def _preset(algorithm: Any, config: dict[str, Any], eval_env: str | None) -> Preset | None:
    if not names_data(config["env"]):
        return preset_for(algorithm, str(config["env"]), config)
    look_here(eval_env)
    return find_preset(algorithm, id_of(eval_env)) if algorithm.presets_for_logs else None


class Merged(argparse.Action):
    """Reads an env's arguments. Where the flag is repeated, they add up."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        found, earlier = parse_mapping(values, option_string), vars(namespace)[self.dest]
        earlier = {} if earlier is self.default or found is None else earlier
        setattr(namespace, self.dest, earlier | (found or {}))


class _Each(argparse.Action):
    """Takes `--edit NAME beta=3` as the text of one more item of a list."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, [*(vars(namespace)[self.dest] or ()), " ".join(values)])


class _Joined(argparse.Action):
    """Takes `64 64` as it takes `64,64`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, ",".join(values))


def _canonical(word: str) -> str:
    """`--N_Envs=4` is `--n-envs=4`; and `-1e-3` is a value, which argparse would not see."""
    word = word.removesuffix("\r")  # the end of a line, in a script that Windows has saved
    if word.startswith("--"):
        flag, equals, value = word.partition("=")
        return flag.lower().replace("_", "-") + equals + value
    return f" {word}" if re.match(r"-(\.?\d|inf$)", word) else word
