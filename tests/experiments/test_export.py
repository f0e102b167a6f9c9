import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import agents
import symgraph.tensor as T
from agents.parts.spaces import Layout
from helpers import NEWER, assign, python, small, state
from symgraph import nn
from worlds import Scripted, screen

BOX = spaces.Box(np.float32([0, -3]), np.float32([10, -1]))
IMAGE = spaces.Box(0, 255, (8, 9, 3), np.uint8)
NESTED = spaces.Dict(
    x=BOX,
    kind=spaces.Discrete(3, start=2),
    action_mask=spaces.MultiBinary(5),
    more=spaces.Tuple([spaces.MultiDiscrete([2, 3])]),
)


def fancy(obs):
    x = nn.layers.Pool2D(nn.layers.BatchNormalization(nn.layers.Conv2D(obs, 3, 2, "SAME"), 1), 2)
    x = nn.layers.LayerNormalization(nn.layers.Dense(nn.layers.Pool2D(x, 2, pool_type="AVG"), 6))
    return nn.layers.Dropout(T.gelu(x) + T.elu(x) + T.softplus(x) * T.softmax(x), 0.5)


CASES = {
    "mlp": ("PPO", BOX, BOX, {"normalize_obs": True}),
    "cnn": ("DQN", IMAGE, spaces.Discrete(4, start=-1), {"frame_stack": 2, "dueling": True}),
    "dict": (
        "A2C",
        NESTED,
        spaces.Dict(a=BOX, b=spaces.MultiDiscrete([2, 3]), c=spaces.MultiBinary(2)),
        {},
    ),
    "combinations": ("DQN", NESTED, spaces.MultiDiscrete([2, 3]), {}),
    "lstm": ("PPO", BOX, BOX, {"recurrent": "lstm", "distribution": "beta"}),
    "gru": ("A2C", spaces.Discrete(4), BOX, {"recurrent": "gru", "distribution": "mixture"}),
    "squashed": ("SAC", BOX, BOX, {"use_sde": True}),
    "layers": ("TD3", IMAGE, spaces.Tuple([BOX, spaces.Discrete(3)]), {"actor": fancy}),
}
RUNTIME = """
import pathlib, sys, numpy as np, onnxruntime
for model in pathlib.Path(sys.argv[1]).glob("*.onnx"):
    session, data = onnxruntime.InferenceSession(model), np.load(model.with_suffix(".npz"))
    for rows in (1, 7):
        found = session.run(None, {x.name: data[x.name][:rows] for x in session.get_inputs()})
        for output, x in zip(session.get_outputs(), found):
            np.testing.assert_allclose(x, data[output.name][:rows], atol=1e-4, err_msg=model.stem)
    print(model.stem, session.get_inputs()[0].name[:3], session.get_outputs()[0].name[:6])
assert "jax" not in sys.modules
"""


def case(name):
    """An agent with lively weights, and the inputs and outputs of its second step."""
    algorithm, observations, actions, options = CASES[name]
    agent, rng = (
        small(algorithm, Scripted([(0,)], None, observations, actions), **options),
        np.random.default_rng(0),
    )
    for path, x in state(agent, ("/actor/", "/critic/head/", "/normalize/")).items():
        if x.dtype.kind == "f":
            assign(agent, {path: x + rng.uniform(0 if "var" in path else -0.3, 0.3, x.shape)})
    space = batch_space(observations, 7)
    space.seed(0)
    before = agent.act(space.sample(), True, extras=True)[1].get("state", {})
    action, extras = agent.act(obs := space.sample(), True, extras=True)
    arrays = before | {f"next_{key}": x for key, x in extras.get("state", {}).items()}
    for field, layout, value in (
        ("obs", Layout(observations), obs),
        ("action", Layout(actions), action),
    ):
        for leaf, x in zip(layout.leaves, layout.flatten(value), strict=True):
            arrays[leaf.name(field)] = x if leaf.is_box else x.astype("int64")
    return agent, arrays


def test_onnxruntime_agrees_with_act(tmp_path):
    for name in CASES:
        agent, arrays = case(name)
        agents.export(agent, tmp_path / f"{name}.onnx")
        np.savez(tmp_path / name, **arrays)
    assert sorted(python(RUNTIME, tmp_path).splitlines()) == sorted(
        f"{x} obs action" for x in CASES
    )


@pytest.mark.parametrize("name", ["cnn", "lstm"])
def test_stablehlo_agrees_with_act(name, cli):
    agent, arrays = case(name)
    agent.save("run")
    inputs, outputs = (
        x.split(", ")
        for x in cli("export run --format stablehlo").strip().split(": ")[1].split(" -> ")
    )
    with open("policy.stablehlo", "rb") as file:
        policy = jax.export.deserialize(bytearray(file.read()))
    for key, x in zip(outputs, policy.call(*(arrays[key] for key in inputs)), strict=True):
        np.testing.assert_allclose(x, arrays[key], atol=1e-4)


def test_the_help_says_how_long_stablehlo_loads(cli, capsys):
    with pytest.raises(SystemExit):
        cli("export --help")
    assert "stablehlo for six months only" in " ".join(capsys.readouterr().out.split())


def test_an_op_that_cannot_be_exported_is_named(tmp_path):
    agent = small("A2C", actor=lambda obs: T.sort(obs))
    with pytest.raises(ValueError, match=r"The op sort, used at .*test_export.py:\d+"):
        agents.export(agent, tmp_path / "policy.onnx")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("IQN", {"dueling": True}),
        *(
            pytest.param(*x, marks=pytest.mark.slow)
            for x in [
                *((name, {}) for name in NEWER if name != "IQN"),
                ("Rainbow", {"recurrent": "lstm"}),
                ("TD3", {"recurrent": "gru", "network": "simba"}),
                ("PQN", {"env": screen((16, 16)), "cnn": "impala", "edits": ["random_shift"]}),
            ]
        ),
    ],
)
def test_the_newer_algorithms_and_networks_export(name, options, tmp_path):
    agent = small(name, **options)
    inputs, outputs = agents.export(agent, tmp_path / "policy.onnx")  # which checks it against act
    # The critics' memories are no part of a policy.
    assert len(inputs) == len(outputs) == 1 + ("recurrent" in options)
    agents.export(agent, tmp_path / "policy.stablehlo")
