"""Every model, as a scikit-learn estimator. docs/models.md describes them."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from types import MappingProxyType
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from readmit.core.errors import InputError, nearest
from readmit.models.base import CurveModel, Model

# Classes are imported on first use: a Cox model should not wait for torch.
MODULES = {
    "Population": "baselines",
    "Cox": "cox",
    "GBoost": "trees",
    "XGBoost": "trees",
    "DailyCox": "daily",
    "DailyGBoost": "daily",
    "Calibrated": "calibration",
    "Ensemble": "ensemble",
    "Lace": "baselines",
    "DNN": "nets.sequence",
    "SMTLR": "nets.sequence",
    "DeepSurv": "nets.tabular",
    "ResDeepS": "nets.tabular",
    "DeepHit": "nets.tabular",
    "MaxSurv": "nets.tabular",
    "EMaxSurv": "nets.tabular",
}


class Preset(NamedTuple):
    """A name on the command line: its class, its line in a report, and the settings that make it that model."""

    class_name: str
    description: str
    settings: Mapping[str, Any] = MappingProxyType({})


PRESETS = {
    "km": Preset("Population", "The same curve for everybody"),
    "lace": Preset("Lace", "The LACE index"),
    "cox": Preset("Cox", "Cox regression"),
    "gboost": Preset("GBoost", "Boosted trees, Cox loss"),
    "xgboost": Preset("XGBoost", "Boosted trees, yes/no label"),
    "deepsurv": Preset("DeepSurv", "Network, Cox loss"),
    "resdeeps-elu": Preset("ResDeepS", "Residual network, ELU", {"activation": "elu"}),
    "resdeeps-celu": Preset("ResDeepS", "Residual network, CELU", {"activation": "celu"}),
    "resdeeps-gelu": Preset("ResDeepS", "Residual network, GELU", {"activation": "gelu"}),
    "deephit": Preset("DeepHit", "Network on time bins"),
    "maxsurv": Preset("MaxSurv", "Maxout network"),
    "emaxsurv": Preset("EMaxSurv", "Maxout network with weather"),
    "dnn": Preset("DNN", "Network on codes, yes/no label"),
    "nmtlr": Preset("SMTLR", "Survival network on features", {"inputs": "clinical"}),
    "smtlr": Preset("SMTLR", "Survival network on codes"),
    "ensemble": Preset("Ensemble", "Linear, trees and network, averaged"),
}

SET_BY_THE_RUN = ("horizon", "daily")
"""A user's settings for a model may not name these."""
__all__ = ["PRESETS", "CurveModel", "Model", "make_model"]
__all__ += list(MODULES)


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(f"module 'readmit.models' has no attribute {name!r}")
    return getattr(import_module(f"readmit.models.{MODULES[name]}"), name)


def make_model(spec: str, settings: Mapping[str, Mapping[str, Any]] | None = None, **common: Any) -> Model:
    """Makes the model that `name:setting=value:...` describes.

    A value in `spec` overrides one that `settings` holds for that name. Both override the `common` settings, which
    go to every model that has them.
    """
    name, *assignments = (part.strip() for part in spec.split(":"))
    if name not in PRESETS:
        raise InputError(f"There is no model '{name}'. {nearest(name, PRESETS)}")
    preset = PRESETS[name]
    model_class = __getattr__(preset.class_name)
    types = {field.name: field.type for field in fields(model_class) if field.name not in SET_BY_THE_RUN}

    given = dict((settings or {}).get(name, {}))
    for assignment in assignments:
        setting, _, value = assignment.partition("=")
        given[setting] = value
    given = {setting: _validated(name, setting, value, types) for setting, value in given.items()}
    common = {setting: value for setting, value in common.items() if setting == "horizon" or setting in types}
    return model_class(**{**preset.settings, **common, **given})


def _validated(model: str, setting: str, value: Any, types: Mapping[str, Any]) -> Any:
    if setting not in types:
        raise InputError(f"The model {model} has no setting '{setting}'. {nearest(setting, types)}")
    try:
        return TypeAdapter(types[setting]).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{model}'s {setting} cannot be '{value}'. {error.errors()[0]['msg']}.") from None
