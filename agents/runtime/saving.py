"""Saving an agent, and building one from a checkpoint."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym

import symgraph as sg
from agents.envs.source import Source, resolve
from agents.runtime import catalogue, checkpoint, state
from agents.runtime.checkpoint import CheckpointError, space_from_json, space_to_json
from agents.runtime.options import to_plain
from agents.runtime.training import Record

if TYPE_CHECKING:
    from agents.runtime.agent import Agent

_SPACES = ("observation_space", "action_space")
# These change what weights mean, and not their shapes.
_MEANING = ("activation", "distribution")


def run_config(agent: Agent) -> dict[str, Any]:
    """What it takes to repeat a run, as far as that is data."""
    options = to_plain(agent.config)[0] | {"total_steps": agent._core.total_steps}
    identity = {"algorithm": catalogue.name_of(type(agent)), "env": agent._source.id}
    return identity | {"seed": agent.seed} | options


def save(agent: Agent, folder: Path, *, replay: bool) -> None:
    """See `Agent.save`."""
    core, source, (options, code) = agent._core, agent._source, to_plain(agent.config, saving=True)
    arrays = state.to_arrays(agent.graph, replay=replay)
    manifest = {
        "symgraph_version": sg.__version__,
        "algorithm": catalogue.name_of(type(agent)),
        "env": {"name": source.name, "id": source.id, "limit": source.limit, "mask": source.mask}
        | {name: space_to_json(getattr(source, name)) for name in _SPACES},
        "seed": agent.seed,
        "options": options,
        "options_in_code": code,
        "edits": core.g._edits,
        "steps": agent.steps,
        "total_steps": core.total_steps,
        "episodes": agent._record.episodes,
        "seconds": agent._record.seconds,
        "best": agent._record.best,
        "stale": agent._record.stale,
        "lineage": agent._lineage,
    }
    checkpoint.write(folder, manifest, arrays)


def load(
    path: str | os.PathLike[str], env: Any = None, *, algorithm: Any = None, **options: Any
) -> Any:
    """The agent in a checkpoint or run folder. No code from the folder runs.

    Args:
        path: The folder.
        env: An env with the same spaces. By default the saved id, if that is registered;
            otherwise the agent can act, and needs `env` to train or evaluate.
        algorithm: The class, or `"module:Class"`, if its module is not imported yet.
        options: Options to change, such as `n_envs` or `learning_rate`, and any that were code.
    """
    folder = checkpoint.locate(path)
    manifest = checkpoint.read_manifest(folder)
    if manifest["edits"]:
        raise CheckpointError(
            f"The agent in {path} was edited ({'; '.join(manifest['edits'])}). Build it again, "
            "repeat the edits, and call agent.restore(path)."
        )
    if lacking := [name for name in manifest["options_in_code"] if name not in options]:
        raise CheckpointError(
            f"The agent in {path} was built with code for {' and '.join(lacking)}. Pass that to "
            "agents.load, or build the agent again and call agent.restore(path)."
        )
    if not isinstance(algorithm, type):
        algorithm = catalogue.find_algorithm(
            algorithm or manifest["algorithm"], may_import=bool(algorithm)
        )
    _check_algorithm(algorithm, manifest)
    saved, about = dict(manifest["options"]), manifest["env"]
    module, _, bare = (about["id"] or "").rpartition(":")
    if env is None and bare in gym.envs.registration.registry:
        env = about["id"] if module in sys.modules else bare
    elif env is None:
        env, saved = _saved_source(manifest), saved | {"loop": "auto", "workers": 0}
    elif (
        not isinstance(env, str) or env.rpartition(":")[2] != bare
    ):  # these described the other env
        instance = isinstance(env, gym.Env | gym.vector.VectorEnv)
        for name in ("env_kwargs", "loop", *(("n_envs", "workers") if instance else ())):
            saved.pop(name, None)
    saved.pop("device", None)  # it describes the machine, not the agent
    arrays = checkpoint.read_arrays(folder, manifest)
    budget = checkpoint.weight_budget.set(2 * sum(x.nbytes for x in arrays.values()))
    try:
        agent = algorithm(env, manifest["seed"], **saved | options)
    except MemoryError as error:
        check_spaces(_saved_source(manifest), resolve(env))
        raise CheckpointError(
            f"The options ask for more weights than the checkpoint in {path} holds: {error}"
        ) from None
    finally:
        checkpoint.weight_budget.reset(budget)
    _restore(agent, manifest, arrays)
    return agent


def restore(agent: Agent, path: str | os.PathLike[str]) -> None:
    """See `Agent.restore`."""
    folder = checkpoint.locate(path)
    manifest = checkpoint.read_manifest(folder)
    _restore(agent, manifest, checkpoint.read_arrays(folder, manifest))


def check_spaces(ours: Source, theirs: Source) -> None:
    """Refuse an env whose spaces are not the agent's."""
    for name in _SPACES:
        a, b = getattr(ours, name), getattr(theirs, name)
        if a is not b and space_to_json(a) != space_to_json(b):
            raise ValueError(
                f"The agent is for {ours.name}, whose {name} is {a}; that of {theirs.name} is {b}."
            )


def _check_algorithm(algorithm: type, manifest: dict[str, Any]) -> None:
    names = catalogue.name_of(algorithm), manifest["algorithm"]
    ours, theirs = (name.rpartition(":")[2] for name in names)
    if ours != theirs:
        raise CheckpointError(f"The checkpoint holds a {theirs}, not a {ours}.")


def _saved_source(manifest: dict[str, Any]) -> Source:
    about = manifest["env"]
    observations, actions = (space_from_json(about[name]) for name in _SPACES)
    return Source(
        name=about["name"],
        limit=about["limit"],
        mask=about["mask"],
        saved_id=about["id"],
        observation_space=observations,
        action_space=actions,
    )


def _restore(agent: Agent, manifest: dict[str, Any], arrays: dict[str, Any]) -> None:
    core = agent._core
    check_spaces(_saved_source(manifest), agent._source)
    _check_algorithm(type(agent), manifest)
    for name, value in to_plain(agent.config)[0].items():
        if name in _MEANING and manifest["options"].get(name, value) != value:
            raise CheckpointError(
                f"The checkpoint's weights are for {name}={manifest['options'][name]!r}, not "
                f"{value!r}."
            )
    if manifest["edits"] != core.g._edits:
        raise CheckpointError(
            f"The checkpoint's agent had the edits {manifest['edits']}, and this one has "
            f"{core.g._edits}."
        )
    if manifest["env"]["mask"] != agent._source.mask:
        raise CheckpointError(
            f"Only one of {manifest['env']['name']}, as it was saved, and {agent._source.name} has "
            "an action mask in info."
        )
    same_envs = manifest["env"]["name"] == agent._source.name
    state.from_arrays(agent.graph, arrays, same_envs=same_envs)
    core.close()
    core.set_total(agent.config.total_steps or manifest["total_steps"])
    agent._forget()
    agent._record = Record(
        **{name: manifest[name] for name in ("episodes", "seconds", "best", "stale")}
    )
    agent._lineage = manifest["lineage"]
