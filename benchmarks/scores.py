"""Train each preset on several seeds, and score it on 100 episodes of the real Gymnasium env.

    python benchmarks/scores.py [--only PPO:CartPole-v1 ...] [--seeds 3]

It prints a Markdown table, and exits with 1 if a median misses its gate.
"""

import argparse
import statistics
import sys
import time

import agents

GATES = {
    "REINFORCE:CartPole-v1": 475,
    "A2C:CartPole-v1": 475,
    "PPO:CartPole-v1": 475,
    "DQN:CartPole-v1": 475,
    "PPO:Pendulum-v1": -200,
    "DDPG:Pendulum-v1": -200,
}
FIRST_SEED = 100  # lower seeds were used to choose the presets


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=GATES, default=list(GATES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--loop", choices=["compiled", "host"], default="compiled")
    args = parser.parse_args()
    print("| Agent | Env | Steps | Median | Each seed | Gate | Seconds a seed |")
    print("|---|---|---|---|---|---|---|")
    missed = False
    for pair in args.only:
        name, env = pair.split(":")
        scores, seconds = [], []
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            started = time.perf_counter()
            agent = getattr(agents, name)(env, seed, preset=True, loop=args.loop)
            agent.fit(progress=False)
            seconds.append(time.perf_counter() - started)
            scores.append(agent.evaluate(100).mean)
        median = statistics.median(scores)
        missed |= median < GATES[pair]
        gate = f"{GATES[pair]}, {'met' if median >= GATES[pair] else 'MISSED'}"
        each = ", ".join(f"{score:.0f}" for score in scores)
        print(
            f"| {name} | {env} | {agent.steps:,} | {median:.0f} | {each} | {gate} | "
            f"{statistics.median(seconds):.0f} |",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
