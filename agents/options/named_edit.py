"""Edits as values: a function of `g` that has a name, and arguments for it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import inspect
import sys
import typing
import weakref
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.options.catalogue import from_plugin, plain
from agents.options.option import Float, Option
from agents.parts.schedules import Schedule

_SHIPPED, _GROUP = "agents.edits.", "symgraph.edits"
_defined: weakref.WeakValueDictionary[str, NamedEdit] = weakref.WeakValueDictionary()


class NamedEdit:
    """Makes `f(g, *, ...)` an edit that has a name. Called with arguments, it gives an `Edit`.

    The arguments are typed and checked as options are, and a default may be an `agents.option`.
    `f` gets one of type `agents.Float` as a tensor, so it may be a schedule, and differ between
    the members of a Population.
    """

    __name__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isfunction(function) or not function.__name__.isidentifier():
            raise ValueError(f"named_edit takes a function made with def, not {function!r}.")
        functools.update_wrapper(self, function)
        self.function, hints = function, typing.get_type_hints(function)
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or any(x.kind in (x.VAR_KEYWORD, x.VAR_POSITIONAL) for x in parameters):
            raise ValueError(f"The edit {self.__name__} must take g, and then named arguments.")
        self.options = {x.name: _option(x, hints.get(x.name)) for x in parameters[1:]}
        self._path = f"{function.__module__}:{function.__qualname__}"
        _defined[self._path] = self

    @functools.cached_property
    def name(self) -> str:
        """That under which `find` finds it."""
        if self._path.startswith(_SHIPPED):
            return self.__name__
        return next(
            (x.name for x in entry_points(group=_GROUP) if x.value == self._path), self._path
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Edit:
        given, known = dict(zip(self.options, args, strict=False)), self.options
        if len(args) > len(known) or given.keys() & kwargs.keys():
            raise ValueError(f"The edit {self.__name__} takes each of {list(known)} once.")
        for name in kwargs.keys() - known.keys():
            hint = sg.suggest(name, known) if known else "It takes none."
            raise ValueError(f"The edit {self.__name__} has no argument {name!r}. {hint}")
        given = {name: x.default for name, x in known.items()} | given | kwargs
        try:
            return Edit(self, {name: _read(known[name], x) for name, x in given.items()})
        except ValueError as error:
            raise ValueError(f"{self.__name__}'s {error}") from None

    def __repr__(self) -> str:
        return f"<edit {self.name}>"


@dataclasses.dataclass(frozen=True)
class Edit:
    """A named edit with its arguments: an item of an agent's `edits`.

    `edit(g)` makes its changes as part of another edit, or of a `declare`.
    """

    kind: NamedEdit
    arguments: Mapping[str, Any]

    @property
    def floats(self) -> dict[str, Any]:
        """The arguments that the graph holds: numbers, schedules, or a list with one a member."""
        options = self.kind.options
        return {
            name: x
            for name, x in self.arguments.items()
            if _is_float(options[name]) and isinstance(x, float | Schedule | list)
        }

    def __call__(self, g: Any) -> None:
        self.check_lone()
        values = {
            name: x.build(list(map(T.array, x.numbers())), g.progress, g.steps)
            if isinstance(x, Schedule)
            else T.array(x)
            for name, x in self.floats.items()
        }
        self.kind.function(g, **{**self.arguments, **values})

    def check_lone(self) -> None:
        """Refuse a list of values where there is one agent."""
        for name in (name for name, x in self.floats.items() if isinstance(x, list)):
            raise ValueError(f"{self} has a list for {name}, which only a Population takes.")

    def of_member(self, member: int, members: int) -> Edit:
        """This edit, with one value from each list."""
        lists = {name: x for name, x in self.floats.items() if isinstance(x, list)}
        for name, x in lists.items():
            if len(x) != members:
                raise ValueError(f"{self} has {len(x)} values of {name} for {members} seeds.")
        return Edit(self.kind, {**self.arguments, **{name: x[member] for name, x in lists.items()}})

    def record(self) -> dict[str, Any]:
        """Its name and its arguments as JSON values, without those that are code."""
        arguments = {}
        for name, x in self.arguments.items():
            with contextlib.suppress(TypeError):
                arguments[name] = self.kind.options[name].write(x)
        return {"name": self.kind.name, "arguments": arguments}

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={x!r}" for name, x in self.arguments.items())
        return f"{self.kind.__name__}({arguments})"


def find(name: str, *, may_import: bool = True) -> NamedEdit:
    """The edit that is shipped, installed or defined under this name, or `module:name`."""
    module, _, bare = (name := name.strip()).rpartition(":")
    if not module:
        same = [path for path, x in _defined.items() if plain(x.__name__) == plain(bare)]
        if shipped := [path for path in same if path.startswith(_SHIPPED)]:
            return _defined[shipped[0]]
        if found := from_plugin("edit", bare, _checked):
            return found
        if len(same) == 1:
            return _defined[same[0]]
        known = same or [
            *(x.__name__ for x in _defined.values()),
            *entry_points(group=_GROUP).names,
        ]
        raise ValueError(
            f"There is no {'single ' * bool(same)}edit {name!r}. {sg.suggest(name, known)}"
        )
    if name in _defined:
        return _defined[name]
    if not may_import and module not in sys.modules:
        raise ValueError(
            f"The agent has the edit {name}, and loading imports no module unasked. Import "
            f"{module} first, or pass edits= (on the command line, --import {module})."
        )
    try:
        return _checked(vars(importlib.import_module(module))[bare], name)
    except (ImportError, KeyError) as error:
        raise ValueError(
            f"The edit {name} cannot be found ({error!r}). Define it, or pass it in edits=."
        ) from error


def _checked(found: Any, name: str) -> NamedEdit:
    if not isinstance(found, NamedEdit):
        raise ValueError(f"{name} is no edit. Put @agents.named_edit above its def.")
    return found


def _option(parameter: inspect.Parameter, hint: Any) -> Option:
    default, about = parameter.default, {}
    if isinstance(default, dataclasses.Field):
        about, default = dict(default.metadata), default.default
    if hint is None:
        hint = {float: Float, int: int, bool: bool, str: str}.get(type(default), Any)
    found = Option(parameter.name, hint, default, **about)
    return found._replace(schedule=found.schedule and _is_float(found))


def _is_float(option: Option) -> bool:
    return Schedule in option.kinds


def _read(option: Option, value: Any) -> Any:
    if value is inspect.Parameter.empty:
        raise ValueError(f"{option.name} needs a value.")
    if _is_float(option) and isinstance(value, list | tuple | np.ndarray):
        return list(map(option.read, value))
    return None if value is None and option.default is None else option.read(value)
