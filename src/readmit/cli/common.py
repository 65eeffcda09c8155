"""The arguments that several commands take, and how the commands print a table."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

DAY = ["%Y-%m-%d"]
Data = Annotated[
    str, Argument(help="A folder of records, a study.toml, one table, or a database's URL.", metavar="DATA")
]
RunFolder = Annotated[Path, Argument(help="A folder that `run` wrote, or the model folder in it.", metavar="RUN")]
OutFile = Annotated[Path, Option(help="The file to write: .csv or .parquet.")]
OutFolder = Annotated[Path, Option(help="The folder to write.")]
Overrides = Annotated[list[str] | None, Option("--set", help="Override a setting, as in cohort.end=2021-12-31.")]
StoreUrl = Annotated[
    str | None,
    Option(help="Where lists, calls and users are kept.  [default: a file for these records]", metavar="URL"),
]
Seed = Annotated[int | None, Option(help="Fixes the folds and the training.  [default: 0]")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, Option(help="Where networks train. auto takes a GPU.  [default: auto]")
]
Scheduler = Annotated[str | None, Option(help="Run on this Dask scheduler's workers.", metavar="ADDRESS")]
Workers = Annotated[int | None, Option(help="Run in N processes on this machine.", metavar="N", min=1, max=256)]
Time = Annotated[str | None, Option(help="One table's column of times.  [default: time]", metavar="COLUMN")]
Event = Annotated[str | None, Option(help="One table's column of events.  [default: event]", metavar="COLUMN")]
Positive = Annotated[
    str | None, Option(help="For a yes/no outcome without a time: the value that means an event.", metavar="VALUE")
]
Id = Annotated[str | None, Option(help="One table's column of patient ids.", metavar="COLUMN")]


def settings_of(overrides: list[str] | None, **more: Any) -> dict[str, Any]:
    """Join what was given as --set to the settings that a command's own options stand for."""
    from readmit.core.settings_layers import assignments, merged

    return merged(assignments(overrides or ()), more)


def table_settings(time: str | None, event: str | None, positive: str | None, id: str | None) -> dict[str, str | None]:
    return {"time": time, "event": event, "positive": positive, "id": id}


def day_of(option: datetime | None) -> date | None:
    """Typer reads a day as a datetime."""
    return option.date() if option else None


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    """Print a plain table. Its first `left` columns are set to the left, and the others to the right."""
    lines = [list(header)] + [[_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(line)]
        print("  ".join(cells).rstrip())


def _text(cell: object) -> str:
    if cell is None:
        return ""
    return format(cell, {float: ".3f", int: ","}.get(type(cell), ""))
