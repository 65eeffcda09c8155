"""The study.toml that `init` writes: each reading with its evidence, and each question that is left."""

from collections.abc import Iterator, Mapping
from typing import Any

from readmit.core.errors import listed
from readmit.core.settings import SIMULATED_STUDY_TOML
from readmit.core.settings_layers import VERSION
from readmit.ingest.infer.findings import Inference, Question, TableReading, quoted
from readmit.ingest.names import COLUMNS

TO_SETTLE = "# TO SETTLE:"
CLOSING = """
[cohort]
# end = 2023-12-31  # The last day on which a return would be in the records. By default, where they stop being whole.
"""


def opening(simulated: bool, data: str | None = None) -> str:
    """Return the first lines of the file."""
    lines = ["# How readmit reads these records. Every setting is in docs/settings.md.", f"version = {VERSION}"]
    if simulated:
        lines.append(SIMULATED_STUDY_TOML.decode().rstrip())
    if data:
        lines.append(f"data = {quoted(data)}")
    return _text(lines)


def of_tables(inference: Inference) -> str:
    """Return the rest of the file for records: the tables that are not used, and then a section for each that is."""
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
    """Return the section for one table. A setting whose header is None is written as a question."""
    lines = ["", "[table]"]
    for name, header in headers.items():
        if header:
            lines.append(f"{name} = {quoted(header)}")
        else:
            lines += [_comment(f"which column is the {name}: {listed(columns, 20)}?", TO_SETTLE), f'# {name} = "..."']
    if "time" in headers and not headers["time"]:
        lines.append('# positive = "..."  # In place of a time, for a yes/no outcome: the value that means an event.')
    if "id" not in headers:
        lines.append('# id = "..."  # The patient\'s id, if a patient can have several rows.')
    return _text(lines)


def with_coded_later(text: str, headers: list[str]) -> str:
    """Add `features.coded_later` to the file's text."""
    remark = "# Blank until a stay is coded, like its diagnoses, procedures and DRG. Add any others."
    section = _text(["", "[features]", f"coded_later = {quoted(headers)}  {remark}"])
    return text.removesuffix(CLOSING) + section + CLOSING


def _section(table: TableReading) -> Iterator[str]:
    """Yield a table's section: each setting with its evidence, then its questions, and last its other columns."""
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
        may_be_features = table.use in ("admissions", "patients")
        remark = "Your own columns. `readmit check` shows which are features" if may_be_features else "Not used"
        yield _comment(f"{remark}: {listed(own, 30)}")


def _flat(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the settings under dotted keys, such as columns.admit."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            for key, each in value.items():
                yield f"{name}.{key if name == 'columns' else quoted(key)}", each
        elif value is not None:
            yield name, value


def _question(question: Question) -> Iterator[str]:
    yield _comment(question.text[0].upper() + question.text[1:], TO_SETTLE)
    yield from (_comment(example, "#    ") for example in question.examples)
    yield from (f"# {line}" for line in question.lines())


def _comment(words: str, start: str = "#") -> str:
    """Return a comment on one line, without the characters that TOML forbids, whatever a file's own words hold."""
    return f"{start} " + "".join(filter(str.isprintable, " ".join(words.split())))


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
