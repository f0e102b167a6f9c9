"""Modules of Flax and Equinox as networks, against those packages' own calls."""

import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import agents
import symgraph as sg
import symgraph.tensor as T
from helpers import fit, population, random_batch, same, small, state, weights
from symgraph import nn

X = np.random.default_rng(0).normal(size=(6, 4)).astype("float32")


def linen():
    layers = pytest.importorskip("flax.linen")

    class Net(layers.Module):
        @layers.compact
        def __call__(self, x, train):
            x = layers.BatchNorm(use_running_average=not train, momentum=0.5)(layers.Dense(5)(x))
            return layers.Dropout(0.25, deterministic=not train)(x)

    return nn.from_flax(Net())


def flax_nnx():
    # NNX imports private names of JAX, so it fails with a JAX that came out after it.
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def nnx():
    layers = flax_nnx()
    return nn.from_flax(
        lambda rngs: layers.Sequential(
            layers.Linear(4, 5, rngs=rngs),
            layers.BatchNorm(5, momentum=0.5, rngs=rngs),
            layers.Dropout(0.25, rngs=rngs),
        )
    )


def equinox():
    layers = pytest.importorskip("equinox").nn

    def make(key):
        norm = layers.BatchNorm(5, "batch", momentum=0.5, mode="batch")
        return layers.Sequential([layers.Linear(4, 5, key=key), norm, layers.Dropout(0.25)])

    return nn.from_equinox(layers.make_with_state(make))


kinds = pytest.mark.parametrize("kind", [linen, nnx, equinox])
slow = pytest.mark.slow


@slow
def test_a_linen_module_has_its_own_values_and_gradients(graph):
    layers = pytest.importorskip("flax.linen")

    class Net(layers.Module):
        @layers.compact
        def __call__(self, obs, action):
            return layers.tanh(layers.Dense(3, name="one")(obs)) * action

    y = nn.from_flax(Net())(T.array(X), T.array(X[:, :1]))
    bias, kernel = graph.variables()
    params = {"params": {"one": {"kernel": kernel.value, "bias": bias.value}}}
    assert_allclose(y.get(), Net().apply(params, X, X[:, :1]), atol=1e-6)
    theirs = jax.grad(lambda p: Net().apply(p, X, X[:, :1]).sum())(params)["params"]["one"]
    assert_allclose(sg.gradients(y.sum(), kernel).get(), theirs["kernel"], atol=1e-5)


@slow
def test_an_nnx_instance_starts_from_its_weights_and_is_left_alone():
    layers = flax_nnx()
    module = layers.Linear(4, 3, rngs=layers.Rngs(5))
    before = np.array(module(X))
    agent = small("DQN", critic=nn.from_flax(module), learning_rate=0.1)
    assert_allclose(agent.read("features", {"obs": X}), before, atol=1e-6)
    agent.train(random_batch(agent))
    assert np.array_equal(module(X), before)


@slow
def test_an_equinox_module_is_applied_to_each_row_of_its_joined_inputs(graph):
    eqx = pytest.importorskip("equinox")

    def make(key):
        return eqx.nn.MLP(5, 3, 7, 1, key=key)

    y = nn.from_equinox(make)(T.array(X), T.array(X[:, :1]))
    b, W, last_b, last_W = (v.value for v in graph.variables())
    model = eqx.tree_at(
        lambda m: [x for layer in m.layers for x in (layer.weight, layer.bias)],
        make(jax.random.key(0)),
        [W, b, last_W, last_b],
    )
    assert_allclose(y.get(), jax.vmap(model)(np.hstack([X, X[:, :1]])), atol=1e-6)
    with pytest.raises(TypeError, match="takes a function that makes the module"):
        nn.from_equinox(model)


@slow
@kinds
def test_dropout_and_batch_norm_follow_the_graphs_mode(kind, graph):
    graph.deterministic = mode = T.Placeholder((), bool)
    rows = np.tile(X, (500, 1))
    y = kind()(T.array(rows))
    call = sg.function(mode, outputs=y, updates=sg.get_updates())
    quiet = call(True)
    assert np.array_equal(call(True), quiet) and quiet.all()
    first, second = call(False), call(False)
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.02) and (first != second).any()
    assert_allclose((first**2).mean(0), 1 / 0.75, rtol=0.1)
    for _ in range(20):
        call(False)
    assert_allclose([call(True).mean(0), call(True).std(0) - 1], 0, atol=1e-3)  # by the averages


@slow
@kinds
def test_their_parameters_train_get_targets_and_are_saved_and_exported(kind, tmp_path):
    agent = small(
        "TD3",
        critic=(network := kind()),
        actor=lambda x: network(T.pad(x, ((0, 0), (0, 1)))),
        tau=0.5,
    )
    first = weights(agent)
    matrices = [path for path, x in first.items() if x.shape in ((4, 5), (5, 4))]
    assert len(matrices) == 3 and len({first[path].tobytes() for path in matrices}) == 3
    fit(agent, 16)
    for path in matrices:
        now, target = state(agent)[path], state(agent)["/target" + path]
        assert 0 < abs(target - first[path]).sum() < abs(now - first[path]).sum()
    agent.save(tmp_path)
    loaded = agents.load(tmp_path, actor=agent.config.actor, critic=network)
    assert same(state(loaded), state(agent))
    assert agents.export(loaded, tmp_path / "policy.onnx") == (["obs"], ["action"])


@slow
@kinds
def test_each_member_starts_as_its_seed_would(kind):
    many = population("DQN", [0, 1], critic=(network := kind()))
    assert same(weights(many[1]), weights(small("DQN", seed=1, critic=network)))
    assert not same(*(weights(x, ("/critic/flax", "/critic/equinox")) for x in many))


def test_a_missing_package_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "equinox", None)
    with pytest.raises(ImportError, match=r'pip install ".\[equinox\]"'):
        nn.from_equinox(print)
