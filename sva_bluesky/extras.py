"""Packages that few users need."""

import importlib
from types import ModuleType

from .errors import UserError


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f'this needs {error.name}, from the extra "{extra}": in a clone, run pip install ".[{extra}]"'
        ) from None
