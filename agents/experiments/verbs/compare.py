"""Compare runs, on one env or across several: curves, interquartile means and more."""

from collections.abc import Sequence

from agents.experiments.comparing.tables import FORMS
from agents.experiments.comparison import compare, save_curves
from agents.experiments.flags import Verb, path
from agents.options.files import read_content


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    parser = Verb("compare", __doc__)
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="a run's folder, one of seeds, or an experiment's"
    )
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
    parser.add_argument("--table", metavar="FILE", type=path, help="also write one: .md or .tex")
    parser.add_argument(
        "--ranges",
        metavar="FILE",
        type=path,
        help="TOML, YAML or JSON with [low, high] for each env; default: its worst and best run",
    )
    args = parser.parse(argv)
    if args.table and args.table.suffix.lower() not in FORMS:
        raise ValueError(f"The table {args.table} must end in one of {', '.join(FORMS)}.")
    found = compare(args.runs, ranges=args.ranges and read_content(args.ranges))
    print(found, flush=True)
    if args.table:
        args.table.write_text(found.table(FORMS[args.table.suffix.lower()]), "utf-8")
        print(f"Saved the table in {args.table}")
    save_curves(found, args.metric, args.out)
    print(f"Saved the curves in {args.out}")
