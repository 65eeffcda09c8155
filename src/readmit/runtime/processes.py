"""Workers on this machine: the command's own process, and helpers that take tasks from the same queue.

Helpers take none until one has imported its libraries, so a small job never waits for one.
"""

import gc
import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import loky
from threadpoolctl import threadpool_limits

from readmit.core.errors import InputError
from readmit.runtime.pickling import TaskPickler, result_of, run_pickled
from readmit.runtime.workers import Pending, T, Workers

MOST_PROCESSES = 8
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # loky would take a fold's memory for a leak.


@contextmanager
def local_processes(
    folder: Path, kept: Path | None = None, count: int | None = None, imports: Sequence[str] = ()
) -> Iterator[Workers]:
    """Yields so many processes, this one among them: by default, one for each core.

    Each helper begins by importing the modules in `imports`.
    """
    helpers = (count or min(MOST_PROCESSES, loky.cpu_count())) - 1
    if not helpers or multiprocessing.current_process().daemon:  # A worker of the user's pool may have no children.
        yield Workers(folder, kept)
        return
    their_end, our_end = multiprocessing.Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(
        helpers, initializer=_start_helper, initargs=(their_end, imports), env=ONE_THREAD | NO_RESTARTS
    )
    workers = _OnThisMachine(folder, kept, pool)
    first_is_ready = pool.submit(os.getpid)  # Any task will do: a helper takes none before its imports are done.
    feeders = [threading.Thread(target=workers.feed, args=[first_is_ready], daemon=True) for _ in range(helpers)]
    try:
        for feeder in feeders:
            feeder.start()
        yield workers
    finally:
        pool.shutdown(kill_workers=True)
        their_end.close()
        our_end.close()
        for _ in feeders:
            workers.waiting.put(None)  # That tells a feeder to stop.
        for feeder in filter(threading.Thread.is_alive, feeders):
            feeder.join()


class _OnThisMachine(Workers):
    def __init__(self, folder: Path, kept: Path | None, pool: loky.ProcessPoolExecutor) -> None:
        super().__init__(folder, kept)
        self.pool, self.pickler = pool, TaskPickler(folder)
        self.waiting = queue.SimpleQueue[tuple[Callable[[], Any], Future] | None]()

    def start(self, function: Callable[..., T], *arguments: Any) -> Pending[T]:
        future = Future[T]()
        self.waiting.put((partial(function, *arguments), future))
        return partial(self._result, future)

    def feed(self, ready: Future) -> None:
        """Hands a helper one waiting task after another, until one fails. A thread for each helper runs this."""
        while not ready.exception() and (next_one := self.waiting.get()):
            task, future = next_one
            try:
                answer = self.pool.submit(run_pickled, *self.pickler.pickled(task)).result()
                future.set_result(result_of(answer))
            except BrokenExecutor:
                advice = "A worker process was ended, likely for want of memory. Use fewer --workers."
                future.set_exception(InputError(advice))
                break
            except Exception as error:
                future.set_exception(error)
                break

    def _result(self, wanted: Future[T]) -> T:
        """Returns a task's result. Until it is there, this process works on the queue too."""
        with suppress(queue.Empty):
            while not wanted.done() and (next_one := self.waiting.get_nowait()):
                task, future = next_one
                with threadpool_limits(1):
                    future.set_result(task())
        return wanted.result()


def _start_helper(command: Connection, imports: Sequence[str]) -> None:
    """Sets a helper up to leave Ctrl-C to the command, and to end with the command even if that is killed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            command.recv()  # Nothing is ever sent. The pipe closes when the command ends.
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    gc.disable()
    for name in imports:
        import_module(name)
    gc.freeze()  # So that no search for cycles goes through the libraries' objects.
    gc.enable()
