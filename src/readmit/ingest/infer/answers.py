"""The answers given at a terminal, until they are written as settings."""

from collections.abc import Collection, Mapping
from typing import Any

from readmit.core.errors import InputError, listed
from readmit.core.settings import FileSettings, one_or_more, validated
from readmit.ingest.infer.findings import Answer, Question

Answers = Mapping[str, Mapping[str, Any]]
"""By the name of each table: its `use`, what its columns of `codes_in` hold, and any of its settings."""


def with_answer(answers: Answers, question: Question, answer: Answer) -> Answers:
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
    """A table's settings with its answers, or with `only` some of them."""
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
    """A question about a column shows only the likeliest, and any name will do for a specimen."""
    if not question.choices or question.setting.startswith(("columns.", "specimens")):
        return
    given = answer.values() if isinstance(answer, Mapping) else [answer]
    if wrong := [each for each in given if each not in (*question.choices, *question.lists)]:
        raise InputError(f"'{wrong[0]}' is no answer to this. {question} Choose from: {listed(question.choices, 12)}.")
