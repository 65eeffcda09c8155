"""Running many independent tasks."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import starmap
from multiprocessing import get_context
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
MOST_PROCESSES = 8


def each(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], parallel: bool = False) -> Iterator[T]:
    """`function(*task)` for each task, in order; if `parallel`, in a process for each core."""
    if not parallel:
        yield from starmap(function, tasks)
        return
    # Spawned, as Polars hangs after a fork.
    with ProcessPoolExecutor(min(MOST_PROCESSES, os.cpu_count() or 1), get_context("spawn"), _one_thread) as pool:
        yield from pool.map(function, *zip(*tasks, strict=True))


def _one_thread() -> None:
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1)
