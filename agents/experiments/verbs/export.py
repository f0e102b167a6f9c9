"""Export a saved agent's deterministic policy."""

from collections.abc import Sequence
from pathlib import Path

from agents.experiments.flags import RunParser
from agents.experiments.policy_export import export


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    parser = RunParser("export", __doc__)
    parser.add_argument(
        "-o", "--out", metavar="FILE", help="default: policy.FORMAT; seeds add -seed-S to its stem"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["onnx", "stablehlo"],
        help="default: by FILE's ending, else onnx",
    )
    args, folders = parser.read(argv, plays=False)
    given = Path(args.out or f"policy.{args.format or 'onnx'}")
    for name, folder in folders.items():
        out = given.with_stem(f"{given.stem}-{name}") if name else given
        inputs, outputs = export(parser.load(args, folder).agent, out, format=args.format)
        print(f"Saved in {out}: {', '.join(inputs)} -> {', '.join(outputs)}")
