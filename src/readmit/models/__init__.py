"""Every model, as a scikit-learn estimator. docs/models.md describes them."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import Any

from pydantic import TypeAdapter, ValidationError

from readmit.core.errors import InputError, nearest
from readmit.models.base import CurveModel, Model

# Classes are imported on first use: a Cox model should not wait for torch.
_MODULES = {
    "Population": "population",
    "Cox": "cox",
    "GBoost": "trees",
    "XGBoost": "trees",
    "BoostedHazards": "trees",
    "TimeAware": "nets.timed",
    "Recalibrated": "recalibration",
    "Ensemble": "ensemble",
    "Lace": "lace",
    "DNN": "nets.sequence",
    "SMTLR": "nets.sequence",
    "DeepSurv": "nets.tabular",
    "ResDeepS": "nets.tabular",
    "DeepHit": "nets.tabular",
    "MaxSurv": "nets.tabular",
    "EMaxSurv": "nets.tabular",
}

# A name on the command line: its class, and the settings that make it that model.
PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "km": ("Population", {}),
    "lace": ("Lace", {}),
    "cox": ("Cox", {}),
    "gboost": ("GBoost", {}),
    "xgboost": ("XGBoost", {}),
    "deepsurv": ("DeepSurv", {}),
    "resdeeps-elu": ("ResDeepS", {"activation": "elu"}),
    "resdeeps-celu": ("ResDeepS", {"activation": "celu"}),
    "resdeeps-gelu": ("ResDeepS", {"activation": "gelu"}),
    "deephit": ("DeepHit", {}),
    "maxsurv": ("MaxSurv", {}),
    "emaxsurv": ("EMaxSurv", {}),
    "dnn": ("DNN", {}),
    "nmtlr": ("SMTLR", {"inputs": "clinical"}),
    "smtlr": ("SMTLR", {}),
    "ensemble": ("Ensemble", {}),
}

__all__ = ["PRESETS", "CurveModel", "Model", "make_model"]
__all__ += list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'readmit.models' has no attribute {name!r}")
    return getattr(import_module(f"readmit.models.{_MODULES[name]}"), name)


def make_model(spec: str, settings: Mapping[str, Mapping[str, Any]] | None = None, **common: Any) -> Model:
    """The model that `name:setting=value:...` describes, over what `settings` holds for that name."""
    name, *assignments = (part.strip() for part in spec.split(":"))
    if name not in PRESETS:
        raise InputError(f"There is no model '{name}'. {nearest(name, PRESETS)}")
    class_name, preset = PRESETS[name]
    model_class = __getattr__(class_name)
    types: dict[str, Any] = {field.name: field.type for field in fields(model_class) if field.name != "horizon"}
    given = dict((settings or {}).get(name, {})) | dict(text.partition("=")[::2] for text in assignments)
    for setting, value in given.items():
        if setting not in types:
            raise InputError(f"The model {name} has no setting '{setting}'. {nearest(setting, types)}")
        try:
            given[setting] = TypeAdapter(types[setting]).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{name}'s {setting} cannot be '{value}'. {error.errors()[0]['msg']}.") from None
    common = {setting: value for setting, value in common.items() if setting == "horizon" or setting in types}
    return model_class(**preset | common | given)
