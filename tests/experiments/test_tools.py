"""Comparing, recording and tuning."""

import json
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from PIL import Image
from scipy import stats

import agents
from agents.experiments import tuning
from helpers import ALL, small

TINY = "--net-arch 8 --eval-episodes 2"


def histories(scores):
    found = [agents.History() for _ in scores]
    for history, score in zip(found, scores, strict=True):
        history.rows = [{"step": 10, "episode_return": 0}, {"step": 100, "episode_return": score}]
    return found


def test_the_statistics_agree_with_scipy():
    a, b = np.random.default_rng(0).normal([[1], [0]], size=(2, 21)).round(1)
    found = agents.compare({"$a^$": histories(a), "_b": histories(b)})
    interval = stats.bootstrap(
        [a], lambda x: stats.trim_mean(x, 0.25), method="percentile", n_resamples=4000, rng=0
    )
    assert found.iqm("$a^$").value == pytest.approx(stats.trim_mean(a, 0.25))
    assert found.iqm("$a^$")[1:] == pytest.approx(interval.confidence_interval, abs=0.05)
    value, low, high = found.improvement("$a^$", "_b")
    assert (
        value == pytest.approx(stats.mannwhitneyu(a, b).statistic / 21**2)
        and 0.5 < low < value < high
    )
    ax = found.plot()
    ax.figure.canvas.draw()
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(stats.trim_mean(a, 0.25))
    assert [x.get_text() for x in ax.get_legend().get_texts()] == ["$a^$ (21 runs)", "_b (21 runs)"]


def test_seeds_compare_and_record(cli):
    cli(f"train a2c CartPole-v1 --steps 2k --seeds 2 --out many {TINY}")
    cli(f"train a2c CartPole-v1 --steps 2k --seed 1 --out one {TINY}")
    scores = [
        json.loads(Path(x, "summary.json").read_text())["eval_mean"]
        for x in ("many/seed-0", "many/seed-1", "one")
    ]
    assert (
        scores[1] == scores[2]
        and agents.compare(["many/seed-0", "one"]).scores["many/seed-0"].tolist() == scores[:2]
    )
    assert (
        f"{np.mean(scores[:2]):.4g}" in cli("compare many one")
        and Image.open("compare.png").width > 500
    )
    assert "holds a run" in cli("train a2c CartPole-v1 --out many --resume", 2)
    cli("record one -o shown.npz --episodes 2")
    assert agents.read_demonstrations("shown.npz")["reward"].sum() == 2 * scores[2]
    cli("record one -o policy.gif")
    with Image.open("policy.gif") as film:
        assert film.n_frames > 3 and film.width == 400


@pytest.mark.parametrize("name", ALL)
def test_every_sample_of_a_search_space_is_a_valid_config(name):
    algorithm, study = (
        getattr(agents, name),
        optuna.create_study(sampler=optuna.samplers.RandomSampler(0)),
    )
    extra = {"demonstration_steps": 1} if name == "AdversarialImitation" else {}
    configs = {
        algorithm.Config(**algorithm.sample_parameters(study.ask()), **extra) for _ in range(10)
    }
    assert len(configs) == 10


@pytest.mark.slow
def test_a_study_prunes_resumes_and_writes_a_config_for_train(cli):
    line = "tune a2c CartPole-v1 --steps 4k --gamma 0.9 --n-steps 8 --seeds 1 --out study"
    line += f" {TINY} --trials"
    cli(f"{line} 4")
    assert "On fresh seeds" in cli(f"{line} 8")
    trials = optuna.load_study(study_name="symgraph", storage="sqlite:///study/study.db").trials
    assert len(trials) == 8 and {x.state.name for x in trials} == {"COMPLETE", "PRUNED"}
    best = max((x for x in trials if x.state.name == "COMPLETE"), key=lambda x: x.value)
    cli("train --config study/best.json --out run --eval-episodes 1")
    config = agents.load("run").config
    assert (config.gamma, config.learning_rate, config.total_steps) == (
        0.9,
        best.params["learning_rate"],
        4000,
    )
    assert "another gamma" in cli(f"{line} 9 --gamma 0.5", 2)


def test_a_trial_that_diverges_is_pruned():
    config = {
        "algorithm": "A2C",
        "env": "CartPole-v1",
        "total_steps": 400,
        "learning_rate": 1e38,
        "net_arch": 8,
    }
    assert tuning._trial(config, 1, [])[1].name == "PRUNED"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ImportError, match=r"\.\[tune\]"):
        agents.tune({}, "nowhere")


def test_a_film_is_no_gif_under_another_name(tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.gif.*RecordVideo"):
        agents.film(small("A2C"), tmp_path / "x.mp4")
    assert not any(tmp_path.iterdir())
