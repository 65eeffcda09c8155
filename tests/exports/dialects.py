"""What each system and country calls its tables, columns and values.

`dialects_N.txt` has a column for each dialect of batch N. A semicolon parts the spellings that an export chooses
from, and a comma the words for each of `MEANINGS`. A blank cell is as in the plain dialect.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

DISPOSITIONS = ("home", "home_care", "facility", "hospice", "against_advice", "transfer", "died")
TESTS = ("CREATININE", "NA", "K", "HGB", "WBC", "ALBUMIN", "GLUCOSE", "TROPONIN")
MEANINGS = {
    "class": ("inpatient", "emergency", "outpatient", "observation"),
    "emergency": ("emergency", "elective"),
    "disposition": DISPOSITIONS,
    "sex": ("F", "M"),
    "test": TESTS,
    "specimen": ("blood", "urine"),
    "result_status": ("final", "corrected", "preliminary", "cancelled"),
    "encounter_status": ("final", "cancelled"),
    "principal": (True, False),
}


@dataclass(frozen=True)
class Dialect:
    name: str
    cells: dict[str, str]

    def settled(self, dice):
        """With one spelling of everything."""
        return Dialect(self.name, {key: dice.pick(cell.split(";")) for key, cell in self.cells.items()})

    def __getitem__(self, key):
        return self.cells[key]

    def words(self, column, kind="words"):
        return dict(zip(MEANINGS[column], self[f"{column} {kind}"].split(","), strict=True))


def dialects_of(batches):
    plain = _columns(1)["plain"]
    columns = {name: cells for batch in sorted(batches) for name, cells in _columns(batch).items()}
    dialects = [Dialect(name, plain | cells) for name, cells in columns.items()]
    return [dialect for dialect in dialects for _ in range(int(dialect["how common"]))]


@cache
def _columns(batch):
    lines = Path(__file__).with_name(f"dialects_{batch}.txt").read_text(encoding="utf-8").splitlines()
    (_, *names), *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
    by_key = {key: dict(zip(names, cells, strict=True)) for key, *cells in rows}
    return {name: {key: cells[name] for key, cells in by_key.items() if cells[name]} for name in names}
