"""Writes the docs' tables of options and of named nodes. `--check` only says if they are stale."""

import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

import agents
from agents.base.agent import session_of
from agents.options import catalogue
from agents.options.option import Option, describe

DOCS = Path(__file__).parent
FAMILIES = {
    "All agents": agents.Agent.Config,
    "Stochastic policies": agents.PolicyConfig,
    "On-policy agents": agents.OnPolicyAgent.Config,
    "On-policy agents with a critic": agents.ActorCriticAgent.Config,
    "ε-greedy agents": agents.GreedyAgent.Config,
    "Off-policy agents": agents.OffPolicyAgent.Config,
    "Off-policy agents with an actor": agents.QActorAgent.Config,
}


def table(options: list[Option]) -> str:
    rows = [
        f"| `{x.name}` | `{x.default!r}` | {x.help} {x.choices}".rstrip() + " |" for x in options
    ]
    return "\n".join(["| Option | Default | Meaning |", "|---|---|---|", *rows])


def inherited(config: type) -> dict[str, Any]:
    """The defaults that docs/options.md gives for a Config."""
    parents = [x for x in FAMILIES.values() if x is not config and issubclass(config, x)]
    return {name: x.default for parent in parents for name, x in describe(parent).items()}


def own(config: type) -> list[Option]:
    known = inherited(config)
    return [
        x for name, x in describe(config).items() if name not in known or known[name] != x.default
    ]


def listed(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)


def pages() -> dict[Path, dict[str, str]]:
    shared = "\n\n".join(
        f"## {title}\n\n{table(own(config))}" for title, config in FAMILIES.items()
    )
    found = {DOCS / "options.md": {"options": shared}}
    rows = ["| Edit | Argument | Default | Meaning |", "|---|---|---|---|"]
    for name in agents.edits.__all__:
        for i, x in enumerate(getattr(agents.edits, name).options.values()):
            rows.append(f"| {f'`{name}`' * (not i)} | `{x.name}` | `{x.default!r}` | {x.help} |")
    found[DOCS / "named-edits.md"] = {"arguments": "\n".join(rows)}
    for name in catalogue.names():
        if (algorithm := getattr(agents, name, None)) is None:
            continue
        config, extra = algorithm.Config, {}
        if "demonstrations" in describe(config):
            extra["demonstrations"] = {"obs": np.zeros((1, 3))}
        greedy = issubclass(algorithm, agents.GreedyAgent)
        agent = algorithm("CartPole-v1" if greedy else "Pendulum-v1", net_arch=(), **extra)
        nodes = (
            f"{listed(session_of(agent).spec.body.named)}."
            + " Discrete actions have `logits`." * (not greedy)
        )
        groups = [title.lower() for title, x in FAMILIES.items() if issubclass(config, x)]
        text = f"It has the [shared options](../options.md) of {', '.join(groups[:-1])}"
        text += f" and {groups[-1]}"
        text += f", but for {listed(config.fixed)}." if config.fixed else "."
        options = textwrap.fill(text, 100, break_on_hyphens=False) + f"\n\n{table(own(config))}"
        found[DOCS / f"algorithms/{name.lower()}.md"] = {
            "nodes": textwrap.fill(nodes, 100),
            "options": options,
        }
    return found


def main() -> None:
    for path, parts in pages().items():
        old = new = path.read_text("utf-8")
        for marker, text in parts.items():
            marked = rf"(?s)(?<=<!-- {marker} -->\n).*(?=<!-- /{marker} -->)"
            new = re.sub(marked, text.replace("\\", r"\\") + "\n", new)
        if new != old and "--check" in sys.argv:
            sys.exit(f"{path.name} is stale. Run `make docs`.")
        if new != old:
            path.write_text(new, "utf-8")


if __name__ == "__main__":
    main()
