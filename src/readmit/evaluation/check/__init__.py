"""What `readmit check` shows of how records were read. It quotes the records, so the privacy rule does not apply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from readmit.cohort.attrition import Step, attrition
from readmit.core.arrays import READMITTED
from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.core.records import Records, Subjects
from readmit.core.settings import Data, Study
from readmit.core.settings_layers import Layer
from readmit.evaluation.check.columns import TableView, inferred_tables, known_tables, rows_of
from readmit.evaluation.check.contents import (
    DEATHS,
    History,
    Periods,
    SystemView,
    TestView,
    a_few_histories,
    by_period,
    commonest_codes,
    commonest_tests,
    followed,
)
from readmit.features.fitting import fit_spec
from readmit.features.lab_tests import note_other_units
from readmit.ingest.infer.findings import Question, TableReading
from readmit.ingest.source import find_source
from readmit.runtime.workers import Workers
from readmit.training.dataset import followed_cohort, from_subjects, with_shift_settled

SAMPLE_PATIENTS = 20_000
USUAL_RATES = (0.03, 0.35)
"""The lowest and highest usual rate of readmission within 30 days."""
MANY_SET_ASIDE = 0.02


class Account(NamedTuple):
    """What became of a file's rows. `read` is None if it was not read."""

    file: str
    read: int | None
    used: int | None
    unused: dict[str, int]


@dataclass
class Check:
    """All that the page shows. It is filled in step by step, and `error` says why it went no further.

    Attributes:
        questions: Those that the inference has left open.
        rate: The share of the followed discharges that were readmitted by the horizon, or of a table's rows.
        sampled_patients: How many the codes and tests are described from, if that is not everybody.
    """

    study: Study = field(default_factory=Study)
    error: InputError | None = None
    questions: Sequence[Question] = ()
    tables: list[TableView] = field(default_factory=list)
    log: Log = field(default_factory=Log)
    is_one_table: bool = False
    patients: int | None = None
    attrition: list[Step] = field(default_factory=list)
    rate: float | None = None
    sampled_patients: int | None = None
    tests: list[TestView] = field(default_factory=list)
    systems: list[SystemView] = field(default_factory=list)
    periods: Periods | None = None
    histories: list[History] = field(default_factory=list)

    def accounts(self) -> list[Account]:
        accounts = []
        for rows in self.log.accounts().partition_by("file"):
            fates = dict(rows["fate", "rows"].rows())
            fates.pop("not read", None)
            accounts.append(Account(rows["file"][0], fates.pop("read", None), fates.pop("used", None), fates))
        return accounts

    def cautions(self) -> Iterator[str]:
        """What may be right, but is often a sign of a misreading."""
        lowest, highest = USUAL_RATES
        is_comparable = not self.is_one_table and self.study.run.horizon == 30
        if is_comparable and self.rate is not None and not lowest <= self.rate <= highest:
            yield f"The readmission rate is outside the usual {lowest:.0%} to {highest:.0%}."
        accounts = self.accounts()
        for account in accounts:
            set_aside = sum(rows for fate, rows in account.unused.items() if fate.startswith("set aside"))
            if account.read and set_aside > MANY_SET_ASIDE * account.read:
                yield f"{set_aside / account.read:.0%} of the rows of {account.file} were set aside."
        if self.periods and not any(volume.name == DEATHS for volume in self.periods.volumes):
            yield "There are no dates of death, so a patient who dies at home passes for one who stayed well."
        if unread := [account.file for account in accounts if account.read is None]:
            yield f"Not read: {listed(unread)}."


def review_reading(data: Data, settings: Layer | None, scratch: Path) -> Check:
    """Reads the data as every command does, and keeps whatever can be shown if that stops."""
    check = Check()
    try:
        source = find_source(data, settings)
        check.study = source.study
        if inference := source.inference:
            check.questions, check.tables = inference.questions, inferred_tables(inference.tables, None)
        if source.is_one_table:
            _add_subjects(check, source.subjects())
        else:
            _add_records(check, source.records(Workers(scratch)), inference.tables if inference else None)
    except InputError as error:
        check.error = error
    return check


def _add_subjects(check: Check, subjects: Subjects) -> None:
    check.is_one_table, check.log = True, subjects.log
    check.tables = known_tables(subjects.schema, lambda _: subjects.table)
    data = from_subjects(subjects, check.study)
    check.patients, check.attrition = data.patients, data.attrition
    check.rate = float((data.outcome.event == READMITTED).mean())


def _add_records(check: Check, records: Records, readings: Sequence[TableReading] | None) -> None:
    ids = records.admissions["patient_id"].unique().sort()
    check.log, check.patients, sample = records.log, ids.len(), records
    if ids.len() > SAMPLE_PATIENTS:
        sampled = ids.gather_every(ids.len() // SAMPLE_PATIENTS + 1)
        check.sampled_patients, sample = sampled.len(), records.only(sampled)
    with_fewer_entries = replace(records, events=sample.events, measurements=sample.measurements)
    if readings:
        check.tables = inferred_tables(readings, with_fewer_entries)
    else:
        check.tables = known_tables(records.schema, partial(rows_of, with_fewer_entries))
    check.systems, check.periods = commonest_codes(sample), by_period(records)

    check.study = with_shift_settled(check.study, records)
    spec = fit_spec(records, check.study.features)
    horizon = check.study.run.horizon
    note_other_units(records, spec.definitions.tests)
    check.tests = commonest_tests(sample, spec.definitions.tests)

    cohort = followed_cohort(records, check.study, spec)
    outcomes = followed(cohort, horizon)
    check.attrition = attrition(cohort, records.rows_set_aside)
    check.rate = outcomes.select(pl.col("is_case").mean()).item()
    check.periods = check.periods and check.periods.with_rates(outcomes)
    check.histories = a_few_histories(records, cohort, horizon)
