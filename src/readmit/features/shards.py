"""The timelines of many shards as one, with their entries on disk: the system pages them in as models read them."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from readmit.core.arrays import Array
from readmit.features.timeline import Timeline, in_order

PER_ENTRY = {"code": np.int32, "day": np.int32, "known": np.int32, "value": np.float32, "minute": np.int16}


class JoinedTimeline:
    """Takes one shard after another. The files have no names, so nothing outlasts the result, even a killed process."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.files = {name: stack.enter_context(TemporaryFile(dir=folder)) for name in PER_ENTRY}  # noqa: SIM115
        self.names_by_span: list[tuple[slice, list[str]]] = []
        self.rows: list[tuple[Array, ...]] = []
        self.procedures: frozenset[str] = frozenset()
        self.written = 0

    def add(self, shard: Timeline) -> None:
        windows, written = shard.windows, self.written
        for name, file in self.files.items():
            file.write(np.ascontiguousarray(getattr(windows, name), PER_ENTRY[name]).data)
            file.flush()
        self.written += len(windows.code)
        self.names_by_span.append((slice(written, self.written), shard.names))
        self.rows.append((windows.start + written, windows.end + written, windows.admit, windows.discharge))
        self.procedures |= shard.procedures
        self.system_order, self.from_events = shard.system_order, shard.from_events

    def whole(self) -> Timeline:
        arrays = {
            name: np.asarray(np.memmap(file, PER_ENTRY[name])) if file.tell() else np.zeros(0, PER_ENTRY[name])
            for name, file in self.files.items()
        }
        # Each shard numbered its own codes.
        distinct = list({name for _, own in self.names_by_span for name in own})
        names = [distinct[i] for i in in_order(distinct, self.system_order)]
        number = {name: i for i, name in enumerate(names)}
        for span, own in self.names_by_span:
            arrays["code"][span] = np.array([number[name] for name in own], np.int32)[arrays["code"][span]]
        by_row = map(np.concatenate, zip(*self.rows, strict=True))
        arrays |= dict(zip(("start", "end", "admit", "discharge"), by_row, strict=True))
        return replace(Timeline.of(names, self.system_order, self.from_events, **arrays), procedures=self.procedures)
