"""Each option of each algorithm changes what the agent does.

Float options are state, so one compiled agent is trained with each of them changed. Any other
option compiles anew: it is trained for the first algorithm that has it, and for all it must change
the graph that would be compiled, or the state that this starts from.
"""

import dataclasses

import numpy as np
import pytest

import agents
import symgraph as sg
import symgraph.tensor as T
from agents.base.agent import session_of
from agents.options.option import describe
from helpers import SMALL, fit, same, small, state
from symgraph import nn

# What each option is changed to, where a flipped bool or a number's half or double would not do.
CHANGED = {
    "optimizer": "sgd",
    "net_arch": (4,),
    "leaf_arch": (4,),
    "critic_arch": (4,),
    "dynamics_arch": (4,),
    "activation": "elu",
    "bonus": "rnd",
    "distribution": "beta",
    "recurrent": "gru",
    "loss": "squared",
    "noise": "none",
    "signal": "gail",
    "sde_sample_freq": 3,
    "skill_horizon": 2,
    "demonstration_steps": 5,
    "max_episode_steps": 3,
    "buffer_size": 12,
    "total_steps": 64,
    "gradient_steps": 2,
    "bonus_bins": 1,
    "cg_max_steps": 1,
    "line_search_max_iter": 1,
    "demonstrations": {"obs": np.ones((20, 4))},
    "sampler": lambda inner: agents.samplers.Prioritized(inner),
    "actor": lambda *x: nn.layers.Dense(agents.parts.flatten(x), 3),
    "critic": lambda *x: nn.layers.Dense(agents.parts.flatten(x), 3),
}
# What it takes for an option to matter, beside its `only_with`.
NEEDS = {
    "total_steps": {"learning_rate": "linear:0.01,0"},
    "bonus_bins": {"bonus": "count"},
    "double": {"learning_rate": 0.1},
    "target_update_interval": {"learning_rate": 0.1},
}
# These choose where a run takes place or what it logs, or need another env; each has its own test.
ELSEWHERE = {"loop", "workers", "device", "env_kwargs", "log_info", "action_mask"}
ELSEWHERE |= {"hindsight", "n_sampled_goal", "hindsight_info"}
# With these, every float option of an algorithm is in use.
FLOATS = {
    "bonus": "rnd",
    "bonus_max": 0.5,
    "max_grad_norm": 0.01,
    "avec_coef": 0.5,
    "clip_range": 0.1,
    "clip_range_vf": 0.1,
    "target_kl": 1e-3,
    "next_action_coef": 0.5,
    "prioritized": True,
    "td_lambda": 0.5,
    "noise": "ou",
    "noise_decay": 0.5,
    "ent_coef": 0.1,
    "advantage_clip": 1e-3,
    "max_episode_steps": 5,
    "exploration_fraction": 0.6,
    "exploration_final_eps": 0.5,
    "n_steps": 8,
    "learning_rate": 0.01,
}


def options_of(name, floats):
    found = describe(getattr(agents, name).Config).items()
    return {key: x for key, x in found if (x.kinds[0] is float) == floats and key not in ELSEWHERE}


def env_for(name, key):
    boxed = key in ("distribution", "use_sde", "sde_sample_freq", "log_std_init")
    return (
        {"env": "Pendulum-v1"} | ({"demonstrations": {"obs": np.eye(3)}} if "Imit" in name else {})
        if boxed
        else {}
    )


def context(name, key):
    """The options under which `key` has an effect."""
    about, found = describe(getattr(agents, name).Config)[key], env_for(name, key)
    for other, needed in (about.only_with or {}).items():
        found[other] = (
            CHANGED[other] if needed is ... else needed[0] if isinstance(needed, tuple) else needed
        )
    if name == "AdversarialImitation" and key.startswith(
        (
            "bonus",
            "gamma",
            "gae",
            "vf_",
            "avec",
            "normalize_r",
            "clip_range_vf",
            "separate",
            "actor_l",
            "critic_",
        )
    ):
        found["signal"] = "gail"
    return (
        found
        | NEEDS.get(key, {})
        | ({"use_sde": True} if (name in ("SAC", "DADS") and key == "log_std_init") else {})
    )


def other(key, value):
    if key in CHANGED:
        return CHANGED[key]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return 2 * value
    return value / 2 if isinstance(value, float) and value else 0.03


def fingerprint(agent):
    """The ops of a round of the compiled loop, and the state that they read."""
    program, envs = session_of(agent).program, session_of(agent).envs
    with sg.Graph():
        steps = envs.rollout, program.round(envs.rollout.outputs)
    nodes = sg.ancestors([(step.outputs, list(step.updates.values())) for step in steps])
    found = []
    for x in nodes:
        static = [y for y in getattr(x._attrs, "leaves", [x._attrs]) if isinstance(y, int | float)]
        found.append(
            x.value.tobytes()
            if isinstance(x, T.Variable)
            else (x.op and x.op.name, x.shape, static)
        )
    return found, session_of(agent).source.limit


def outcome(agent):
    fit(agent, 32)
    logged = {
        key: x for key, x in agent.history.rows[-1].items() if key not in ("seconds", "steps_per_s")
    }
    return state(agent, ("/actor/", "/critic/", "/dynamics/", "/moment/")), sorted(logged)


def differ(a, b):
    return a[1] != b[1] or a[0].keys() != b[0].keys() or not same(a[0], b[0])


# TRPO's proofs have a case in which the line search takes a second try.
SEARCH = {"line_search_max_iter", "line_search_shrinking_factor"}
FIRST = {key: name for name in reversed(["A2C", "DQN", *SMALL]) for key in options_of(name, False)}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_each_option_changes_the_program(name):
    plain = {}
    for key in describe(getattr(agents, name).Config).keys() - ELSEWHERE:
        given = context(name, key)
        if repr(given) not in plain:
            agent = small(name, **given)
            plain[repr(given)] = agent.config, fingerprint(agent)
        config, before = plain[repr(given)]
        assert (
            fingerprint(small(name, **given | {key: other(key, getattr(config, key))})) != before
        ), key


@pytest.mark.slow
@pytest.mark.parametrize("name", dict.fromkeys(FIRST.values()))
def test_each_other_option_changes_a_run(name):
    plain = {}
    for key in (key for key, first in FIRST.items() if first == name and key not in SEARCH):
        given = {"max_episode_steps": 7} | context(name, key)
        if repr(given) not in plain:
            agent = small(name, **given)
            plain[repr(given)] = agent.config, outcome(agent)
        config, before = plain[repr(given)]
        changed = outcome(small(name, **given | {key: other(key, getattr(config, key))}))
        assert differ(changed, before), key


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_each_float_option_changes_a_run(name):
    known = describe(getattr(agents, name).Config)
    given = {key: x for key, x in FLOATS.items() if key in known} | {"total_steps": 32}
    given |= {"target_kl": 1.0} if "PPO" in name else {}  # or it would stop before it clips
    given |= {key: 0.01 for key in known if key.endswith("_learning_rate") and key[:5] != "actor"}
    given |= {"SAC": {"ent_coef": "auto", "target_entropy": 0.5}}.get(name, {})
    given |= {
        "DADS": {"ent_coef": "auto", "target_entropy": 0.5},
        "AdversarialImitation": {"signal": "gail", "advantage_clip": 1.0},
    }.get(name, {})
    agent = small(name, **given)
    config, before, idle = agent.config, outcome(agent), set()
    for key in options_of(name, True):
        if isinstance(value := getattr(config, key), float):
            agent.config = dataclasses.replace(config)
            object.__setattr__(
                agent.config, key, value / (30 if key != "target_kl" else 1e9) if value else 0.03
            )
            agent.reset()
            idle |= set() if differ(outcome(agent), before) else {key}
    # These need Box actions with a learned spread, or the other signal; the test above has them.
    assert idle <= {"log_std_init", "advantage_clip", *SEARCH}
