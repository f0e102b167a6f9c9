"""An export equals `act`, or is refused and leaves every file as it was."""

import shutil
from contextlib import nullcontext
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import agents
import symgraph as sg
import symgraph.tensor as T
from agents.experiments import policy_export, to_onnx
from agents.experiments.verbs import export as verb
from helpers import ROOT, assign, same, small, state, weights
from worlds import Scripted

TABLE = np.arange(12, dtype="float32").reshape(3, 4)
OBS = np.float32([[2.5, -0.5, 0, 1], [1.5, -3, 2, 2], [0.25, 0.25, -2.5, 3]])


def whole(x):
    return x.astype("int32")


# Each is written once, for `T` and for NumPy, and takes (batch, 4) to (batch, 4).
KNOWN = {
    "mean of all": lambda m, x: x - x.mean(),
    "deviation over the batch": lambda m, x: x * m.var(x, 0),
    "order F": lambda m, x: m.reshape(x, (-1, 2, 2), order="F").reshape(-1, 4),
    "argmax of booleans": lambda m, x: x + m.argmax(x > 0.5, 1)[:, None],
    "argmax of a NaN": lambda m, x: x + m.argmax(m.sqrt(x), 1)[:, None],
    "max of a NaN": lambda m, x: x + m.isnan(m.max(m.sqrt(x), 1, keepdims=True)),
    "round": lambda m, x: m.round(x),
    "order of booleans": lambda m, x: m.maximum(x > 1, (x < 0) > (x < -1)) * x,
    "small integers wrap": lambda m, x: (abs(x).astype("uint8") * 100).astype("float32") / 50,
    "integer division": lambda m, x: whole(x * 3) // 2 + whole(x * 3) % 4,
    "log1p near 0": lambda m, x: m.log1p(x * 1e-8) * 1e8 + m.expm1(x * 1e-8) * 1e8,
    "take along columns": lambda m, x: m.take(TABLE, whole(x), 1, mode="clip")[1],
    "take along rows": lambda m, x: m.take_along_axis(x, whole(x > 0) * 2, 1),
    "slices": lambda m, x: m.concatenate([x[:, ::2], x[:, -2:]], 1),
    "the first row": lambda m, x: x - x[0],
    "the last row": lambda m, x: x * x[-1],
}
MORE = [
    lambda m, x: m.sort(x),
    lambda m, x: m.cumsum(x, 0),
    lambda m, x: m.roll(x, 1, 0),
    lambda m, x: x / (m.shape(x)[0] + 1),
    lambda m, x: m.tanh(x) ** 3,
    lambda m, x: m.softmax(x, 0),
    lambda m, x: m.where(x == x.max(1, keepdims=True), x, -x),
    lambda m, x: x + m.random.normal(()),
]


def run(content, obs):
    return onnxruntime.InferenceSession(content).run(None, {"obs": obs})[0]


def converted(function):
    obs = T.Placeholder((None, 4), "float32", "obs")
    return policy_export._onnx({"obs": obs}, {"y": function(obs)})


def agent_with(actor, algorithm="A2C"):
    """An agent whose action follows its features closely."""
    env = Scripted([(0,)], None, spaces.Box(-3, 3, (4,)), spaces.Box(-1e3, 1e3, (2,)))
    agent = small(algorithm, env, actor=actor)
    for path, x in weights(agent, "/actor/").items():
        agent.graph.state[path].update(np.random.default_rng(0).normal(size=x.shape))
    return agent


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", KNOWN)
def test_onnx_computes_what_numpy_does(name):
    content = converted(lambda x: KNOWN[name](T, x))
    for obs in (OBS, OBS[:1]):
        np.testing.assert_allclose(run(content, obs), KNOWN[name](np, obs), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (sg.Op(jax.lax.round), [3, -1, 0, 1]),
        (lambda x: (x * 200).astype("uint8"), [255, 0, 0, 200]),
        (lambda x: sg.Op(jax.lax.div)(whole(x) + 4, whole(x)), [3, -1, -1, 5]),
        (lambda x: T.take(TABLE[1], whole(x * 2)), [np.nan, 7, 4, 6]),
        (lambda x: T.log(T.sigmoid(x * 60)), [0, -30, -np.log(2), 0]),
    ],
)
def test_onnx_has_xlas_values_at_the_edges(function, expected):
    np.testing.assert_allclose(run(converted(function), OBS[:1]), [expected], atol=1e-5)


def check_random_actor(steps, format, folder):
    def actor(x):
        for step in steps:
            x = step(T, x).astype("float32")
        return x

    agent, path = agent_with(actor), folder / "policy"
    path.write_bytes(b"earlier")
    try:
        agents.export(agent, path, format=format)
    except ValueError:
        assert path.read_bytes() == b"earlier" and [*folder.iterdir()] == [path]
        assert not set(steps) <= set(KNOWN.values())
        return
    for obs in (OBS, np.random.default_rng(0).uniform(-3, 3, (11, 4)).astype("float32")):
        content = path.read_bytes()
        if format == "onnx":
            found = run(content, obs)
        else:
            (found,) = jax.export.deserialize(content).call(obs)
        np.testing.assert_allclose(found, agent.act(obs, True), rtol=1e-4, atol=1e-4)


ACTORS = {
    "steps": st.lists(st.sampled_from([*KNOWN.values(), *MORE]), min_size=1, max_size=3),
    "format": st.sampled_from(["onnx", "onnx", "stablehlo"]),
}


@settings(max_examples=6)
@given(**ACTORS)
def test_a_random_actor_is_exact_or_refused(tmp_path_factory, steps, format):
    check_random_actor(steps, format, tmp_path_factory.mktemp("export"))


@pytest.mark.slow
@settings(max_examples=100)
@given(**ACTORS)
def test_many_random_actors_are_exact_or_refused(tmp_path_factory, steps, format):
    check_random_actor(steps, format, tmp_path_factory.mktemp("export"))


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        ("_on_dim_as_value", lambda self, dim: np.int32(4), "where act gives .* batch of 37"),
        (
            "_on_round",
            lambda self, x, **_: self.op("Floor", self.op("Add", x, np.float32(0.5))),
            "act gives",
        ),
        ("_on_round", lambda self, x, **_: self.op("Not", x), "would not run"),
    ],
)
def test_a_fault_of_the_converter_is_a_refusal(method, fault, message, tmp_path, monkeypatch):
    monkeypatch.setattr(to_onnx._Builder, method, fault)
    with pytest.raises(ValueError, match=message):
        agents.export(agent_with(lambda x: T.round(x) - x.mean()), tmp_path / "policy.onnx")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("gap", [0, 1e-3])
def test_a_choice_that_rounding_decides_is_no_refusal(gap, tmp_path, monkeypatch):
    def product(self, a, b, **_):
        return self.op("Mul", self.op("MatMul", a, b), np.float32([1, 1 + 2 * gap + 2**-22]))

    agent = small("DQN", Scripted([(0,)], None, spaces.Box(1, 2, (4,))), net_arch=())
    assign(agent, {"/critic/head/W": np.float32([1 + gap, 1]), "/critic/head/b": 0})
    monkeypatch.setattr(to_onnx._Builder, "_on_dot_general", product)
    with pytest.raises(ValueError, match="is 1 where act gives 0") if gap else nullcontext():
        agents.export(agent, path := tmp_path / "policy.onnx")
        obs = np.ones((1, 4), "float32")
        assert (run(path.read_bytes(), obs), agent.act(obs, True)) == (1, 0)


def test_an_act_of_ones_own_is_held_against_the_file(tmp_path):
    class Halved(agents.A2C):
        def act(self, obs, deterministic=False):
            return super().act(obs, deterministic) / 2

    with pytest.raises(ValueError, match="where act gives"):
        agents.export(Halved("Pendulum-v1", net_arch=8), tmp_path / "policy.stablehlo")


def test_draws_are_refused_and_the_check_leaves_the_agent_as_it_was(tmp_path):
    agent, obs = small("DADS"), np.ones(3, "float32")
    action, before = agent.act(obs, True), state(agent)
    with pytest.raises(ValueError, match="draws at random"):
        agents.export(agent, tmp_path / "policy.stablehlo")
    assert same(before, state(agent)) and agent.act(obs, True) == action  # it holds its skill


def test_one_refused_seed_leaves_no_file_of_the_others(cli, monkeypatch):
    def prepare(agent, format):
        if agent.seed == 1:
            raise ValueError("refused")
        return b"new", [], []

    shutil.copytree(ROOT / "tests/fixtures/format-2-runs/seeds", "run")
    monkeypatch.setattr(verb, "prepare", prepare)
    assert "refused" in cli("export run", 2) and not any(Path().glob("*.onnx"))
