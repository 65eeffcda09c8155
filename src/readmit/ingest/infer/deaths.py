"""Deaths that a table has beside what it is read for. Each such column is read once more, as a table of patients."""

from collections.abc import Iterator

from readmit.codes.dispositions import disposition_meaning
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import Reading, TableReading
from readmit.ingest.infer.headers import says
from readmit.ingest.infer.profiles import Profile


def further_deaths(draft: Draft) -> Iterator[TableReading]:
    """A registry's dates may stand beside the hospital's own."""
    if "death_date" not in draft.columns or draft.questions:
        return
    for column in [each for each in draft.free if each.is_date and says(each.header, "death_date")]:
        draft.leave_out([column])
        yield from _as_deaths(draft, column, "It has more dates of death", draft.given.where)


def deaths_at_visits(draft: Draft) -> Iterator[TableReading]:
    """Somebody who died in the ED is not at home."""
    meaning = disposition_meaning([])
    for column in (each for each in draft.free if each.is_label and "date" in draft.columns):
        if died := [level for level in column.levels if meaning(level) == "died"]:
            header, levels = _in_quotes(column.header, '"'), ", ".join(_in_quotes(level, "'") for level in died)
            where = f"{header} IN ({levels})"
            yield from _as_deaths(draft, draft.columns["date"], "Some of its visits end in death", where)


def _as_deaths(draft: Draft, date: Profile, evidence: str, where: str | None) -> Iterator[TableReading]:
    if not (patient := draft.columns.get("patient_id")):
        return
    sample, columns = draft.sample, {"patient_id": patient.header, "death_date": date.header}
    settings = {
        **sample.place,
        **draft.given.model_dump(include={"date_order"}, exclude_none=True),
        "where": where,
        "unused": [header for header in sample.columns if header not in columns.values()],
        "columns": columns,
    }
    readings = tuple(Reading(header, name, evidence) for name, header in columns.items())
    yield TableReading(sample.name, "patients", evidence, sample.written[list(columns.values())], readings, settings)


def _in_quotes(text: str, quote: str) -> str:
    """As SQL has it."""
    return quote + text.replace(quote, quote * 2) + quote
