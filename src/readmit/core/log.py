"""The notes on what was done to the data, and the account of what became of each row."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import polars as pl

log = logging.getLogger("readmit")

MOST_FILES_TOLD = 30
SET_ASIDE = pl.Schema({"file": pl.String(), "row": pl.Int64(), "reason": pl.String()})


@dataclass(frozen=True)
class Note:
    """Something that the user should know about their data.

    Only `text` reaches a report, so it never quotes the records. The count and the examples are for the console.
    """

    text: str
    count: int | None = None
    examples: tuple[str, ...] = ()

    def __str__(self) -> str:
        count = "" if self.count is None else f": {self.count:,}"
        examples = f" ({', '.join(self.examples)})" if self.examples else ""
        return f"{self.text}{count}{examples}."


@dataclass
class Log:
    """What a reader changed, and what became of every row of every file.

    Attributes:
        set_aside: Each row that is faulty or repeated.
        left_out: By file and reason, the number of sound rows that the study has no use for.
        rows_read: By file, sheet or table of a database. One that was not read has None.
    """

    notes: list[Note] = field(default_factory=list)
    set_aside: pl.DataFrame = field(default_factory=SET_ASIDE.to_frame)
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    rows_read: dict[str, int | None] = field(default_factory=dict)

    def note(self, text: str, count: int | None = None, examples: tuple[str, ...] = ()) -> None:
        """Adds a note, unless its count is zero. A repeated text, as from a later batch, adds to the earlier count."""
        for i, earlier in enumerate(self.notes):
            if earlier.text == text:
                if earlier.count and count:
                    self.notes[i] = replace(earlier, count=earlier.count + count)
                return
        if count != 0:
            self.notes.append(Note(text, count, examples))

    def add(self, other: "Log") -> None:
        """Takes in the notes and counts of another log, such as a worker's for its share of the files."""
        for note in other.notes:
            self.note(note.text, note.count, note.examples)
        self.set_aside = pl.concat([self.set_aside, other.set_aside])
        self.left_out.update(other.left_out)
        self.rows_read |= other.rows_read

    def accounts(self) -> pl.DataFrame:
        """Counts the `rows` of each `file` by their `fate`: read, used, and each reason for not using one."""
        unused: defaultdict[str, dict[str, int]] = defaultdict(dict)
        faulty = self.set_aside.unique(["file", "row"]).group_by("file", "reason").len()
        for file, reason, rows in sorted(faulty.rows()):
            unused[file][f"set aside ({reason})"] = rows
        for (file, reason), rows in self.left_out.items():
            unused[file][f"left out ({reason})"] = rows

        lines: list[tuple[str, str, int | None]] = []
        for file, read in self.rows_read.items():
            if read is None:
                lines.append((file, "not read", None))
            else:
                fates = {"read": read, "used": read - sum(unused[file].values()), **unused[file]}
                lines += [(file, fate, rows) for fate, rows in fates.items()]
        return pl.DataFrame(lines, {"file": pl.String, "fate": pl.String, "rows": pl.Int64}, orient="row")

    def tell(self, with_examples: bool = True) -> None:
        """Logs each file's account, then the notes. Examples quote the records, so a server leaves them out."""
        by_file = self.accounts().partition_by("file")
        for account in by_file[:MOST_FILES_TOLD]:
            fates = (fate if rows is None else f"{rows:,} {fate}" for _, fate, rows in account.rows())
            log.info("%s: %s.", account["file"][0], ", ".join(fates))
        if len(by_file) > MOST_FILES_TOLD:
            log.info("There are %d more files. A run lists them all in files.csv.", len(by_file) - MOST_FILES_TOLD)
        for note in self.notes:
            log.info("%s", note if with_examples else replace(note, examples=()))
