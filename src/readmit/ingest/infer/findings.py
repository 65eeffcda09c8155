"""What the inference finds: each table's readings, and the questions that are left."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import polars as pl

from readmit.core.errors import InputError, listed
from readmit.core.settings import FileSettings, Study, one_or_more, validated
from readmit.ingest.infer.samples import names_of, standard_name_of

MOST_SHOWN = 8
Answer = str | Mapping[str, str]
SECTIONS = {"procedures": "events", "ed_visits": "events"}
"""The section of study.toml for each use of a table that has no section of its own name."""

Answers = Mapping[str, Mapping[str, Any]]
"""The answers so far, by the name of each table: its `use`, its columns' `codes_in`, and any of its settings."""


class Fit(IntEnum):
    """What a column's values say of a reading, whatever its header is."""

    CONTRADICT = 0
    ALLOW = 1
    SUGGEST = 2
    PROVE = 3


class Evidence(NamedTuple):
    """What a column's values say of a reading.

    Attributes:
        reason: Why, in words for the user.
        weight: It chooses among columns that fit equally well.
        doubted: Whether the user is to be asked, whatever the column's header says.
    """

    fit: Fit
    reason: str = ""
    weight: float = 0
    doubted: bool = False


CONTRADICTED, ALLOWED = Evidence(Fit.CONTRADICT), Evidence(Fit.ALLOW)


class Reading(NamedTuple):
    """What a column is read as, and why."""

    column: str
    meaning: str
    evidence: str


@dataclass(frozen=True)
class Question:
    """Something that the records do not prove, and that would change the result.

    Attributes:
        table: The file, sheet or table of a database.
        setting: Where the answer goes among that table's settings, such as "columns.admit". Or "use", for what the
            table is; or "codes", for what each of several columns holds.
        choices: The answers. For a column, "" says that the table has none. If there are none, any name will do.
        values: If there are any, each needs one of the choices, and the answer maps them to those.
        examples: A line on each column or value that the question names.
        lists: Published lists that have all the `values`. The name of one is an answer too.
        offers: For "codes", the lines of study.toml that would answer.
        section, place: The table's section of study.toml, and the settings that name it.
    """

    table: str
    setting: str
    text: str
    choices: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    offers: tuple[str, ...] = ()
    section: str = ""
    place: Mapping[str, Any] = field(default_factory=dict)

    @property
    def skipped(self) -> list[str]:
        """The names that `skip` must list for the table not to be read."""
        return names_of(self.place)

    def lines(self) -> list[str]:
        """Return the lines of study.toml that would answer, with "..." where the user must fill one in."""
        if self.setting == "use":
            return [f"skip = {quoted(self.skipped)}"]
        if self.setting == "codes":
            return list(self.offers)
        if self.values:
            by_list = [f"{self.setting} = {quoted(name)}" for name in self.lists]
            return [*by_list, *(f'{self.setting}.{quoted(value)} = "..."' for value in self.values)]
        return [f"{self.setting} = {quoted(choice)}" for choice in self.choices or ["..."]]

    def remedy(self) -> str:
        """Return a sentence on how to answer in study.toml."""
        table = " and ".join(f"{setting} = {quoted(value)}" for setting, value in self.place.items())
        lines = self.lines()
        if self.setting == "use":
            return f"{self._how_to_use(table)} Put {lines[0]} at the top if it is not wanted.".strip()
        needs_no_place = self.section == "admissions" or standard_name_of(self.place)
        if needs_no_place:
            lines = [f"{self.section}.{line}" for line in lines]
        if self.values and self.setting != "codes":
            by_list, by_value = lines[: len(self.lists)], lines[len(self.lists) :]
            lines = [*by_list, " and ".join(by_value[:MOST_SHOWN])]
        choices = " or ".join(lines[:MOST_SHOWN])
        return f"Set {choices}." if needs_no_place else f"Under [[{self.section}]] with {table}, set {choices}."

    def _how_to_use(self, table: str) -> str:
        if self.section == "skip":
            return ""
        if self.section != "admissions":
            return f"To use it, add [[{self.section}]] with {table}."
        if "table" in self.place:
            return "To use it, join it to the admissions in admissions.query."
        return f"To use it, add it to admissions.{'sheet' if 'sheet' in self.place else 'file'}."

    def __str__(self) -> str:
        return f"In {self.table}: {self.text}"


@dataclass(frozen=True)
class TableReading:
    """How one table is read.

    Attributes:
        use: Its section of study.toml, or "skip".
        evidence: Why it has that use.
        sample: Its first rows.
        settings: The contents of its section.
    """

    name: str
    use: str
    evidence: str
    sample: pl.DataFrame
    readings: tuple[Reading, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    questions: tuple[Question, ...] = ()


@dataclass(frozen=True)
class Inference:
    """The result of the inference. `study` has every reading that is proved, so the converters need guess nothing."""

    study: Study
    tables: tuple[TableReading, ...]

    @property
    def questions(self) -> list[Question]:
        return [question for table in self.tables for question in table.questions]

    def require_answers(self) -> None:
        """Raise an `InputError` that lists the open questions, if there are any."""
        if not self.questions:
            return
        lines = ["The records leave this open. Answer in study.toml, or let `readmit init` ask and write that:"]
        for question in self.questions:
            lines += [f"- {question}", *(f"    {example}" for example in question.examples), f"  {question.remedy()}"]
        raise InputError("\n".join(lines))


def quoted(value: Any) -> str:
    """Write text, or a list of it, as TOML does."""
    return json.dumps(value, ensure_ascii=False)


def with_answer(answers: Answers, question: Question, answer: Answer) -> Answers:
    """Return the answers with one more."""
    _require_a_choice(question, answer)
    settings = dict(answers.get(question.table, {}))
    name, _, column = question.setting.partition(".")
    if column:
        answer = {column: str(answer)}
    if name == "codes":
        name = "codes_in"
    settings[name] = _added(settings.get(name), answer)
    return {**answers, question.table: settings}


def answered(settings: FileSettings, answers: Mapping[str, Any], only: Collection[str] | None = None) -> FileSettings:
    """Return a table's settings with its answers added, or with `only` some of them."""
    given = settings.model_dump(exclude_unset=True)
    for name, answer in answers.items():
        if name == "dispositions" and name in given:
            given[name] = [*one_or_more(given[name]), answer]
        elif name in type(settings).model_fields and (only is None or name in only):
            given[name] = _added(given.get(name), answer)
    return validated(type(settings), given)


def _added(earlier: Any, answer: Answer) -> Answer:
    return {**earlier, **answer} if isinstance(earlier, Mapping) and isinstance(answer, Mapping) else answer


def _require_a_choice(question: Question, answer: Answer) -> None:
    """Refuse an answer that was not offered.

    Any name will do for a specimen, and for a column, of which only the likeliest are shown.
    """
    if not question.choices or question.setting.startswith(("columns.", "specimens")):
        return
    given = answer.values() if isinstance(answer, Mapping) else [answer]
    if wrong := [each for each in given if each not in (*question.choices, *question.lists)]:
        raise InputError(f"'{wrong[0]}' is no answer to this. {question} Choose from: {listed(question.choices, 12)}.")
