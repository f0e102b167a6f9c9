"""Importing what the base install leaves out."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs the {extra} extra. In the project\'s folder: pip install ".[{extra}]"'
        ) from error
