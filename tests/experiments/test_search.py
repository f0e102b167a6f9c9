"""Any search space is searched, in any folder."""

import json
from typing import ClassVar

import optuna
import pytest

import agents
from agents.experiments import tuning


class Shapes(agents.A2C):
    search_space: ClassVar = {
        "net_arch": [(8,), (16, 16)],
        "n_steps": (4, 16),
        "ent_coef": (0.0, agents.schedules.Linear(0.1, 0)),
        "gamma": [0.5],
    }


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["100% done", "{x} a%20b?c#d"])
def test_any_choices_are_searched_in_any_folder(name, tmp_path, monkeypatch):
    def trial(config, episodes, past):
        assert config["gamma"] == 0.25 and type(config["n_steps"]) is int
        return [sum(config["net_arch"])], optuna.trial.TrialState.COMPLETE

    monkeypatch.setattr(tuning, "_trial", trial)
    config = {"algorithm": Shapes, "env": "CartPole-v1", "Total-Steps": 8, "Gamma": 0.25}
    agents.tune(config, tmp_path / name, trials=4, seeds=1)
    found = agents.tune(config, tmp_path / name, trials=8, seeds=1)
    assert len(found.study.trials) == 8 and found.trial_score == 32
    assert json.loads((tmp_path / name / "best.json").read_text())["net_arch"] == [16, 16]
    assert [x.name for x in tmp_path.iterdir()] == [name]
    assert Shapes.Config(**found.study.best_params).net_arch == (16, 16)


def test_a_study_of_ones_own_may_choose_among_functions_and_names_of_its_own(monkeypatch):
    functions = [lambda x: x, lambda x: -x]
    monkeypatch.setattr(Shapes, "search_space", {"actor": functions, "depth": range(1, 3)})
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    found = [Shapes.sample_parameters(study.ask()) for _ in range(20)]
    assert {x["actor"] for x in found} == set(functions) and {x["depth"] for x in found} == {1, 2}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"ent_coef": (0, 1)}, "log scale"),
        ({"gama": [0.5]}, "Did you mean 'gamma'"),
        ({"actor": [abs]}, "best.json cannot hold"),
    ],
)
def test_a_wrong_search_space_is_named(space, message, tmp_path, monkeypatch):
    monkeypatch.setattr(Shapes, "search_space", space)
    with pytest.raises(ValueError, match=message):
        agents.tune({"algorithm": Shapes, "env": "CartPole-v1", "total_steps": 8}, tmp_path / "a")
    assert not any(tmp_path.iterdir())
