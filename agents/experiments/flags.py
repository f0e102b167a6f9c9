"""From a verb's arguments to an agent. Each option of the algorithm is a flag."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import symgraph as sg
from agents.envs.source import find_spec
from agents.runtime import catalogue
from agents.runtime.options import describe
from agents.runtime.presets import find_preset, over_preset
from agents.runtime.saving import load
from agents.runtime.settings import parse_mapping, read_config


class Verb(argparse.ArgumentParser):
    """A verb's arguments. Bad ones raise ValueError."""

    def __init__(self, verb: str, description: str | None, **how: Any) -> None:
        super().__init__(f"symgraph {verb}", description=description, allow_abbrev=False, **how)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """The arguments. A flag may have any letter case, and `_` for `-`."""
        args, unknown = self.parse_known_args([_canonical(word) for word in argv])
        if unknown:
            flag = unknown[0].partition("=")[0]
            raise ValueError(
                f"There is no flag {flag}. {sg.suggest(flag, self._option_string_actions)}"
            )
        return args


class RunParser(Verb):
    """The arguments that name a saved agent. A verb adds its own, and calls `read`."""

    def __init__(self, verb: str, description: str | None) -> None:
        super().__init__(verb, description)
        self.add_argument("run", metavar="RUN", help="a run's folder, or a checkpoint's")
        self.add_argument("--env", metavar="ENV", help="a Gymnasium id; default: the run's")
        self.add_argument("--algorithm", metavar="MODULE:CLASS", help="if it is one of your own")

    def read(self, argv: Sequence[str]) -> tuple[argparse.Namespace, Any]:
        """The arguments, and the loaded agent."""
        args = self.parse(argv)
        look_here(args.env, args.algorithm)
        return args, load(args.run, args.env, algorithm=args.algorithm)


def look_here(*names: object) -> None:
    """Let `module:Name` find a module in the working folder, as a console script would not."""
    if any(":" in str(name) for name in names) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


class Parser(Verb):
    """The arguments that name a new agent. A verb adds its own, and calls `read`.

    Attributes:
        given: After `read`, the keys of the config that came from no preset.
    """

    def __init__(self, verb: str, description: str | None) -> None:
        super().__init__(
            verb,
            description,
            usage="%(prog)s ALGORITHM ENV [flags]",
            epilog=f"`symgraph {verb} ALGORITHM --help` lists the algorithm's options too.",
        )
        self.add_argument(
            "algorithm",
            nargs="?",
            metavar="ALGORITHM",
            help=f"{', '.join(catalogue.names())}, or module:Class",
        )
        self.add_argument("env", nargs="?", metavar="ENV", help="a Gymnasium id, or module:Env-v0")
        self.add_argument("--seed", metavar="S", help="default: 0")
        self.add_argument(
            "--config", metavar="FILE", help="settings in TOML, YAML or JSON; flags take precedence"
        )
        self.add_argument(
            "--no-preset", action="store_true", help="do not start from the env's tuned options"
        )

    def read(
        self,
        argv: Sequence[str],
        saved: Callable[[argparse.Namespace], dict[str, Any]] | None = None,
    ) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The verb's arguments, and the config from the preset, `saved`, the file and the flags."""
        argv = [_canonical(word) for word in argv]
        leading = next((i for i, word in enumerate(argv) if word.startswith("-")), len(argv))
        first = self.parse_known_args([word for word in argv if word not in ("-h", "--help")])[0]
        config = (saved(first) if saved else {}) | (
            read_config(first.config) if first.config else {}
        )
        config |= dict(zip(("algorithm", "env"), argv[:leading], strict=False))
        look_here(config.get("algorithm"), config.get("env"))
        algorithm = (
            catalogue.find_algorithm(str(config["algorithm"])) if "algorithm" in config else None
        )
        names = self._add_options(algorithm) if algorithm else []
        args, unknown = self.parse_known_args(argv)
        if algorithm is None or config.get("env") is None:
            raise ValueError(
                f"Name an algorithm and an env first, as in `{self.prog} ppo CartPole-v1`."
            )
        if unknown:
            flag = unknown[0].partition("=")[0]
            raise ValueError(
                f"{algorithm.__name__} has no option {flag}. "
                f"{sg.suggest(flag, self._option_string_actions)}"
            )
        config |= {
            name: getattr(args, name)
            for name in ("seed", *names)
            if getattr(args, name) is not None
        }
        if isinstance(config.get("env_kwargs"), str):
            config["env_kwargs"] = parse_mapping(config["env_kwargs"])
        wanted = not args.no_preset and config.get("preset") is None
        tuned = find_preset(algorithm, find_spec(str(config["env"])).id) if wanted else None
        self.given = set(config)
        return args, over_preset(algorithm.Config, tuned or {}, config)

    def _add_options(self, algorithm: Any) -> list[str]:
        group, names = self.add_argument_group(f"options of {algorithm.__name__}"), []
        for name, about in describe(algorithm.Config).items():
            if about.is_code:
                continue
            how: dict[str, Any] = {"metavar": "X"}
            if about.kinds[0] is bool:
                how = {"nargs": "?", "const": True, "metavar": "BOOL"}
            elif isinstance(about.default, tuple) or name.endswith("_arch"):
                how = {"nargs": "*", "metavar": "X", "action": _Joined}
            text = f"{about.help} {about.choices}Default: {about.default}.".replace("%", "%%")
            group.add_argument(f"--{name.replace('_', '-')}", dest=name, help=text, **how)
            names.append(name)
        return names


class _Joined(argparse.Action):
    """Takes `64 64` as it takes `64,64`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, ",".join(values))


def _canonical(word: str) -> str:
    """`--N_Envs=4` is `--n-envs=4`; and `-1e-3` is a value, which argparse would not see."""
    if word.startswith("--"):
        flag, equals, value = word.partition("=")
        return flag.lower().replace("_", "-") + equals + value
    return f" {word}" if word[:1] == "-" and word[1:2].isdigit() else word
