"""What a GPU needs of the programs, read off their code as it is lowered for CUDA."""

import os
import re
import shutil
import subprocess
from unittest import mock

import jax
import jax.extend
import pytest

import agents
import symgraph as sg
from agents.base.agent import session_of
from agents.run import devices
from agents.run.compiled_loop import CompiledLoop
from games import RELAY, SHIFTS
from helpers import ALL, ROOT, small, small_options, some_slow


def traced(agent):
    """One call of its compiled loop."""
    inputs, step = CompiledLoop(session_of(agent)).planned()
    function = sg.function(*inputs, outputs=step.outputs, updates=step.updates)
    groups = function.writes, function.reads, inputs
    shapes = [[jax.ShapeDtypeStruct(x.shape, x.dtype) for x in group] for group in groups]
    return jax.jit(function.pure, donate_argnums=0).trace(*shapes)


def for_cuda(agent):
    return traced(agent).lower(lowering_platforms=("cuda",)).as_text()


def scans(agent):
    """The length of each loop of known length, and how many of its steps are compiled as one."""

    def inside(jaxpr):
        for x in jaxpr.eqns:
            if x.primitive.name == "scan":
                yield x.params["length"], x.params["unroll"]
            for inner in jax.extend.core.jaxprs_in_params(x.params):
                yield from inside(inner)

    return sorted(inside(traced(agent).jaxpr.jaxpr))


def in_a_team(name, scale):
    how = small_options(
        name, n_envs=2 * scale, batch_size=4 * scale, share=True, central_critic=True
    )
    team = agents.Team(SHIFTS if name == "PPO" else RELAY, getattr(agents, name), **how)
    return next(iter(team.values()))


@pytest.mark.parametrize("name", some_slow(["PPO", "SAC"], every=2))
def test_no_loop_of_a_team_grows_with_its_envs(name):
    assert scans(in_a_team(name, 1)) == scans(in_a_team(name, 16)) != []


@pytest.mark.parametrize("name", some_slow(ALL, every=7))
def test_no_loop_grows_with_the_envs_and_none_calls_back_to_the_host(name):
    def built(scale):
        batch = {"batch_size": 4 * scale} if "batch_size" in ALL[name] else {}
        more = {} if name in ("DADS", "AdversarialImitation") else {"normalize_reward": True}
        return small(
            name, n_envs=2 * scale, normalize_obs=True, **more, max_episode_steps=9, **batch
        )

    assert scans(built(1)) == scans(agent := built(16))
    assert "callback" not in for_cuda(agent)


@pytest.mark.parametrize("team", some_slow([False, True], every=2))
def test_the_rollout_and_gae_are_unrolled_by_eight(team, monkeypatch):
    assert [devices.unrolling(mock.Mock(platform=x)) for x in ("cpu", "gpu")] == [1, 8]
    monkeypatch.setattr(devices, "unrolling", lambda device: 8)
    how = small_options("PPO", n_steps=40)
    agent = (
        agents.Team(SHIFTS, agents.PPO, share=True, **how)["late"] if team else small("PPO", **how)
    )
    assert [unroll for length, unroll in scans(agent) if length == 40] == [8, 8]


def test_replay_is_written_in_place_and_no_sum_depends_on_the_order_of_a_scatter():
    text = for_cuda(small("DQN", prioritized=True, n_steps=2, buffer_size=1234))
    arguments = text.partition("@main(")[2].partition("->")[0].split("%arg")
    buffers = [x for x in arguments if "tensor<1234x" in x]
    assert len(buffers) >= 6 and all("tf.aliasing_output" in x for x in buffers)
    bodies = re.findall(r'(?s)"stablehlo\.scatter".*?stablehlo\.return', text)
    assert len(bodies) > 6 and not [x for x in bodies if re.search(r"stablehlo\.add .*f32", x)]


def test_exact_values_are_tested_at_the_highest_precision():
    products = re.findall(r"stablehlo\.dot_general.*", for_cuda(small("A2C")))
    assert products and all("HIGHEST, HIGHEST" in x for x in products)


@pytest.mark.skipif(
    not shutil.which("make") or bool(shutil.which("nvidia-smi")), reason="for a machine with no GPU"
)
def test_make_gpu_says_at_once_that_there_is_none(tmp_path, monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # those of a make that runs these tests
    shutil.copy(ROOT / "Makefile", tmp_path)
    run = subprocess.run(["make", "gpu"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode and "There is no NVIDIA GPU here" in run.stdout
    assert os.listdir(tmp_path) == ["Makefile"]
