"""Where independent tasks run: in this process, or in others that share a folder with it."""

import hashlib
import io
import os
import pickle
import signal
import threading
import time
import traceback
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from itertools import starmap
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.core.errors import InputError

T = TypeVar("T")
MOST_PROCESSES = 8
LARGE_BYTES = 2**16
LIBRARIES = ("readmit", "numba", "numpy", "polars", "pycomorb", "scikit-learn", "scipy", "torch")


Mapper = Callable[[Callable[..., bytes], list[tuple[Any, ...]]], Generator[bytes, None, None]]
"""Calls a function with each tuple of arguments in other processes, and yields the results in order."""


@dataclass(frozen=True)
class Workers:
    """`folder` takes what is too large for memory, and `kept` the finished folds. Without `map`, tasks run here."""

    folder: Path | None = None
    kept: Path | None = None
    map: Mapper | None = None
    _written: dict[int, tuple[object, Path]] = field(default_factory=dict)

    def each(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """`function(*task)` for each task, in order."""
        if self.map is None or self.folder is None:
            yield from starmap(function, tasks)
            return
        parcels = (_Parcel(self.folder, self._written, mapped=True).of((function, task)) for task in tasks)
        with closing(self.map(_attempt, [(code_stamp(), self.folder, parcel) for parcel in parcels])) as results:
            for result in map(pickle.loads, results):
                if isinstance(result, Exception):
                    raise result
                yield result


HERE = Workers()


def local_processes(folder: Path, kept: Path | None = None, count: int | None = None) -> Workers:
    """So many processes on this machine: by default, one for each core."""
    import joblib

    count = count or min(MOST_PROCESSES, joblib.cpu_count())

    def in_processes(function: Callable[..., bytes], tasks: list[tuple[Any, ...]]) -> Generator[bytes, None, None]:
        with joblib.parallel_config("loky", inner_max_num_threads=1, initializer=_start, initargs=(os.getpid(),)):
            parallel = joblib.Parallel(count, return_as="generator", batch_size=1)
        with warnings.catch_warnings():
            # joblib warns when it replaces a process that has grown, and when it cancels tasks after an error.
            warnings.filterwarnings("ignore", category=UserWarning, module="joblib")
            try:
                yield from parallel(joblib.delayed(function)(*task) for task in tasks)
            except BrokenExecutor:
                raise InputError(
                    "A worker process was ended, likely for want of memory. Use fewer --workers."
                ) from None

    return Workers(folder, kept, in_processes if count > 1 else None)


@cache
def code_stamp() -> str:
    """Changes with readmit's source, which a version number alone would miss, and with the libraries that compute."""
    import xgboost

    stamp = hashlib.sha256(xgboost.__version__.encode())
    for name in LIBRARIES:
        stamp.update(version(name).partition("+")[0].encode())  # torch's CPU and CUDA builds count as one.
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        stamp.update(path.read_bytes())
    return stamp.hexdigest()


class _Parcel(cloudpickle.Pickler):
    """Pickles large arrays and tables as the names of files, each written once however many tasks use it."""

    def __init__(self, folder: Path, written: dict[int, tuple[object, Path]], mapped: bool) -> None:
        self.folder, self.written, self.mapped, self.bytes = folder, written, mapped, io.BytesIO()
        super().__init__(self.bytes)

    def of(self, value: object) -> bytes:
        self.dump(value)
        return self.bytes.getvalue()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, np.ndarray) and value.nbytes > LARGE_BYTES:
            return _array, (self._file(value, lambda file: _save(value, file)), self.mapped)
        if isinstance(value, pl.DataFrame) and value.estimated_size() > LARGE_BYTES:
            return _table, (self._file(value, lambda file: file.write(value.write_ipc(None).getbuffer())),)
        return super().reducer_override(value)

    def _file(self, value: object, write: Callable[[Any], object]) -> Path:
        if id(value) not in self.written:
            with (path := self.folder / uuid.uuid4().hex).open("wb") as file:
                write(file)
            self.written[id(value)] = value, path  # Holding the value keeps its id from being reused.
        return self.written[id(value)][1]


def _save(array: Array, file: Any) -> None:
    np.save(SimpleNamespace(write=file.write), array)  # Given a real file, NumPy hides why a write failed.


def _array(path: Path, mapped: bool) -> Array:
    return np.asarray(np.load(path, mmap_mode="c" if mapped else None))


def _table(path: Path) -> pl.DataFrame:
    return pl.read_ipc(path.read_bytes())


def _attempt(stamp: str, folder: Path, parcel: bytes) -> bytes:
    """An error is returned, not raised: a cluster would write it, and so perhaps a patient's data, to its logs."""
    try:
        if stamp != code_stamp():
            raise InputError("A worker has another version of readmit or its libraries. Start it in this environment.")
        if not folder.is_dir():
            raise InputError(f"A worker cannot see {folder}. Put --out on storage that all share, at the same path.")
        function, task = pickle.loads(parcel)
        return _Parcel(folder, {}, mapped=False).of(function(*task))
    except Exception as error:
        error.add_note(traceback.format_exc())
        return pickle.dumps(error)


def _start(command: int) -> None:
    """A local process leaves Ctrl-C to the command, and ends with the command even if that is killed."""

    def watch() -> None:
        while os.getppid() == command:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["POLARS_MAX_THREADS"] = "1"
    if os.getppid() == command:  # On Windows, a launcher may stand between the two.
        threading.Thread(target=watch, daemon=True).start()
