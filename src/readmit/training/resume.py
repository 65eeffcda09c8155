"""Finished folds as files, so that a run that was stopped goes on from there.

A file is named by a hash of everything that went into it, so other data, settings or code can never find it.
It holds forecasts, and a model as it would be saved: no ids, no features and no pickle.
"""

import hashlib
import json
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from readmit.models.storage import pack, unpack
from readmit.runtime.parcels import code_stamp
from readmit.training.folds import Fold
from readmit.training.trials import HeldOutPredictions, Job, Trial, try_fold


def fold_files(job: Job, folder: Path | None) -> Sequence[Path | None]:
    """Where each of the job's folds is kept, or will be."""
    if folder is None:
        return [None] * len(job.folds)
    model, (inputs, outcome), timeline = job.model, job.data, job.data.inputs.timeline
    settings = (
        code_stamp(),
        type(model),
        model.get_params(),
        job.choose_until,
        job.whole_range,
        job.for_an_update,
        inputs.table.schema,
    )
    whole = _hash(
        repr((settings, None if timeline is None else (timeline.names, timeline.from_events))).encode(),
        *(part.write_csv().encode() for part in inputs.table.iter_slices(100_000)),
        inputs.patient,
        *outcome,
        *(array for each in (timeline, inputs.results) if each is not None for array in each.windows),
    )
    return [folder / _hash(whole.encode(), *fold[1:]) for fold in job.folds]


def resumed(job: Job, fold: Fold, file: Path | None) -> Trial:
    """The trial that `file` holds, or else a new one, which is kept there."""
    if file is None:
        return try_fold(job, fold)
    try:
        return _read(file, job, fold)
    except (FileNotFoundError, safetensors.SafetensorError):  # A power cut can leave a file cut short.
        _write(trial := try_fold(job, fold), file)
        return trial


def _write(trial: Trial, file: Path) -> None:
    test = trial.test
    arrays = {"risks": np.stack(list(test.risks.values())), "rank": test.rank}
    arrays |= {name: array for name in ("errors", "uncoded_risk") if (array := getattr(test, name)) is not None}
    model, files = pack({"model": trial.model})
    arrays |= {name: np.frombuffer(content, np.uint8) for name, content in files.items()}
    numbers = json.dumps([list(test.risks), test.of_curves, trial.validation_ibs, trial.settled, model, list(files)])
    staged = file.with_name(uuid.uuid4().hex)
    staged.write_bytes(
        safetensors.numpy.save({name: np.ascontiguousarray(each) for name, each in arrays.items()}, {"": numbers})
    )
    staged.replace(file)


def _read(file: Path, job: Job, fold: Fold) -> Trial:
    with safetensors.safe_open(file, "numpy") as opened:
        arrays = {name: opened.get_tensor(name) for name in opened.offset_keys()}
        days, of_curves, validation_ibs, settled, model, files = json.loads(opened.metadata()[""])
    model = unpack(model, {name: arrays.pop(name).tobytes() for name in files})["model"]
    risks, outcome = dict(zip(days, arrays.pop("risks"), strict=True)), job.data.outcome.take(fold.test)
    test = HeldOutPredictions(fold.number, fold.test, outcome, job.model.horizon, risks, of_curves=of_curves, **arrays)
    return Trial(test, validation_ibs, settled, model)


def _hash(*parts: bytes | np.ndarray) -> str:
    digests = (hashlib.sha256(part if isinstance(part, bytes) else np.ascontiguousarray(part).data) for part in parts)
    return hashlib.sha256(b"".join(digest.digest() for digest in digests)).hexdigest()
