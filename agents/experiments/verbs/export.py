"""Export a saved agent's deterministic policy."""

from collections.abc import Sequence

from agents.experiments.flags import RunParser
from agents.experiments.policy_export import export


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    parser = RunParser("export", __doc__)
    parser.add_argument("-o", "--out", metavar="FILE", help="default: policy.FORMAT")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["onnx", "stablehlo"],
        help="default: by FILE's ending, else onnx",
    )
    args, agent = parser.read(argv)
    out = args.out or f"policy.{args.format or 'onnx'}"
    inputs, outputs = export(agent, out, format=args.format)
    print(f"Saved in {out}: {', '.join(inputs)} -> {', '.join(outputs)}")
