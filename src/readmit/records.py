"""The four tables that every source becomes. Nothing past this point knows where they came from."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import lru_cache

import polars as pl

from readmit.progress import log
from readmit.spill import Spill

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
    }
)
PATIENTS = pl.Schema(
    {
        "patient_id": pl.String(),
        "sex": pl.String(),
        "birth_date": pl.Date(),
        "death_date": pl.Date(),
        "followed_until": pl.Date(),
    }
)
EVENTS = pl.Schema(
    {
        "patient_id": pl.String(),
        "date": pl.Date(),
        "system": pl.Categorical(),
        "code": pl.Categorical(),
        "known": pl.Date(),
    }
)
SET_ASIDE = pl.Schema({"file": pl.String(), "row": pl.Int64(), "reason": pl.String()})


@lru_cache(2**14)
def key(name: str) -> str:
    """A column's name without case, spacing, accents or separators: `Adm. Date` and `ADM_DATE` are one."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return re.sub(r"[\s_\-.#:/()\ufeff\u200b]+", "", plain).casefold()


@dataclass(frozen=True)
class Note:
    """Something done to the data that the user should know. Reports leave the examples out."""

    text: str
    count: int | None = None
    examples: tuple[str, ...] = ()

    def __str__(self) -> str:
        count = "" if self.count is None else f": {self.count:,}"
        examples = f" ({', '.join(self.examples)})" if self.examples else ""
        return f"{self.text}{count}{examples}."


@dataclass
class Log:
    """What a reader set aside or changed. `ignored` holds the keys of the columns that the user left out."""

    notes: list[Note] = field(default_factory=list)
    set_aside: pl.DataFrame = field(default_factory=SET_ASIDE.to_frame)
    ignored: set[str] = field(default_factory=set)

    def note(self, text: str, count: int | None = None, examples: tuple[str, ...] = ()) -> None:
        """The same words again, as from a later batch of one table, add to the earlier count."""
        for i, earlier in enumerate(self.notes):
            if earlier.text == text:
                self.notes[i] = replace(earlier, count=earlier.count and earlier.count + (count or 0))
                return
        if count != 0:
            self.notes.append(Note(text, count, examples))

    def tell(self) -> None:
        for note in self.notes:
            log.info("%s", note)


@dataclass(frozen=True)
class Records:
    """Typed tables. `admissions` and `patients` have all their schema's columns, then the user's own.

    `given` names the schema's columns that the files had; the others are blank. `titles` is by "system:code".
    `events` are lazy: too many for memory are in files, which last as long as `spill` does.
    """

    admissions: pl.DataFrame
    patients: pl.DataFrame = field(default_factory=PATIENTS.to_frame)
    events: pl.LazyFrame | None = None
    weather: pl.DataFrame | None = None
    log: Log = field(default_factory=Log)
    rows_set_aside: int = 0
    given: frozenset[str] = frozenset()
    titles: dict[str, str] = field(default_factory=dict)
    spill: Spill | None = None

    def only(self, patient_ids: pl.Series) -> "Records":
        theirs = pl.col("patient_id").is_in(patient_ids.unique().to_list())
        events = None if self.events is None else self.events.filter(theirs).collect().lazy()
        return replace(
            self,
            admissions=self.admissions.filter(theirs),
            patients=self.patients.filter(theirs),
            events=events,
            spill=None,
        )

    def contents(self) -> set[str]:
        """The optional tables and standard features that these records came with."""
        tables = {name for name in ("events", "weather") if getattr(self, name) is not None}
        return tables | {"age" if name == "birth_date" else name for name in self.given}
