"""Progress of long work: a bar on a terminal, plain lines in a log."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from readmit.core.log import log


@contextmanager
def steps(title: str, total: int) -> Iterator[Callable[[str], None]]:
    """Yields a function to call, with a few words, as each step ends."""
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
