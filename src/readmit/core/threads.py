"""Work on large arrays and tables, shared among the cores. It gains only where a library releases Python's lock."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Part = TypeVar("Part")
Result = TypeVar("Result")
MOST_THREADS = 4  # Each holds a part's working memory.


def in_threads(function: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """Returns `function` of each part, in order. It uses no more threads than Polars is allowed to."""
    with ThreadPoolExecutor(min(MOST_THREADS, pl.thread_pool_size())) as threads:
        return list(threads.map(function, parts))


def prefetched(parts: Iterable[Part]) -> Iterator[Part]:
    """Yields the parts, making each in another thread while the one before it is in use. No part may be None.

    The first is made in this thread, where Ctrl-C can stop a database's long query.
    """
    remaining = iter(parts)
    part = next(remaining, None)
    with ThreadPoolExecutor(1) as thread:
        while part is not None:
            coming = thread.submit(next, remaining, None)
            yield part
            part = coming.result()


class BackgroundJobs:
    """Runs jobs in another thread, one at a time, while the caller prepares the next."""

    def __init__(self) -> None:
        self._running: Future[None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        """Waits for the last job, then starts this one."""
        self.finish()
        thread = ThreadPoolExecutor(1)
        self._running = thread.submit(job)
        thread.shutdown(wait=False)

    def finish(self) -> None:
        """Waits for the last job, and raises its error if it had one."""
        if self._running:
            self._running.result()
