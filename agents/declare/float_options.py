"""Float options as graph state."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import symgraph as sg
from agents.options.config import Config
from agents.options.option import describe
from agents.parts.counters import Clock
from agents.parts.schedules import Schedule
from agents.parts.state import Lifetime, Owned


class Setting(Owned):
    """The numbers of a float option."""

    def __init__(self, name: str, value: float | Schedule) -> None:
        self._numbers = self._read(value)
        super().__init__(self._numbers, name, lifetime=Lifetime.UNSAVED)

    def set(self, value: float | Schedule) -> None:
        """Change them for good: a reset no longer returns to the first ones."""
        self._numbers = self._read(value)
        self.reset()

    def reset(self) -> None:
        self.update(self._numbers)

    @staticmethod
    def _read(value: float | Schedule) -> np.ndarray:
        return np.array(value.numbers() if isinstance(value, Schedule) else value, "float32")


def declare_options(config: Config, clock: Clock) -> tuple[dict[str, Setting], dict[str, Any]]:
    """The Settings, and each float option's current value; None for one that is no number."""
    options = describe(type(config), fixed=True).items()
    with sg.Scope("options"):
        return hold({name: vars(config)[name] for name, x in options if x.kinds[0] is float}, clock)


def hold(given: Mapping[str, Any], clock: Clock) -> tuple[dict[str, Setting], dict[str, Any]]:
    """`declare_options`, for these values and in the open Scope."""
    settings: dict[str, Setting] = {}
    values: dict[str, Any] = dict.fromkeys(given)
    for name, value in given.items():
        if isinstance(value, float | Schedule):
            values[name] = settings[name] = Setting(name, value)
        if isinstance(value, Schedule):
            values[name] = value.build(list(settings[name]), clock.progress, clock.steps)
    return settings, values


def setting_values(config: Config) -> dict[str, Any]:
    """What each Setting holds for this config. That of an edit is named as `kl_penalty.beta`."""
    edits = config.inherited("edits").labelled().items()
    return vars(config) | {f"{label}.{k}": x for label, y in edits for k, x in y.floats.items()}
