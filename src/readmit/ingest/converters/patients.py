"""The patients, from cells to a typed table with one row for each."""

import polars as pl

from readmit.codes import words
from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.records import AS_WRITTEN, PATIENTS
from readmit.core.settings import Study
from readmit.core.values import normalise_name
from readmit.ingest.contacts import contacts_in
from readmit.ingest.converters.ids import check_files_agree, read_patient_ids
from readmit.ingest.converters.own_columns import drop_identifying, keep_as_written, read_categories, read_own_columns
from readmit.ingest.names import COLUMNS
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.number_columns import read_numbers, without_plus
from readmit.ingest.parsing.table import Table
from readmit.ingest.schema import describe_columns

FEW_AGES = 5
SEXES = {"f": "F", "female": "F", "woman": "F", "w": "F", "m": "M", "male": "M", "man": "M"}
LIFE_DATES = ("birth_date", "death_date", "second_death_date", "followed_until")
MOST_DISAGREEING = 0.05
"""If a larger share of the patients have two values of a column, that is no slip: the column changes over time."""


def read_patients(table: Table, study: Study) -> pl.DataFrame:
    """Type one table of patients. Any age is returned as `_age`, until `with_ages` moves it to the stays."""
    read_patient_ids(table)
    check_files_agree([table.cells.lazy()], table)
    read_dates(table, LIFE_DATES)
    join_dates_of_death(table)
    table.contacts = contacts_in(table, study)
    if has_age := table.has_standard("age"):
        table.put(age=without_plus(table.cells["age"]))
    keep_as_written(table, study)
    standard = [*(name for name in COLUMNS["patients"] if name != "age" or has_age), AS_WRITTEN["sex"]]

    table.record_columns(describe_columns(table, study, standard))
    if "sex" in table:
        table.put(sex=read_sexes(table))
    if has_age:
        table.put(age=read_ages(table))
    read_own_columns(table, standard, study)
    table.set_aside_repeats()
    drop_identifying(table)
    return table.typed(PATIENTS).rename({"age": "_age"} if has_age else {})


def join_dates_of_death(table: Table) -> None:
    """Fill in the hospital's own dates of death from a second column, such as a registry's."""
    if "second_death_date" in table:
        dates = [name for name in ("death_date", "second_death_date") if name in table]
        table.cells = table.cells.with_columns(death_date=pl.coalesce(dates)).drop("second_death_date")


def read_ages(table: Table) -> pl.Series:
    """Return the ages in years. A few impossible ones become blanks, and mostly unusable ones stop the command."""
    age = read_numbers(table, "age")
    if age.count() < values.text(table.cells["age"]).count() / 2:
        example = table.cells["age"].filter(age.is_null()).drop_nulls()[0]
        raise InputError(
            f"In {table.where('age')}, most values are not numbers, such as '{example}'. Give ages in years, "
            "or rename the column (to age_band, say) to use it as categories."
        )
    impossible = ~age.is_between(0, 125).fill_null(True)
    if impossible.sum() > max(age.count() / 2, FEW_AGES):
        raise InputError(
            f"In {table.where('age')}, most values cannot be ages in years, such as {age.filter(impossible)[0]:g}. "
            "Convert them to years, or give the dates of birth in their place."
        )
    table.log.note(f"{table.where('age')}, ages outside 0 to 125 read as blank", int(impossible.sum()))
    return age.set(impossible, None)


def read_sexes(table: Table) -> pl.Series:
    own = words.by_spelling(getattr(table.settings, "sexes", {}))
    return values.per_value(
        read_categories(table, "sex"), lambda sex: own.get(words.spelling(sex), SEXES.get(sex, sex))
    )


def with_ages(stays: pl.DataFrame, patients: pl.DataFrame) -> pl.DataFrame:
    """Fill in the age of each stay that lacks one from its patient's `_age`."""
    by_stay = stays.select("patient_id").join(patients, on="patient_id", how="left", maintain_order="left")
    return stays.with_columns(pl.col("age").fill_null(by_stay["_age"]))


def with_deaths(patients: pl.DataFrame, deaths: pl.DataFrame, admitted: pl.Series) -> pl.DataFrame:
    """Give each patient the earlier of their two dates of death. An admitted patient without a row gets one."""
    id = pl.col("patient_id")
    new = deaths.select(id).filter(id.is_in(admitted.implode()), ~id.is_in(patients["patient_id"].implode()))
    patients = pl.concat([patients, new], how="diagonal").sort("patient_id")
    by_patient = patients.select(id).join(deaths, on="patient_id", how="left", maintain_order="left")
    return patients.with_columns(pl.min_horizontal("death_date", by_patient["death_date"]))


def one_row_each(people: pl.DataFrame, admissions: pl.DataFrame, log: Log) -> pl.DataFrame:
    """Return one row for each admitted patient, from rows that may each hold part of what is known."""
    columns = people.columns[1:]
    if people["patient_id"].is_duplicated().any():
        _count_disagreements(people, log)
        people = people.group_by("patient_id").agg(pl.col(columns).min())
    # Someone born in '25 and admitted in 2019 was born in 1925.
    first_stays = admissions.group_by("patient_id").agg(_first_admission=pl.col("admit").min().dt.date())
    people = people.join(first_stays, on="patient_id")
    born = pl.col("birth_date")
    too_late = born.dt.offset_by("-1y") > pl.col("_first_admission")
    if moved := people.filter(too_late).height:
        log.note("Birth dates over a year after the first admission, moved back a century", moved)
        people = people.with_columns(birth_date=pl.when(too_late).then(born.dt.offset_by("-100y")).otherwise(born))
    return people.select(*PATIENTS, *sorted(set(columns) - set(PATIENTS), key=normalise_name)).sort("patient_id")


def _count_disagreements(people: pl.DataFrame, log: Log) -> None:
    """Note the patients who have two values of a column. Raises `InputError` if they are many."""
    distinct = people.group_by("patient_id").agg(pl.all().drop_nulls().n_unique()).sort("patient_id")
    days_apart = people.group_by("patient_id").agg(pl.max("death_date") - pl.min("death_date"))["death_date"]
    deaths_nearly_agree = (days_apart.dt.total_days() <= 7).all()  # A registry may have the day of the certificate.
    for column in people.drop("patient_id", AS_WRITTEN["sex"]).columns:
        disagreeing = distinct.filter(pl.col(column) > 1)["patient_id"]
        is_a_slip = disagreeing.len() <= MOST_DISAGREEING * distinct.height
        if not is_a_slip and not (column == "death_date" and deaths_nearly_agree):
            raise InputError(
                f"{disagreeing.len():,} patients, such as {disagreeing[0]}, have more than one value of '{column}'. "
                "Keep one for each patient; a column that changes over time belongs in admissions."
            )
        log.note(f"Patients with more than one value of '{column}', of which the lowest is taken", disagreeing.len())
