"""Running many independent tasks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed

T = TypeVar("T")


def each(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], processes: int = 1) -> Iterator[T]:
    """`function(*task)` for each task, in order. Several `processes` get one thread each; -1 is one a core."""
    return Parallel(processes, return_as="generator", max_nbytes=None)(delayed(function)(*task) for task in tasks)
