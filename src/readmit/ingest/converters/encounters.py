"""A table of every class of encounter: which rows are stays, and what other tables can look up by encounter.

A warehouse has tens of millions of visits, so they are spilled to files and read a part at a time. That is safe for a
visit whose id no other row has: nothing corrects it, so it never needs to be seen beside the others.
"""

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from readmit.codes import words
from readmit.codes.dispositions import disposition_meaning
from readmit.codes.encounters import read_classes
from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.core.settings import AdmissionsSettings, Study, one_or_more
from readmit.core.spill import SpilledParts
from readmit.ingest.converters.ids import bare_id, by_bare_id, check_alike
from readmit.ingest.parsing.parts import FILE, ROW
from readmit.ingest.parsing.table import Table

IS_STAY = pl.col("_is_stay")
CODED_ON = pl.col("_coded_on")
"""The time that an encounter's codes belong to. It is the end, or the start of a visit that has no end."""

KEY = "_key"
"""The column that names an encounter: its id, joined to the patient's if the ids alone are not unique."""


def mark_stays(table: Table, settings: AdmissionsSettings, study: Study) -> None:
    """Add the columns `IS_STAY` and `CODED_ON`. Without a class, every row is a stay."""
    is_stay = pl.lit(True)
    if table.has_standard("class"):
        classes = read_classes(table.cells["class"], settings.classes, table.where("class"))
        table.count_unreadable(classes.is_null(), "class", "no class", "Fill it in, or leave them out with `where`.")
        table.put(**{"class": classes})
        table.set_aside_blank("class", "no class")
        is_stay = pl.col("class").is_in(study.cohort.classes)
    table.cells = table.cells.with_columns(
        _is_stay=is_stay,
        _coded_on=pl.when(is_stay).then("discharge").otherwise(pl.max_horizontal("admit", "discharge")),
    )


def date_earlier_episodes(table: Table) -> None:
    """Give `CODED_ON` to all of a stay's rows, where only the last has the discharge, as in HES."""
    if table.cells.select(CODED_ON.has_nulls()).item():
        end_of_stay = CODED_ON.max().over("patient_id", "admit", IS_STAY)
        table.cells = table.cells.with_columns(CODED_ON.fill_null(end_of_stay))


def visit_events(table: Table) -> pl.DataFrame:
    """Return an event for each visit. In scoring, a class that training lacked gives none, except for the ED."""
    visits, saved = table.cells.filter(~IS_STAY), table.saved and table.saved.column("class")
    if table.saved:
        visits = visits.filter(pl.col("class").is_in(["emergency", *(saved.categories if saved else ())]))
    code = pl.col("class").replace("emergency", "ED")
    return visits.select(FILE, ROW, "patient_id", date="admit", system=pl.lit("visit"), code=code)


def deaths_at_visits(rows: pl.DataFrame, settings: AdmissionsSettings) -> pl.DataFrame:
    """Return the patients who died at a visit, with the day. A visit's other dispositions need not be understood."""
    meaning = disposition_meaning(one_or_more(settings.dispositions))
    visits = rows.select("patient_id", "admit", "discharge", "disposition", IS_STAY).filter(~IS_STAY)
    written = visits["disposition"].unique()
    for_death = written.filter(words.meanings_of(written, meaning).eq_missing("died"))
    died = visits.filter(pl.col("disposition").is_in(for_death.implode())) if for_death.len() else visits.clear()
    return died.select("patient_id", death_date=pl.coalesce("discharge", "admit").dt.date())


@dataclass(frozen=True)
class Encounters:
    """The patient and the day of each encounter, for tables that give only its id.

    Attributes:
        name: The name of the table of admissions.
        rows: The `patient_id`, `encounter_id`, `IS_STAY` and `CODED_ON` of the encounters that are in memory.
        spilled: The visits that are in files.
    """

    name: str
    rows: pl.DataFrame
    spilled: "VisitIndex"

    @classmethod
    def of(cls, table: Table, spilled: "VisitIndex") -> "Encounters | None":
        if "encounter_id" not in table:
            return None
        return cls(table.name, table.cells.select("patient_id", "encounter_id", IS_STAY, CODED_ON.dt.date()), spilled)

    def look_up(self, cells: pl.DataFrame, table_name: str) -> pl.DataFrame:
        """Return the `patient_id` and `CODED_ON` of each row's encounter, or blanks where it is not known.

        Raises `InputError` if the rows' table spells an id differently.
        """
        found = self._look_up_in_memory(cells, table_name).select("patient_id", CODED_ON)
        if not self.spilled.is_empty:
            visits = self.spilled.look_up(cells["encounter_id"])
            is_same_patient = visits["patient_id"] == cells["patient_id"] if self.numbered_by_patient else True
            found = found.select(pl.col(each.name).fill_null(pl.when(is_same_patient).then(each)) for each in visits)
        if found["patient_id"].has_nulls():
            unknown = cells.filter(found["patient_id"].is_null()).select(self.key()).to_series()
            examples = unknown.drop_nulls().unique().sort().head(1000)
            known = ChainMap(self._keys_by_bare_id, self._spilled_keys_like(examples))
            check_alike("Encounter", known, examples, self.name, table_name)
        return found

    def in_stays(self, cells: pl.DataFrame, table_name: str) -> pl.DataFrame:
        """Return the rows that belong to a stay, with its `KEY` and `CODED_ON`."""
        found = self._look_up_in_memory(cells, table_name)
        return cells.hstack(found.select(KEY, CODED_ON)).filter(found.select(IS_STAY).to_series())

    def key(self) -> pl.Expr:
        both = pl.concat_str("patient_id", "encounter_id", separator="\t")
        return (both if self.numbered_by_patient else pl.col("encounter_id")).alias(KEY)

    @cached_property
    def numbered_by_patient(self) -> bool:
        """Whether an id names an encounter only along with its patient's, as visits numbered 1, 2, 3 do."""
        pairs = self.rows.select("patient_id", "encounter_id").drop_nulls().unique()
        return pairs["encounter_id"].is_duplicated().any()

    def _look_up_in_memory(self, cells: pl.DataFrame, table_name: str) -> pl.DataFrame:
        if self.numbered_by_patient and "patient_id" not in cells.columns:
            raise InputError(
                f"In {self.name}, several patients have the same encounter id, "
                f"so {table_name} needs a patient id as well."
            )
        return cells.select(self.key()).join(self._by_key, on=KEY, how="left", maintain_order="left")

    @cached_property
    def _by_key(self) -> pl.DataFrame:
        """One row for each key. Where an encounter has several, such as interim bills, the last counts."""
        keyed = self.rows.with_columns(self.key()).drop_nulls(KEY).sort(KEY, IS_STAY, CODED_ON, nulls_last=True)
        is_the_last = pl.col(KEY).ne_missing(pl.col(KEY).shift(-1))
        return keyed.filter(is_the_last).rechunk()

    @cached_property
    def _keys_by_bare_id(self) -> dict[str, str]:
        return by_bare_id(self._by_key[KEY])

    def _spilled_keys_like(self, unknown: pl.Series) -> dict[str, str]:
        """Return the spilled keys with the bare id of an `unknown` one. They are read only if a hash shows one."""
        bare, known = bare_id(unknown), self._hashes_of_spilled_bare_ids
        hashes = bare.hash().to_numpy()
        is_known = known.searchsorted(hashes, "left") < known.searchsorted(hashes, "right")
        if not is_known.any():
            return {}
        return by_bare_id(pl.concat(keys.filter(bare_id(keys).is_in(bare.implode())) for keys in self._spilled_keys()))

    @cached_property
    def _hashes_of_spilled_bare_ids(self) -> Array:
        hashes = (bare_id(keys).hash().to_numpy() for keys in self._spilled_keys())
        return np.sort(np.concatenate([np.zeros(0, np.uint64), *hashes]))

    def _spilled_keys(self) -> Iterator[pl.Series]:
        return (part.select(self.key()).drop_nulls().collect().to_series() for part in self.spilled.parts)


class VisitStore:
    """The visits of a table of admissions, in files if they are many. The files last as long as this object."""

    def __init__(self, folder: Path | None) -> None:
        self._parts = SpilledParts(folder)
        self._hashes = list[Array]()
        self._repeated_hashes = pl.Series(dtype=pl.UInt64)

    def add(self, rows: pl.DataFrame) -> None:
        self._parts.add(rows)
        self._hashes.append(_hashes_of(rows))

    def take_into_memory(self, stays: list[pl.DataFrame]) -> list[pl.DataFrame]:
        """Take out all the visits if they are few, and otherwise those whose id has the hash of another row's."""
        if self._parts.is_in_memory:
            parts, self._parts = self._parts.parts(), SpilledParts(None)
            return [part.collect() for part in parts]
        hashes = np.concatenate([*self._hashes, *map(_hashes_of, stays)])
        self._hashes.clear()
        hashes.sort()
        is_like_the_last = hashes[1:] == hashes[:-1]
        self._repeated_hashes = pl.Series(np.unique(hashes[1:][is_like_the_last]))
        if self._repeated_hashes.is_empty():
            return []
        return [part.filter(self._is_repeated).collect() for part in self._parts.parts()]

    def spilled(self) -> list[pl.LazyFrame]:
        """Return the visits that were not taken into memory."""
        if self._repeated_hashes.is_empty():
            return list(self._parts.parts())
        return [part.filter(~self._is_repeated) for part in self._parts.parts()]

    @property
    def _is_repeated(self) -> pl.Expr:
        id = pl.col("encounter_id")
        return id.is_not_null() & id.hash().is_in(self._repeated_hashes.implode())


@dataclass(frozen=True)
class VisitIndex:
    """The patient and the day of each spilled visit, in 16 bytes, by the hash of its id.

    No other encounter has that hash. An id that is no encounter's has it by chance once in 10^11 times.
    """

    parts: list[pl.LazyFrame]

    def look_up(self, ids: pl.Series) -> pl.DataFrame:
        """Return the `patient_id` and `CODED_ON` for each id, or blanks."""
        known, hashes = self._by_hash["hash"].to_numpy(), ids.hash().to_numpy()
        order = hashes.argsort()  # In order, the searches stay in the processor's cache.
        places = np.empty(len(order), np.uint32)
        places[order] = known.searchsorted(hashes[order]).clip(max=len(known) - 1)
        is_found = pl.Series(known[places] == hashes) & ids.is_not_null()
        found = self._by_hash.drop("hash")[pl.Series(places).set(~is_found, None)]
        return found.cast({"patient_id": pl.String})

    @property
    def is_empty(self) -> bool:
        return not self.parts or self._by_hash.is_empty()

    @cached_property
    def _by_hash(self) -> pl.DataFrame:
        """The visits in the order of their hashes. Sorting a column at a time takes half the memory."""

        def column(values: pl.Expr) -> pl.Series:
            parts = (part.drop_nulls("encounter_id").select(values).collect() for part in self.parts)
            return pl.concat(parts, rechunk=True).to_series()

        hashes = column(pl.col("encounter_id").hash()).to_numpy(writable=True)
        order = hashes.argsort().astype(np.uint32)
        hashes.sort()
        patient = pl.col("patient_id").cast(pl.Categorical(pl.Categories.random()))
        others = [column(each).gather(order) for each in (patient, pl.col("_coded_on").dt.date())]
        return pl.DataFrame([pl.Series("hash", hashes), *others])


def _hashes_of(rows: pl.DataFrame) -> Array:
    ids = rows.get_column("encounter_id", default=pl.Series(dtype=pl.String))
    return ids.drop_nulls().hash().to_numpy()
