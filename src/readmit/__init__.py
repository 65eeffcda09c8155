"""From a hospital's raw records to a validated forecast of when each discharged patient will be back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from readmit.api import load, predict, prepare, rates, run, simulate, validate
    from readmit.core.curves import Curves
    from readmit.core.errors import InputError

__all__ = ["Curves", "InputError", "load", "predict", "prepare", "rates", "run", "simulate", "validate"]

_HOMES = {"Curves": "core.curves", "InputError": "core.errors"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `readmit --help` answers at once.
    if name not in __all__:
        raise AttributeError(f"module 'readmit' has no attribute {name!r}")
    return getattr(import_module(f"readmit.{_HOMES.get(name, 'api')}"), name)
