"""One table's reading as it is worked out, and the one rule by which a column gets its meaning.

A column is read as a standard one if the settings say so, if its header and its values agree, or if its values could
be nothing else. Where two columns qualify, or values suggest what nothing proves, that is a question.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from readmit.codes import words
from readmit.codes.statuses import status_meaning
from readmit.core import sql
from readmit.core.errors import AmbiguousError, InputError, listed
from readmit.core.schema import Column
from readmit.core.settings import FileSettings
from readmit.core.values import normalise_name
from readmit.ingest.infer.findings import ALLOWED, Evidence, Fit, Question, Reading, TableReading
from readmit.ingest.infer.headers import NameMatch, name_match, names_another_thing
from readmit.ingest.infer.profiles import Profile, is_worded, say_the_same
from readmit.ingest.infer.samples import Sample
from readmit.ingest.names import COLUMNS, DATES, FIRST_NAME_WINS, OFTEN_OWN, REQUIRED, candidates, check_standard
from readmit.ingest.parsing.date_columns import date_order
from readmit.ingest.parsing.number_columns import decimal_marks

MOST_CHOICES, MOST_MEANINGS = 12, 100
EITHER_MARK = r"^-?\d{1,3}[.,]\d{3}$"
IN_WORDS = {
    "patient_id": "the patient's id",
    "encounter_id": "the encounter's id",
    "admit": "the date of admission",
    "discharge": "the date of discharge",
    "birth_date": "the date of birth",
    "death_date": "the date of death",
    "class": "the class of encounter, which tells stays from visits",
    "emergency": "the type of admission",
    "disposition": "the disposition, which says who died or was transferred",
    "diagnosis": "the principal diagnosis",
    "status": "the status, which says that a row was cancelled or corrected",
    "version": "the version, which says which of an encounter's rows is the latest",
    "date": "the date",
    "known": "the date on which a row became known",
    "rank": "the one that marks the principal diagnosis",
    "value": "the result",
    "specimen": "the specimen, or whatever else tells two tests of one name apart",
}

Judge = Callable[[Profile], Evidence]
"""A function that says what a column's values show of its being one standard column."""


class Candidate(NamedTuple):
    """A column that could be a standard one, with what its header and its values say of that."""

    column: Profile
    name_match: NameMatch
    evidence: Evidence

    @property
    def is_proved(self) -> bool:
        fit = self.evidence.fit
        if self.evidence.doubted:
            return False
        if self.name_match == NameMatch.NOTHING:
            return fit == Fit.PROVE
        return fit >= (Fit.ALLOW if self.name_match >= NameMatch.ENDS_WITH else Fit.SUGGEST)

    def outweighs(self, other: "Candidate") -> bool:
        """Return whether neither its header nor its values are the weaker, and one of them is the stronger."""
        by_name = min(self.name_match, NameMatch.SAYS) - min(other.name_match, NameMatch.SAYS)
        by_values = self.evidence.fit - other.evidence.fit
        return by_name >= 0 and by_values >= 0 and by_name + by_values > 0

    def example(self) -> str:
        reason = self.evidence.reason
        return f"{self.column.example()} ({reason})" if reason else self.column.example()


@dataclass(eq=False)
class Draft:
    """One table's reading so far.

    Attributes:
        given: The table's settings, and the answers so far. Nothing that they say is doubted.
        evidence: Why the table is read as this section.
        reserved: The columns to which other settings give a role.
        codes_in: The answers on what columns of codes hold.
        found: The settings that are proved, apart from `columns`.
        columns: The standard columns that have been chosen, by their standard names.
    """

    section: str
    sample: Sample
    given: FileSettings
    evidence: str = ""
    reserved: Collection[str] = ()
    codes_in: Mapping[str, str] = field(default_factory=dict)
    found: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Profile] = field(default_factory=dict)
    readings: list[Reading] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_standard(self.section, self.given.columns)
        for name, header in self.given.columns.items():
            if header:
                self.assign(name, self.named(header, f"Correct {self.section}.columns.{name}."), "The settings say so")
        for header in filter(self.sample.table.find, self.given.unused):
            self.add_reading(self.named(header), "unused", "The settings say so")

    def named(self, header: str, remedy: str = "") -> Profile:
        return self.sample.columns[self.sample.table.require(header, remedy)]

    @property
    def unassigned(self) -> list[Profile]:
        """The columns that have no meaning yet."""
        taken = {reading.column for reading in self.readings}
        return [column for header, column in self.sample.columns.items() if header not in taken]

    def assign(self, name: str, column: Profile, evidence: str) -> Profile:
        """Read this column as the standard column `name`."""
        self.columns[name] = column
        self.add_reading(column, name, evidence)
        return column

    def leave_out(self, columns: list[Profile]) -> None:
        """Add these columns to the setting `unused`, whatever they were read as before."""
        headers = [column.header for column in columns]
        self.found["unused"] = [*self.found.get("unused", self.given.unused), *headers]
        self.columns = {name: column for name, column in self.columns.items() if column not in columns}
        self.readings = [reading for reading in self.readings if reading.column not in headers]
        self.readings += [
            Reading(header, "unused", "It is no feature, or is read as another table") for header in headers
        ]

    def add_reading(self, column: Profile, meaning: str, evidence: str) -> None:
        self.readings.append(Reading(column.header, meaning, evidence))

    def choose(self, name: str, judge: Judge, *things: str, needed: bool = False, ask: bool = True) -> Profile | None:
        """Choose the standard column `name`, or ask about it.

        Return it, or None if the table lacks it or it is in doubt.

        Args:
            judge: What a column's values say of its being that.
            things: What its header would say, if that is not `name`.
            needed: Whether the table is of no use without it. While it is asked about, the likeliest is returned.
            ask: Whether another choice would change the result. If not, the likeliest is taken.
        """
        if name in self.given.columns:
            return self.columns.get(name)
        if standard := self._under_the_standard_name(name):
            return self.assign(name, standard, "It has the standard name")
        every = self._candidates(name, judge, things or (name,))
        best = _best(every)
        if name == "patient_id":  # Of two ids for one patient, prefer the one that is named so, or that others use.
            best.sort(key=lambda each: (each.name_match >= NameMatch.SAYS, each.evidence.weight), reverse=True)
        if name == "encounter_id":  # Of two, prefer the one that other tables use, whatever it is called.
            best = [each for each in every if each.is_proved and each.column.filled] or best
        if best and (not ask or self._is_beyond_doubt(name, best, every)):
            return self.assign(name, best[0].column, _in_words(best[0]))
        doubtful = [each for each in every if each.is_proved or _raises_doubt(each)]
        needed = needed or name in REQUIRED[self.section]
        if needed or (ask and doubtful):
            not_contradicted = [each for each in every if each.evidence.fit > Fit.CONTRADICT]
            self._ask_which(name, doubtful or not_contradicted or every, needed)
        return doubtful[0].column if needed and doubtful else None

    def ask(self, setting: str, text: str, choices: Iterable[str] = (), **details: Any) -> None:
        place = self.sample.place
        self.questions.append(
            Question(self.sample.name, setting, text, tuple(choices), section=self.section, place=place, **details)
        )

    def ask_meanings(
        self,
        setting: str,
        column: Profile,
        meaning: words.Meaning,
        choices: Collection[str],
        doubted: Collection[str] = (),
        remarks: Mapping[str, str] = MappingProxyType({}),
        lists: tuple[str, ...] = (),
    ) -> None:
        """Ask about the values that have no known meaning, and those whose meaning is `doubted`.

        Beside a code that is unknown, a letter or a number that seems known is likely the hospital's own too.
        """
        counts = dict(column.counts.head(MOST_MEANINGS).rows())
        unknown = [level for level in counts if not meaning(level)]
        if not all(map(is_worded, unknown)) and not getattr(self.given, setting):
            unknown += [level for level in counts if not is_worded(level)]
        if asked := tuple(sorted({*unknown, *doubted})):
            text = f"what do the values {listed(asked)} of '{column.header}' mean?"
            text += f" Each is one of {listed(choices, 12)}."
            examples = tuple(f"{value}: {counts[value]:,} rows{remarks.get(value, '')}" for value in asked)
            self.ask(setting, text, choices, values=asked, examples=examples, lists=lists)

    def _ask_spellings(self) -> None:
        """Ask where dates or numbers can be read in two ways. The converters say what else is wrong with them."""
        used = {each.header: each for each in self.unassigned} if self.section in ("admissions", "patients") else {}
        used |= {name: column for name, column in self.columns.items() if name in (*DATES, "value")}
        dates = {name: column.dates for name, column in used.items() if name in DATES or column.is_date}
        numbers = [name for name, each in used.items() if each.cells.str.contains(EITHER_MARK).any() and each.is_number]

        # The converters' own functions find the doubt, in a table that is set up as theirs would be.
        table = copy(self.sample.table)
        table.section, table.settings = self.section, self.given
        table.read_as = {name: Column(name, column.header, type=None) for name, column in used.items()}
        table.put(**{name: used[name].written for name in (*dates, *numbers)})
        for name in (*dates, *numbers):
            try:
                if name in dates:
                    date_order(table, name, dates)
                else:
                    decimal_marks(table, name, used[name].written)
            except AmbiguousError as error:
                if not any(question.setting == error.name for question in self.questions):
                    self.ask(error.name, error.problem.removeprefix(f"In {table.name}, "), error.choices)
                    self.questions.insert(0, self.questions.pop())  # It comes first, as its answer may settle others.
            except InputError:
                continue

    def finished(self) -> TableReading:
        """Return the table's reading. A standard column whose usual name is on another kind of column is set to ""."""
        self._ask_spellings()
        usual = candidates(self.section, [column.header for column in self.unassigned])
        asked = {question.setting for question in self.questions}
        absent = [name for name in usual if usual[name] and name not in self.columns and f"columns.{name}" not in asked]
        chosen = {name: column.header for name, column in self.columns.items()}
        given = self.given.model_dump(exclude_unset=True)
        columns = self.found.get("columns", {}) | dict.fromkeys(absent, "") | chosen | given.get("columns", {})
        columns = {name: header for name, header in columns.items() if header not in self.found.get("unused", ())}
        settings = {**self.sample.place, **given, **self.found, "columns": columns}
        rows = self.sample.written
        return TableReading(
            self.sample.name, self.section, self.evidence, rows, tuple(self.readings), settings, tuple(self.questions)
        )

    def _under_the_standard_name(self, name: str) -> Profile | None:
        """Return the column that has this very name, if that alone says what it is."""
        column = next((each for each in self.unassigned if normalise_name(each.header) == normalise_name(name)), None)
        return None if (self.section, name) in OFTEN_OWN or name in ("code", "time", "status") else column

    def _candidates(self, name: str, judge: Judge, things: Iterable[str]) -> list[Candidate]:
        """Weigh each column that could still be the standard column `name`, and return the likeliest first."""
        usual = list(map(normalise_name, [name, *COLUMNS[self.section][name]]))

        def candidate(column: Profile) -> Candidate:
            if normalise_name(column.header) in usual:
                match = NameMatch.USUAL_NAME
            else:
                match = max(name_match(column.header, thing) for thing in things)
            evidence = judge(column) if column.filled else ALLOWED._replace(weight=-1)
            is_another = match == NameMatch.NOTHING and name != "code" and names_another_thing(column.header)
            if is_another and evidence.fit > Fit.ALLOW and not evidence.doubted:  # Its values must then show more.
                evidence = evidence._replace(fit=Fit(evidence.fit - 1))
            return Candidate(column, match, evidence)

        def likelihood(each: Candidate) -> tuple[float, ...]:
            key = normalise_name(each.column.header)
            place = usual.index(key) if key in usual else 0
            return each.is_proved, each.evidence.fit, each.evidence.weight, each.name_match, -place

        return sorted(map(candidate, self._available_for(name)), key=likelihood, reverse=True)

    def _available_for(self, name: str) -> list[Profile]:
        """Return the columns that have no meaning yet, no other standard name, and no role in the settings."""
        other_standard = [self._under_the_standard_name(other) for other in COLUMNS[self.section] if other != name]
        columns = [each for each in self.unassigned if not each.numbers_the_rows and each not in other_standard]
        if name in REQUIRED[self.section]:
            return columns
        with_a_role = {*self.reserved, *(self._dealt_with_in_where if name == "status" else ())}
        return [each for each in columns if normalise_name(each.header) not in with_a_role]

    @property
    def _dealt_with_in_where(self) -> set[str]:
        """The columns that the filter names, unless it leaves rows that they call cancelled or corrected."""
        named = set(map(normalise_name, sql.columns_in(self.given.where, f"{self.section}.where")))
        meaning = status_meaning(self.given.statuses, of_results=self.section == "measurements")

        def shows_changes(column: Profile) -> bool:
            words = filter(is_worded, column.levels) if column.is_label else ()
            return any(meaning(each) in ("cancelled", "corrected") for each in words)

        columns = (each for each in self.unassigned if normalise_name(each.header) in named)
        return {normalise_name(each.header) for each in columns if not shows_changes(each)}

    def _is_beyond_doubt(self, name: str, best: list[Candidate], every: list[Candidate]) -> bool:
        """Return whether every rival of the first of the `best` gives way to it."""
        first, rivals = best[0], best
        if first.name_match == NameMatch.MENTIONS and first.evidence.fit < Fit.PROVE:
            rivals = [each for each in every if each.evidence.fit >= Fit.SUGGEST or each.is_proved]

        def gives_way(other: Candidate) -> bool:
            both_are_named = min(first.name_match, other.name_match) >= NameMatch.ENDS_WITH
            if both_are_named and other.evidence.fit == first.evidence.fit:
                is_weaker = (other.evidence.weight, other.name_match) < (first.evidence.weight, first.name_match)
                if is_weaker or name in FIRST_NAME_WINS.get(self.section, ()):
                    return True
            if name == "patient_id" and first.name_match == NameMatch.NOTHING and first.evidence == other.evidence:
                return False
            return say_the_same(first.column, other.column)

        return all(gives_way(other) for other in rivals if other is not first)

    def _ask_which(self, name: str, choices: list[Candidate], needed: bool) -> None:
        """Ask which of these columns is the standard column `name`. Unless it is `needed`, none is an answer too."""
        is_the_test = self.section == "measurements" and name == "code"
        what = "the test" if is_the_test else IN_WORDS.get(name, f"the {name}")
        if not choices:
            raise InputError(f"{self.sample.name} has no column for {what}. Add one, named {name}.")
        shown = choices[:MOST_CHOICES]
        headers = [each.column.header for each in shown]
        or_none = "" if needed else ", or none"
        text = f"which column is {what}: {listed(headers, MOST_CHOICES)}{or_none}?"
        examples = tuple(each.example() for each in shown)
        self.ask(f"columns.{name}", text, headers if needed else [*headers, ""], examples=examples)


def _best(every: list[Candidate]) -> list[Candidate]:
    """Return the proved candidates that no other outweighs. A blank column counts only if all are blank."""
    proved = [each for each in every if each.is_proved]
    proved = [each for each in proved if each.column.filled] or proved
    return [each for each in proved if not any(other.outweighs(each) for other in proved)]


def _raises_doubt(candidate: Candidate) -> bool:
    """Return whether its values suggest the reading, or give a reason against what its header says."""
    fit, is_named = candidate.evidence.fit, candidate.name_match >= NameMatch.SAYS
    return fit == Fit.SUGGEST or (is_named and fit == Fit.CONTRADICT and bool(candidate.evidence.reason))


def _in_words(candidate: Candidate) -> str:
    by_name, by_values = candidate.name_match >= NameMatch.MENTIONS, candidate.evidence.reason
    if by_name:
        return f"Its name says so, and {by_values or 'its values fit'}"
    return by_values[0].upper() + by_values[1:]
