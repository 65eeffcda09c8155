"""Pickles a task for another process, and its result for the way back. Large arrays go through a shared folder."""

import hashlib
import io
import pickle
import threading
import traceback
import uuid
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import cloudpickle
import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.core.errors import InputError

LARGE_BYTES = 2**16
LIBRARIES = ("readmit", "numba", "numpy", "polars", "scikit-learn", "scipy", "torch")


class _Written(NamedTuple):
    """A large value and its file. Holding the value keeps its `id` from being reused."""

    value: object
    file: Path


class TaskPickler:
    """Pickles tasks, from any thread. Each large array or table is written once, however many tasks use it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._written: dict[int, _Written] = {}
        self._one_at_a_time = threading.Lock()

    def pickled(self, task: Callable[[], Any]) -> tuple[str, Path, bytes]:
        """Returns the arguments with which a worker calls `run_pickled`."""
        with self._one_at_a_time:
            return code_stamp(), self.folder, _Pickler(self.folder, self._written, memory_map=True).dumps(task)


def run_pickled(stamp: str, folder: Path, task: bytes) -> bytes:
    """Runs a task in a worker, and returns its result or its error, pickled.

    An error is not raised, since a cluster would write it, and so perhaps a patient's data, to its logs.
    """
    try:
        if stamp != code_stamp():
            raise InputError(
                "A worker has another version of readmit or its libraries. "
                "Start it in this environment or, after an upgrade, start Python again."
            )
        if not folder.is_dir():
            raise InputError(f"A worker cannot see {folder}. Put --out on storage that all share, at the same path.")
        result = pickle.loads(task)()
        return _Pickler(folder, {}, memory_map=False).dumps(result)
    except Exception as error:
        error.add_note(traceback.format_exc())
        return pickle.dumps(error)


def result_of(answer: bytes) -> Any:
    """Returns the result in an answer of `run_pickled`, or raises the error in it."""
    result = pickle.loads(answer)
    if isinstance(result, Exception):
        raise result
    return result


@cache
def code_stamp() -> str:
    """Returns a checksum of readmit's source, which a version number alone would miss, and its libraries' versions."""
    import xgboost

    stamp = hashlib.sha256(xgboost.__version__.encode())
    for name in LIBRARIES:
        stamp.update(version(name).partition("+")[0].encode())  # torch's CPU and CUDA builds count as one.
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        stamp.update(path.read_bytes())
    return stamp.hexdigest()


class _Pickler(cloudpickle.Pickler):
    """Pickles large arrays and tables as the names of files. With `memory_map`, the reader maps an array's file."""

    def __init__(self, folder: Path, written: dict[int, _Written], memory_map: bool) -> None:
        self.folder, self.written, self.memory_map = folder, written, memory_map
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        return self.buffer.getvalue()

    def reducer_override(self, value: object) -> Any:
        """Pickle calls this for each object. It returns the function that rebuilds the object, and its arguments."""
        if isinstance(value, np.ndarray):
            if self.memory_map and (file := _file_behind(value, self.folder)):
                return _map_raw_array, (file, value.dtype)
            if value.nbytes > LARGE_BYTES:
                return _read_array, (self._file_of(value, partial(_write_array, value)), self.memory_map)
        if isinstance(value, pl.DataFrame) and value.estimated_size() > LARGE_BYTES:
            return _read_table, (self._file_of(value, partial(_write_table, value)),)
        return super().reducer_override(value)

    def _file_of(self, value: object, write: Callable[[BinaryIO], None]) -> Path:
        if id(value) not in self.written:
            path = self.folder / uuid.uuid4().hex
            with path.open("wb") as file:
                write(file)
            self.written[id(value)] = _Written(value, path)
        return self.written[id(value)].file


def _write_array(array: Array, file: BinaryIO) -> None:
    only_write: Any = SimpleNamespace(write=file.write)  # Given a real file, NumPy hides why a write failed.
    np.save(only_write, array)


def _read_array(path: Path, memory_map: bool) -> Array:
    return np.asarray(np.load(path, mmap_mode="c" if memory_map else None))


def _write_table(table: pl.DataFrame, file: BinaryIO) -> None:
    file.write(table.write_ipc(None).getbuffer())


def _read_table(path: Path) -> pl.DataFrame:
    return pl.read_ipc(path.read_bytes())


def _file_behind(array: Array, folder: Path) -> Path | None:
    """Returns the file in the shared folder that the array maps from end to end, if there is one."""
    mapped = array.base
    if not isinstance(mapped, np.memmap) or mapped.__array_interface__ != array.__array_interface__ or mapped.offset:
        return None
    file = Path(str(mapped.filename))
    if not (file.is_relative_to(folder.resolve()) and file.exists()) or file.stat().st_size != array.nbytes:
        return None
    mapped.flush()  # For a worker on another machine.
    return file


def _map_raw_array(path: Path, dtype: np.dtype) -> Array:
    return np.asarray(np.memmap(path, dtype, mode="c"))
