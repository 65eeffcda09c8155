"""Work on large arrays, shared among the cores. It gains only where the libraries release Python's lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Part = TypeVar("Part")
Result = TypeVar("Result")
MOST_THREADS = 4  # Each holds a part's working memory.


def in_threads(function: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """`function` of each part, in order. A process that keeps Polars to one thread keeps this to one too."""
    with ThreadPoolExecutor(min(MOST_THREADS, pl.thread_pool_size())) as threads:
        return list(threads.map(function, parts))
