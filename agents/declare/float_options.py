"""Float options as graph state."""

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
    settings: dict[str, Setting] = {}
    values: dict[str, Any] = {}
    with sg.Scope("options"):
        for name, about in describe(type(config), fixed=True).items():
            value = vars(config)[name]
            if about.kinds[0] is not float:
                continue
            values[name] = None
            if isinstance(value, float | Schedule):
                values[name] = settings[name] = Setting(name, value)
            if isinstance(value, Schedule):
                values[name] = value.build(list(settings[name]), clock.progress, clock.steps)
    return settings, values
