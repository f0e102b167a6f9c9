"""One library on one workload, in its own process: `contestant.py LIBRARY WORKLOAD SEEDS [gpu]`.

It warms up and prints a line. Then, for each number of seconds on standard input, it trains for
at least that long and prints its env steps per second.
"""

import sys
import time
import warnings
from collections.abc import Callable

from workloads import WORKLOADS, Screen, Workload

Train = Callable[[int], int]  # takes the env steps wanted, and returns those made
ON_GPU = sys.argv[4:] == ["gpu"]


def ours(work: Workload, loop: str, seeds: int) -> Train:
    import agents

    algorithm = getattr(agents, work.algorithm)
    options = dict(work.options, n_envs=work.n_envs, net_arch=work.net_arch, loop=loop)
    options |= {"device": "gpu"} if ON_GPU else {}
    if (work.algorithm, work.env) == ("PPO", Screen):
        options["share_trunk"] = True  # as Stable-Baselines3's CnnPolicy has it
    warnings.filterwarnings(
        "ignore", "This fit goes past"
    )  # ε ends in the warm-up, as the peers' does
    agent = (
        algorithm(work.env, **options)
        if seeds == 1
        else agents.Population(algorithm, work.env, range(seeds), **options)
    )

    def train(steps: int) -> int:
        start = agent.steps
        agent.fit(steps, progress=False)
        return seeds * (agent.steps - start)

    return train


def baselines(work: Workload, library: str, seeds: int) -> Train:
    import importlib

    import torch
    from stable_baselines3.common.env_util import make_vec_env

    if work.env is not Screen and work.width <= 64:
        torch.set_num_threads(1)  # its faster setting for small networks
    package = importlib.import_module({"sb3": "stable_baselines3"}.get(library, library))
    envs, network = make_vec_env(work.env, work.n_envs, 0), {"net_arch": list(work.net_arch)}
    policy = "CnnPolicy" if work.env is Screen else "MlpPolicy"
    model = getattr(package, work.algorithm)(
        policy, envs, policy_kwargs=network, seed=0, **work.options
    )

    if ON_GPU and model.device.type != "cuda":
        raise SystemExit("PyTorch finds no GPU.")

    def train(steps: int) -> int:
        start = model.num_timesteps
        return model.learn(steps, reset_num_timesteps=False).num_timesteps - start

    return train


def rejax(work: Workload, library: str, seeds: int) -> Train:
    import jax
    import rejax

    if ON_GPU and jax.default_backend() != "gpu":
        raise SystemExit("rejax's JAX finds no GPU.")
    given = work.options
    if work.algorithm == "PPO":
        minibatches = work.n_envs * given["n_steps"] // given["batch_size"]
        options = {
            "num_envs": work.n_envs,
            "num_steps": given["n_steps"],
            "num_epochs": given["n_epochs"],
            "num_minibatches": minibatches,
        }
    else:  # It updates after each vector step, so `train_freq` envs give the same updates per step.
        options = {
            "num_envs": given["train_freq"],
            "num_epochs": 1,
            "fill_buffer": given["learning_starts"],
            "target_update_freq": 10_000,
            "ddqn": False,
        }
        options |= {name: given[name] for name in ("batch_size", "buffer_size")}
    activation = {"PPO": "tanh", "DQN": "relu"}[work.algorithm]
    whole_run = {
        "total_timesteps": work.chunk,
        "eval_freq": work.chunk,
        "skip_initial_evaluation": True,
    }
    agent = getattr(rejax, work.algorithm).create(
        env=work.env, agent_kwargs={"activation": activation}, **whole_run, **options
    )
    run = agent.replace(eval_callback=lambda *_: ()).train
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    compiled, key = (jax.jit(run), keys[0]) if seeds == 1 else (jax.jit(jax.vmap(run)), keys)

    def train(steps: int) -> int:
        jax.block_until_ready(compiled(key))  # the length of a run is compiled in
        return seeds * work.chunk

    return train


def by_hand(work: Workload, library: str, seeds: int) -> Train:
    import no_library

    return no_library.trainer(work)


LIBRARIES = {
    "host": ours,
    "compiled": ours,
    "sb3": baselines,
    "sbx": baselines,
    "rejax": rejax,
    "no library": by_hand,
}


def main() -> None:
    library, workload, seeds = sys.argv[1:4]
    name, _, size = workload.partition(":")
    work = WORKLOADS[name].shrunk() if size == "small" else WORKLOADS[name]
    train = LIBRARIES[library](work, library, int(seeds))
    train(work.warm_up)
    print("ready", flush=True)
    for line in sys.stdin:
        start, steps = time.perf_counter(), 0
        while time.perf_counter() - start < float(line):
            steps += train(work.chunk)
        print(steps / (time.perf_counter() - start), flush=True)


if __name__ == "__main__":
    main()
