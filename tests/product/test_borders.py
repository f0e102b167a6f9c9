"""Rules for the source of `agents/` that import-linter cannot state."""

import ast
import importlib
import inspect
import typing

import pytest

import agents
from agents.fit.arguments import EVAL_EPISODES
from helpers import ALL, ROOT

MODULES = {
    str(path.relative_to(ROOT)): list(ast.walk(ast.parse(path.read_text("utf-8"))))
    for path in sorted(ROOT.glob("agents/**/*.py"))
}
# Those of named tuples, and what Gymnasium, argparse and `os` offer in no other way.
FOREIGN = {
    "_replace",
    "_asdict",
    "_make",
    "_max_episode_steps",
    "_actions",
    "_exit",
    "_option_string_actions",
}


def private(name):
    return name.startswith("_") and not name.endswith("__") and name not in FOREIGN


def test_no_module_reads_anothers_underscore_names():
    for path, nodes in MODULES.items():
        attributes = [x for x in nodes if isinstance(x, ast.Attribute)]
        own = {x.attr for x in attributes if isinstance(x.ctx, ast.Store)}
        own |= {x.name for x in nodes if isinstance(x, ast.FunctionDef | ast.ClassDef)}
        own |= {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
        imported = {y.name for x in nodes if isinstance(x, ast.ImportFrom) for y in x.names}
        read = {x.attr for x in attributes} - own | imported
        assert not set(filter(private, read)), path


def test_nothing_probes_an_object_but_for_other_packages_envs():
    probes = [
        ast.unparse(x)
        for nodes in MODULES.values()
        for x in nodes
        if isinstance(x, ast.Call) and isinstance(x.func, ast.Name)
        if (x.func.id, len(x.args)) in (("hasattr", 2), ("getattr", 3))
    ]
    assert probes == ["hasattr(env, name)"]  # in `unwrapping.offers`


@pytest.mark.parametrize("kind", [agents.Agent, agents.Population, agents.Team])
def test_each_fit_has_the_number_of_evaluation_episodes_that_is_taken_for_its_default(kind):
    assert inspect.signature(kind.fit).parameters["eval_episodes"].default == EVAL_EPISODES


def test_no_import_of_ours_hides_in_a_function():
    for path in (*ROOT.glob("agents/**/*.py"), *ROOT.glob("symgraph/**/*.py")):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        for function in (x for x in nodes if isinstance(x, ast.FunctionDef)):
            for x in ast.walk(function):
                if isinstance(x, ast.Import | ast.ImportFrom):
                    assert ast.unparse(x).split()[1].split(".")[0] not in ("agents", "symgraph")


@pytest.mark.parametrize("name", ALL)
def test_an_algorithm_keeps_its_module_and_its_config_has_its_type(name):
    algorithm = getattr(agents, name)
    short = algorithm.__module__.rpartition(".")[2]
    assert getattr(importlib.import_module(f"agents.{short}"), name) is algorithm
    assert typing.get_type_hints(algorithm)["config"] is algorithm.Config
