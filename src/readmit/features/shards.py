"""The timelines of many shards as one, with their entries on disk: the system pages them in as models read them."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from readmit.features.timeline import Timeline, in_order

PER_ENTRY = {"code": np.int32, "day": np.int32, "known": np.int32, "value": np.float32}


def joined(shards: Iterable[Timeline], folder: Path) -> Timeline:
    """The files have no names, so nothing of them outlasts the result, even if the process is killed."""
    names_by_span, rows, written = [], [], 0
    with ExitStack() as stack:
        files = {name: stack.enter_context(TemporaryFile(dir=folder)) for name in PER_ENTRY}
        for shard in shards:
            windows = shard.windows
            for name, file in files.items():
                file.write(np.ascontiguousarray(getattr(windows, name), PER_ENTRY[name]).data)
                file.flush()
            names_by_span.append((slice(written, written + len(windows.code)), shard.names))
            rows.append((windows.start + written, windows.end + written, windows.admit, windows.discharge))
            written += len(windows.code)
        arrays = {
            name: np.asarray(np.memmap(file, PER_ENTRY[name])) if file.tell() else np.zeros(0, PER_ENTRY[name])
            for name, file in files.items()
        }
    # Each shard numbered its own codes.
    distinct = list({name for _, own in names_by_span for name in own})
    names = [distinct[i] for i in in_order(distinct, shard.system_order)]
    number = {name: i for i, name in enumerate(names)}
    for span, own in names_by_span:
        arrays["code"][span] = np.array([number[name] for name in own], np.int32)[arrays["code"][span]]
    start, end, admit, discharge = map(np.concatenate, zip(*rows, strict=True))
    return Timeline.of(
        names, shard.system_order, shard.from_events, start=start, end=end, admit=admit, discharge=discharge, **arrays
    )
