"""One table with a row for each subject, in place of records.

Its outcome is a `time` and an `event`, or else yes and no. Its columns of diagnoses become features with one code in
each cell, such as "icd10:I509".
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from readmit.codes import systems
from readmit.core import values
from readmit.core.errors import InputError, listed, nearest
from readmit.core.log import Log
from readmit.core.records import Subjects
from readmit.core.schema import Column, Schema
from readmit.core.settings import Study, TableSettings, one_or_more
from readmit.core.values import is_among, normalise_name
from readmit.ingest.converters.ids import read_patient_ids
from readmit.ingest.converters.own_columns import drop_identifying, meaning_of, read_own_columns
from readmit.ingest.infer.columns.codes import proved_diagnoses
from readmit.ingest.infer.headers import ID, NameMatch, has_any, name_match
from readmit.ingest.infer.profiles import MOST_LABELS, Profile
from readmit.ingest.names import COLUMNS, REQUIRED, candidates, known_names
from readmit.ingest.parsing.date_columns import holds_dates
from readmit.ingest.parsing.file_types import sheets_of
from readmit.ingest.parsing.files import first_rows, read_parts
from readmit.ingest.parsing.number_columns import read_numbers
from readmit.ingest.parsing.opening import open_table
from readmit.ingest.parsing.parts import ROW, frame_parts
from readmit.ingest.parsing.table import Table
from readmit.ingest.schema import describe_columns, saved_table
from readmit.ingest.standard import fitted_schema

OUTCOME = ("time", "event")

YES_NO_HINT = (
    "For one table with a yes/no outcome and no time, give its file with --event COLUMN --positive VALUE "
    "(the settings table.event and table.positive)."
)
TIME_RECORDED = "time_recorded"
"""Beside a yes/no outcome, a column called `time` gets this name."""

MOST_CODES_A_CELL = 50
USUAL_SHARE = 0.95
MOST_CUT_SHORT, FEW_ROWS = 0.2, 10


def holds_subjects(data: Path | pl.DataFrame, study: Study) -> bool:
    """Return whether a single file or data frame is one table of subjects, and not a table of admissions."""
    settings, admissions = study.table, study.admissions
    if settings.time not in (None, "time") or settings.event != "event" or settings.positive:
        return True
    if isinstance(data, Path):
        if len(sheets_of(data)) > 1 and not settings.sheet and _has_dates_of_stays(data):
            return False
        known = [*OUTCOME, *known_names("admissions", admissions.columns)]
        sheets = one_or_more(settings.sheet or admissions.sheet)
        headers = first_rows(data, known, sheets[0] if sheets else None).columns
    else:
        headers = data.columns
    if all(is_among(name, headers) for name in OUTCOME):
        return True
    matches = candidates("admissions", headers)
    present = [name for name in REQUIRED["admissions"] if matches[name] or name in admissions.columns]
    return len(present) < 2 and not _has_dates_of_stays(data)


def read_subjects(
    data: Path | pl.DataFrame, study: Study, saved: Schema | None = None, with_outcome: bool = True
) -> Subjects:
    """Read the table. With its outcome, it is sorted by content, so that folds do not depend on the file's order."""
    settings = study.table
    table = _open(data, settings, saved)
    headers = _standard_headers(table, settings, with_outcome)
    table.rename(headers)
    for name, header in headers.items():
        table.record_columns([Column(name, header, type="number" if name == "time" else "text")])
    if "patient_id" in headers:
        read_patient_ids(table)
    else:
        table.set_aside_totals(None)
        table.put(patient_id=table.cells[ROW].cast(pl.String))

    if settings.positive and (time := table.find("time")):
        table.rename({TIME_RECORDED: time})
    if with_outcome and settings.positive:
        _read_yes_no(table, settings.positive, study.run.horizon)
    elif with_outcome:
        _read_outcome(table, inverted=settings.event_marks == "censoring")
    else:  # In training, any columns of these names were renamed to make way for the outcome.
        table.rename({f"{name}_recorded": name for name in OUTCOME if name in table})
    standard = ["patient_id", *OUTCOME] if with_outcome else ["patient_id"]
    _read_features(table, study, standard)
    if table.cells.is_empty():
        raise InputError(f"{table.name} has no rows under its header. Export it again.")

    features = sorted(set(table.columns) - set(standard), key=normalise_name)
    day_numbers = pl.col(pl.Datetime).dt.date().cast(pl.Float64)
    typed = table.cells.select(*standard, *features).with_columns(day_numbers)
    if with_outcome:
        typed = typed.sort(*(standard if "patient_id" in headers else OUTCOME), *features)
    return Subjects(typed, fitted_schema([table], study, {}), table.log, table.rows - typed.height)


def _has_dates_of_stays(data: Path | pl.DataFrame) -> bool:
    from readmit.ingest.infer.columns.stays import date_pairs
    from readmit.ingest.infer.samples import Sampler

    sampler = Sampler(data) if isinstance(data, Path) else Sampler(Path(), frames={"admissions": data})
    return any(date_pairs(sampler.sample(place)) for place in sampler.places())


def _open(data: Path | pl.DataFrame, settings: TableSettings, saved: Schema | None) -> Table:
    if isinstance(data, Path):
        in_training = [column.header for column in saved.columns("table")] if saved else []
        known = [settings.time or "time", settings.event, settings.id or "patient_id", *in_training]
        table = open_table("table", data.name, read_parts([data], known, settings.sheet), settings, Log())
    else:
        table = open_table("table", "The table", frame_parts("The table", data), settings, Log())
    table.saved = saved_table(table, saved)
    return table


def _standard_headers(table: Table, settings: TableSettings, with_outcome: bool) -> dict[str, str]:
    """Return the headers of `time`, `event` and `patient_id`, as far as they are needed and there."""
    headers = {}
    if settings.positive and (settings.time or settings.event_marks):
        raise InputError(
            "--positive is for an outcome without a time, and goes with neither --time nor table.event_marks. "
            "Leave those out. Or, to use the times, leave --positive out and write the event as 0 and 1."
        )
    if with_outcome and not settings.positive:
        headers["time"] = table.require(settings.time or "time", f"Name the column with --time. {YES_NO_HINT}")
    if with_outcome:
        headers["event"] = table.require(settings.event, "Name the column with --event.")
    if settings.id and with_outcome:
        headers["patient_id"] = table.require(settings.id, "Correct --id.")
    elif header := _patient_header(table, settings):
        headers["patient_id"] = header
        table.log.note(f"{table.name}, column '{header}' is read as the patient's id")
    if len(set(headers.values())) < len(headers):
        raise InputError("--time, --event and --id must name different columns.")
    return headers


def _patient_header(table: Table, settings: TableSettings) -> str | None:
    """Find the patient's id, as in training or by a usual name.

    A bare `id` comes last, since it may only number the rows.
    """
    if table.saved:
        others = [column.header for column in table.saved.with_role("standard") if column.name == "patient_id"]
    else:
        others = [name for name in table.columns if _is_a_patient_id(Profile(name, table.cells[name]))]
    names = [settings.id or "patient_id", *COLUMNS["patients"]["patient_id"], *others, "id"]
    return next(filter(None, map(table.find, names)), None)


def _is_a_patient_id(column: Profile) -> bool:
    is_named = name_match(column.header, "patient_id") == NameMatch.SAYS and has_any(column.header, ID)
    return is_named and column.is_id and column.distinct > min(MOST_LABELS, column.filled / 4)


def _read_outcome(table: Table, inverted: bool) -> None:
    """Type `time` and `event`, and set aside the rows that lack either. If `inverted`, 1 means censored."""
    time = read_numbers(table, "time")
    bad_time = ~(time >= 0).fill_null(False)
    table.count_unreadable(bad_time, "time", "no time of zero or more", "Give each row's time as a number.")
    written = values.text(table.cells["event"])
    yes_or_no = values.per_value(written, values.flag, pl.Boolean).cast(pl.Float64)
    event = yes_or_no.fill_null(written.cast(pl.Float64, strict=False))
    event = 1 - event if inverted else event
    bad_event = ~event.is_in([float(code) for code in range(10)]).fill_null(False)
    remedy = "Write 0 for censored, 1 for the event, and 2 or more for a competing event."
    table.count_unreadable(bad_event & ~bad_time, "event", "no readable event", remedy)
    table.put(time=time, event=event.set(bad_event, None).cast(pl.Int64))
    table.set_aside(bad_time | bad_event, "no readable time or event")


def _read_yes_no(table: Table, positive: str, horizon: float) -> None:
    """Read a yes/no outcome as an event at the horizon, or as follow-up to the horizon without one.

    A blank is an unknown outcome, unless the column has no other way to say no.
    """
    written = values.text(table.cells["event"])
    commonest_first = written.drop_nulls().value_counts().sort("count", "event", descending=True)["event"].to_list()
    yes = [value for value in commonest_first if _outcome_value(value) == _outcome_value(positive)]
    no = [value for value in commonest_first if _outcome_value(value) != _outcome_value(positive)]
    if not yes:
        others = nearest(positive, no) if no else "It is blank throughout."
        raise InputError(f"{table.where('event')} never holds '{positive}'. {others}", "Correct --event or --positive.")
    if not no and not written.has_nulls():
        raise InputError(f"{table.where('event')} holds '{positive}' in every row. Add the rows without the event.")

    is_event = written.is_in(yes) if no else written.is_not_null()
    remedy = "Write in what became of them, or remove those rows."
    table.count_unreadable(is_event.is_null(), "event", "no outcome", remedy)
    table.log.note(f"{table.where('event')}, rows read as an event", int(is_event.sum()), (listed(yes),))
    table.log.note(f"{table.where('event')}, rows read as no event", int((~is_event).sum()), (listed(no) or "blank",))
    table.put(time=pl.repeat(horizon, len(written), dtype=pl.Float64, eager=True), event=is_event.cast(pl.Int64))
    table.set_aside_blank("event", "no outcome")


def _outcome_value(value: str) -> float | str:
    """Return one value for Yes, TRUE, 1 and 1.0, and one for `<30` and `< 30`."""
    return meaning_of(value.lower().replace(" ", ""))


def _read_features(table: Table, study: Study, standard: list[str]) -> None:
    diagnoses = [] if table.saved else _columns_of_diagnoses(table, study, standard)
    columns = [_describe_codes(table, name) for name in diagnoses]
    columns += describe_columns(table, study, [*standard, *diagnoses], partial(_gives_the_outcome_away, table, study))
    places = {header: place for place, header in enumerate(table.columns)}
    table.record_columns(sorted(columns, key=lambda column: places[column.header]))
    read_own_columns(table, standard, study)
    _read_code_columns(table, [column for column in table.read_as.values() if column.type == "code"])
    drop_identifying(table)


def _gives_the_outcome_away(table: Table, study: Study, name: str) -> bool:
    """Return whether a column shows the length of follow-up, and tell the user if so."""
    if holds_dates(table.cells[name]):  # There is no discharge to count a date from.
        table.log.note(f"{table.where(name)} holds dates, and is left out (features.keep brings it back)")
        return True
    if study.table.positive and name == TIME_RECORDED:
        table.log.note(
            f"{table.name}: the column of times is left out, as the length of follow-up gives a yes/no outcome away "
            f"(features.keep={TIME_RECORDED} brings it back)"
        )
        return True
    return False


def _columns_of_diagnoses(table: Table, study: Study, standard: list[str]) -> list[str]:
    """Find them among the columns to which the settings give no other type or role."""
    reserved = [*study.features.ignore, *study.features.categories, *study.features.numbers, *study.report.compare]
    names = [name for name in table.columns if name not in standard and not is_among(name, reserved)]
    return [column.header for column in proved_diagnoses([Profile(name, table.cells[name]) for name in names])]


def _describe_codes(table: Table, name: str) -> Column:
    """Describe a column of diagnoses. If nearly all are in one revision of ICD, so are those that both have."""
    lists = _codes_in_each(table.cells[name])
    revisions = systems.clear_revisions(lists.explode()).drop_nulls()
    usual = None
    for revision in ("icd9", "icd10"):
        if (revisions == revision).sum() > USUAL_SHARE * revisions.len():
            usual = revision
    longest = max(values.distinct(lists.list.len()), default=1)
    return Column(name, name, "feature", "code", code_system=usual, codes_a_cell=min(longest, MOST_CODES_A_CELL))


def _read_code_columns(table: Table, columns: Sequence[Column]) -> None:
    """Give each code its system, and each place in a cell's list of codes a column of its own.

    A code that both revisions have follows the others of its row, in the columns of the same usual revision.
    """
    by_revision: dict[str | None, dict[str, pl.Series]] = {}
    for column in columns:
        by_revision.setdefault(column.code_system, {}).update(_split_lists(table, column))
    for usual, features in by_revision.items():
        revisions = pl.DataFrame({name: systems.clear_revisions(codes) for name, codes in features.items()})
        row_revision = revisions.min_horizontal()
        table.put(**{name: _with_system(codes, row_revision, usual) for name, codes in features.items()})


def _split_lists(table: Table, column: Column) -> dict[str, pl.Series]:
    """Return each cell's first code, its second and so on, under the names of their features."""
    for name in column.feature_names[1:]:
        if taken := table.find(name):
            raise InputError(f"{table.where(taken)} has the name that a later code of '{column.name}' gets. Rename it.")
    lists = _codes_in_each(table.cells[column.name])
    too_long = int((lists.list.len() > column.codes_a_cell).sum())
    if too_long > max(MOST_CUT_SHORT * lists.len(), FEW_ROWS):
        raise InputError(
            f"{table.where(column.name)} has more codes in a cell than the {column.codes_a_cell} that can be used, "
            f"in {too_long:,} rows. Export it as it was in training, or train on lists as long as these."
        )
    table.log.note(f"{table.where(column.name)}, rows whose later codes are not used", too_long)
    return {name: lists.list.get(place, null_on_oob=True) for place, name in enumerate(column.feature_names)}


def _with_system(codes: pl.Series, row_revision: pl.Series, usual: str | None) -> pl.Series:
    guessed = systems.icd_systems(codes, otherwise="diagnosis", usual=usual)
    is_in_both = guessed.is_in(["icd9", "icd10"]) & systems.clear_revisions(codes).is_null()
    follows_its_row = (is_in_both & row_revision.is_not_null()).fill_null(False)
    system = row_revision.zip_with(follows_its_row, guessed)
    return system + ":" + systems.read_codes(codes, system)


def _codes_in_each(cells: pl.Series) -> pl.Series:
    def codes(cell: Any) -> list[str] | None:
        return list(map(_with_zeros, systems.codes_in(cell))) if values.clean(cell) else None

    return values.per_value(cells, codes, pl.List(pl.String))


def _with_zeros(code: str) -> str:
    """Restore the zeros that ICD-9's 008 loses when it is saved as a number."""
    return code.zfill(3) if re.fullmatch(r"[1-9]\d?", code) else code
