"""The histories of many shards as one, with their events on disk: the system pages them in as models read them."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from readmit.features.histories import Histories, Windows, code_order


def joined(shards: Iterable[Histories], folder: Path) -> Histories:
    """The files have no names, so nothing of them outlasts the result, even if the process is killed."""
    spans, rows, events = [], [], 0
    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile(dir=folder)) for _ in range(3)]
        for shard in shards:
            w = shard.windows
            for file, array in zip(files, (w.code, w.day, w.known), strict=True):
                file.write(np.ascontiguousarray(array, np.int32).data)
                file.flush()
            spans.append((slice(events, events + len(w.code)), shard.names))
            rows.append((w.start + events, w.stop + events, w.admit, w.discharge))
            events += len(w.code)
        code, day, known = (np.asarray(np.memmap(file, np.int32)) for file in files)
    # Each shard numbered its own codes.
    names = sorted({name for _, own in spans for name in own}, key=code_order)
    number = {name: i for i, name in enumerate(names)}
    for span, own in spans:
        code[span] = np.array([number[name] for name in own], np.int32)[code[span]]
    start, stop, admit, discharge = map(np.concatenate, zip(*rows, strict=True))
    return Histories(names, Windows.of(names, (code, day, known), (start, stop, admit, discharge)))
