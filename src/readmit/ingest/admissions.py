"""The admissions and the patients, from cells to typed tables."""

import polars as pl

from readmit.codes import systems
from readmit.codes.charlson import ICD
from readmit.codes.dispositions import WORDS, read_dispositions
from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.records import ADMISSIONS, PATIENTS
from readmit.core.settings import AdmissionsSettings, Study
from readmit.core.values import normalise_name
from readmit.ingest.names import COLUMNS, spoken_for, standardise
from readmit.ingest.own_columns import drop_identifying, read_categories, read_own_columns
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import FILE
from readmit.ingest.parsing.number_columns import read_flags, read_numbers
from readmit.ingest.parsing.table import Table
from readmit.ingest.wide_codes import code_columns, events_in

URGENT = ("e", "emergency", "emergent", "urgent", "unplanned", "non-elective")
ELECTIVE = ("elective", "planned", "scheduled")
SEXES = {"f": "F", "female": "F", "woman": "F", "w": "F", "m": "M", "male": "M", "man": "M"}
LIFE_DATES = ("birth_date", "death_date", "followed_until")


def read_admissions(table: Table, study: Study) -> tuple[pl.DataFrame, list[Table]]:
    """The stays, and tables of the events in any columns of codes across their rows."""
    settings = table.settings if isinstance(table.settings, AdmissionsSettings) else AdmissionsSettings()
    _read_patient_ids(table, study)
    wide = code_columns(table, settings, spoken_for(table, study.features))
    if wide["diagnoses"] and "diagnosis" not in table:
        table.put(diagnosis=table.cells[wide["diagnoses"][0]])
    read_dates(table, ["admit", "discharge", *LIFE_DATES], needed=["admit"])
    _read_standard_columns(table, settings)
    wide_names = [name for names in wide.values() for name in names]
    read_own_columns(table, [*COLUMNS["admissions"], *wide_names], study)
    _check_deaths_are_known(table)
    table.set_aside_repeats()
    drop_identifying(table)
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Export it again.")
    events = [events_in(table, kind, names, settings) for kind, names in wide.items() if names]
    return table.typed(ADMISSIONS).drop(wide_names), events


def read_patients(table: Table, study: Study) -> pl.DataFrame:
    _read_patient_ids(table, study)
    read_dates(table, LIFE_DATES)
    if "sex" in table:
        table.put(sex=_sexes(table))
    read_own_columns(table, COLUMNS["patients"], study)
    table.set_aside_repeats()
    drop_identifying(table)
    return table.typed(PATIENTS)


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
    log.note("Birth dates over a year after the first admission, moved back a century", people.filter(too_late).height)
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


def _read_standard_columns(table: Table, settings: AdmissionsSettings) -> None:
    if "disposition" in table:
        written = table.cells["disposition"]
        table.put(disposition=read_dispositions(written, settings.dispositions, table.where("disposition")))
    if "emergency" in table:
        table.put(emergency=read_flags(table, "emergency", yes=URGENT, no=ELECTIVE))
    if "planned" in table:
        table.put(planned=read_flags(table, "planned", yes=ELECTIVE, no=URGENT))
    if "diagnosis" in table:
        _read_diagnoses(table)
    if "site" in table:
        table.put(site=read_categories(table, "site"))
    if "age" in table:
        table.put(age=_ages(table))
    if "sex" in table:
        table.put(sex=_sexes(table))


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
        if died := [cell for cell in values.distinct(cells) if WORDS.get(normalise_name(cell)) == "died"]:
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
    return read_categories(table, "sex").replace(SEXES)
