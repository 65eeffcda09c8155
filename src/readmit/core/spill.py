"""Events or measurements that are too many for memory, as private files that can be read a few patients at a time."""

import io
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import polars as pl

MOST_HELD = 4_000_000
"""Rows that stay in memory; also about the number in a shard."""


class Spill:
    """Each file is sorted by patient, so a filter on a range of ids skips most of it. They go when this object does."""

    def __init__(self, batches: Iterable[pl.DataFrame], inside: Path | None) -> None:
        self.folder, self.rows = Path(tempfile.mkdtemp(prefix="readmit-", dir=inside)), 0
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        for number, batch in enumerate(batches):
            batch.sort("patient_id").write_parquet(packed := io.BytesIO(), compression="lz4", row_group_size=2**15)
            (self.folder / f"{number}.parquet").write_bytes(packed.getbuffer())
            self.rows += batch.height

    @property
    def shards(self) -> int:
        return -(-self.rows // MOST_HELD)


def gathered(batches: Iterable[pl.DataFrame], inside: Path | None) -> tuple[pl.LazyFrame | None, Spill | None]:
    """The batches as one table. It is spilt `inside` that folder, or else the system's for temporary files."""
    held, batches = [], iter(batches)
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) > MOST_HELD:
            spill = Spill(chain(held, batches), inside)
            return pl.scan_parquet(sorted(spill.folder.iterdir()), glob=False), spill
    return pl.concat(held).lazy() if held else None, None
