import json
import re

import pytest

import agents
from agents.options.files import parse_mapping, read_config

CLEAN = {
    "algorithm": "PPO",
    "env": "CartPole-v1",
    "total_steps": 10**6,
    "learning_rate": 3e-4,
    "normalize_obs": False,
}
FILES = {
    "a.toml": 'Algorithm = "ppo"\nenv = "cartpole-v1"\ntotal-steps = 1e6\n'
    'learning_rate = 3e-4\nnormalize_obs = "False"\n',
    "a.YAML": "algorithm: PPO\nENV: CartPole-v1\ntotal_steps: 1000k\n"
    "learning_rate: 3e-4\nnormalize_obs: no\n",
    "a.json": json.dumps(CLEAN | {"total_steps": "1_000_000"}, indent=1),
}


@pytest.fixture(scope="module")
def clean():
    return agents.from_config(CLEAN).config


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(name, encoding, newline, clean, tmp_path):
    (tmp_path / name).write_text(FILES[name], encoding, newline=newline)
    assert agents.from_config(read_config(tmp_path / name)).config == clean


LAUGHS = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{b}: &{b} [{', '.join(['*' + a] * 9)}]\n"
    for a, b in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "gamma = 1\ngamma = 1", "gamma"),
        ("a.yaml", "gamma: 1\ngamma: 1", "'gamma' is repeated"),
        ("a.json", '{"n_envs": 1, "N-Envs": 2}', "'n_envs' is repeated"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "constructor"),
        ("a.yaml", LAUGHS, "50,000 values"),
        ("a.json", '{"a":' * 20_000, "nested deeper"),
        ("a.toml", "a = " + "[" * 17 + "]" * 17, "nested deeper"),
        ("a.toml", "#" * 300_000, "256 KiB"),
        ("a.json", "[]", "map names to values"),
        ("a.ini", "", r"\.toml"),
    ],
    ids=lambda x: x[:12],
)
def test_bad_files(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        read_config(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.1}, "gamma: 1.1 is out of range"),
        ({"n_steps": 1.5}, "not a whole number"),
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"env": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ({"algorithm": "PP0"}, "Did you mean 'PPO'"),
        ({"learning_rate": "__import__('os')"}, "neither a number nor a schedule"),
        ({"recurrent_size": 8}, "only with recurrent="),
        ({"use_sde": True}, "only with Box actions"),
        ({"algorithm": "TRPO", "critic_steps": 2}, "no option 'critic_steps'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        agents.from_config(CLEAN | options)


def test_env_arguments_as_text():
    assert parse_mapping("g=9.8,name=small, on=True") == {"g": 9.8, "name": "small", "on": True}
    assert parse_mapping('{"size": [1, 2]}') == {"size": [1, 2]}


def test_an_override_takes_with_it_what_the_preset_had_set_for_it():
    assert agents.PPO("Pendulum-v1", preset=True, use_sde=False).config.sde_sample_freq == -1


def test_preset_is_true_or_false_in_any_spelling_or_an_envs_id():
    def built(preset):
        return agents.from_config({"algorithm": "ppo", "env": "CartPole-v1", "preset": preset})

    assert agents.PPO("CartPole-v1", preset="yes").config == built(True).config
    assert built("No").config == agents.PPO.Config() != built("CartPole-v1").config
    with pytest.raises(ValueError, match="no preset for maybe"):
        built("maybe")
    for neither in (2, [], None, ""):
        with pytest.raises(ValueError, match="neither true nor false"):
            built(neither)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "learning_rate",
            {"learning_rate": 1, "actor_learning_rate": 1, "critic_learning_rate": 1},
        ),
        ("activation", {"activation": "elu", "actor": lambda x: x, "share_trunk": True}),
    ],
)
def test_an_option_that_nothing_reads_is_warned_of(name, options):
    with pytest.warns(UserWarning, match=f"{name} has no effect"):
        agents.A2C("CartPole-v1", **options)


def test_stable_baselines3s_names_lead_to_ours():
    with pytest.raises(ValueError, match="the env comes first"):
        agents.PPO("MlpPolicy", "CartPole-v1", seed=0, verbose=1)
    with pytest.raises(ValueError, match="net_arch, critic_arch"):
        agents.PPO("CartPole-v1", policy_kwargs={})
    with pytest.raises(AttributeError, match="Use fit"):
        agents.PPO("CartPole-v1").learn(5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_config_that_another_system_has_saved(encoding, newline, tmp_path):
    texts = {
        "a.toml": 'out = "café"\nseed = 3',
        "a.yaml": "out: café\nseed: 3",
        "a.json": '{"out": "café",\n"seed": 3}',
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding, newline=newline)
        assert read_config(tmp_path / name) == {"out": "café", "seed": 3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"out": "café"}'.encode("cp1252"), "not UTF-8"),
        (b'{"seed": 3,\n// a remark\n"env": "x"}', "line 2 .*: // a remark"),
        (b'{"algorithm": "ppo", "env": null}', "a.json has no env"),
    ],
)
def test_a_config_that_cannot_be_used_names_the_cause(content, message, cli, tmp_path):
    (tmp_path / "a.json").write_bytes(content)
    assert re.search(message, cli("train --config a.json", 2))
