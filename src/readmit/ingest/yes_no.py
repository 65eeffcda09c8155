"""A yes/no outcome in one table: an event at the horizon, or follow-up to the horizon without one."""

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError, listed, nearest
from readmit.ingest.own_columns import meaning_of
from readmit.ingest.parsing.table import Table

HOW_TO_NAME = (
    "For one table with a yes/no outcome and no time, give its file with --event COLUMN --positive VALUE "
    "(the settings table.event and table.positive)."
)
TIME_BESIDE_IT = "time_recorded"
"""What a column called `time` goes by in such a table."""


def read_yes_no(table: Table, positive: str, horizon: float) -> None:
    """A blank is an unknown outcome, unless the column has no other way to say no."""
    written = values.text(table.cells["event"])
    commonest_first = written.drop_nulls().value_counts().sort("count", "event", descending=True)["event"].to_list()
    yes = [value for value in commonest_first if _meaning(value) == _meaning(positive)]
    no = [value for value in commonest_first if _meaning(value) != _meaning(positive)]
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


def _meaning(value: str) -> float | str:
    """Yes, TRUE, 1 and 1.0 are one value, and so are `<30` and `< 30`."""
    return meaning_of(value.lower().replace(" ", ""))
