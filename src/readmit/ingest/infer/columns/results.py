"""The columns of a table of laboratory results.

Nothing here lists the names of panels, specimens or statuses. Where one test has two distributions, or two results
at one time, the column that tells them apart is asked about.
"""

import re

import polars as pl

from readmit.codes.lab.analytes import BLOOD, analyte_of, specimen_meaning
from readmit.core.settings import MeasurementsSettings
from readmit.core.values import normalise_name
from readmit.ingest.converters.measurements import PRESSURE, SYNONYMS
from readmit.ingest.identifying import word_set
from readmit.ingest.infer.columns.corrections import choose_status
from readmit.ingest.infer.columns.links import choose_dates, choose_keys
from readmit.ingest.infer.columns.stays import Stays
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import ID, ORDER, has_any, mentions, names_another_thing, says, words_in
from readmit.ingest.infer.profiles import ENOUGH_ROWS, Profile, holds_units, is_fixed_for, is_worded
from readmit.ingest.names import COLUMNS
from readmit.ingest.parsing.date_columns import are_times
from readmit.ingest.parsing.opening import test_named_in

LOINC = r"^\d{1,6}-\d$"
A_CLOCK = r"(?i)^(1899-12-3\d |1900-01-0\d )?\d\d?[:h]\d\d(:[\d.]+)? ?([ap]m)?$"
A_FLAG = re.compile(
    r"(?i)[hlna]{1,2}|\W+|(very |crit\w* |panic )?(high|low|hoch|niedrig|alto|bajo|haut|bas|hoog|laag|basso|erhoht)|"
    r"(ab|a)?norma\w+|crit\w+|panic|erniedrigt|eleve"
)
RESULT_IN_WORDS = f"{PRESSURE}|(?i)^({SYNONYMS['positive']}|{SYNONYMS['negative']})$"
OF_THE_BODY = word_set("weight height count total high low")
"""In the header of a column of numbers these may name a measurement, though elsewhere they name something else."""
FAR_APART, CERTAIN_Z = 0.35, 4.5
"""Results lie apart if their AUC against the test's others is this far from a half, and by this many standard errors.
"""


def infer_results(draft: Draft, stays: Stays) -> None:
    """Choose the columns of a table of results, which has a row for each result or a column for each test."""
    settings = draft.given
    assert isinstance(settings, MeasurementsSettings)
    choose_keys(draft, stays)
    choose_dates(draft, stays)
    _choose_time(draft)
    who = draft.columns.get("patient_id") or draft.columns.get("encounter_id")
    given = [draft.named(header, "Correct measurements.tests.") for header in settings.tests or ()]
    is_long = "value" in draft.columns or any(as_tests(column).fit == Fit.PROVE for column in draft.unassigned)
    across = given or ([] if is_long else tests_across(draft.unassigned))
    if given or len(across) > 1 or any(is_well_known(column.header) for column in across):
        _infer_wide(draft, settings, across, who)
    else:
        _infer_long(draft, settings, who)


def as_tests(column: Profile) -> Evidence:
    """Judge whether a column names tests, by LOINC codes or well-known names."""
    if column.is_date or not column.filled:
        return CONTRADICTED
    if column.cells.str.contains(LOINC).sum() >= 0.8 * column.filled:
        return Evidence(Fit.PROVE, "it holds LOINC codes")
    names = column.text.drop_nulls().rename("name").value_counts().sort("count", "name", descending=True).head(100)
    known = [(name, count) for name, count in names.rows() if not name.isdecimal() and analyte_of(name)]
    is_proved = sum(count for _, count in known) >= 0.1 * column.filled and (len(known) > 1 or column.distinct == 1)
    return Evidence(Fit.PROVE, "it names well-known tests") if is_proved and known else ALLOWED


def as_units(column: Profile) -> Evidence:
    if column.is_date or column.is_number:
        return ALLOWED if column.cells.str.contains("/").any() and not column.is_date else CONTRADICTED
    return Evidence(Fit.PROVE, "it holds units") if holds_units(column) else ALLOWED


def tests_across(columns: list[Profile]) -> list[Profile]:
    """Return the columns that could each hold a test, unless the table has a column of results."""
    if any(says(column.header, "value") and not column.is_date for column in columns):
        return []
    return [column for column in columns if _is_measured(column)]


def is_well_known(header: str) -> bool:
    return bool(analyte_of(test_named_in(header))) or mentions(header, "vital_signs")


def _infer_wide(draft: Draft, settings: MeasurementsSettings, tests: list[Profile], who: Profile | None) -> None:
    draft.found["tests"] = [column.header for column in tests]
    for column in tests:
        draft.add_reading(column, "test", "It holds results, in a table with a column for each test")
    choose_status(draft)
    if who:
        fullest = max(tests, key=lambda column: column.numbers.count())
        results = pl.DataFrame({"who": who.cells, "value": fullest.numbers})
        _choose_specimen(draft, settings, results.with_columns(test=pl.lit(fullest.header), unit=None))


def _infer_long(draft: Draft, settings: MeasurementsSettings, who: Profile | None) -> None:
    value = draft.choose("value", lambda column: _as_value(column, draft))
    unit = draft.choose("unit", as_units, ask=False)
    if not value or not who:
        return
    results = pl.DataFrame({"who": who.cells, "value": value.numbers}).with_columns(unit=unit.cells if unit else None)
    if not (test := _choose_test(draft, results, who)):
        return
    results = results.with_columns(test=test.text)
    draft.choose("title", lambda column: _as_title(column, test), "test", ask=False)
    draft.choose("system", lambda column: ALLOWED if column.is_label else CONTRADICTED, ask=False)
    choose_status(draft, also=lambda column: _as_marking_repeats(column, results, draft))
    _choose_specimen(draft, settings, results)


def _is_measured(column: Profile) -> bool:
    if says(column.header, "age", "time") or column.header.startswith(("unnamed", "Unnamed")):
        return False
    if not is_well_known(column.header) and (has_any(column.header, ID | ORDER) or names_another_thing(column.header)):
        return has_any(column.header, OF_THE_BODY) and column.is_number
    if column.is_number:
        return (column.numbers.abs() < 1e6).all()
    return column.cells.str.contains(RESULT_IN_WORDS).sum() >= 0.5 * column.filled > 0 and not column.is_date


def _choose_time(draft: Draft) -> None:
    """Choose the time of day, if the date has none. Of several, the one that is named like the date is taken."""
    if not (date := draft.columns.get("date")) or date.has_times:
        draft.found["columns"] = {"time": ""} if draft.sample.table.find("time") else {}
        return

    def judged(column: Profile) -> Evidence:
        weight = len(set(words_in(column.header)) & set(words_in(date.header)))
        if column.cells.str.contains(A_CLOCK).sum() >= 0.9 * column.filled:
            return Evidence(Fit.PROVE, "it holds times of day", weight)
        if normalise_name(column.header) == "time" or (not column.is_date and are_times(column.levels)):
            return ALLOWED._replace(weight=weight)
        return CONTRADICTED

    draft.choose("time", judged, ask=False)


def _as_value(column: Profile, draft: Draft) -> Evidence:
    """Judge a column as the result. It differs from test to test, unlike an id, and within a test, unlike a range."""
    if column.is_date or any(_has_all_of(other, column) for other in draft.unassigned):
        return CONTRADICTED
    if column.numbers.count() < 0.3 * column.filled or column.filled < ENOUGH_ROWS:
        return ALLOWED._replace(weight=column.filled)
    for test in (each for each in draft.unassigned if each is not column and as_tests(each).fit == Fit.PROVE):
        rows = pl.DataFrame({"test": test.text, "rank": column.numbers.rank(), "value": column.numbers}).drop_nulls()
        rank = pl.col("rank")
        share_within_tests = rows.select((rank - rank.mean().over("test")).var() / rank.var()).item()
        varies = rows.select("test", "value").n_unique() > 4 * rows["test"].n_unique()
        if varies and share_within_tests is not None and share_within_tests < 0.5:
            return Evidence(Fit.PROVE, "its numbers go with the test, and vary within it", column.filled)
    if column.is_id:
        return ALLOWED._replace(weight=column.filled)
    return Evidence(Fit.SUGGEST, "it holds numbers", column.filled)


def _has_all_of(as_written: Profile, as_numbers: Profile) -> bool:
    """Return whether one column has all of the other's numbers, and further results such as "<0.01"."""
    if as_written.filled <= as_numbers.filled or not (as_written.is_number and as_numbers.is_number):
        return False
    return (as_written.numbers == as_numbers.numbers).sum() >= 0.95 * as_numbers.filled


def _choose_test(draft: Draft, results: pl.DataFrame, who: Profile) -> Profile | None:
    """Choose the column of tests.

    One is a panel, and not the test, if another that names tests tells its results apart.
    """
    usual = set(map(normalise_name, ["code", *COLUMNS["measurements"]["code"]]))
    full = [each for each in draft.unassigned if each.text.count() >= 0.98 * draft.sample.rows and not each.is_date]
    few = [each for each in full if each.distinct <= max(ENOUGH_ROWS, draft.sample.rows / 5)]
    named = [each for each in few if normalise_name(each.header) in usual or says(each.header, "test", "code")]
    could_be = [*named, *(each for each in few if each not in named and as_tests(each).fit == Fit.PROVE)]
    by_results = not could_be
    if by_results:
        unnamed = (each for each in few if not each.is_number and not _is_a_flag(each))
        could_be = [each for each in unnamed if _tells_apart(each, results.with_columns(test=0, unit=None))]

    def is_a_panel(column: Profile) -> bool:
        finer = (each for each in could_be if each.distinct > column.distinct)
        return any(_tells_apart(each, results.with_columns(test=column.text, unit=None)) for each in finer)

    tests = [each for each in could_be if not is_a_panel(each) and not _is_one_patients(each, who)]

    def judged(column: Profile) -> Evidence:
        if column not in tests:
            return ALLOWED if not tests and not column.is_date else CONTRADICTED
        if by_results:
            return Evidence(Fit.PROVE, "the results under its values lie apart")
        is_a_title = any(is_fixed_for(column.text, each.text) for each in tests if each in named)
        return ALLOWED if is_a_title else as_tests(column)

    return draft.choose("code", judged, "test", "code")


def _is_one_patients(column: Profile, who: Profile) -> bool:
    """Return whether each value belongs to one patient, as a name or a sample's number does and a test does not."""
    return column.distinct >= ENOUGH_ROWS and is_fixed_for(who.cells, column.cells)


def _as_title(column: Profile, test: Profile) -> Evidence:
    is_words = sum(map(is_worded, column.levels)) >= 0.8 * len(column.levels)
    if not is_words or column.distinct < 0.5 * test.distinct:
        return CONTRADICTED
    return as_tests(column) if is_fixed_for(column.cells, test.cells) else ALLOWED


def _choose_specimen(draft: Draft, settings: MeasurementsSettings, results: pl.DataFrame) -> None:
    """Choose the specimen, or whatever else tells two tests of one name apart, and ask about its values."""
    meaning = specimen_meaning(settings.specimens)

    def judged(column: Profile) -> Evidence:
        if column.is_date or column.distinct > max(ENOUGH_ROWS, column.filled / 5) or _is_a_flag(column):
            return CONTRADICTED
        if column.is_number and not (column.is_label and column.is_id):
            return CONTRADICTED
        if {BLOOD} < column.in_words(meaning):
            return Evidence(Fit.PROVE, "it holds specimens")
        if _names_another_specimen(column, results):
            return Evidence(Fit.SUGGEST, "for some results of a test it names urine or another fluid", doubted=True)
        if _tells_apart(column, results):
            return Evidence(Fit.SUGGEST, "under its values, one test has results that hardly overlap")
        return ALLOWED if column.is_label else CONTRADICTED

    if not (column := draft.choose("specimen", judged)):
        return
    well_known = [test for test in results["test"].drop_nulls().unique().sort().head(2000) if analyte_of(test)]
    specimens = column.in_rows(results["test"].is_in(well_known).fill_null(False))
    if not specimens.filled:
        return
    if not is_worded(specimens.levels[0]) or BLOOD not in map(meaning, specimens.levels):
        draft.ask_meanings("specimens", specimens, meaning, (BLOOD, "urine", "other"))


def _names_another_specimen(column: Profile, results: pl.DataFrame) -> bool:
    meaning = specimen_meaning({})
    elsewhere = [level for level in column.levels if is_worded(level) and meaning(level) not in (None, BLOOD)]
    rows = results.with_columns(elsewhere=column.cells.is_in(elsewhere).fill_null(False))
    return rows.select("test", "elsewhere").n_unique() > rows["test"].n_unique()


def _is_a_flag(column: Profile) -> bool:
    """Return whether it holds flags such as high and low, which tell results apart by their nature."""
    return all(A_FLAG.fullmatch(normalise_name(level) or level) for level in column.levels)


def _tells_apart(column: Profile, results: pl.DataFrame) -> bool:
    """Return whether, for some test in some unit, the results under one of its values lie apart from the others.

    It is Mann and Whitney's test, on each patient's median.
    """
    rows = results.with_columns(level=column.text).drop_nulls("value")
    medians = rows.group_by("test", "unit", "level", "who").agg(pl.col("value").median())
    ranked = medians.with_columns(rank=pl.col("value").rank().over("test", "unit"), all=pl.len().over("test", "unit"))
    levels = ranked.group_by("test", "unit", "level").agg(pl.col("rank").mean(), pl.col("all").first(), its=pl.len())
    its, rest = pl.col("its").cast(float), (pl.col("all") - pl.col("its")).cast(float)
    auc = (pl.col("rank") - (its + 1) / 2) / rest
    from_a_half = (auc - 0.5).abs()
    error = ((its + rest + 1) / (12 * its * rest)).sqrt()
    return not levels.filter(rest > 0, from_a_half >= FAR_APART, from_a_half >= CERTAIN_Z * error).is_empty()


def _as_marking_repeats(column: Profile, results: pl.DataFrame, draft: Draft) -> Evidence:
    """Judge a column as the status, by a value that is seen only where a test has two results at one time."""
    moment = {name: draft.columns[name].cells for name in ("date", "time") if name in draft.columns}
    rows = results.with_columns(level=column.cells, **moment)
    is_repeated = pl.col("level").n_unique().over("who", "test", "unit", *moment) > 1
    levels = rows.with_columns(repeated=is_repeated).group_by("level").agg(pl.col("repeated").mean(), rows=pl.len())
    only_in_repeats = levels.filter(pl.col("repeated") >= 0.95, pl.col("rows") >= 3).height
    is_rare = rows.select(is_repeated.mean()).item() < 0.3
    if only_in_repeats and is_rare and column.distinct <= 8 and not _is_a_flag(column):
        is_a_specimen = column.in_words(specimen_meaning({})) or says(column.header, "specimen")
        return ALLOWED if is_a_specimen else Evidence(Fit.SUGGEST, "it tells two results of one test and time apart")
    return ALLOWED
