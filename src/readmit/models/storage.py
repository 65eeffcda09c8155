"""A fitted model as JSON, safetensors and XGBoost's own format. Loading builds only the classes named here."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xgboost

from readmit import models
from readmit.arrays import Array
from readmit.models.base import Model

ARRAYS = "arrays.safetensors"
_PARTS = {
    "BinaryHead": "models.nets.heads",
    "Bins": "models.bins",
    "MTLRHead": "models.nets.heads",
    "Vocabulary": "features.documents",
    "Breslow": "models.hazards",
    "CodeCounts": "features.counts",
    "CoxHead": "models.nets.heads",
    "DeepHitHead": "models.nets.heads",
    "Curves": "curves",
    "Encoding": "features.encoding",
}


def save_parts(parts: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Write the parts' arrays and trees into `folder`, and return the JSON that ties them together."""
    arrays: dict[str, Array] = {}
    trees: list[str] = []

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[str(len(arrays))] = np.array(value, order="C")
            return {"array": str(len(arrays) - 1)}
        if isinstance(value, xgboost.Booster):
            trees.append(f"trees-{len(trees)}.ubj")
            (folder / trees[-1]).write_bytes(value.save_raw("ubj"))
            return {"trees": len(trees) - 1}
        if isinstance(value, Model):
            learnt = {name: part for name, part in vars(value).items() if name.endswith("_")}
            return {"model": type(value).__name__, "settings": value.get_params(), "learnt": each(learnt)}
        if is_dataclass(value):
            held = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"part": type(value).__name__, "fields": each(held)}
        if isinstance(value, dict):
            return {"dict": each(value)}
        if isinstance(value, tuple):
            return {"tuple": described(list(value))}
        return [described(item) for item in value] if isinstance(value, list) else value

    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: described(value) for name, value in values.items()}

    description = each(parts)
    (folder / ARRAYS).write_bytes(safetensors.numpy.save(arrays))
    return description


def load_parts(description: dict[str, Any], files: Mapping[str, bytes]) -> dict[str, Any]:
    arrays = safetensors.numpy.load(files[ARRAYS])

    def built(value: Any) -> Any:
        match value:
            case {"array": name}:
                return arrays[name]
            case {"trees": int(number)}:
                return xgboost.Booster(model_file=bytearray(files[f"trees-{number}.ubj"]))
            case {"model": name, "settings": settings, "learnt": learnt}:
                model = models.__getattr__(name)(**settings)
                vars(model).update(each(learnt))
                return model
            case {"part": name, "fields": parts}:
                return getattr(import_module(f"readmit.{_PARTS[name]}"), name)(**each(parts))
            case {"dict": items}:
                return each(items)
            case {"tuple": items}:
                return tuple(built(items))
            case list():
                return [built(item) for item in value]
        return value

    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: built(value) for name, value in values.items()}

    return each(description)
