"""`cohort.where`: which discharges are indexes, by SQL on the cohort's columns. Returns and history stay whole."""

from dataclasses import dataclass, replace

import polars as pl

from readmit.cohort import Cohort
from readmit.core.errors import InputError, nearest
from readmit.core.log import Log
from readmit.core.records import AS_WRITTEN, Records
from readmit.core.schema import Schema
from readmit.core.sql import columns_in
from readmit.core.sql.evaluation import AwaitedBlanks, passes
from readmit.core.sql.parsing import Node, parse, rules_of, tests_of
from readmit.core.sql.periods import Calendar, could_name_a_patient, without_period
from readmit.core.values import normalise_name
from readmit.features.blocks.own import own_column
from readmit.features.build import build_inputs
from readmit.features.inputs import Inputs
from readmit.features.late_coding import awaits_coding
from readmit.features.spec import FeatureSpec
from readmit.features.where.spelling import SETTING, NamedColumn, answer, check_values

OF_THE_OUTCOME = ("time", "event", "death_date", "followed_until")
OF_THE_STAY = ("admit", "discharge", "diagnosis")


@dataclass(frozen=True)
class CohortFilter:
    """A filter, ready to be applied to a cohort.

    Attributes:
        where, tree: The filter as it is written, and as it is parsed.
        columns: The values of each column that it names, for each index discharge.
        features: Those of the columns that are features.
        is_uncoded: Whether each stay still awaits its coding.
        setting: The setting that holds the filter.
    """

    where: str
    tree: Node
    cohort: Cohort
    columns: dict[str, NamedColumn]
    features: Inputs
    is_uncoded: pl.Series
    calendar: Calendar
    setting: str

    def check_values(self, log: Log, saved_where: str | None = None) -> None:
        """Refuses a mistyped or identifying rule. Those in `saved_where` were checked in training, and are skipped."""
        saved = rules_of(parse(saved_where, SETTING)) if saved_where else []
        rules = [rule for rule in rules_of(self.tree) if rule not in saved]
        if any(map(could_name_a_patient, self.calendar.split(rules).others)):
            raise InputError(
                f"{self.setting} has a rule on an exact day, which could name a patient, and it would be shown in "
                "reports and saved with a model. To leave a stay out, use admissions.where."
            )
        for rule in rules:
            for test in tests_of(rule):
                check_values(test, self.columns, log)

    def narrowed(self, for_scoring: bool, if_blank: bool = False) -> Cohort:
        """Returns the cohort without the discharges that the filter leaves out.

        Args:
            for_scoring: Whether to keep a stay that could still pass once it has ended or been coded.
            if_blank: Whether to keep a stay for which a blank leaves the answer open.
        """
        indexes = self.cohort.indexes
        awaited = self._awaited() if for_scoring else AwaitedBlanks({})
        answers = passes(self.tree, lambda test: answer(test, self.columns, indexes.height, self.setting), awaited)
        kept = answers.fill_null(if_blank)
        left_out = pl.col("_episode").is_in(indexes["_episode"].filter(~kept).implode())
        return self.cohort.excluding({f"Not picked by {self.setting} ({self.where})": left_out})

    def _awaited(self) -> AwaitedBlanks:
        """Finds the blanks that may yet be filled: any in an open stay, and those that come with a stay's coding."""
        indexes, spec = self.cohort.indexes, self.features.spec
        is_open = indexes["_still_in"]
        with_coding = {"diagnosis", "disposition", *spec.coding.features}
        of_the_patient = {"age", "sex", *(feature.name for feature in spec if feature.table == "patients")}
        blanks, comes_late = {}, set()
        for written, column in self.columns.items():
            if column.name in with_coding:
                is_waiting = is_open | self.is_uncoded | (column.name == "diagnosis")
                blanks[written] = column.values.is_null() & is_waiting
                comes_late.add(written)
            elif column.name not in of_the_patient:
                blanks[written] = column.values.is_null() & is_open
        return AwaitedBlanks(blanks, frozenset(comes_late))


def cohort_filter(
    where: str, records: Records, cohort: Cohort, spec: FeatureSpec, setting: str = SETTING
) -> CohortFilter:
    """Computes the columns that a filter names, for each of the cohort's index discharges."""
    names = columns_of(where, spec, records.schema, setting)
    indexes = cohort.indexes
    features = build_inputs(records, cohort, spec)
    table = features.table.with_columns(indexes["admit"], indexes["discharge"], diagnosis=indexes["_code"])
    if missing := [name for name in names.values() if name not in table.columns]:
        raise InputError(f"{setting} needs the column {missing[0]}, which these records lack. Add it.")

    people = records.patients_of(indexes)
    columns = {}
    for written, name in names.items():
        columns[written] = NamedColumn(
            name,
            table[name],
            is_by_header=normalise_name(written) != normalise_name(name),
            in_the_file=_in_the_file(name, cohort, people, spec),
            shared_words=_shared_words(name, records.schema),
            setting=setting,
        )
    used = features.table.select(name for name in features.table.columns if name in names.values())
    has_diagnoses = any(column.name == "diagnosis" for column in records.schema.columns("admissions"))
    is_uncoded = pl.Series(awaits_coding(features)) | (indexes["_code"].is_null() & has_diagnoses)
    tree, calendar = parse(where, setting), calendar_of(records.schema)
    return CohortFilter(where, tree, cohort, columns, replace(features, table=used), is_uncoded, calendar, setting)


def columns_of(where: str, spec: FeatureSpec, schema: Schema, setting: str = SETTING) -> dict[str, str]:
    """Maps each name in the filter to the cohort's column. The name may also be a header in the user's files."""
    meaning = {normalise_name(each.header): each.name for each in schema.columns("admissions", "patients")}
    meaning |= {normalise_name(name): name for name in (*OF_THE_OUTCOME, *OF_THE_STAY, *(each.name for each in spec))}
    usable = [*OF_THE_STAY, *(each.name for each in spec if each.role != "identifying")]
    columns = {name: meaning.get(normalise_name(name), name) for name in columns_in(where, setting)}
    for written, name in columns.items():
        if name in OF_THE_OUTCOME:
            raise InputError(
                f"{setting} uses '{written}', which is of the outcome. It may use only what is known at discharge."
            )
        if name not in usable and name in spec:
            raise InputError(f"{setting} uses '{written}', which identifies people. Use admissions.where instead.")
        if name not in usable:
            raise InputError(
                f"{setting} names '{written}', which is not among the cohort's columns. {nearest(written, usable)} "
                "To leave whole rows or patients out, use admissions.where."
            )
    return columns


def calendar_of(schema: Schema) -> Calendar:
    columns = schema.columns("admissions", "patients")
    own = [each.header for each in columns if each.name in ("admit", "discharge")]
    return Calendar(own, [name for each in columns if each.type == "date" for name in (each.name, each.header)])


def rule_for_scoring(where: str, schema: Schema) -> str | None:
    """Returns the filter without its period, which applies to training alone."""
    return without_period(where, SETTING, calendar_of(schema))


def _in_the_file(name: str, cohort: Cohort, people: pl.DataFrame, spec: FeatureSpec) -> pl.Series | None:
    """Returns a column as the user's file has it, or None if the cohort has it the same way."""
    if name == "diagnosis":
        return _with_dots(cohort.indexes)
    if name in AS_WRITTEN:
        return _as_written(name, cohort, people)
    if name in spec and spec[name].kind == "date":
        dates = own_column(cohort.indexes, people, spec[name].sources, spec[name].table)
        return None if dates is None else dates.cast(pl.Date)
    return None


def _shared_words(name: str, schema: Schema) -> tuple[str, ...]:
    """Returns the standard words that the training file itself used in this column."""
    if name not in AS_WRITTEN or name == "sex":
        return ()
    return tuple(word for column in schema.columns("admissions") if column.name == name for word in column.categories)


def _with_dots(indexes: pl.DataFrame) -> pl.Series:
    """ICD's dot follows the third character, or the fourth of ICD-9's codes that begin with E."""
    code, system = pl.col("_code"), pl.col("_system")
    icd9 = code.str.replace(r"^(E\d{3}|[\dV]\d\d)(\w)", "${1}.${2}")
    icd10 = code.str.replace(r"^(\w{3})(\w)", "${1}.${2}")
    dotted = pl.when(system == "icd9").then(icd9).when(system == "icd10").then(icd10).otherwise(code)
    return indexes.select(dotted).to_series()


def _as_written(name: str, cohort: Cohort, people: pl.DataFrame) -> pl.Series:
    """Returns the file's word for each index's value. Of an episode's stays, one that gave that value supplies it."""
    indexes, word = cohort.indexes, AS_WRITTEN[name]
    if name == "sex":
        return indexes.select(pl.coalesce(people[word], word)).to_series()
    stays = cohort.stays.select("_episode", name, word).drop_nulls(word)
    stays = stays.unique(["_episode", name], keep="last" if name == "disposition" else "first")
    keys = indexes.select("_episode", name)
    return keys.join(stays, on=["_episode", name], how="left", nulls_equal=True, maintain_order="left")[word]
