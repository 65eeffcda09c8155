"""What becomes of a table's filter after training: a period is training's alone, and any other rule goes on."""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any

import polars as pl

from readmit.core import sql
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.schema import Schema
from readmit.core.settings import Study, TrainedFilter, one_or_more
from readmit.core.settings_layers import Layer
from readmit.core.values import normalise_name
from readmit.ingest.identifying import identifies
from readmit.ingest.names import COLUMNS, DATES, header_of
from readmit.ingest.parsing.date_columns import holds_dates
from readmit.ingest.parsing.table import Table

if TYPE_CHECKING:
    from readmit.core.sql.periods import Calendar

Section = dict[str, Any]
IDS = ("patient_id", "encounter_id")


def with_filter_to_save(name: str, section: Section, schema: Schema, tables: Iterable[Table]) -> Section:
    """Return a section of training's settings, with `trained` in place of its `where` and its `query`."""
    where, trained = section.get("where"), TrainedFilter(query=bool(section.get("query")))
    if where:
        from readmit.core.sql.periods import rules_to_save

        samples = [table.before_filter for table in tables if table.section == name and table.before_filter]
        columns = sql.columns_in(where, f"{name}.where")
        dates = [column for column in columns if _in_any(samples, column, _holds_dates)]
        private = [column for column in columns if _identifies(name, column, schema, samples)]
        rules, withheld = rules_to_save(where, f"{name}.where", calendar_of(name, schema, dates), private)
        trained = trained.model_copy(update={"where": rules, "withheld": withheld, "dates": dates})
    kept = {setting: value for setting, value in section.items() if setting not in ("where", "query", "trained")}
    to_save = trained.model_dump(exclude_defaults=True)
    return kept | {"trained": to_save} if to_save else kept


def without_periods(written: Layer, given: Layer, saved: Schema) -> Layer:
    """Return the records' own study.toml without its periods, unless the command has `given` that filter.

    Such a period is taken to be training's, as one folder may serve both training and scoring.
    """

    def for_scoring(name: str, section: Section) -> Section:
        if not section.get("where") or any("where" in each for each in one_or_more(given.get(name))):
            return section
        from readmit.core.sql.parsing import joined, parse, rules_of
        from readmit.core.sql.periods import MIXED_RULE

        setting, calendar = f"{name}.where", calendar_of(name, saved)
        rules = calendar.split(rules_of(parse(section["where"], setting)))
        if rules.mixed:
            raise InputError(
                f"In study.toml, {setting} has {MIXED_RULE}, so it could hide today's patients.",
                "Give the period on the date of the stay or event, joined to the rest with AND, or give the filter "
                f"for scoring with --set {setting}=...",
            )
        if not rules.period:
            return section
        log.info(
            "The period in study.toml's %s is training's alone, and is not applied: %s", setting, joined(rules.period)
        )
        return section | {"where": joined(rules.others)}

    changed = dict(written)
    for name in COLUMNS.keys() & written.keys():
        sections = [for_scoring(name, section) for section in one_or_more(written[name])]
        changed[name] = sections if isinstance(written[name], list) else next(iter(sections), {})
    return changed


def warn_of_periods(study: Study, saved: Schema) -> None:
    """Warn of any period that is left in scoring. It was given on purpose and is obeyed, but it removes history too."""
    for name in COLUMNS:
        for where in filter(None, (section.where for section in one_or_more(getattr(study, name)))):
            from readmit.core.sql.parsing import parse

            if calendar_of(name, saved).has_a_period(parse(where, f"{name}.where")):
                log.warning(
                    "%s.where has a period. The model sees no history and no returns outside it, so risks may be "
                    "wrong. To choose the discharges alone, use cohort.index_from and cohort.index_to.",
                    name,
                )


def calendar_of(name: str, schema: Schema, also: Collection[str] = ()) -> "Calendar":
    """Return what training knew of the dates in a section's tables. `also` names further columns of dates."""
    from readmit.core.sql.periods import OWN_DATES, Calendar

    columns = schema.columns(name)
    own = [each.header for each in schema.columns(name, "admissions") if each.name in OWN_DATES]
    dates = [each.header for each in columns if each.type == "date" or (each.role == "standard" and each.name in DATES)]
    dates += also
    for section in one_or_more(schema.reading.get(name)):
        dates += section.get("trained", {}).get("dates", ())
    births = [each.header for each in columns if each.name == "birth_date"]
    return Calendar(own, dates, births)


def _identifies(section: str, name: str, schema: Schema, samples: list[Table]) -> bool:
    """Return whether a column identifies people, as training judged it.

    One that training did not read is judged here.
    """
    read = [each for each in schema.columns(section) if normalise_name(each.header) == normalise_name(name)]
    if read:
        return any(column.role == "identifying" or column.name in IDS for column in read)
    return _in_any(samples, name, _labels_people)


def _in_any(samples: list[Table], name: str, test: Callable[[Table, str], bool]) -> bool:
    return any(test(sample, header) for sample in samples if (header := sample.find(name)))


def _holds_dates(sample: Table, header: str) -> bool:
    return holds_dates(sample.cells[header])


def _labels_people(sample: Table, header: str) -> bool:
    ids = [sample.cells[found] for name in IDS if (found := header_of(sample, name))]
    return identifies(sample.cells[header], ids[0] if ids else pl.int_range(sample.cells.height, eager=True))
