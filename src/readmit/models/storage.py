"""Fitted models as JSON, safetensors and XGBoost's own format. Loading builds only the classes named here.

A model is stored as its class, its settings and the attributes that it declares in `saves`. A part is stored as its
fields. tests/formats/layout.json lists all of those, so none can change unnoticed.
"""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
import safetensors.numpy
import xgboost

from readmit import models
from readmit.core.arrays import Array
from readmit.models.base import Model

ARRAYS = "arrays.safetensors"
PARTS = {
    "Bins": "models.hazards",
    "Breslow": "models.hazards",
    "CodeCounts": "features.encoding.history",
    "Curves": "core.curves",
    "AverageHazard": "models.average",
    "Stages": "models.average",
    "Calibration": "models.calibration",
    "Design": "models.ensemble.design",
    "LinearModels": "models.ensemble.members",
    "Perceptron": "models.ensemble.members",
    "CategoryRates": "features.encoding.categories",
    "History": "features.encoding.history",
    "TableCodes": "features.encoding.categories",
    "News": "features.encoding.news",
    "Encoding": "features.encoding",
    "Vocabulary": "features.encoding.documents",
    "BinaryHead": "models.nets.heads",
    "CoxHead": "models.nets.heads",
    "DeepHitHead": "models.nets.heads",
    "MTLRHead": "models.nets.heads",
}
CLASSES = PARTS | {name: f"models.{module}" for name, module in models.MODULES.items()}
"""The module of each class that may be stored."""


def class_named(name: str, classes: Mapping[str, str] = CLASSES) -> Any:
    return getattr(import_module(f"readmit.{classes[name]}"), name)


def pack(parts: Mapping[str, Any], classes: Mapping[str, str] = CLASSES) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Returns the JSON that describes these models and parts, and the files that hold their arrays and trees."""
    arrays: dict[str, Array] = {}
    files: dict[str, bytes] = {}

    def described(value: Any) -> Any:
        match value:
            case np.ndarray():
                name = str(len(arrays))
                arrays[name] = np.array(value, order="C")
                return {"array": name}
            case xgboost.Booster():
                number = len(files)
                files[f"trees-{number}.ubj"] = bytes(value.save_raw("ubj"))
                return {"trees": number}
            case Model():
                state = {name: getattr(value, name) for name in value.saved_state()}
                return {"model": type(value).__name__, "settings": value.get_params(), "learnt": each(state)}
            case dict():
                return {"dict": each(value)}
            case tuple():
                return {"tuple": described(list(value))}
            case list():
                return [described(item) for item in value]
            case str() | int() | float() | None:
                return value
        if type(value).__name__ not in classes:
            raise TypeError(f"A saved model cannot hold a {type(value).__name__}.")
        state = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"part": type(value).__name__, "fields": each(state)}

    def each(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: described(value) for name, value in values.items()}

    description = each(parts)
    return description, files | {ARRAYS: safetensors.numpy.save(arrays)}


def unpack(
    description: Mapping[str, Any], files: Mapping[str, bytes], classes: Mapping[str, str] = CLASSES
) -> dict[str, Any]:
    """Rebuilds what `pack` described. Nothing is left to a default: every attribute and field must be there."""
    arrays = safetensors.numpy.load(files[ARRAYS])

    def built(value: Any) -> Any:
        match value:
            case {"array": name}:
                return arrays[name]
            case {"trees": int(number)}:
                return xgboost.Booster(model_file=bytearray(files[f"trees-{number}.ubj"]))
            case {"model": name, "settings": settings, "learnt": state}:
                model = class_named(name, classes)(**settings)
                vars(model).update({attribute: built(state[attribute]) for attribute in model.saved_state()})
                return model
            case {"part": name, "fields": state}:
                part = class_named(name, classes)
                return part(**{field.name: built(state[field.name]) for field in fields(part)})
            case {"dict": items}:
                return {name: built(item) for name, item in items.items()}
            case {"tuple": items}:
                return tuple(built(items))
            case list():
                return [built(item) for item in value]
        return value

    return {name: built(value) for name, value in description.items()}
