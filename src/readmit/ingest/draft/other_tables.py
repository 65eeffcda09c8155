"""Drafting the sections of the tables beside admissions: patients, events, measurements, weather and titles."""

import polars as pl

from readmit.codes import systems
from readmit.ingest.draft import evidence
from readmit.ingest.draft.samples import Reading, Sample
from readmit.ingest.draft.sections import Section, question
from readmit.ingest.events import system_of
from readmit.ingest.formats.weather import temperature_columns, unit_of
from readmit.ingest.names import REQUIRED


def draft_other(sample: Sample, admissions: Section) -> Section | None:
    """None for a table that is none of these."""
    keys = {name: _key(sample, admissions, name) for name in ("patient_id", "encounter_id")}
    of_people = sample.named("patients")
    if not any([*keys.values(), of_people["patient_id"], of_people["birth_date"], of_people["death_date"]]):
        return _weather(sample) if temperature_columns(sample.table) else _titles(sample)
    if sample.named("measurements")["value"]:
        return _measurements(sample, keys)
    patient = next((each.column for each in keys["patient_id"]), None)
    one_row_each = patient is not None and sample.distinct[patient] >= 0.95 * sample.rows
    named = sample.named("events")
    has_codes = named["code"] or named["date"] or _code_columns(sample, [patient] if patient else [])
    if keys["encounter_id"] or has_codes or (patient and not one_row_each):
        return _events(sample, keys)
    return _patients(sample, keys["patient_id"], admissions)


def _key(sample: Sample, admissions: Section, name: str) -> list[Reading]:
    column = name in admissions.columns and evidence.key_in(sample, admissions.sample, admissions.columns[name])
    return [Reading(column, f"its values are those of {admissions.sample.name}")] if column else []


def _patients(sample: Sample, ids: list[Reading], admissions: Section) -> Section:
    section, stays, lives = Section("patients", sample), admissions.sample, {}
    patient = section.choose("patient_id", ids, required=True)
    if patient and admissions.columns.get("admit") in stays.days and "patient_id" in admissions.columns:
        dated = pl.DataFrame(
            {"id": stays.text[admissions.columns["patient_id"]], "admit": stays.days[admissions.columns["admit"]]}
        )
        spans = dated.group_by("id").agg(first=pl.col("admit").min(), last=pl.col("admit").max())
        theirs = sample.text[patient].to_frame("id").join(spans, on="id", how="left", maintain_order="left")
        lives = evidence.life_dates(sample, patient, theirs["first"], theirs["last"])
    section.choose("followed_until")
    for name in ("birth_date", "death_date"):
        section.choose(name, lives.get(name, ()))
    section.choose("sex", evidence.sexes(sample))
    section.choose("age")
    section.ask_date_order()
    return section


def _events(sample: Sample, keys: dict[str, list[Reading]]) -> Section | None:
    section = Section("events", sample)
    encounter = section.choose("encounter_id", keys["encounter_id"]) if keys["encounter_id"] else None
    section.choose("patient_id", keys["patient_id"], required=not encounter)
    section.choose("known")
    dates = [Reading(name, "it holds dates") for name in sample.days if name in section.others]
    if not (dates or encounter):
        return None
    section.choose("date", dates, required=not encounter)
    section.choose("rank", _ranks(sample, encounter) if encounter else ())
    section.choose("system")
    free = [name for name in section.others if sample.distinct.get(name)]
    only = [Reading(free[0], "it is the only other column", is_sure=False)] if len(free) == 1 else []
    coded = _code_columns(sample, [*section.columns.values()]) or only
    if not (coded or sample.named("events")["code"]):
        return None
    code = section.choose("code", coded, required=True)
    if code and "system" not in section.columns:
        if system := system_of(sample.table, code, sample.text[code]):
            section.lines.append(f'system = "{system}"  # Sure: by the name, or the shape of the codes.')
        else:
            words = f"in {sample.name}, the codes' system: icd9, icd10, atc, visit, or a name of your own."
            section.lines += question(words, 'system = ""')
    section.ask_date_order()
    return section


def _measurements(sample: Sample, keys: dict[str, list[Reading]]) -> Section | None:
    section = Section("measurements", sample)
    encounter = section.choose("encounter_id", keys["encounter_id"]) if keys["encounter_id"] else None
    section.choose("patient_id", keys["patient_id"], required=not encounter)
    dates = [Reading(name, "it holds dates") for name in sample.days]
    if not (dates or encounter):
        return None
    section.choose("date", dates, required=not encounter)
    for name in ("value", "code", "title", "unit", "system", "known"):
        section.choose(name, required=name in REQUIRED["measurements"])
    section.ask_date_order()
    return section


def _code_columns(sample: Sample, taken: list[str]) -> list[Reading]:
    free = [name for name, count in sample.distinct.items() if count and name not in taken]
    coded = (name for name in free if systems.system_named_in(name) or systems.system_by_shape(sample.text[name]))
    return [Reading(name, "it holds medical codes") for name in coded]


def _ranks(sample: Sample, encounter: str) -> list[Reading]:
    def counts_lines(name: str) -> bool:
        rows = pl.DataFrame({"id": sample.text[encounter], "line": sample.text[name].cast(pl.Int64, strict=False)})
        firsts = rows.group_by("id").agg(pl.col("line").min())["line"]
        return firsts.is_in([0, 1]).sum() >= 0.9 * firsts.len() and rows.n_unique() >= 0.98 * rows.height

    several = [name for name, count in sample.distinct.items() if 2 < count <= 100]
    return [Reading(name, "it counts each encounter's lines") for name in several if counts_lines(name)]


def _weather(sample: Sample) -> Section:
    section = Section("weather", sample)
    section.choose("date", [Reading(name, "it holds dates") for name in sample.days], required=True)
    section.choose("site")
    section.ask_date_order()
    if any(unit_of(sample.table, column) is None for column in temperature_columns(sample.table).values()):
        section.lines += question(f'{sample.name} does not give its unit: "C", "F" or "tenths" (of °C).', 'unit = "F"')
    return section


def _titles(sample: Sample) -> Section | None:
    return Section("titles", sample) if all(sample.named("titles").values()) else None
