"""Record a saved agent: as a film (.gif), or as demonstrations (.npz)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.envs.resolve import resolve
from agents.experiments.film import film
from agents.experiments.flags import RunParser, path


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    parser = RunParser("record", __doc__)
    parser.add_argument(
        "-o", "--out", metavar="FILE", type=path, required=True, help=".gif or .npz"
    )
    parser.add_argument("--episodes", metavar="N", help="default: 1 for a film, else 10")
    parser.add_argument("--seed", metavar="S", default=0, help="default: 0")
    parser.add_argument("--stochastic", action="store_true", help="act as in training")
    args, folders = parser.read(argv)
    if len(folders) > 1:
        raise ValueError(
            f"{args.run} holds several runs. Name one, such as {min(folders.values())}."
        )
    agent, env, kwargs = parser.load(args, *folders.values())
    how = {"seed": args.seed, "deterministic": not args.stochastic}
    if env is not None:
        shown: dict[str, Any] = (
            {"render_mode": "rgb_array"} if args.out.suffix.lower() == ".gif" else {}
        )
        how["env"] = resolve(env, kwargs=(kwargs or {}) | shown).make()
    if args.out.suffix.lower() == ".gif":
        print(f"Saved {film(agent, args.out, episodes=args.episodes or 1, **how)} in {args.out}")
    elif args.out.suffix.lower() == ".npz":
        arrays = agent.record(args.episodes or 10, **how)
        with open(args.out, "wb") as file:
            np.savez_compressed(file, **arrays)
        print(f"Saved {len(arrays['reward']):,} steps in {args.out}")
    else:
        raise ValueError(f"{args.out} must end in .gif for a film, or .npz for demonstrations.")
