"""Where independent tasks run. `processes` and `cluster` have the places other than this process."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Pending = Callable[[], T]
"""Call it to wait for a task's result."""


class Workers:
    """These run each task here, when its result is asked for.

    `folder` takes what is too large for memory, and `kept` the finished folds.
    """

    def __init__(self, folder: Path | None = None, kept: Path | None = None) -> None:
        self.folder, self.kept = folder, kept

    def start(self, function: Callable[..., T], *arguments: Any) -> Pending[T]:
        """Tasks are taken up in the order in which they were started. Nothing may change the arguments meanwhile."""
        return cache(partial(function, *arguments))

    def each(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """`function(*task)` for each task, in order."""
        pending = deque(self.start(function, *task) for task in tasks)
        while pending:
            yield pending.popleft()()


HERE = Workers()
