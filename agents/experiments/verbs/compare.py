"""Compare runs: learning curves, interquartile means, and the probability of improvement."""

from collections.abc import Sequence

from agents.experiments.comparison import compare, save_curves
from agents.experiments.flags import Verb, path


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    parser = Verb("compare", __doc__)
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder, or one of seeds")
    parser.add_argument(
        "-o",
        "--out",
        metavar="FILE",
        type=path,
        default="compare.png",
        help="the picture; default: compare.png",
    )
    parser.add_argument(
        "--metric", help="what the picture shows; default: episode_return, or else eval_mean"
    )
    args = parser.parse(argv)
    found = compare(args.runs)
    print(found, flush=True)
    save_curves(found, args.metric, args.out)
    print(f"Saved the curves in {args.out}")
