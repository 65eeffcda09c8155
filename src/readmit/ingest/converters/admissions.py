"""The table of admissions, from cells to typed stays. It may hold visits too, and codes across its rows."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from readmit.codes import systems, words
from readmit.codes.dispositions import NO_STAY, goes_to_a_unit, read_dispositions
from readmit.codes.encounters import read_types, type_meaning
from readmit.core import values
from readmit.core.errors import InputError, listed
from readmit.core.records import ADMISSIONS
from readmit.core.schema import Column
from readmit.core.settings import AdmissionsSettings, FileSettings, Study, one_or_more
from readmit.ingest.contacts import contacts_in
from readmit.ingest.converters.corrections import apply_corrections, statuses_of
from readmit.ingest.converters.encounters import (
    CODED_ON,
    IS_STAY,
    Encounters,
    VisitIndex,
    VisitStore,
    date_earlier_episodes,
    deaths_at_visits,
    mark_stays,
    visit_events,
)
from readmit.ingest.converters.ids import check_files_agree, ids_in, read_patient_ids
from readmit.ingest.converters.own_columns import drop_identifying, keep_as_written, read_categories, read_own_columns
from readmit.ingest.converters.patients import LIFE_DATES, join_dates_of_death, read_ages, read_sexes
from readmit.ingest.converters.wide_codes import (
    CodeColumns,
    events_in,
    find_code_columns,
    has_lists,
    principal_diagnoses,
    procedures_on_rows,
)
from readmit.ingest.names import reserved_names
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.number_columns import without_plus
from readmit.ingest.parsing.parts import FILE, ROW, check_size
from readmit.ingest.parsing.table import Table
from readmit.ingest.schema import describe_columns

POSITION = "_position"
"""A row's number in the whole table, by which a stay gets its own columns back."""
NOT_OF_A_STAY = ("class", "birth_date", "death_date", "status", "version")


class Admissions(NamedTuple):
    """All that the table of admissions holds.

    Attributes:
        events: Its visits, and any codes across its rows, as tables of events.
        people: Its patients, with any dates of birth and death that its rows give.
        encounters: What other tables can look up by `encounter_id`, if it has that column.
        rows_set_aside: The number of its rows that are neither a visit nor one of the `stays`.
    """

    stays: pl.DataFrame
    events: Iterator[Table]
    people: pl.DataFrame
    deaths_at_visits: pl.DataFrame | None
    encounters: Encounters | None
    rows_set_aside: int


@dataclass
class _Summary:
    """What all the encounters show together, whether they are in memory or in files.

    Attributes:
        people: Each patient's id, with any dates of birth and death.
        deaths: The patients who died at a visit, with the day.
        columns_with_lists: The columns of codes in which some cell has several.
    """

    visits: int = 0
    classes: set[str] = field(default_factory=set)
    people: list[pl.DataFrame] = field(default_factory=list)
    deaths: list[pl.DataFrame] = field(default_factory=list)
    columns_with_lists: set[str] = field(default_factory=set)


def read_admissions(table: Table, study: Study, visits: VisitStore) -> Admissions:
    """Read first what every encounter gives, whatever its class, and then the stays.

    If the visits are many they go to `visits`, which must be kept for as long as the result is used.
    """
    settings = table.settings if isinstance(table.settings, AdmissionsSettings) else AdmissionsSettings()
    code_columns = find_code_columns(table, settings, reserved_names(study.features, table.saved))
    table.record_columns(Column(name, name, kind) for kind, names in code_columns.items() for name in names)
    own_columns = _read_encounters(table, settings, study, visits)
    for name in ("death_date", "disposition"):
        if name in table and name not in table.read_as:
            table.record_columns([_derived(table, name)])
    check_files_agree([table.cells.lazy(), *visits.spilled()], table)
    spilled = apply_corrections(table, settings, visits.spilled())
    date_earlier_episodes(table)

    parts = [table.cells.lazy(), *spilled]
    with_codes = [*code_columns["diagnoses"], *code_columns["procedures"], "diagnosis"]
    with_codes = [name for name in dict.fromkeys(with_codes) if name in table]
    summary = _summarise(table, parts, with_codes, settings)
    if table.has_standard("class"):
        _record_classes(table, sorted(summary.classes), study)
    table.log.note(f"{table.name}, encounters read as visits and not as stays", summary.visits)
    people = pl.concat(summary.people).unique()
    if people.width == 1 and not summary.visits:  # The ids alone would add nothing to those of the stays.
        people = people.clear()
    deaths = pl.concat(summary.deaths).group_by("patient_id").min() if summary.deaths else None
    encounters = Encounters.of(table, VisitIndex(spilled))
    events = _events(copy(table), parts, code_columns, with_codes, settings, summary.columns_with_lists)

    if study.cohort.planned_returns_compete and code_columns["procedures"]:
        table.put(_procedures=procedures_on_rows(table, code_columns["procedures"], settings))
    stays = table.cells.filter(IS_STAY).join(own_columns, on=POSITION, how="left", maintain_order="left")
    table.cells = stays.drop(POSITION, "_is_stay", "_coded_on")
    stays = _read_stays(table, settings, study, code_columns)
    return Admissions(stays, events, people, deaths, encounters, table.rows - summary.visits - stays.height)


def _read_encounters(table: Table, settings: AdmissionsSettings, study: Study, visits: VisitStore) -> pl.DataFrame:
    """Type every batch, and leave in the table the stays and those visits that must be in memory.

    The user's own columns are taken out of the table, and those of the stays are returned.
    """
    stays, own_columns, contacts, position = [], [], [], 0
    for batch in table.batches():
        own = [name for name in batch.columns if name not in batch.read_as]
        with batch.naming_files_in_errors():
            _read_ids_and_dates(batch)
            if (shown := contacts_in(batch, study)) is not None:
                contacts.append(shown)
            mark_stays(batch, settings, study)
            if batch.has_standard("status"):
                batch.put(status=statuses_of(batch))
        cells = batch.cells.with_row_index(POSITION, position)
        stay_rows = cells.filter(IS_STAY)
        visit_count = cells.height - stay_rows.height
        if visit_count > values.SHORT_COLUMN:
            stay_rows = _copied(stay_rows)
        stays.append(stay_rows.drop(own))
        own_columns.append(stay_rows.select(POSITION, *own))
        if visit_count:
            visits.add(cells.drop(own).filter(~IS_STAY))
        check_size([*stays, *own_columns])
        position += cells.height
    in_memory = visits.take_into_memory(stays)
    table.cells = pl.concat([*stays, *in_memory], how="diagonal_relaxed")
    if in_memory:
        table.cells = table.cells.sort(POSITION)
    table.contacts = pl.concat(contacts, how="diagonal") if contacts else None
    return pl.concat(own_columns, how="diagonal_relaxed")


def _read_ids_and_dates(table: Table) -> None:
    read_patient_ids(table)
    if "encounter_id" in table:
        table.put(encounter_id=ids_in(table, "encounter_id"))
    read_dates(table, ["admit", "discharge", *LIFE_DATES], needed=["admit"])
    join_dates_of_death(table)
    _read_deaths_in_hospital(table)


def _copied(rows: pl.DataFrame) -> pl.DataFrame:
    """Return a copy of filtered rows, whose text would otherwise keep its whole batch in memory."""
    return rows.with_columns(
        pl.Series(each.name, each.to_arrow(compat_level=pl.CompatLevel.oldest()))
        for each in rows.select(pl.col(pl.String))
    )


def _summarise(
    table: Table, parts: list[pl.LazyFrame], with_codes: list[str], settings: AdmissionsSettings
) -> _Summary:
    """Go once through the `parts`, which together hold every encounter that stands."""
    life_dates = [name for name in ("birth_date", "death_date") if name in table]
    labels = [name for name in ("class", "disposition") if name in table]
    needed = dict.fromkeys(["patient_id", "admit", "discharge", *life_dates, *labels, *with_codes])
    summary = _Summary()
    for part in parts:
        rows = part.select(IS_STAY, *needed).collect()
        visit_count = rows.select((~IS_STAY).sum()).item()
        summary.visits += visit_count
        summary.people.append(rows.select("patient_id", pl.col(life_dates).cast(pl.Date)).unique())
        summary.columns_with_lists.update(name for name in with_codes if has_lists(rows[name]))
        if table.has_standard("class"):
            summary.classes.update(values.distinct(rows["class"]))
        if visit_count and "disposition" in table:
            summary.deaths.append(deaths_at_visits(rows, settings))
    return summary


def _record_classes(table: Table, classes: list[str], study: Study) -> None:
    if classes and set(classes).isdisjoint(study.cohort.classes):
        raise InputError(f"{table.name} has no stay, only encounters of the classes {listed(classes)}.")
    table.record_columns([replace(table.column("class"), type="category", categories=tuple(classes))])


def _events(
    table: Table,
    parts: list[pl.LazyFrame],
    code_columns: CodeColumns,
    with_codes: list[str],
    settings: AdmissionsSettings,
    columns_with_lists: set[str],
) -> Iterator[Table]:
    """Yield the codes and the visits of each part as tables of events, reading a part only when it is asked for."""
    needed = dict.fromkeys([*with_codes, "class"] if "class" in table else with_codes)
    for part in parts:
        table.cells = part.select(FILE, ROW, "patient_id", "admit", IS_STAY, CODED_ON, *needed).collect()
        yield from events_in(table, code_columns, settings, columns_with_lists)
        if not table.cells.select(IS_STAY.all()).item():
            yield Table("events", table.name, visit_events(table), FileSettings(), table.log)


def _read_stays(table: Table, settings: AdmissionsSettings, study: Study, code_columns: CodeColumns) -> pl.DataFrame:
    """Type the stays, which are by now the only rows in the table."""
    if (principal := principal_diagnoses(table, code_columns["diagnoses"], settings)) is not None:
        table.put(diagnosis=principal)
        table.record_columns([table.read_as.get("diagnosis") or _derived(table, "diagnosis")])
    keep_as_written(table, study)
    _read_dispositions(table, settings)
    _read_urgency(table, settings)
    if table.cells.is_empty():
        cause = "admissions.where leaves none of its rows. Correct it" if settings.where else "Export it again"
        raise InputError(f"{table.name} has no rows under its header. {cause}.")
    if "age" in table:
        table.put(age=without_plus(table.cells["age"]))
    used_up = [name for names in code_columns.values() for name in names if name != "diagnosis"]
    used_up += [name for name in NOT_OF_A_STAY if table.has_standard(name)]
    standard = [*ADMISSIONS, *used_up]

    table.record_columns(describe_columns(table, study, standard))
    _read_standard_features(table)
    read_own_columns(table, standard, study)
    table.set_aside_repeats()
    drop_identifying(table)
    return table.typed(ADMISSIONS).drop(used_up)


def _derived(table: Table, name: str) -> Column:
    """Describe a standard column that the table lacks, but that its other columns give."""
    return (table.saved and table.saved.column(name)) or Column(name, name)


def _read_deaths_in_hospital(table: Table) -> None:
    """Move a flag of death into the disposition, which is often blank for the dead."""
    if table.has_standard("died"):
        has_died = values.per_value(table.cells["died"], values.flag, pl.Boolean).fill_null(False)
        disposition = values.text(table.cells["disposition"]) if "disposition" in table else None
        table.cells = table.cells.drop("died")
        table.put(disposition=pl.select(pl.when(has_died).then(pl.lit("died")).otherwise(disposition)).to_series())


def _read_dispositions(table: Table, settings: AdmissionsSettings) -> None:
    if "disposition" not in table:
        table.log.note(f"{table.name} has no column of dispositions, so it shows no transfers or deaths in hospital")
        return
    written, lists = table.cells["disposition"], one_or_more(settings.dispositions)
    dispositions = read_dispositions(written, lists, table.where("disposition"))
    table.put(disposition=dispositions, _to_unit=goes_to_a_unit(written, lists))
    table.set_aside(table.cells["disposition"] == NO_STAY, "a stillbirth or a dead donor")


def _read_urgency(table: Table, settings: AdmissionsSettings) -> None:
    """Type `emergency` and `planned`. Each holds yes and no, or the type of admission, which gives both."""

    def types_in(name: str, yes: str) -> pl.Series:
        flags = {word: yes if is_yes else "no" for word, is_yes in values.FLAGS.items()}
        meaning = type_meaning(words.by_spelling(flags) | words.by_spelling(settings.types))
        return read_types(table.cells[name], meaning, table.where(name))

    if "planned" in table:
        table.put(planned=types_in("planned", yes="elective") == "elective")
    if "emergency" in table:
        types = types_in("emergency", yes="emergency")
        gives_planned = table.saved.column("planned") if table.saved else (types == "elective").any()
        is_a_flag = (types == "no").any()  # A stay that is no emergency need not be planned.
        if gives_planned and "planned" not in table and not is_a_flag:
            table.put(planned=types == "elective")
        table.put(emergency=types == "emergency")
    table.record_columns(replace(table.column(name), type="flag") for name in ("emergency", "planned") if name in table)


def _read_standard_features(table: Table) -> None:
    """Type the diagnosis, the site, the age and the sex, as far as the table has them."""
    if "diagnosis" in table:
        usual = table.column("diagnosis").code_system if table.saved else None
        system = systems.diagnosis_systems(table.cells, usual)
        table.put(diagnosis=systems.read_codes(table.cells["diagnosis"], system), diagnosis_system=system)
    if "site" in table:
        table.put(site=read_categories(table, "site"))
    if "age" in table:
        table.put(age=read_ages(table))
    if "sex" in table:
        table.put(sex=read_sexes(table))
