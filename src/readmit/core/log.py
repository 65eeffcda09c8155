"""What was done to the data that the user should know."""

import logging
from dataclasses import dataclass, field, replace

import polars as pl

log = logging.getLogger("readmit")

SET_ASIDE = pl.Schema({"file": pl.String(), "row": pl.Int64(), "reason": pl.String()})


@dataclass(frozen=True)
class Note:
    """Only `text` reaches a report, so it never quotes the records. The count and the examples are for the console."""

    text: str
    count: int | None = None
    examples: tuple[str, ...] = ()

    def __str__(self) -> str:
        count = "" if self.count is None else f": {self.count:,}"
        examples = f" ({', '.join(self.examples)})" if self.examples else ""
        return f"{self.text}{count}{examples}."


@dataclass
class Log:
    """What a reader changed, and the rows that it set aside."""

    notes: list[Note] = field(default_factory=list)
    set_aside: pl.DataFrame = field(default_factory=SET_ASIDE.to_frame)

    def note(self, text: str, count: int | None = None, examples: tuple[str, ...] = ()) -> None:
        """The same words again, as from a later batch of one table, add to the earlier count."""
        for i, earlier in enumerate(self.notes):
            if earlier.text == text:
                self.notes[i] = replace(earlier, count=earlier.count and earlier.count + (count or 0))
                return
        if count != 0:
            self.notes.append(Note(text, count, examples))

    def tell(self, with_examples: bool = True) -> None:
        """The examples quote the records, so a server's log goes without."""
        for note in self.notes:
            log.info("%s", note if with_examples else replace(note, examples=()))
