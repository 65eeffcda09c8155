"""The tables that every source becomes. Nothing past this point knows where they came from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, get_args

import polars as pl

from readmit.core.log import Log
from readmit.core.schema import Schema
from readmit.core.settings import Disposition
from readmit.core.spill import Spill

STANDARD_WORDS = {
    "disposition": get_args(Disposition),
    "emergency": ("0", "1"),
    "planned": ("0", "1"),
    "sex": ("f", "m"),
}
AS_WRITTEN = {name: f"_{name}_as_written" for name in STANDARD_WORDS}
"""Each column that is put into standard words has a twin that keeps the file's own words, for `cohort.where`."""
ADMISSIONS = pl.Schema(
    {
        "patient_id": pl.String(),
        "admit": pl.Datetime("us"),
        "discharge": pl.Datetime("us"),
        "disposition": pl.String(),
        "emergency": pl.Boolean(),
        "planned": pl.Boolean(),
        "diagnosis": pl.String(),
        "diagnosis_system": pl.String(),
        "site": pl.String(),
        "age": pl.Float64(),
        "sex": pl.String(),
        "followed_until": pl.Date(),
        "encounter_id": pl.String(),
        "_procedures": pl.String(),
        "_late_code": pl.String(),
        "_late_system": pl.String(),
        "_late_known": pl.Date(),
        "_to_unit": pl.Boolean(),
        **dict.fromkeys(AS_WRITTEN.values(), pl.String()),
    }
)
"""The standard columns of a stay.

`_procedures` has the procedures on the stay's own row, if CMS's lists need them. A principal diagnosis that was coded
only after the discharge is in the `_late` columns: it helps to decide which stays are studied, and is never a feature.
`_to_unit` marks a discharge to a rehabilitation or psychiatric unit.
"""
PATIENTS = pl.Schema(
    {
        "patient_id": pl.String(),
        "sex": pl.String(),
        "birth_date": pl.Date(),
        "death_date": pl.Date(),
        "followed_until": pl.Date(),
        AS_WRITTEN["sex"]: pl.String(),
    }
)
CODED = pl.Schema(
    {
        "patient_id": pl.String(),
        "date": pl.Date(),
        "system": pl.Categorical(),
        "code": pl.Categorical(),
        "known": pl.Date(),
    }
)
"""The columns that events and measurements have in common."""
EVENTS = pl.Schema({**CODED, "procedure": pl.Categorical(), "encounter_id": pl.String()})
"""Only procedures fill the last two columns. `procedure` is the name on CMS's lists, as in "icd10pcs:0SRC0J9"."""
MEASUREMENTS = pl.Schema(
    {
        **CODED,
        "minute": pl.Int16(),
        "unit": pl.Categorical(),
        "value": pl.Float32(),
        "word": pl.Categorical(),
        "status": pl.Categorical(),
    }
)
"""`minute` orders a day's results. A result is a `value`, a `word` such as "positive", or a limit with its word."""
BELOW_LIMIT, ABOVE_LIMIT = "below the limit", "above the limit"
STREAMS = ("events", "measurements")
"""The two long tables, which have many dated rows for each patient."""
ADMIT, DISCHARGE = pl.col("admit").dt.date(), pl.col("discharge").dt.date()
PRINCIPAL_DIAGNOSIS = pl.format("{}:{}", "_system", "_code")
"""That of a stay or an episode in a cohort, as in "icd10:I509", even if it was coded after the discharge."""
KNOWN_AT_DISCHARGE = ("discharge", "disposition", "diagnosis", "_procedures", "_to_unit", AS_WRITTEN["disposition"])


@dataclass(frozen=True)
class Records:
    """Typed tables. `admissions` and `patients` have all their standard columns, then the user's own.

    Attributes:
        events, measurements: These are lazy, since a table that is too long for memory stays in files.
        spills: The owners of those files, which are deleted when nothing refers to their owner any more.
        schema: How each column was read. A standard column that is not in it is blank.
        titles: Words for codes, by "system:code".
        spellings: By column, how each category was written in the file. The tables hold categories in lower case.
        contacts: What the worklist shows of each patient, such as a name. Nothing else may read it.
        sparse: Whether a column that is left out just means that it is blank, as in a request to the server.
        today: The hospital's day when they were read. Any later date has yet to come.
        is_published: Whether they came in a published format, whose reader itself leaves out what was cancelled.
    """

    admissions: pl.DataFrame
    patients: pl.DataFrame = field(default_factory=PATIENTS.to_frame)
    events: pl.LazyFrame | None = None
    weather: pl.DataFrame | None = None
    schema: Schema = field(default_factory=Schema)
    log: Log = field(default_factory=Log)
    rows_set_aside: int = 0
    titles: dict[str, str] = field(default_factory=dict)
    spills: tuple[Spill, ...] = ()
    sparse: bool = False
    measurements: pl.LazyFrame | None = None
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    contacts: pl.DataFrame | None = None
    today: date = field(default_factory=date.today)
    is_published: bool = False

    def as_written(self, column: str, category: str | None) -> str | None:
        """Returns a category of this column as the file spelt it."""
        return category and self.spellings.get(column, {}).get(category, category)

    @property
    def streams(self) -> dict[str, pl.LazyFrame]:
        """The long tables that these records came with, by name."""
        tables = {"events": self.events, "measurements": self.measurements}
        return {name: rows for name, rows in tables.items() if rows is not None}

    def with_streams(self, change: Callable[[pl.LazyFrame], pl.LazyFrame]) -> "Records":
        """Returns these records with `change` applied to each long table."""
        changed: dict[str, Any] = {name: change(rows) for name, rows in self.streams.items()}
        return replace(self, **changed)

    def patients_of(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Returns the row of `patients` for each of these rows, in their order. It is blank where there is none."""
        return rows.select("patient_id").join(self.patients, on="patient_id", how="left", maintain_order="left")

    def only(self, patient_ids: pl.Series) -> "Records":
        """Returns the records of these patients alone, all in memory."""
        theirs = pl.col("patient_id").is_in(patient_ids.unique().implode())
        in_memory = self.with_streams(lambda rows: rows.filter(theirs).collect().lazy())
        admissions, patients = self.admissions.filter(theirs), self.patients.filter(theirs)
        return replace(in_memory, admissions=admissions, patients=patients, spills=())

    def known_on(self, day: date) -> "Records":
        """Returns the records as they stood at the end of that day."""
        has_ended = DISCHARGE.fill_null(day) <= day
        own_columns = set(self.admissions.columns) - set(ADMISSIONS)
        admissions = self.admissions.filter(day >= ADMIT).with_columns(
            pl.when(has_ended).then(pl.col(*KNOWN_AT_DISCHARGE, *own_columns)),
            pl.when(pl.col("_late_known") <= day).then("_late_code"),
        )
        return replace(
            self.with_streams(lambda rows: rows.filter(pl.max_horizontal("date", "known") <= day)),
            admissions=admissions,
            patients=self.patients.with_columns(pl.when(pl.col("death_date") <= day).then("death_date")),
            weather=None if self.weather is None else self.weather.filter(pl.col("date") <= day),
        )

    def contents(self) -> set[str]:
        """Names the optional tables, and the columns of admissions and patients, that these records came with."""
        tables = {name for name in (*STREAMS, "weather") if getattr(self, name) is not None}
        return tables | {column.name for column in self.schema.columns("admissions", "patients")}


@dataclass(frozen=True)
class Subjects:
    """One table with a row per subject, in place of records.

    It has `patient_id` (the row's number if the file has no ids), `time` and `event` if asked for, then features.
    """

    table: pl.DataFrame
    schema: Schema
    log: Log
    rows_set_aside: int

    @property
    def features(self) -> pl.DataFrame:
        return self.table.drop("patient_id", "time", "event", strict=False)
