"""A table's `where`, on its own columns and in its own words."""

from collections.abc import Callable
from functools import partial

import polars as pl

from readmit.codes import systems, words
from readmit.codes.dispositions import disposition_meaning
from readmit.codes.encounters import class_meaning
from readmit.core import values
from readmit.core.errors import InputError, listed, nearest
from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, one_or_more
from readmit.core.sql.evaluation import AwaitedBlanks, computed, in_whole_years, passes, treats_as_text
from readmit.core.sql.parsing import Node, columns_of, compared_with, joined, parse, rules_of, texts_of
from readmit.core.sql.periods import DATE_FUNCTIONS, DAY, MIXED_RULE, OWN_DATES, TODAY, Calendar
from readmit.core.values import header_words, normalise_name
from readmit.ingest.names import header_of
from readmit.ingest.parsing.date_columns import has_a_date, holds_dates, read_dates
from readmit.ingest.parsing.number_columns import holds_numbers, read_numbers, without_plus
from readmit.ingest.parsing.table import Table

GROUPS_OF_STAYS = ("drg", "hrg")
LENGTHS_OF_STAY = {"los", "length", "nights"}
DATES_OF_DEATH = ("death_date", "second_death_date")


def filtered(table: Table, settings: FileSettings, log: Log) -> pl.DataFrame:
    """Return the rows that pass the filter, and count the others in the `log`.

    As in SQL, a row whose test meets a blank is left out, unless it is a stay that has yet to get that value.
    """
    written, setting = table.cells, f"{table.section}.where"
    if (where := _filter_in_force(table, settings, setting)) is None:
        return written
    tree = parse(where, setting)
    headers = {name: _header(table, name, setting) for name in columns_of(tree)}
    columns = {name: _typed_column(table, header) for name, header in headers.items()}
    table.cells = written
    awaited = _awaited(table, settings, headers) if isinstance(settings, AdmissionsSettings) else AwaitedBlanks({})
    spared = _spared_rows(table, settings, headers, awaited)
    kept = passes(tree, partial(_evaluate, table, columns, setting), awaited, spared)
    table.log = log
    table.leave_out(kept.is_null(), f"blank in {setting}")
    table.leave_out(~kept.drop_nulls(), f"by {setting}")
    return table.cells


def _filter_in_force(table: Table, settings: FileSettings, setting: str) -> str | None:
    """Join the records' own rules with training's. A rule of training's gives way to their own on the same column."""
    trained = settings.trained
    if trained is None or settings.where == "":
        return settings.where or None
    own = rules_of(parse(settings.where, setting)) if settings.where else []
    period = _calendar(table).split(own).period
    named = {normalise_name(name) for rule in own if rule not in period for name in columns_of(rule)}

    def gives_way(name: str) -> bool:
        return bool(named) and (normalise_name(name) in named or table.find(name) is None)

    if missing := [name for name in trained.withheld if not gives_way(name)]:
        raise InputError(
            f"Training's {setting} had a rule on {listed(missing)} that is not saved with the model, since it could "
            f"name a patient, had {MIXED_RULE}, or was for only one of several tables that this one replaces.",
            f"Give that rule again in {setting}, in the records' study.toml or with --set, and without any period. "
            f'If these records need no filter at all, set {setting} = "".',
        )
    from_training = rules_of(parse(trained.where, setting)) if trained.where else []
    from_training = [rule for rule in from_training if not all(map(gives_way, columns_of(rule)))]
    if lacking := [name for rule in from_training for name in columns_of(rule) if table.find(name) is None]:
        raise InputError(
            f"Training's {setting} names '{lacking[0]}', which {table.name} lacks. Add that column.",
            f'Or give these records their own {setting}, which is "" if they need no filter.',
        )
    return joined([*own, *from_training])


def _calendar(table: Table) -> Calendar:
    return Calendar(_headers_of(table, *OWN_DATES))


def _headers_of(table: Table, *names: str) -> list[str]:
    return [header for name in names if (header := header_of(table, name))]


def _header(table: Table, name: str, setting: str) -> str:
    if (header := table.find(name)) is None:
        raise InputError(f"{setting} names '{name}', which {table.name} lacks. {nearest(name, table.columns)}")
    return header


def _typed_column(table: Table, header: str) -> pl.Series:
    """Return a column as dates, as numbers or as text, whichever it holds."""
    cells = table.cells[header]
    if header == header_of(table, "age"):
        table.put(**{header: without_plus(cells)})
    if holds_dates(table.cells[header]):
        read_dates(table, [header])
        return table.cells[header].dt.date()
    return read_numbers(table, header) if holds_numbers(table.cells[header]) else values.text(cells)


def _evaluate(table: Table, columns: dict[str, pl.Series], setting: str, test: Node) -> pl.Series:
    """Return the result of one test for each row."""
    typed = {name: _as_the_test_reads(table, columns[name], name, test, setting) for name in columns_of(test)}
    blank = [name for name, column in typed.items() if not column.count()]
    has_dates = any(column.dtype == pl.Date for column in typed.values()) or test.find(*DATE_FUNCTIONS, *TODAY)
    if has_dates or any(map(DAY.fullmatch, texts_of(test))) or len(blank) == len(typed) > 1:
        # A column that is blank on every row, as tonight's discharges may be, does not show that it is for dates.
        typed |= {name: typed[name].cast(pl.Date) for name in blank}
    return computed(test, typed, table.cells.height, setting)


def _as_the_test_reads(table: Table, column: pl.Series, name: str, test: Node, setting: str) -> pl.Series:
    """Return a column as a test must see it.

    Numbers are text where it quotes them, as in ward = '9', except for ages.
    """
    header = table.require(name, "")
    are_quoted = [literal.is_string for literal in compared_with(test, name)]
    if not column.dtype.is_numeric():
        is_words = column.dtype == pl.String and column.count() and not column.cast(pl.Float64, strict=False).count()
        expects_numbers = not all(are_quoted) and not treats_as_text(test)
        if is_words and expects_numbers and not getattr(table.settings, "trained", None):
            raise InputError(f"{setting} compares the words in '{header}' with a number. Put a word in single quotes.")
        return column
    cells = table.cells[header]
    if header == header_of(table, "age"):
        column = in_whole_years(column, name, test)
    elif treats_as_text(test) or any(are_quoted):
        return values.text(cells)
    has_words = cells.dtype == pl.String and values.text(cells.filter(column.is_null())).count()
    if has_words and are_quoted and not any(are_quoted):  # The few words in a column of numbers are no blanks.
        return column.cast(pl.String).fill_null(values.text(cells))
    return column


def _spared_rows(
    table: Table, settings: FileSettings, headers: dict[str, str], awaited: AwaitedBlanks
) -> Callable[[Node], pl.Series | None]:
    """Return a function from a test to the rows that it may not remove.

    In scoring, no test of how a stay ended removes a death or a transfer, since that patient would be due for a call.
    """
    outcome_headers = _headers_of(table, "disposition", "died", *DATES_OF_DEATH)
    late = awaited.comes_late | {name for name, header in headers.items() if header in outcome_headers}
    if not (settings.trained and late and outcome_headers):
        return lambda test: None
    rows, calendar = _is_a_death_or_transfer(table, settings), _calendar(table)
    return lambda test: None if late.isdisjoint(columns_of(test)) or calendar.has_a_period(test) else rows


def _is_a_death_or_transfer(table: Table, settings: FileSettings) -> pl.Series:
    meaning = disposition_meaning(one_or_more(getattr(settings, "dispositions", None)))
    signs = [has_a_date(table.cells[header]) for header in _headers_of(table, *DATES_OF_DEATH)]
    if flag := header_of(table, "died"):
        signs.append(values.per_value(table.cells[flag], values.flag, pl.Boolean))
    if disposition := header_of(table, "disposition"):
        signs.append(words.meanings_of(table.cells[disposition], meaning).is_in(["died", "transfer"]))
    return pl.select(pl.any_horizontal(*signs)).to_series().fill_null(False)


def _awaited(table: Table, settings: AdmissionsSettings, headers: dict[str, str]) -> AwaitedBlanks:
    """Find the blanks that are still to be filled: any of a stay that has not ended, and the codes and disposition of
    one that is not coded yet.
    """

    def is_blank(header: str) -> pl.Series:
        return values.text(table.cells[header]).is_null()

    nowhere = pl.repeat(False, table.cells.height, eager=True)
    discharge = header_of(table, "discharge")
    code_columns = _columns_of_codes(table, settings)
    is_open = is_blank(discharge) if discharge else nowhere
    is_uncoded = pl.select(pl.all_horizontal(*map(is_blank, code_columns))).to_series() if code_columns else nowhere
    filled_by_coders = [*code_columns, header_of(table, "disposition")]
    may_wait = ~nowhere
    if classes := header_of(table, "class"):
        may_wait = words.meanings_of(table.cells[classes], class_meaning(settings.classes)).ne_missing("outpatient")
    blanks = {}
    for name, header in headers.items():
        is_too_early = (is_open | is_uncoded) if header in filled_by_coders else is_open
        blanks[name] = is_blank(header) & may_wait & is_too_early
    lengths = [header for header in headers.values() if not LENGTHS_OF_STAY.isdisjoint(header_words(header))]
    comes_late = [name for name, header in headers.items() if header in (discharge, *lengths, *filled_by_coders)]
    return AwaitedBlanks(blanks, frozenset(comes_late if settings.trained else ()))


def _columns_of_codes(table: Table, settings: AdmissionsSettings) -> list[str]:
    named = map(table.find, [*(settings.diagnoses or ()), *(settings.procedures or ())])
    numbered = filter(systems.kind_of_numbered_column, table.columns)
    groups = (name for name in table.columns if any(word.endswith(GROUPS_OF_STAYS) for word in header_words(name)))
    return list(dict.fromkeys(filter(None, [header_of(table, "diagnosis"), *named, *numbered, *groups])))
