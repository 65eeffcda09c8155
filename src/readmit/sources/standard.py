"""The four tables, from cells under any source's names to `Records`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from readmit.errors import InputError
from readmit.records import ADMISSIONS, EVENTS, PATIENTS, Log, Records, key
from readmit.settings import AdmissionsSettings, EventsSettings, FeatureSettings, FileSettings, Study
from readmit.sources import codes, values
from readmit.sources.across import code_columns, events_across
from readmit.sources.dispositions import STILL_IN, WORDS, read_dispositions
from readmit.sources.files import FILE
from readmit.sources.names import COLUMNS, standardise
from readmit.sources.table import Table
from readmit.sources.weather import read_weather
from readmit.spill import gathered

URGENT = ("e", "emergency", "emergent", "urgent", "unplanned", "non-elective")
ELECTIVE = ("elective", "planned", "scheduled")
SEXES = {"f": "F", "female": "F", "woman": "F", "w": "F", "m": "M", "male": "M", "man": "M"}
LIFE_DATES = ("birth_date", "death_date", "followed_until")


@dataclass
class Tables:
    """What a source hands over."""

    admissions: Table
    patients: list[Table] = field(default_factory=list)
    events: list[Table] = field(default_factory=list)
    weather: list[Table] = field(default_factory=list)
    titles: Table | None = None

    def no_events(self) -> Table:
        """A table of events that says there are none, as against having no such table."""
        return Table("events", "events", EVENTS.to_frame(), FileSettings(), self.admissions.log)


def to_records(tables: Tables, study: Study, folder: Path | None = None) -> Records:
    """Events that are too many for memory go to files in `folder`."""
    log = tables.admissions.log
    admissions, across = _admissions(tables.admissions, study.reading)
    admitted = set(values.distinct(admissions["patient_id"]))

    # Dates of birth and death may stand on the admissions' rows, in the patients' tables, or in both.
    dates = [name for name in ("birth_date", "death_date") if name in admissions.columns]
    people = [admissions.select("patient_id", pl.col(dates).cast(pl.Date))] if dates else []
    for table in tables.patients:
        people.append(_patients(table, study.reading))
        _check_ids_match(admitted, set(values.distinct(table.cells["patient_id"])), table, tables.admissions)
        log.note(f"Admitted patients with no row in {table.name}", len(admitted.difference(people[-1]["patient_id"])))
    patients = _one_row_each(pl.concat([PATIENTS.to_frame(), *people], how="diagonal"), admissions, log)

    def batches() -> Iterator[pl.DataFrame]:
        yield from across
        for table in tables.events:
            ids = set()
            for batch in table.batches():
                yield _events(batch)
                ids.update(batch.cells["patient_id"].unique().to_list())
            _check_ids_match(admitted, ids, table, tables.admissions)

    events, spill = gathered(batches(), folder)
    return Records(
        admissions.drop(dates),
        patients,
        events,
        read_weather(tables.weather, study) if tables.weather else None,
        log,
        titles=_titles(tables.titles) if tables.titles else {},
        spill=spill,
        rows_set_aside=tables.admissions.rows - admissions.height,
        given=frozenset(
            name
            for table in (tables.admissions, *tables.patients)
            for name in table.columns
            if name in ADMISSIONS or name in PATIENTS
        ),
    )


def _standardise(table: Table, features: FeatureSettings | None = None) -> None:
    spoken_for = [*features.ignore, *features.categories, *features.numbers] if features else []
    standardise(table, getattr(table.settings, "columns", {}), spoken_for)
    table.set_aside_totals("patient_id")
    table.read_ids("patient_id")


def _admissions(table: Table, features: FeatureSettings) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The stays, and the events in any columns of codes across their rows."""
    settings = table.settings if isinstance(table.settings, AdmissionsSettings) else AdmissionsSettings()
    _standardise(table, features)
    spread = code_columns(table, settings, features)
    if spread["diagnoses"] and "diagnosis" not in table:
        table.put(diagnosis=table.cells[spread["diagnoses"][0]])
    table.read_dates(["admit", "discharge", *LIFE_DATES], needed=["admit"])
    if "disposition" in table:
        disposition = read_dispositions(table.cells["disposition"], settings.dispositions, table.where("disposition"))
        table.put(disposition=disposition)
        if STILL_IN in values.distinct(disposition):
            table.cells = table.cells.with_columns(
                pl.when(disposition.ne_missing(STILL_IN)).then(pl.col("disposition", "discharge"))
            )
    if "emergency" in table:
        table.put(emergency=table.flags("emergency", yes=URGENT, no=ELECTIVE))
    if "planned" in table:
        table.put(planned=table.flags("planned", yes=ELECTIVE, no=URGENT))
    if "diagnosis" in table:
        written = table.cells["diagnosis"]
        system_of = codes.icd_systems(written, otherwise="diagnosis")
        if "diagnosis_system" in table:
            named = codes.read_systems(table.cells["diagnosis_system"])
            system_of = named.zip_with(named.is_not_null() & system_of.is_not_null(), system_of)
        table.put(diagnosis=codes.read_codes(written, system_of), diagnosis_system=system_of)
    if "site" in table:
        table.put(site=values.per_value(table.cells["site"], values.lower))
    if "age" in table:
        table.put(age=_ages(table))
    if "sex" in table:
        table.put(sex=_sexes(table))
    across = [*spread["diagnoses"], *spread["procedures"]]
    table.read_own_columns([*COLUMNS["admissions"], *across], features)
    _check_deaths_are_known(table)
    table.set_aside_repeats()
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Export it again.")
    events = [_events(each) for each in events_across(table, spread, settings)]
    return table.typed(ADMISSIONS).drop(across), events


def _check_deaths_are_known(table: Table) -> None:
    """Without dispositions, those who died in hospital pass for discharges that never came back."""
    if "disposition" in table:
        return
    table.log.note(f"{table.name} has no column of dispositions, so it shows no transfers or deaths in hospital")
    for cells in table.cells.select(pl.col(pl.String).exclude(FILE, *ADMISSIONS)):
        if died := [cell for cell in values.distinct(cells) if WORDS.get(key(cell)) == "died"]:
            raise InputError(
                f"{table.where(cells.name)} holds '{died[0]}'. If it says how the stay ended, set "
                f'admissions.columns.disposition = "{cells.name}". If not, list it under features.ignore.'
            )


def _ages(table: Table) -> pl.Series:
    # Ages over 89 are often written as 90+ to hide who is meant.
    table.put(age=values.text(table.cells["age"]).str.replace(r"(?i)\s*(\+|y|yrs?|years?)$", ""))
    age = table.numbers("age")
    if age.count() < table.cells["age"].count() / 2:
        example = table.cells["age"].filter(age.is_null()).drop_nulls()[0]
        raise InputError(
            f"In {table.where('age')}, most values are not numbers, such as '{example}'. Give ages in years, "
            "or rename the column (to age_band, say) to use it as categories."
        )
    impossible = ~age.is_between(0, 125).fill_null(True)
    table.log.note(f"{table.where('age')}, ages outside 0 to 125 read as blank", int(impossible.sum()))
    return age.set(impossible, None)


def _sexes(table: Table) -> pl.Series:
    return values.per_value(table.cells["sex"], lambda cell: (word := values.lower(cell)) and SEXES.get(word, word))


def _patients(table: Table, features: FeatureSettings) -> pl.DataFrame:
    _standardise(table, features)
    table.read_dates(LIFE_DATES)
    if "sex" in table:
        table.put(sex=_sexes(table))
    table.read_own_columns(COLUMNS["patients"], features)
    table.set_aside_repeats()
    return table.typed(PATIENTS)


def _one_row_each(people: pl.DataFrame, admissions: pl.DataFrame, log: Log) -> pl.DataFrame:
    others = people.columns[1:]
    if people["patient_id"].is_duplicated().any():
        kinds = people.group_by("patient_id").agg(pl.col(others).drop_nulls().n_unique()).sort("patient_id")
        for column in others:
            if (torn := kinds.filter(pl.col(column) > 1)["patient_id"]).len():
                raise InputError(
                    f"{torn.len():,} patients, such as {torn[0]}, have more than one value of '{column}'. "
                    "Keep one for each patient; a column that changes over time belongs in admissions."
                )
        people = people.group_by("patient_id").agg(pl.col(others).drop_nulls().first())
    # Someone born in '25 and admitted in 2019 was born in 1925.
    first = admissions.group_by("patient_id").agg(_first=pl.col("admit").min().dt.date())
    born = pl.col("birth_date")
    people, late = people.join(first, on="patient_id"), born.dt.offset_by("-1y") > pl.col("_first")
    log.note("Birth dates over a year after the first admission, moved back a century", people.filter(late).height)
    people = people.with_columns(birth_date=pl.when(late).then(born.dt.offset_by("-100y")).otherwise(born))
    return people.select(*PATIENTS, *sorted(set(others) - set(PATIENTS), key=key)).sort("patient_id")


def _events(table: Table) -> pl.DataFrame:
    _standardise(table)
    table.read_dates(["date", "known"], needed=["date"])
    system = table.settings.system if isinstance(table.settings, EventsSettings) else None
    if system:
        table.put(system=pl.repeat(system, table.cells.height, eager=True))
    table.require("system", 'Add the column, or name the system of the whole file, as in events.system = "icd10".')
    systems = codes.read_systems(table.cells["system"], pl.Categorical)
    table.count_unreadable(systems.is_null(), "system", "no system", "Name each code's system, such as icd10.")
    table.put(system=systems, code=codes.read_codes(table.cells["code"], systems, pl.Categorical))
    for column in ("system", "code"):
        table.set_aside_blank(column, f"no {column}")
    if unused := [column for column in table.columns if column not in EVENTS]:
        table.log.note(f"{table.name}, columns not used: {', '.join(unused)}")
    return table.typed(EVENTS).select(*EVENTS)


def _titles(table: Table) -> dict[str, str]:
    standardise(table, getattr(table.settings, "columns", {}))
    systems = codes.read_systems(table.cells["system"])
    names = systems + ":" + codes.read_codes(table.cells["code"], systems)
    return dict(
        pl.DataFrame({"name": names, "title": values.text(table.cells["title"])}).drop_nulls().sort("title").rows()
    )


def _check_ids_match(admitted: set[str], theirs: set[str], table: Table, admissions: Table) -> None:
    """Ids spelt differently in two tables would leave patients without their history, and no sign of it."""
    ours, others = (
        {re.sub(r"\.0$|[\s,'-]", "", id.lower()).lstrip("0"): id for id in sorted(ids)}
        for ids in (admitted - theirs, theirs - admitted)
    )
    fewer = min(len(admitted), len(theirs))
    if alike := ours.keys() & others.keys():
        pair = ours[min(alike)], others[min(alike)]
    elif fewer >= 10 and len(admitted & theirs) <= (0.2 * fewer if table.section == "events" else 0):
        pair = min(admitted - theirs), min(theirs - admitted)
    else:
        return
    raise InputError(
        f"Patient ids do not match between {admissions.name} ('{pair[0]}') and {table.name} ('{pair[1]}'). "
        "Export both as text, with the same leading zeros and letter case."
    )
