"""Score a saved agent on the real env."""

from collections.abc import Sequence

from agents.experiments.flags import RunParser


def main(argv: Sequence[str]) -> None:
    """Run the verb."""
    parser = RunParser("evaluate", __doc__)
    parser.add_argument("--episodes", metavar="N", default=100, help="default: 100")
    parser.add_argument("--seed", metavar="S", default=0, help="default: 0")
    parser.add_argument("--stochastic", action="store_true", help="act as in training")
    args, agent = parser.read(argv)
    score = agent.evaluate(args.episodes, seed=args.seed, deterministic=not args.stochastic)
    print(f"{type(agent).__name__} after {agent.steps:,} steps: {score}")
