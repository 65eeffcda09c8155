"""The feed check: what has changed between a model's training records and new ones.

A single ward, one patient, a holiday week and ordinary drift must all pass. So each test needs enough patients to rule
out chance, and a change far beyond what another mix of patients would make, unless the mix is as it was in training.
"""

from collections.abc import Collection
from datetime import date
from itertools import chain

from readmit.codes.lab.analytes import code_and_specimen
from readmit.cohort import Cohort
from readmit.core.errors import InputError
from readmit.core.records import STREAMS, Records
from readmit.core.schema import QUALIFIERS, Column
from readmit.features.ignored_codes import spelling
from readmit.scoring.feed import columns, history, stays, volumes
from readmit.scoring.feed.changes import Change, Changes
from readmit.scoring.feed.extract import Extract
from readmit.scoring.feed.streams import table_of, wholes_of
from readmit.scoring.saved import SavedModel

FEWEST_CHECKED = 5
"""The rows of fewer patients than this are not compared with training's."""
MOST_SHOWN = 3


def check_feed(
    saved: SavedModel,
    records: Records,
    cohort: Cohort,
    day: date | None = None,
    accept: Collection[str] = (),
    other_population: bool = False,
) -> tuple[Change, ...]:
    """Raises `InputError` for a change that is not accepted, and returns the others.

    Given a `day`, the records must be the whole of that day's, with every recent discharge and death.
    """
    present = records.contents()
    if records.sparse:  # A request may leave out anything but the long tables.
        present |= {name.partition(".")[2] or name for name in saved.needs if name not in STREAMS}
    real_dates = not saved.schema.cohort["shifted_dates"]
    extract = Extract(records, cohort, saved.spec, saved.tests_used, real_dates)
    missing = chain(
        missing_from(saved, present, for_a_day=day is not None),
        _lost_qualifiers(saved, records),
        _new_specimens(saved, extract),
    )
    return accepted_changes(missing, _changes_in_rows(saved, extract, day), accept, other_population)


def accepted_changes(
    missing: Changes, in_rows: Changes, accept: Collection[str], other_population: bool
) -> tuple[Change, ...]:
    """Stops at a change that is not accepted. The rows are looked at only if no missing table or column stops it."""
    changes = list(missing)
    stop_unless_accepted(changes, accept, other_population)
    changes = _without_repeats([*changes, *in_rows])
    stop_unless_accepted(changes, accept, other_population)
    return tuple(changes)


def missing_from(saved: SavedModel, present: set[str], for_a_day: bool = False) -> Changes:
    """The tables and columns that the model needs, and that are not among those `present`."""
    if present & {"age", "birth_date"}:  # Either gives the age.
        present = present | {"age", "birth_date"}
    present = present | {name.removesuffix("_recorded") for name in present}
    for name in saved.needs:
        table, _, column = name.partition(".")
        if (column or table) in present:
            continue
        if not column:
            yield Change(name, f"The model was trained with {table}, which these records lack.", "missing table")
        elif column != "death_date":
            header = next((each.header for each in saved.schema.columns(table) if each.name == column), column)
            then = f", which was '{header}' then" if header != column else ""
            yield Change(name, f"The model was trained with a column that is missing here: {column}{then}.")
        elif for_a_day:
            yield Change(name, "The column death_date is missing, so patients who have died would be listed.")


def _lost_qualifiers(saved: SavedModel, records: Records) -> Changes:
    """Tables without the column that said, in training, which rows were cancelled or which tests were of urine."""
    if records.sparse or records.is_published:
        return
    for table in records.schema.tables:
        if table.section != "admissions" and table.section not in saved.needs:
            continue
        in_training = saved.schema.table_like(table.section, table.name, [column.header for column in table.columns])
        for column in in_training.with_role("standard"):
            if column.name in QUALIFIERS and _is_lost(column, table.column(column.name)):
                text = f"A column that training had is missing or blank in {table.name}: '{column.header}'."
                yield Change(f"{table.section}.{column.name}", text)


def _is_lost(then: Column, now: Column | None) -> bool:
    """Some exports fill a status only where a row was cancelled, so blanks count only if training had hardly any."""
    return now is None or (then.filled_share == 1 and now.filled_share == 0)


def _new_specimens(saved: SavedModel, extract: Extract) -> Changes:
    """Results of the model's tests in a specimen that has no meaning. They would go unused, and may be of blood.

    If training's records had such specimens too, a file may have a few. `lost_results` then guards against many.
    """
    if saved.feed and saved.feed.has_unknown_specimens and not extract.records.sparse:
        return
    if codes := extract.unknown_specimens:
        test, specimen = code_and_specimen(codes[0])
        text = f"Results of {test} have the specimen '{specimen}'. Give its meaning in measurements.specimens."
        yield Change("measurements.specimens", text)


def _changes_in_rows(saved: SavedModel, extract: Extract, day: date | None) -> Changes:
    """Only the tables that the model uses are checked. The stays are checked even if none of them has a discharge."""
    if extract.cohort.stays["patient_id"].n_unique() < FEWEST_CHECKED:
        return
    profile, for_a_day = saved.feed, day is not None
    real_dates = extract.real_dates
    has_discharges = extract.recent.indexes.height >= FEWEST_CHECKED
    shifted = columns.shifted_features(saved, extract.sample) if has_discharges else set()
    changes: list[Change] = []
    if day and real_dates:
        changes += stays.changes(profile, extract, day)
    if real_dates:
        changes += history.changes(profile, extract, for_a_day)
    if has_discharges:
        changes += volumes.changes(profile, extract, same_mix=not shifted)
    if profile and real_dates and has_discharges and not shifted:
        changes += history.losses_from_the_past(profile, extract, for_a_day)
    unused = {table for table in STREAMS if table not in saved.needs or table not in extract.records.streams}
    yield from (change for change in changes if table_of(change.name) not in unused)
    if has_discharges:
        yield from columns.changes(saved, extract, shifted, for_a_day)


def _without_repeats(changes: list[Change]) -> list[Change]:
    """Once a table is named, nothing more is said of it or of its parts."""
    kept: dict[tuple[str, str], Change] = {}
    for change in changes:
        if not any((whole, change.kind) in kept for whole in wholes_of(change.name)):
            kept[change.name, change.kind] = change
    return list(kept.values())


def is_accepted(name: str, accept: Collection[str]) -> bool:
    """Whether `accept` has this name, its column's, or "table.*". A stream's name covers its parts."""
    table, _, column = name.partition(".")
    names = [column or name, f"{table}.*", *wholes_of(name)]
    return not set(map(spelling, names)).isdisjoint(map(spelling, accept))


def stop_unless_accepted(changes: list[Change], accept: Collection[str], other_population: bool = False) -> None:
    refused = [
        change
        for change in changes
        if not is_accepted(change.name, accept) and not (other_population and change.kind == "other")
    ]
    if refused:
        more = f" Further changes: {len(refused) - MOST_SHOWN}." if len(refused) > MOST_SHOWN else ""
        names = ",".join(dict.fromkeys([*accept, *(change.name.replace(",", "") for change in refused)]))
        raise InputError(
            f"{' '.join(change.text for change in refused[:MOST_SHOWN])}{more} Check the export.",
            f'If the change is real, and the model still holds, add --set "feed.accept={names}".',
        )
