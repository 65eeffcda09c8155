"""One table's section of study.toml: its readings, how sure each is, and the questions that are left."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from readmit.core.errors import listed
from readmit.core.values import normalise_name
from readmit.ingest.draft.samples import DATES, ENOUGH_ROWS, Reading, Sample
from readmit.ingest.names import FIRST_SERVES
from readmit.ingest.parsing.dates import ORDERS

TO_SETTLE = "# TO SETTLE:"
HINTS = {
    "admit": "admi|ingreso|aufnahme|entree|entrada|opname|ricovero|^start|^begin",
    "discharge": "disch|alta|entlass|sortie|saida|ontslag|dimissione|^end|^stop",
    "patient_id": "patient|pacient|paziente|person|mrn|nhc",
    "birth_date": "birth|nacim|geburt|naiss|nasci|geboorte",
    "death_date": "death|deceas|defunc|sterbe|todes|deces|obito|overlij",
    "diagnosis": "princip|primary|haupt|main|hoofd",
    "emergency": "admi|ingreso|aufnahme|entree",
    "site": "^site|facility|hospital$|campus|centro|standort|klinikum|etablissement|ospedale|ziekenhuis",
}
"""Parts of headers, in several languages. They only choose among columns whose values fit."""


def quoted(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def comment(words: str) -> str:
    """On one line, whatever a file's own words hold."""
    return "# " + " ".join(words.split())


def question(words: str, *answers: str) -> list[str]:
    return [f"{TO_SETTLE} {' '.join(words.split())}", *(f"# {answer}" for answer in answers)]


@dataclass
class Section:
    """`columns` has the table's own name for each standard column that is settled."""

    name: str
    sample: Sample
    columns: dict[str, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    place: dict[str, str | list[str]] = field(default_factory=dict)

    @property
    def others(self) -> list[str]:
        return [column for column in self.sample.table.columns if column not in self.columns.values()]

    def choose(self, name: str, by_values: Sequence[Reading] = (), required: bool = False) -> str | None:
        """Values decide, and a usual name helps: it picks among the columns that fit, and serves if none does."""
        named = [column for column in self.sample.named(self.name)[name] if column in self.others]
        named = named[:1] if name in FIRST_SERVES.get(self.name, ()) else named
        fitting = [each for each in by_values if each.column in self.others]
        if both := [each for each in fitting if each.column in named]:
            return self.take(name, both[0].column, f"Sure: by its name, and {both[0].evidence}")
        hinted = [each for each in fitting if self.hints_at(name, each.column)]
        if len(hinted) == 1 and not named:
            return self.take(name, hinted[0].column, f"Sure: by its name, and {hinted[0].evidence}")
        if len(named) == 1 and (not fitting or not required or self.sample.rows < ENOUGH_ROWS):
            return self.take(
                name, named[0], "Sure: it has the standard name" if named[0] == name else "Likely: by its name"
            )
        if len(fitting) == 1 and not named:
            sureness = "Sure" if fitting[0].is_sure else "Likely"
            return self.take(name, fitting[0].column, f"{sureness}: {fitting[0].evidence}")
        if (choices := [*named, *(each.column for each in fitting)]) or required:
            words = f"in {self.sample.name}, which is {name}? One of: {listed(choices or self.others, 12)}"
            self.lines += question(words, f'columns.{name} = ""')
        return None

    def hints_at(self, name: str, column: str) -> bool:
        return name in HINTS and bool(re.search(HINTS[name], normalise_name(column)))

    def take(self, name: str, column: str, how_sure: str) -> str:
        self.columns[name] = column
        self.lines.append(f"columns.{name} = {quoted(column)}  {comment(how_sure)}.")
        return column

    def ask_date_order(self) -> None:
        dates = [self.sample.date_columns[self.columns[name]] for name in DATES if name in self.columns]
        orders = [order for order in ORDERS if all(order in column.orders() for column in dates)]
        if example := next(filter(None, (column.undecided(orders) for column in dates)), None):
            words = f"in {self.sample.name}, dates such as {example} could be {' or '.join(orders)}."
            self.lines += question(words, f'date_order = "{orders[0]}"')

    def text(self) -> str:
        title = f"[{self.name}]" if self.name in ("admissions", "titles") else f"[[{self.name}]]"
        place = [f"{setting} = {quoted(value)}" for setting, value in {**self.sample.place, **self.place}.items()]
        return "\n".join(["", title, *place, *self.lines, ""])
