"""`init`: the inference, its questions, and the study.toml that holds both."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.settings import SIMULATED_STUDY_TOML, Study, TableSettings
from readmit.core.settings_layers import Layer
from readmit.core.values import normalise_name
from readmit.features.late_coding import further_columns
from readmit.ingest.formats import fhir, omop
from readmit.ingest.infer import toml
from readmit.ingest.infer.findings import Answer, Answers, Inference, Question, with_answer
from readmit.ingest.infer.samples import Sampler
from readmit.ingest.infer.study import infer
from readmit.ingest.one_table import YES_NO_HINT
from readmit.ingest.parsing.urls import from_folder, without_password
from readmit.ingest.source import Source, find_source, format_of
from readmit.runtime.outputs import new_file
from readmit.training.dataset import from_records

Ask = Callable[[Question], Answer]
OPTIONS = {
    omop: "\n[omop]\n# inpatient = [9201, 262]  # The visit concepts that are stays.\n",
    fhir: '\n[fhir]\n# timezone = "America/Chicago"  # For times that are written in UTC.\n',
}
TIME_WORDS = ("time", "day", "month", "year", "dur", "surv", "follow")
"""A header with one of these in it may hold the time to an event."""


def init(data: str | Path, ask: Ask | None = None, table: Layer | None = None) -> tuple[Path, list[str]]:
    """Write a study.toml for a folder or file, or in the current folder for a database's URL.

    Args:
        data: The records.
        ask: It is given each question in turn, and returns the answer. Without it, the questions are written down.
        table: For one table, those of `time`, `event`, `positive` and `id` that are known.

    Returns:
        The file's path, and what the user has yet to settle.
    """
    url = from_folder(str(data), Path()) if "://" in str(data) else None
    place = Path() if url else Path(data).expanduser()
    if not place.exists():
        raise InputError("There is no such file or folder. Name the one that holds the records.")
    out = (place if place.is_dir() else place.parent) / "study.toml"
    earlier = out.read_bytes() if out.is_file() else b""
    source = Source(place, Study.of({"table": table or {}}), None if url else format_of(place), url)
    if source.study.table.model_fields_set and not source.is_one_table:
        raise InputError("--time, --event, --positive and --id are for one table. Name its file, or leave them out.")
    if source.study.table.positive:
        source.subjects()  # A mistake in these must not be written down.
    named = None
    if url:
        named = without_password(url)
    elif place.is_file():
        named = place.name
    with new_file(out, (".toml",), replaces=SIMULATED_STUDY_TOML) as path:
        text, questions = _drafted(source, ask)
        path.write_text(toml.opening(SIMULATED_STUDY_TOML in earlier, named) + text, encoding="utf-8")
    return out, questions or _check_in_full(out, url)


def _drafted(source: Source, ask: Ask | None) -> tuple[str, list[str]]:
    """Return the text of study.toml below its opening, and the questions that are still open."""
    with source.sampler() as sampler:
        if sampler:
            inference = _answered(sampler, ask)
            return toml.of_tables(inference), list(map(str, inference.questions))
    if format := source.format or (omop if source.url else None):
        return f"# Recognised: {(format.__doc__ or '').split('. ')[0]}\n{OPTIONS.get(format, '')}{toml.CLOSING}", []
    return _of_one_table(Sampler(source.path), source.study.table)


def _answered(sampler: Sampler, ask: Ask | None) -> Inference:
    """Ask one question at a time, and infer again, since an answer may settle later questions or raise new ones."""
    answers: Answers = {}
    asked: list[Question] = []
    inference = infer(sampler, Study(), answers)
    while ask and inference.questions and inference.questions[0] not in asked:
        question = inference.questions[0]
        asked.append(question)
        answers = with_answer(answers, question, ask(question))
        inference = infer(sampler, Study(), answers)
    return inference


def _of_one_table(sampler: Sampler, given: TableSettings) -> tuple[str, list[str]]:
    sample = sampler.sample(sampler.places()[0])
    needed = ["event"] if given.positive else ["time", "event"]
    headers = {name: sample.table.find(name) for name in needed} | given.model_dump(exclude_unset=True)
    names = list(map(normalise_name, sample.columns))
    has_time = any(word in name for name in names for word in TIME_WORDS)
    looks_like_records = not has_time or any("readmi" in name for name in names)
    if looks_like_records and not all(headers.values()) and not (given.time or given.positive):
        infer(sampler, Study())  # It raises an error that says why these are no admissions either.
    missing = [f"which column is the {name}?" for name, header in headers.items() if not header]
    if "time" in needed and not headers["time"]:
        missing[0] += f" {YES_NO_HINT}"
    return toml.of_one_table(headers, list(sample.columns)), missing


def _check_in_full(path: Path, url: str | None) -> list[str]:
    """Read every row, of which the inference saw only the first. Return any problem, or else add `coded_later`."""
    try:
        source = find_source(path, {"data": url})
        data = source.subjects() if source.is_one_table else source.records()
    except InputError as error:
        return [str(error)]
    if isinstance(data, Records) and (headers := _coded_later(data, source.study)):
        path.write_text(toml.with_coded_later(path.read_text(encoding="utf-8"), headers), encoding="utf-8")
    return []


def _coded_later(records: Records, study: Study) -> list[str]:
    """Return the columns that a run would take to come with the coding.

    If no cohort can be made, the run will say so.
    """
    if not any(column.role == "feature" for column in records.schema.columns("admissions", "patients")):
        return []
    try:
        spec = from_records(replace(records, measurements=None, weather=None), study).X.spec
    except InputError:
        return []
    return further_columns(spec, records.schema)
