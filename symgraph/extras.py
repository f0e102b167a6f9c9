"""Importing what the base install leaves out."""

import importlib
import warnings
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an error that names the extra which installs it.

    A module that is there and fails to import raises its own error.
    """
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress not found")  # of a bar that we do not use
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'This needs the {extra} extra. In the project\'s folder: pip install ".[{extra}]". '
            "A wheel's path may take the dot's place."
        ) from error
