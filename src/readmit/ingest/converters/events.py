"""Coded events, from cells to a typed table. A row may name its encounter in place of its patient and its date."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from readmit.codes import procedures, systems, words
from readmit.codes.charlson import ICD
from readmit.codes.dispositions import disposition_meaning
from readmit.core import values
from readmit.core.records import EVENTS
from readmit.core.settings import EventsSettings
from readmit.ingest.converters.corrections import statuses_of
from readmit.ingest.converters.encounters import CODED_ON, KEY, Encounters
from readmit.ingest.converters.ids import ids_in, mismatch, read_patient_ids
from readmit.ingest.names import COLUMNS
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.table import Table

OF_DIAGNOSES = (*ICD, "diagnosis", "snomed", "omop")
BETWEEN_CODES = re.compile(r"\w[;|,\s'\"]+\w")
AS_PROCEDURE = "as_procedure"
"""The column in which a format gives `procedure`, where an event's own system and code would not."""
NO_ENCOUNTER = "no such encounter"
LEAST_MATCHED = 0.02
"""If a smaller share of a table's encounter ids are in the admissions, they are taken to be other ids."""


@dataclass
class EventReader:
    """It reads one batch after another, and gathers each stay's first-ranked diagnosis and any deaths at visits.

    `as_written` is for models of format 1, whose events had no synonyms and no lists of codes.
    """

    encounters: Encounters | None
    as_written: bool = False
    ranked: list[pl.DataFrame] = field(default_factory=list)
    deaths: list[pl.DataFrame] = field(default_factory=list)

    def read(self, table: Table) -> pl.DataFrame:
        """Type one batch."""
        read_who_and_when(table, self.encounters)
        settings = _settings_of_the_file(table)
        if table.has_standard("status"):
            table.leave_out(statuses_of(table) == "cancelled", "cancelled")
        if table.has_standard("disposition"):
            has_died = words.meanings_of(table.cells["disposition"], disposition_meaning([])).eq_missing("died")
            died = table.cells.filter(has_died)
            self.deaths.append(died.select("patient_id", death_date=pl.col("date").cast(pl.Date)))
        if settings.principal and "rank" in table:
            table.put(rank=_rank_by_mark(table.cells["rank"], settings.principal))
        self._read_codes(table, settings)
        if self.encounters and "rank" in table and "encounter_id" in table:
            self.ranked.append(_ranked_diagnoses(table, self.encounters))
        note_unused(table)
        _mark_procedures(table, all_are=settings.kind == "procedures")
        table.put(encounter_id=_encounters_of_procedures(table))
        return table.typed(EVENTS).select(*EVENTS)

    def empty_copy(self) -> Self:
        return replace(self, ranked=[], deaths=[])

    def add(self, other: Self) -> None:
        self.ranked += other.ranked
        self.deaths += other.deaths

    def with_principal_diagnoses(self, stays: pl.DataFrame) -> pl.DataFrame:
        """Give the first-ranked diagnosis to each stay that has none on its own row.

        One that was known only after the discharge goes into the `_late` columns.
        """
        assert self.encounters
        first = pl.concat(self.ranked).sort("rank", "code").unique(KEY, keep="first")
        by_stay = stays.select(self.encounters.key()).join(first, on=KEY, how="left", maintain_order="left")
        has_none = pl.col("diagnosis").is_null()
        in_time, late = has_none & ~by_stay["is_late"], has_none & by_stay["is_late"]
        return stays.with_columns(
            diagnosis=pl.when(in_time).then(by_stay["code"]).otherwise("diagnosis"),
            diagnosis_system=pl.when(in_time).then(by_stay["system"]).otherwise("diagnosis_system"),
            _late_code=pl.when(late).then(by_stay["code"]),
            _late_system=pl.when(late).then(by_stay["system"]),
            _late_known=pl.when(late).then(by_stay["known"]),
        )

    def _read_codes(self, table: Table, settings: EventsSettings) -> None:
        _read_systems(table, settings)
        if not self.as_written:
            in_use = set(values.distinct(table.cells["system"]))
            if in_use & {*ICD, *systems.EITHER_ICD}:
                _split_lists(table)
            if in_use & {*systems.EITHER_ICD}:
                _choose_icd_revisions(table)
        table.put(code=systems.read_codes(table.cells["code"], table.cells["system"], pl.Categorical))
        if not self.as_written:
            _rename_ed_visits(table)
        for column in ("system", "code"):
            table.set_aside_blank(column, f"no {column}")


def read_who_and_when(table: Table, encounters: Encounters | None) -> None:
    """Type the patient and the dates, which events and measurements have in common."""
    if encounters and "encounter_id" in table:
        _fill_from_encounters(table, encounters)
    for name in ("patient_id", "date"):
        remedy = f"Name it in {table.section}.columns.{name}, or give this table and admissions an encounter_id."
        table.require(name, remedy)
    read_patient_ids(table)
    read_dates(table, ["date", "known"], needed=["date"])


def note_unused(table: Table) -> None:
    if unused := [column for column in table.columns if column not in (*COLUMNS[table.section], AS_PROCEDURE)]:
        table.log.note(f"{table.name}, columns not used: {', '.join(unused)}")


def _settings_of_the_file(table: Table) -> EventsSettings:
    """Return the table's settings, unless they are training's for a file that, unlike this one, had no `system`."""
    brings_systems = table.saved is not None and "system" in table and table.saved.column("system") is None
    return table.settings if isinstance(table.settings, EventsSettings) and not brings_systems else EventsSettings()


def _rank_by_mark(cells: pl.Series, mark: str) -> pl.Series:
    """Return rank 1 for the cells that have the `mark` of the principal diagnosis, and a blank for the others."""
    wanted = words.spelling(mark)
    return values.per_value(cells, lambda cell: "1" if words.spelling(str(cell)) == wanted else None)


def _read_systems(table: Table, settings: EventsSettings) -> None:
    """Give each row its standard `system`: from the settings, from its own column, or from the schema."""
    if settings.system or "system" not in table:
        whole_file = settings.system or table.column("code").code_system or "icd"
        table.put(system=pl.repeat(whole_file, table.cells.height, eager=True))
    elif own := words.by_spelling(settings.systems):
        renamed = values.per_value(table.cells["system"], lambda name: own.get(words.spelling(str(name)), str(name)))
        table.put(system=renamed)
    system = systems.read_systems(table.cells["system"], pl.Categorical)
    table.count_unreadable(system.is_null(), "system", "no system", "Name each code's system, such as icd10.")
    table.put(system=system)
    if settings.kind == "procedures":
        table.put(system=_by_system_and_code(table.cells, procedures.system_of_procedure))


def _rename_ed_visits(table: Table) -> None:
    """Give the code ED to emergency visits that go by another name, such as ER."""
    if set(values.distinct(table.cells["code"])).isdisjoint(systems.ED_VISITS):
        return
    is_ed = (pl.col("system") == "visit") & pl.col("code").cast(pl.String).is_in(systems.ED_VISITS)
    table.cells = table.cells.with_columns(code=pl.when(is_ed).then(pl.lit("ED", pl.Categorical)).otherwise("code"))


def _mark_procedures(table: Table, all_are: bool) -> None:
    """Add the column `procedure`, which names each event that is one."""

    def name(system: str, code: str) -> str | None:
        return procedures.procedure_name(system, code) if all_are or procedures.is_procedure(system, code) else None

    in_use = values.distinct(table.cells["system"])
    names = pl.repeat(None, table.cells.height, dtype=pl.Categorical, eager=True)
    if possible := [system for system in in_use if all_are or procedures.may_hold_procedures(system)]:
        rows = table.cells["system"].is_in(possible).arg_true()
        names.scatter(rows, _by_system_and_code(table.cells["system", "code"][rows], name))
    if AS_PROCEDURE in table:
        names = table.cells[AS_PROCEDURE].cast(pl.Categorical).fill_null(names)
    table.put(procedure=names)


def _encounters_of_procedures(table: Table) -> pl.Series:
    """Return the encounter id of each procedure. The other events are too many to keep theirs."""
    is_procedure = table.cells["procedure"].is_not_null()
    if "encounter_id" not in table or not is_procedure.any():
        return pl.repeat(None, table.cells.height, dtype=pl.String, eager=True)
    return ids_in(table, "encounter_id").set(~is_procedure, None)


def _by_system_and_code(cells: pl.DataFrame, convert: Callable[[str, str], str | None]) -> pl.Series:
    """Convert each distinct pair of a system and a code once. A row without a system stays blank."""
    pairs = cells.select("system", "code")
    distinct = pairs.drop_nulls("system").unique()
    converted = [convert(system, values.clean(code or "") or "") for system, code in distinct.rows()]
    meanings = distinct.with_columns(meaning=pl.Series(converted, dtype=pl.Categorical))
    return pairs.join(meanings, on=["system", "code"], how="left", nulls_equal=True, maintain_order="left")["meaning"]


def _split_lists(table: Table) -> None:
    """Give each diagnosis in a cell of several a row of its own. Only the first keeps the row's rank."""
    could_be_lists = (cell for cell in values.distinct(table.cells["code"]) if BETWEEN_CODES.search(str(cell)))
    lists = {cell: codes for cell in could_be_lists if len(codes := systems.codes_in(cell)) > 1}
    if not lists:
        return
    cells = table.cells["code"].cast(pl.String)
    is_diagnosis = pl.col("system").cast(pl.String).is_in([*ICD, *systems.EITHER_ICD])
    split = pl.when(is_diagnosis).then(cells.replace_strict(lists, default=None, return_dtype=pl.List(pl.String)))
    rows = table.cells.with_columns(code=pl.coalesce(split, pl.concat_list(cells)), _cell=pl.int_range(pl.len()))
    rows = rows.explode("code")
    if "rank" in table:
        rows = rows.with_columns(rank=pl.when(pl.col("_cell").is_first_distinct()).then("rank"))
    table.cells = rows.drop("_cell")


def _choose_icd_revisions(table: Table) -> None:
    """Where the system is either ICD, choose by each code's shape and by the patient's other codes of that day."""
    cells = table.cells
    same_day = cells.select(pl.struct("patient_id", pl.col("date").dt.date()).rank("dense")).to_series()
    by_shape = systems.icd_systems(cells["code"], same_day, otherwise="diagnosis").fill_null("diagnosis")
    named = cells["system"].cast(pl.String)
    table.put(system=by_shape.zip_with(named.is_in(systems.EITHER_ICD).fill_null(False), named).cast(pl.Categorical))


def _fill_from_encounters(table: Table, encounters: Encounters) -> None:
    """Fill in each blank patient or date from the row's encounter. A row that still lacks one is left out."""
    table.set_aside_totals("encounter_id")
    read_dates(table, ["date"])
    patient = ids_in(table, "patient_id") if "patient_id" in table else None
    has_every_patient = patient is not None and not patient.has_nulls()
    if has_every_patient and "date" in table and not table.cells["date"].has_nulls():
        if "rank" in table:  # The ids still say whose principal diagnosis a row is, so their spelling is checked.
            keys = pl.DataFrame({"patient_id": patient, "encounter_id": ids_in(table, "encounter_id")})
            encounters.look_up(keys, table.name)
        return

    ids = ids_in(table, "encounter_id")
    table.put(encounter_id=ids)
    if patient is not None:
        table.put(patient_id=patient)
    found = encounters.look_up(table.cells, table.name)
    is_matched = found["patient_id"].is_not_null()
    if ids.count() >= 10 and is_matched.sum() < LEAST_MATCHED * ids.count() and not table.saved:
        example = encounters.rows["encounter_id"][0]
        raise mismatch("Encounter", encounters.name, example, table.name, ids.drop_nulls()[0])

    filled = found.select(
        patient_id=pl.coalesce(patient, "patient_id"),
        date=pl.coalesce(table.cells.get_column("date", default=None), CODED_ON.cast(pl.Datetime("us"))),
    )
    table.put(**filled.to_dict())
    is_incomplete = filled["patient_id"].is_null() | filled["date"].is_null()
    has_no_encounter = is_incomplete & ids.is_not_null() & ~is_matched
    is_in_an_open_stay = is_incomplete & is_matched
    table.leave_out(has_no_encounter, f"{NO_ENCOUNTER} in {encounters.name}")
    table.leave_out(is_in_an_open_stay.filter(~has_no_encounter), "undated, in a stay that has not ended")


def _ranked_diagnoses(table: Table, encounters: Encounters) -> pl.DataFrame:
    """Return each stay's first diagnosis in this batch. One that is dated or known after the discharge `is_late`."""
    table.put(encounter_id=ids_in(table, "encounter_id"))
    cells = encounters.in_stays(table.cells, table.name)
    rank = values.per_value(cells["rank"], _rank, pl.Float64)
    cells = cells.with_columns(pl.col("system", "code").cast(pl.String), rank=rank).drop_nulls("rank")
    cells = cells.filter(pl.col("system").is_in(OF_DIAGNOSES)).sort("rank", "code")
    known_on = pl.max_horizontal(name for name in ("date", "known") if name in table).dt.date()
    firsts = cells.unique(["patient_id", "encounter_id"], keep="first")
    return firsts.select(KEY, "rank", "system", "code", known=known_on, is_late=(known_on > CODED_ON).fill_null(False))


def _rank(cell: object) -> float | None:
    """Return the cell's number, or 1 for a yes that marks the principal diagnosis."""
    return next(iter(values.readings(cell).values()), 1.0 if values.flag(cell) else None)
