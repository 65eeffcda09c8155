"""FHIR R4 resources, from bulk NDJSON files or from Bundles."""

from pathlib import Path

from readmit.core.log import Log
from readmit.core.settings import Study
from readmit.ingest.formats.fhir.documents import entries_in_files, files_of, is_fhir
from readmit.ingest.formats.fhir.tables import tables_of
from readmit.ingest.standard import Tables

DEFAULTS: dict[str, object] = {}


def recognises(path: Path) -> bool:
    return not any(path.glob("admissions*")) and any(map(is_fhir, files_of(path)[:20]))


def read(path: Path, study: Study) -> Tables:
    return tables_of(entries_in_files(path), study, Log())
