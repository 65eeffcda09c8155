"""The records behind the pages, read again when their files change."""

import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.records import Records
from readmit.core.settings import Layer, Study, one_or_more
from readmit.scoring.feed.successor import check_successor
from readmit.scoring.new_data import source_for
from readmit.scoring.saved import SavedModel
from readmit.scoring.worklist import Why, Worklist, build_worklist

POLL_SECONDS, DATABASE_SECONDS = 2, 900

ONE_AT_A_TIME = threading.RLock()
"""Held while scoring or drawing. More at once would be no faster, and would multiply the memory."""


@dataclass(frozen=True)
class Snapshot:
    records: Records
    study: Study
    worklist: Worklist
    read_at: datetime
    reasons: dict[int, Why] = field(default_factory=dict)

    @property
    def set_aside(self) -> list[str]:
        """How many rows of each file were unreadable, and why."""
        harmless = ["exact repeat", "repeats the header", "totals row", "a SQL client's own line"]
        rows = self.records.log.set_aside
        counts = rows.filter(~rows["reason"].is_in(harmless)).group_by("file", "reason").len().sort("file", "reason")
        return [f"{count:,} of {file} ({reason})" for file, reason, count in counts.rows()]


class Live:
    """`snapshot` is always the last good reading. `problem` says why the latest files could not replace it."""

    def __init__(self, saved: SavedModel, data: str, settings: Layer | None = None) -> None:
        self.saved, self.data, self.settings = saved, data, settings
        self.source = source_for(saved, data, settings)
        self.last_read = self.last_polled = self._state()
        self.snapshot, self.problem = self._read(), ""
        self.snapshot.records.log.tell(with_examples=False)

    def watch(self) -> None:
        def loop() -> None:
            while True:
                time.sleep(POLL_SECONDS)
                self.poll()

        threading.Thread(target=loop, daemon=True).start()

    def poll(self) -> None:
        """Read files that have changed and then stood still: one that is still being copied may look whole.

        Each state of the files is read once, however that ends.
        """
        try:
            state, before = self._state(), self.last_polled
            self.last_polled = state
            if state == self.last_read or state != before:
                return
            self.last_read = state
            new = self._read()
            check_successor(
                self.snapshot.records, self.snapshot.worklist, new.records, new.worklist, new.study.feed.accept
            )
            if self._state() == state:
                self.snapshot, self.problem = new, ""
                log.info("The records were read again")
                new.records.log.tell(with_examples=False)
        except Exception as error:  # The last good records stay up, whatever is wrong with the new ones.
            self.problem = (
                str(error) if isinstance(error, InputError) else f"Reading them failed ({type(error).__name__})."
            )
            log.warning("The new records cannot be used. The worklist's page says why.")

    def _read(self) -> Snapshot:
        self.source = source_for(self.saved, self.data, self.settings)
        records, study = self.source.records(), self.source.study
        worklist = build_worklist(self.saved, records, study.worklist.within_days, accept=study.feed.accept)
        return Snapshot(records, study, worklist, datetime.now())

    def _state(self) -> object:
        if self.source.url:
            return time.monotonic() // DATABASE_SECONDS
        place, study = self.source.path, self.source.study
        named = (name for each in study.tables for name in one_or_more(each.file))
        files = {Path(self.data), *place.rglob("*"), *(place / name for name in named)}
        return {path: (stat.st_mtime_ns, stat.st_size) for path in files if path.is_file() and (stat := path.stat())}
