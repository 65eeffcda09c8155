"""The four tables, from cells under any source's names to `Records`."""

from dataclasses import dataclass, field

import polars as pl

from readmit.errors import InputError
from readmit.records import ADMISSIONS, EVENTS, PATIENTS, Log, Records, key
from readmit.settings import AdmissionsSettings, EventsSettings, FeatureSettings, FileSettings, Study
from readmit.sources import codes, values
from readmit.sources.across import code_columns, events_across
from readmit.sources.dispositions import STILL_IN, read_dispositions
from readmit.sources.names import COLUMNS, standardise
from readmit.sources.table import Table
from readmit.sources.weather import read_weather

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


def to_records(tables: Tables, study: Study) -> Records:
    log = tables.admissions.log
    admissions, events = _admissions(tables.admissions, study.reading)
    admitted = admissions["patient_id"].unique()

    # Dates of birth and death may stand on the admissions' rows, in the patients' tables, or in both.
    dates = [name for name in ("birth_date", "death_date") if name in admissions.columns]
    people = [admissions.select("patient_id", pl.col(dates).cast(pl.Date))] if dates else []
    for table in tables.patients:
        people.append(_patients(table, study.reading))
        _check_ids_match(admitted, table, tables.admissions)
        absent = (~admitted.is_in(people[-1]["patient_id"].implode())).sum()
        log.note(f"Admitted patients with no row in {table.name}", int(absent))
    patients = _one_row_each(pl.concat([PATIENTS.to_frame(), *people], how="diagonal"), admissions, log)

    for table in tables.events:
        events.append(_events(table))
        _check_ids_match(admitted, table, tables.admissions)
    return Records(
        admissions.drop(dates),
        patients,
        pl.concat(events) if events else None,
        read_weather(tables.weather, study) if tables.weather else None,
        log,
        titles=_titles(tables.titles) if tables.titles else {},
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
        still_in = disposition.eq_missing(STILL_IN)
        table.put(disposition=disposition.set(still_in, None), discharge=table.cells["discharge"].set(still_in, None))
    if "emergency" in table:
        table.put(emergency=table.flags("emergency", yes=URGENT, no=ELECTIVE))
    if "planned" in table:
        table.put(planned=table.flags("planned", yes=ELECTIVE, no=URGENT))
    if "diagnosis" in table:
        written = table.cells["diagnosis"]
        system_of = codes.icd_systems(written).fill_null("diagnosis").set(values.text(written).is_null(), None)
        if "diagnosis_system" in table:
            named = codes.read_systems(table.cells["diagnosis_system"])
            system_of = named.zip_with(named.is_not_null() & system_of.is_not_null(), system_of)
        table.put(diagnosis=codes.read_codes(written, system_of), diagnosis_system=system_of)
    if "site" in table:
        table.put(site=values.text(table.cells["site"]).str.to_lowercase())
    if "age" in table:
        table.put(age=_ages(table))
    if "sex" in table:
        table.put(sex=_sexes(table))
    across = [*spread["diagnoses"], *spread["procedures"]]
    table.read_own_columns([*COLUMNS["admissions"], *across], features)
    table.set_aside_repeats()
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Export it again.")
    events = [_events(each) for each in events_across(table, spread, settings)]
    return table.typed(ADMISSIONS).drop(across), events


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
    return values.text(table.cells["sex"]).str.to_lowercase().replace(SEXES)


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
    systems = codes.read_systems(table.cells["system"])
    table.count_unreadable(systems.is_null(), "system", "no system", "Name each code's system, such as icd10.")
    table.put(system=systems, code=codes.read_codes(table.cells["code"], systems))
    table.set_aside(systems.is_null() | table.cells["code"].is_null(), "no code or no system")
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


def _check_ids_match(admitted: pl.Series, table: Table, admissions: Table) -> None:
    """Ids spelt differently in two tables would leave patients without their history, and no sign of it."""
    theirs = table.cells["patient_id"].unique()

    def unmatched(ids: pl.Series, others: pl.Series) -> pl.DataFrame:
        ids = ids.filter(~ids.is_in(others.implode())).sort()
        loose = (
            ids.str.to_lowercase().str.replace(r"\.0$", "").str.replace_all(r"[\s,'-]", "").str.strip_chars_start("0")
        )
        return pl.DataFrame({"id": ids, "loose": loose})

    ours = unmatched(admitted, theirs)
    alike = ours.join(unmatched(theirs, admitted), on="loose").sort("id")
    if alike.height:
        pair = alike["id"][0], alike["id_right"][0]
    elif ours.height == admitted.len() >= 10 and theirs.len() >= 10:
        pair = ours["id"][0], theirs.sort()[0]
    else:
        return
    raise InputError(
        f"Patient ids do not match between {admissions.name} ('{pair[0]}') and {table.name} ('{pair[1]}'). "
        "Export both as text, with the same leading zeros and letter case."
    )
