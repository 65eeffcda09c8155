"""Workers on this machine: the command's own process, and helpers that take tasks from the same queue.

A helper takes none until it has imported its libraries, so a small job never waits for one.
"""

import gc
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import loky
from threadpoolctl import threadpool_limits

from readmit.core.errors import InputError
from readmit.runtime.parcels import Post, attempt, unpacked
from readmit.runtime.workers import Pending, T, Workers

MOST_PROCESSES = 8
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


@contextmanager
def local_processes(
    folder: Path, kept: Path | None = None, count: int | None = None, imports: Sequence[str] = ()
) -> Iterator[Workers]:
    """So many processes, this one among them: by default, one for each core. Helpers begin with these `imports`."""
    helpers = (count or min(MOST_PROCESSES, loky.cpu_count())) - 1
    if not helpers:
        yield Workers(folder, kept)
        return
    pool = loky.ProcessPoolExecutor(helpers, initializer=_begin, initargs=(os.getpid(), imports), env=ONE_THREAD)
    workers = _Shared(folder, kept, pool)
    feeders = [threading.Thread(target=workers.feed, args=[pool.submit(int)], daemon=True) for _ in range(helpers)]
    try:
        for feeder in feeders:
            feeder.start()
        yield workers
    finally:
        pool.shutdown(kill_workers=True)
        for _ in feeders:
            workers.waiting.put(None)
        for feeder in filter(threading.Thread.is_alive, feeders):
            feeder.join()


class _Shared(Workers):
    def __init__(self, folder: Path, kept: Path | None, pool: loky.ProcessPoolExecutor) -> None:
        super().__init__(folder, kept)
        self.pool, self.post = pool, Post(folder)
        self.waiting = queue.SimpleQueue[tuple[Callable[[], Any], Future] | None]()

    def start(self, function: Callable[..., T], *arguments: Any) -> Pending[T]:
        self.waiting.put((partial(function, *arguments), future := Future[T]()))
        return partial(self._result, future)

    def feed(self, ready: Future) -> None:
        """Hands a helper one task at a time, in a thread of its own."""
        while not ready.exception() and (next_one := self.waiting.get()):
            task, future = next_one
            try:
                future.set_result(unpacked(self.pool.submit(attempt, *self.post.packed(task)).result()))
            except BrokenExecutor:
                advice = "A worker process was ended, likely for want of memory. Use fewer --workers."
                return future.set_exception(InputError(advice))
            except Exception as error:
                return future.set_exception(error)
        return None

    def _result(self, wanted: Future[T]) -> T:
        """Until it is there, this process works on the queue too."""
        with suppress(queue.Empty):
            while not wanted.done() and (next_one := self.waiting.get_nowait()):
                task, future = next_one
                with threadpool_limits(1):
                    future.set_result(task())
        return wanted.result()


def _begin(command: int, imports: Sequence[str]) -> None:
    """A helper leaves Ctrl-C to the command, and ends with the command even if that is killed."""

    def watch() -> None:
        while os.getppid() == command:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == command:  # On Windows, a launcher may stand between the two.
        threading.Thread(target=watch, daemon=True).start()
    gc.disable()
    for name in imports:
        import_module(name)
    gc.freeze()  # So that no search for cycles goes through the libraries' objects.
    gc.enable()
