"""CMS's lists and the CCS maps, from a folder: as CMS and AHRQ publish them, or as plain tables."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError, listed
from readmit.core.value_sets import CATEGORY, Name, ValueSets
from readmit.core.values import normalise_name
from readmit.ingest.parsing.file_types import open_bytes, workbook_cells
from readmit.ingest.parsing.files import read_parts, table_files
from readmit.ingest.parsing.parts import MAX_TABLE_BYTES, whole

ALGORITHM: dict[str, Name] = {
    "pr1": "always_planned_procedures",
    "pr2": "always_planned_diagnoses",
    "pr3": "potentially_planned_procedures",
    "pr4": "acute_diagnoses",
}
TYPES = {"ccs": CATEGORY, "icd10cm": "icd10", "icd10pcs": "icd10pcs"}
AHRQ_MAPS = {"ccsdxicd10": "icd10", "ccspricd10": "icd10pcs", "dxref": "icd9", "prref": "icd9proc"}
CMS_MAPS = {"ccsicd10cm": "icd10", "ccsicd10pcs": "icd10pcs"}
CODE_AND_CATEGORY = re.compile(r"""(?m)^['" ]*([A-Z\d.]{3,8})['" ]*[,;\t]['" ]*(\d+)\b""")
WHERE_TO_GET = "docs/cms.md says where to get them."


class _Found(NamedTuple):
    """A list's entries, or a map's "category code" pairs, and where they were found.

    CMS's own map has newer codes than AHRQ's, and so is `preferred`.
    """

    name: str
    place: str
    entries: frozenset[str]
    preferred: bool = False


def read_value_sets(folder: Path) -> ValueSets:
    """Read every list and map in the folder. Raises `InputError` if one that the algorithm needs is missing."""
    if not folder.is_dir():
        raise InputError(f"cohort.value_sets names {folder}, which is no folder. Name the one with CMS's lists.")
    paths = [*table_files(folder, deep=True), *sorted(folder.rglob("*.zip"))]
    found = _one_of_each(each for path in paths for each in _in_file(path))
    if missing := [f"PR.{key[-1]}" for key, name in ALGORITHM.items() if not found.get(name)]:
        raise InputError(f"{folder} lacks CMS's lists {listed(missing)}. {WHERE_TO_GET}")
    if "excluded_other" in found and "surgical_procedures" not in found:
        raise InputError(f"{folder} has index_exclusions, which needs surgical_procedures beside it. {WHERE_TO_GET}")
    categories = {system: _by_category(found.pop(system)) for system in AHRQ_MAPS.values() if system in found}
    return ValueSets({name: tuple(sorted(entries)) for name, entries in found.items()}, categories)  # type: ignore[misc]


def _one_of_each(every: Iterable[_Found]) -> dict[str, frozenset[str]]:
    """Return each list's entries. Raises `InputError` if the folder has two editions of one."""
    chosen: dict[str, _Found] = {}
    for found in sorted(every, key=lambda each: not each.preferred):
        first = chosen.setdefault(found.name, found)
        if first.preferred == found.preferred and first.entries != found.entries:
            raise InputError(f"{first.place} and {found.place} are two editions of one list. Keep only one of them.")
    return {name: found.entries for name, found in chosen.items()}


def _by_category(pairs: Iterable[str]) -> dict[str, str]:
    codes: dict[str, list[str]] = {}
    for category, code in map(str.split, sorted(pairs)):
        codes.setdefault(category, []).append(code)
    return {category: " ".join(each) for category, each in codes.items()}


def _in_file(path: Path) -> Iterator[_Found]:
    """Yield the lists and maps in one file, which its name identifies."""
    name = _key(path.name)
    if path.suffix.lower() == ".zip":
        yield from _in_archive(path)
    elif system := _by_prefix(name, AHRQ_MAPS):
        with open_bytes(path) as stream:
            yield _ahrq_map(system, path.name, stream.read(MAX_TABLE_BYTES // 64))
    elif list_name := _by_prefix(name, ALGORITHM):
        yield _Found(list_name, path.name, _entries(_plain_list(path, "type", "code"), path.name))
    elif name.startswith("surgicalprocedures"):
        yield _Found("surgical_procedures", path.name, _entries(_plain_list(path, "type", "code"), path.name))
    elif name.startswith("indexexclusions"):
        rows = _plain_list(path, "type", "code", "reason")
        for list_name, is_cancer in (("excluded_cancer", True), ("excluded_other", False)):
            matching = [(type, code) for type, code, reason in rows if _is_for_cancer(reason) == is_cancer]
            yield _Found(list_name, path.name, _entries(matching, path.name))
    elif path.suffix.lower() == ".xlsx":
        yield from _in_workbook(path)


def _is_for_cancer(reason: str | None) -> bool:
    return "cancer" in (reason or "").lower()


def _in_archive(path: Path) -> Iterator[_Found]:
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                if member.lower().endswith(".csv") and (system := _by_prefix(_key(Path(member).name), AHRQ_MAPS)):
                    with archive.open(member) as stream:
                        yield _ahrq_map(system, path.name, stream.read(MAX_TABLE_BYTES // 64))
    except zipfile.BadZipFile:
        raise InputError(f"{path} is damaged. Download it again.") from None


def _ahrq_map(system: str, place: str, content: bytes) -> _Found:
    """Read one of AHRQ's maps. Its codes have single quotes and its titles double ones, so no CSV reader takes it."""
    pairs = CODE_AND_CATEGORY.findall(content.decode("latin-1"))
    if not pairs:
        raise InputError(f"{place} has no rows of a code and then its CCS category. {WHERE_TO_GET}")
    return _Found(system, place, frozenset(f"{int(category)} {_code(code)}" for code, category in pairs))


def _plain_list(path: Path, *columns: str) -> list[tuple[str | None, ...]]:
    cells = whole(read_parts([path], columns, only=True)).rename(normalise_name, strict=False)
    if missing := [name for name in columns if name not in cells.columns]:
        raise InputError(f"{path} has no column '{missing[0]}'. It needs {listed(columns)}.")
    return cells.select(values.text(cells[name]) for name in columns).filter(pl.col("code").is_not_null()).rows()


def _in_workbook(path: Path) -> Iterator[_Found]:
    """Read CMS's workbook. Its headers change from year to year, so the columns are taken by position."""
    for sheet, cells in workbook_cells(path):
        place = f"{path.name}, sheet {sheet}"
        name = _by_prefix(_key(sheet), ALGORITHM)
        if system := CMS_MAPS.get(_key(sheet)):
            rows = _rows_of_sheet(cells, width=3)
            pairs = (f"{_category(category, place)} {_code(code)}" for code, _, category in rows if code and category)
            yield _Found(system, place, frozenset(pairs), preferred=True)
        elif name in ("always_planned_procedures", "always_planned_diagnoses"):
            kept = [("ccs", category) for category, _, status in _rows_of_sheet(cells, width=3) if _is_kept(status)]
            yield _Found(name, place, _entries(kept, place))
        elif name:
            typed = [(type, code) for type, code, _, _, status in _rows_of_sheet(cells, width=5) if _is_kept(status)]
            yield _Found(name, place, _entries(typed, place))


def _rows_of_sheet(cells: pl.DataFrame, width: int) -> Iterator[list[str | None]]:
    """Yield the first `width` cells of each filled row, from below the title and the header to the closing line."""
    for written in cells[2:].iter_rows():
        row = [cell and values.clean(cell) for cell in written] + [None] * width
        if _key(row[0] or "") == "endofworksheet":
            return
        if any(row):
            yield row[:width]


def _is_kept(status: str | None) -> bool:
    return not (status or "").lower().startswith("remove")


def _entries(rows: Iterable[Iterable[str | None]], place: str) -> frozenset[str]:
    """Return rows of a type and a code as entries such as "icd10:I509"."""
    entries = set()
    for kind, code in rows:
        system = next((system for word, system in TYPES.items() if word in _key(kind or "")), None)
        if system is None or code is None:
            raise InputError(
                f"In {place}, a row has the type '{kind}'. Each needs CCS, ICD-10-CM or ICD-10-PCS, and a code."
            )
        entries.add(f"{system}:{_category(code, place) if system == CATEGORY else _code(code)}")
    return frozenset(entries)


def _category(cell: str, place: str) -> int:
    if not (number := cell.removesuffix(".0")).isdecimal():
        raise InputError(f"In {place}, '{cell[:40]}' is no number of a CCS category. The newer CCSR will not do.")
    return int(number)


def _code(cell: str) -> str:
    return re.sub(r"[.\s']", "", cell).upper()


def _key(name: str) -> str:
    return normalise_name(name).lstrip("$")


def _by_prefix(key: str, by_prefix: dict[str, Name] | dict[str, str]) -> str | None:
    return next((meaning for prefix, meaning in by_prefix.items() if key.startswith(prefix)), None)
