"""The admissions and the patients, from cells to typed tables."""

from typing import NamedTuple

import polars as pl

from readmit.codes import systems
from readmit.codes.charlson import ICD
from readmit.codes.dispositions import DEATH, NO_STAY, goes_to_a_unit, read_dispositions
from readmit.codes.encounters import read_types, type_meaning
from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.records import ADMISSIONS, PATIENTS
from readmit.core.settings import AdmissionsSettings, FileSettings, Study, one_or_more
from readmit.core.values import normalise_name
from readmit.ingest.contacts import contacts_in
from readmit.ingest.encounters import IS_STAY, Encounters, deaths_at_visits, keep_stays, mark_stays, visit_events
from readmit.ingest.ids import check_files_agree
from readmit.ingest.names import COLUMNS, spoken_for, standardise
from readmit.ingest.own_columns import drop_identifying, read_categories, read_own_columns
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import FILE
from readmit.ingest.parsing.number_columns import read_numbers
from readmit.ingest.parsing.table import Table
from readmit.ingest.wide_codes import Kind, code_columns, events_in, principal_diagnoses, procedures_on_rows

SEXES = {"f": "F", "female": "F", "woman": "F", "w": "F", "m": "M", "male": "M", "man": "M"}
LIFE_DATES = ("birth_date", "death_date", "followed_until")


class Admissions(NamedTuple):
    """All that the table of admissions holds.

    Attributes:
        events: Its visits, and any codes across its rows.
        people: Any dates of birth and death on its rows.
        rows_set_aside: Of all its rows but the visits.
    """

    stays: pl.DataFrame
    events: list[Table]
    people: pl.DataFrame
    deaths_at_visits: pl.DataFrame | None
    encounters: Encounters | None
    rows_set_aside: int


def read_admissions(table: Table, study: Study) -> Admissions:
    """First what every encounter gives, whatever its class, and then the stays."""
    settings = table.settings if isinstance(table.settings, AdmissionsSettings) else AdmissionsSettings()
    _read_patient_ids(table, study)
    if "encounter_id" in table:
        table.put(encounter_id=table.ids("encounter_id"))
    of_codes = code_columns(table, settings, spoken_for(table, study.features))
    read_dates(table, ["admit", "discharge", *LIFE_DATES], needed=["admit"])
    table.contacts = contacts_in(table, study)
    mark_stays(table, settings, study)

    encounters = Encounters.of(table)
    people = table.cells.select("patient_id", pl.col("^(birth|death)_date$").cast(pl.Date))
    events, deaths = list(events_in(table, of_codes, settings)), None
    if study.cohort.planned_returns_compete and of_codes["procedures"]:
        table.put(_procedures=procedures_on_rows(table, of_codes["procedures"], settings))
    if visits := table.has_standard("class") and table.cells.filter(~IS_STAY).height:
        events.append(Table("events", table.name, visit_events(table), FileSettings(), table.log))
        deaths = deaths_at_visits(table, settings) if "disposition" in table else None

    people = people.unique() if people.width > 1 or visits else people.clear()
    keep_stays(table)
    stays = _read_stays(table, settings, study, of_codes)
    return Admissions(stays, events, people, deaths, encounters, table.rows - visits - stays.height)


def _read_stays(
    table: Table, settings: AdmissionsSettings, study: Study, of_codes: dict[Kind, list[str]]
) -> pl.DataFrame:
    if (principal := principal_diagnoses(table, of_codes["diagnoses"])) is not None:
        table.put(diagnosis=principal)
    _read_standard_columns(table, settings)
    done_with = [name for names in of_codes.values() for name in names if name != "diagnosis"]
    done_with += [name for name in ("class", "birth_date", "death_date") if table.has_standard(name)]
    read_own_columns(table, [*ADMISSIONS, *done_with], study)
    _check_deaths_are_known(table)
    table.set_aside_repeats()
    drop_identifying(table)
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Export it again.")
    return table.typed(ADMISSIONS).drop(done_with)


def read_patients(table: Table, study: Study) -> pl.DataFrame:
    """An age is in `_age`, until it goes to the patient's stays."""
    _read_patient_ids(table, study)
    read_dates(table, LIFE_DATES)
    table.contacts = contacts_in(table, study)
    if "sex" in table:
        table.put(sex=_sexes(table))
    if has_age := table.has_standard("age"):
        table.put(age=_ages(table))
    read_own_columns(table, [name for name in COLUMNS["patients"] if name != "age" or has_age], study)
    table.set_aside_repeats()
    drop_identifying(table)
    return table.typed(PATIENTS).rename({"age": "_age"} if has_age else {})


def with_ages(stays: pl.DataFrame, patients: pl.DataFrame) -> pl.DataFrame:
    theirs = stays.select("patient_id").join(patients, on="patient_id", how="left", maintain_order="left")
    return stays.with_columns(pl.col("age").fill_null(theirs["_age"]))


def with_deaths(patients: pl.DataFrame, deaths: pl.DataFrame) -> pl.DataFrame:
    theirs = patients.select("patient_id").join(deaths, on="patient_id", how="left", maintain_order="left")
    return patients.with_columns(pl.min_horizontal("death_date", theirs["death_date"]))


def one_row_each(people: pl.DataFrame, admissions: pl.DataFrame, log: Log) -> pl.DataFrame:
    """The admitted patients, from rows that may each hold part of what is known of one."""
    others = people.columns[1:]
    if people["patient_id"].is_duplicated().any():
        _check_rows_agree(people)
        people = people.group_by("patient_id").agg(pl.col(others).drop_nulls().first())
    # Someone born in '25 and admitted in 2019 was born in 1925.
    first_stays = admissions.group_by("patient_id").agg(_first_admission=pl.col("admit").min().dt.date())
    people, born = people.join(first_stays, on="patient_id"), pl.col("birth_date")
    too_late = born.dt.offset_by("-1y") > pl.col("_first_admission")
    if moved := people.filter(too_late).height:
        log.note("Birth dates over a year after the first admission, moved back a century", moved)
        people = people.with_columns(birth_date=pl.when(too_late).then(born.dt.offset_by("-100y")).otherwise(born))
    return people.select(*PATIENTS, *sorted(set(others) - set(PATIENTS), key=normalise_name)).sort("patient_id")


def _check_rows_agree(people: pl.DataFrame) -> None:
    distinct = people.group_by("patient_id").agg(pl.all().drop_nulls().n_unique()).sort("patient_id")
    for column in people.columns[1:]:
        if (disagreeing := distinct.filter(pl.col(column) > 1)["patient_id"]).len():
            raise InputError(
                f"{disagreeing.len():,} patients, such as {disagreeing[0]}, have more than one value of '{column}'. "
                "Keep one for each patient; a column that changes over time belongs in admissions."
            )


def _read_patient_ids(table: Table, study: Study) -> None:
    standardise(table, getattr(table.settings, "columns", {}), spoken_for(table, study.features))
    table.read_patient_ids()
    check_files_agree(table)


def _read_standard_columns(table: Table, settings: AdmissionsSettings) -> None:
    if "disposition" in table:
        written, lists = table.cells["disposition"], one_or_more(settings.dispositions)
        went = read_dispositions(written, lists, table.where("disposition"))
        table.put(disposition=went, _to_unit=goes_to_a_unit(written, lists))
        table.set_aside(table.cells["disposition"] == NO_STAY, "a stillbirth or a dead donor")
    _read_urgency(table, settings)
    if "diagnosis" in table:
        _read_diagnoses(table)
    if "site" in table:
        table.put(site=read_categories(table, "site"))
    if "age" in table:
        table.put(age=_ages(table))
    if "sex" in table:
        table.put(sex=_sexes(table))


def _read_urgency(table: Table, settings: AdmissionsSettings) -> None:
    """`emergency` and `planned` each hold yes and no, or the type of admission. A type gives both."""

    def types_in(name: str, yes: str) -> pl.Series:
        flags = {word: yes if is_yes else "no" for word, is_yes in values.FLAGS.items()}
        table.decide(name, type="flag")
        return read_types(table.cells[name], type_meaning(flags | settings.types), table.where(name))

    if "planned" in table:
        table.put(planned=types_in("planned", yes="elective") == "elective")
    if "emergency" in table:
        types = types_in("emergency", yes="emergency")
        gives_planned = table.saved_column("planned") if table.saved else (types == "elective").any()
        if gives_planned and "planned" not in table and not (types == "no").any():
            table.decide("planned", type="flag")
            table.put(planned=types == "elective")
        table.put(emergency=types == "emergency")


def _read_diagnoses(table: Table) -> None:
    """Each code's system is the one that its row names, or else by its shape, with training's to settle any doubt."""
    written, saved = table.cells["diagnosis"], table.saved_column("diagnosis")
    in_training = saved.code_system if saved else None
    system = systems.icd_systems(written, otherwise="diagnosis", usual=in_training)
    if in_training and in_training not in ICD:
        system = system.set(system.is_not_null(), in_training)
    if "diagnosis_system" in table:
        named = systems.read_systems(table.cells["diagnosis_system"])
        system = named.zip_with(named.is_not_null() & system.is_not_null(), system)
    in_use = values.distinct(system)
    table.decide("diagnosis", code_system=in_training if table.saved or len(in_use) != 1 else in_use[0])
    table.put(diagnosis=systems.read_codes(written, system), diagnosis_system=system)


def _check_deaths_are_known(table: Table) -> None:
    """Without dispositions, those who died in hospital pass for discharges that never came back."""
    if "disposition" in table:
        return
    table.log.note(f"{table.name} has no column of dispositions, so it shows no transfers or deaths in hospital")
    for cells in table.cells.select(pl.col(pl.String).exclude(FILE, *ADMISSIONS)):
        if died := cells.filter(cells.str.contains(rf"(?i)^\s*{DEATH}\s*$")).head(1).to_list():
            raise InputError(
                f"{table.where(cells.name)} holds '{died[0]}', and there is no column of dispositions.",
                f'If it says how the stay ended, set admissions.columns.disposition = "{cells.name}". '
                "If not, list it under features.ignore.",
            )


def _ages(table: Table) -> pl.Series:
    if table.cells["age"].dtype == pl.String:  # Ages over 89 are often written as 90+ to hide who is meant.
        table.put(age=values.text(table.cells["age"]).str.replace(r"(?i)\s*(\+|y|yrs?|years?)$", ""))
    age = read_numbers(table, "age")
    if age.count() < values.text(table.cells["age"]).count() / 2:
        example = table.cells["age"].filter(age.is_null()).drop_nulls()[0]
        raise InputError(
            f"In {table.where('age')}, most values are not numbers, such as '{example}'. Give ages in years, "
            "or rename the column (to age_band, say) to use it as categories."
        )
    impossible = ~age.is_between(0, 125).fill_null(True)
    table.log.note(f"{table.where('age')}, ages outside 0 to 125 read as blank", int(impossible.sum()))
    return age.set(impossible, None)


def _sexes(table: Table) -> pl.Series:
    return values.per_value(read_categories(table, "sex"), lambda sex: SEXES.get(sex, sex))
