"""The study.toml that `init` writes: each reading with its evidence, and each question that is left."""

from collections.abc import Iterator, Mapping
from typing import Any

from readmit.core.errors import listed
from readmit.core.settings import VERSION
from readmit.ingest.infer.findings import Inference, Question, TableReading, quoted
from readmit.ingest.names import COLUMNS

TO_SETTLE = "# TO SETTLE:"
CLOSING = """
[cohort]
# end = 2023-12-31  # The last day on which a return would be in the records. By default, where they stop being whole.
"""


def opening(simulated: bool, data: str | None = None) -> str:
    lines = ["# How readmit reads these records. Every setting is in docs/settings.md.", f"version = {VERSION}"]
    lines += ["simulated = true  # Reports say so."] * simulated
    lines += [f"data = {quoted(data)}"] if data else []
    return _text(lines)


def of_tables(inference: Inference) -> str:
    unused = [table for table in inference.tables if table.use == "skip"]
    lines = [f"skip = {quoted(inference.study.skip)}"] if inference.study.skip else []
    lines += [_comment(f"Not used: {table.name}. {table.evidence}.") for table in unused if not table.questions]
    if doubtful := [question for table in unused for question in table.questions]:
        lines += [_comment(f"{question} {question.remedy()}", TO_SETTLE) for question in doubtful]
        lines.append(f"# skip = {quoted([name for question in doubtful for name in question.skipped])}")
    for section in COLUMNS:
        lines += [line for table in inference.tables if table.use == section for line in _section(table)]
    return _text(lines) + CLOSING


def of_one_table(headers: Mapping[str, str | None], columns: list[str]) -> str:
    lines = ["", "[table]"]
    for name, header in headers.items():
        asked = [_comment(f"which column is the {name}: {listed(columns, 20)}?", TO_SETTLE), f'# {name} = "..."']
        lines += [f"{name} = {quoted(header)}"] if header else asked
    if "time" in headers and not headers["time"]:
        lines.append('# positive = "..."  # In place of a time, for a yes/no outcome: the value that means an event.')
    if "id" not in headers:
        lines.append('# id = "..."  # The patient\'s id, if a patient can have several rows.')
    return _text(lines)


def with_coded_later(text: str, headers: list[str]) -> str:
    remark = "# Blank until a stay is coded, like its diagnoses, procedures and DRG. Add any others."
    return (
        text.removesuffix(CLOSING) + _text(["", "[features]", f"coded_later = {quoted(headers)}  {remark}"]) + CLOSING
    )


def _section(table: TableReading) -> Iterator[str]:
    title = f"[{table.use}]" if table.use in ("admissions", "titles") else f"[[{table.use}]]"
    yield from ("", f"{title}  {_comment(table.evidence)}.")
    evidence = {reading.meaning: reading.evidence for reading in reversed(table.readings)}
    asked = {question.setting for question in table.questions}
    for setting, value in _flat(table.settings):
        if setting not in asked and (value != [] or setting in ("diagnoses", "procedures")):
            remark = evidence.get(setting.removeprefix("columns."))
            yield f"{setting} = {quoted(value)}" + (f"  {_comment(remark)}." if remark else "")
    for question in table.questions:
        yield from _question(question)
    read = {reading.column for reading in table.readings} | set(table.settings.get("unused", ()))
    if own := [header for header in table.sample.columns if header not in read]:
        are = "Your own columns. `readmit check` shows which are features"
        yield _comment(f"{are if table.use in ('admissions', 'patients') else 'Not used'}: {listed(own, 30)}")


def _flat(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            keys = (key if name == "columns" else quoted(key) for key in value)
            yield from ((f"{name}.{key}", each) for key, each in zip(keys, value.values(), strict=True))
        elif value is not None:
            yield name, value


def _question(question: Question) -> Iterator[str]:
    yield _comment(question.text[0].upper() + question.text[1:], TO_SETTLE)
    yield from (_comment(example, "#    ") for example in question.examples)
    yield from (f"# {line}" for line in question.lines())


def _comment(words: str, start: str = "#") -> str:
    """On one line, and without what TOML forbids in a comment, whatever a file's own words hold."""
    return f"{start} " + "".join(filter(str.isprintable, " ".join(words.split())))


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
