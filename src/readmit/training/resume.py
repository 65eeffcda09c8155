"""Each fold's trained model as a file, so that a run that was stopped goes on from there.

A file is named by a hash of everything that went into it, so other data, settings or code can never find it.
It holds a model as it would be saved: no ids, no features and no pickle.
"""

import hashlib
import json
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from readmit.models import Model
from readmit.models.storage import pack, unpack
from readmit.runtime.pickling import code_stamp
from readmit.training.folds import Fold, Job


def fold_files(job: Job, folder: Path | None) -> Sequence[Path | None]:
    """Where each of the job's folds is kept, or will be."""
    if folder is None:
        return [None] * len(job.folds)
    of_the_job = _hash_of_job(job).encode()
    files = []
    for fold in job.folds:
        rows = [each for each in (fold.train, fold.validation, fold.test) if each is not None]
        files.append(folder / _hash(of_the_job, *rows))
    return files


def _hash_of_job(job: Job) -> str:
    inputs, outcome = job.data
    timeline, results = inputs.timeline, inputs.results
    settings = code_stamp(), type(job.model), job.model.get_params(), inputs.table.schema, inputs.spec
    codes = None if timeline is None else (timeline.names, timeline.from_events, sorted(timeline.procedures))
    tests = None if results is None else results.names
    table = [part.write_csv().encode() for part in inputs.table.iter_slices(100_000)]
    histories = [array for each in (timeline, results) if each is not None for array in each.windows]
    return _hash(repr((settings, codes, tests)).encode(), *table, inputs.patient, *outcome, *histories)


def fit_or_resume(job: Job, fold: Fold, file: Path | None) -> Model:
    """The model that `file` holds, or else a new one, which is kept there."""
    if file is None:
        return job.fit(fold)
    try:
        return _read(file)
    except (FileNotFoundError, safetensors.SafetensorError):  # A power cut can leave a file cut short.
        model = job.fit(fold)
        _write(model, file)
        return model


def _write(model: Model, file: Path) -> None:
    description, files = pack({"model": model})
    contents = {name: np.frombuffer(content, np.uint8) for name, content in files.items()}
    staged = file.with_name(uuid.uuid4().hex)
    staged.write_bytes(safetensors.numpy.save(contents, {"": json.dumps(description)}))
    staged.replace(file)


def _read(file: Path) -> Model:
    with safetensors.safe_open(file, "numpy") as opened:
        files = {name: opened.get_tensor(name).tobytes() for name in opened.offset_keys()}
        return unpack(json.loads(opened.metadata()[""]), files)["model"]


def _hash(*parts: bytes | np.ndarray) -> str:
    digests = (hashlib.sha256(part if isinstance(part, bytes) else np.ascontiguousarray(part).data) for part in parts)
    return hashlib.sha256(b"".join(digest.digest() for digest in digests)).hexdigest()
