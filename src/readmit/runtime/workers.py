"""Where independent tasks run, and how their progress is shown.

`Workers` itself runs them in this process. `processes` and `cluster` have the subclasses that run them elsewhere.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from readmit.core.log import log

T = TypeVar("T")
Pending = Callable[[], T]
"""Call it to wait for a task's result."""


class Workers:
    """Runs each task in this process, when its result is asked for.

    Attributes:
        folder: A scratch folder, for what is too large for memory.
        kept: A folder for finished folds, which outlasts a failed command.
    """

    def __init__(self, folder: Path | None = None, kept: Path | None = None) -> None:
        self.folder, self.kept = folder, kept

    def start(self, function: Callable[..., T], *arguments: Any) -> Pending[T]:
        """Starts a task. Tasks are taken up in the order of starting, and nothing may change their arguments."""
        return cache(partial(function, *arguments))

    def each(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Starts `function(*task)` for every task, and yields the results in order."""
        pending = deque(self.start(function, *task) for task in tasks)
        while pending:
            yield pending.popleft()()  # Each is dropped as it is yielded, so that its result can be freed.


IN_THIS_PROCESS = Workers()


@contextmanager
def steps(title: str, total: int) -> Iterator[Callable[[str], None]]:
    """Shows progress as a bar, or as lines of the log. Yields a function to call, with a few words, as a step ends."""
    console = Console(stderr=True)
    live = console.is_terminal and log.isEnabledFor(logging.INFO)
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    last = TextColumn("{task.description}", markup=False)
    with Progress(*columns, last, console=console, disable=not live, transient=True) as bar:
        task = bar.add_task("", total=total)

        def done(words: str) -> None:
            bar.update(task, advance=1, description=words)
            if not live:
                log.info("%s %d/%d: %s", title, bar.tasks[0].completed, total, words)

        yield done
