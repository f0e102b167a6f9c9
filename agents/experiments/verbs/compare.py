"""Compare runs: learning curves, interquartile means, and the probability of improvement."""

from collections.abc import Sequence
from pathlib import Path

from agents.experiments.comparison import compare
from agents.experiments.flags import Verb
from agents.parts.extras import require


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    parser = Verb("compare", __doc__)
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder, or one of seeds")
    parser.add_argument(
        "-o",
        "--out",
        metavar="FILE",
        type=Path,
        default="compare.png",
        help="the picture; default: compare.png",
    )
    parser.add_argument("--metric", default="episode_return", help="default: episode_return")
    args = parser.parse(argv)
    found = compare(args.runs)
    print(found, flush=True)
    figure = require("matplotlib.figure", "plot").Figure((7, 4), layout="constrained")
    try:
        found.plot(args.metric, ax=figure.subplots())
    except KeyError as error:
        raise ValueError(error.args[0]) from None
    figure.savefig(args.out, dpi=120)
    print(f"Saved the curves in {args.out}")
