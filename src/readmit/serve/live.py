"""The records behind the pages, read again when their files change."""

import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from readmit.errors import InputError
from readmit.progress import log
from readmit.records import Records
from readmit.settings import Layer, Study
from readmit.study.forecaster import Forecaster
from readmit.study.worklist import Worklist, build_worklist

POLL_SECONDS, DATABASE_SECONDS = 2, 900

ONE_AT_A_TIME = threading.RLock()
"""Held while scoring or drawing. More at once would be no faster, and would multiply the memory."""


@dataclass(frozen=True)
class Snapshot:
    records: Records
    study: Study
    worklist: Worklist
    read_at: datetime
    reasons: dict[int, list[str]] = field(default_factory=dict)


class Live:
    """`snapshot` is always the last good reading. `problem` says why the latest files could not replace it."""

    def __init__(self, forecaster: Forecaster, data: str, settings: Layer | None = None) -> None:
        self.forecaster, self.data, self.settings = forecaster, data, settings
        self.source = forecaster.source(data, settings)
        self.seen = self.settling = self._state()
        self.snapshot, self.problem = self._read(), ""

    def watch(self) -> None:
        def loop() -> None:
            while True:
                time.sleep(POLL_SECONDS)
                self.poll()

        threading.Thread(target=loop, daemon=True).start()

    def poll(self) -> None:
        """Read files that have changed and then stood still: one that is still being copied may look whole."""
        try:
            state, before = self._state(), self.settling
            self.settling = state
            if state != self.seen and state == before:
                self.seen, snapshot = state, self._read()
                if self._state() == state:
                    self.snapshot, self.problem = snapshot, ""
                    log.info("The records were read again")
        except Exception as error:  # The last good records stay up, whatever is wrong with the new ones.
            self.problem = (
                str(error) if isinstance(error, InputError) else f"Reading them failed ({type(error).__name__})."
            )
            log.warning("The new records cannot be used. The worklist's page says why.")

    def _read(self) -> Snapshot:
        self.source = self.forecaster.source(self.data, self.settings)
        records, study = self.source.records(), self.source.study
        return Snapshot(records, study, build_worklist(self.forecaster, records, study), datetime.now())

    def _state(self) -> object:
        if self.source.url:
            return time.monotonic() // DATABASE_SECONDS
        place, study = self.source.path, self.source.study
        named = (each.file for each in (study.admissions, *study.patients, *study.events, *study.weather) if each.file)
        files = {Path(self.data), *place.rglob("*"), *(place / name for name in named)}
        return {path: (stat.st_mtime_ns, stat.st_size) for path in files if path.is_file() and (stat := path.stat())}
