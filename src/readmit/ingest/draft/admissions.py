"""Finding the table of admissions, and drafting its section."""

import re
from collections.abc import Sequence
from typing import get_args

import polars as pl

from readmit.codes import words
from readmit.codes.dispositions import SYSTEMS, disposition_meaning
from readmit.codes.encounters import class_meaning, type_meaning
from readmit.codes.systems import numbered_kind
from readmit.core import values
from readmit.core.errors import listed
from readmit.core.settings import Disposition
from readmit.ingest.draft import evidence
from readmit.ingest.draft.samples import MOST_LABELS, Reading, Sample
from readmit.ingest.draft.sections import Section, comment, question, quoted
from readmit.ingest.wide_codes import SECONDARY

STAYS = re.compile(r"(?i)admi|inpat|disch|stay|encounter|spell")
OTHER_VISITS = re.compile(r"(?i)(^|[^a-z])(ed|er|ae)[^a-z]|emerg|outpat|clinic")


def likeness(sample: Sample, others: Sequence[Sample]) -> tuple[int, ...] | None:
    """How much a table is like admissions, in an order that `max` can use. None if it cannot be them."""
    named = sample.named("admissions")
    named_dates = bool(named["admit"]) + bool(named["discharge"])
    pairs = evidence.date_pairs(sample)
    has_patients = bool(pairs and evidence.patient_ids(sample, *pairs[0], others))
    if not (named_dates == 2 or pairs or (named_dates and not sample.named("events")["code"])):
        return None
    by_file_name = bool(STAYS.search(sample.name)) - bool(OTHER_VISITS.search(sample.name))
    return named_dates, has_patients, by_file_name, len(sample.table.columns), sample.rows


def draft_admissions(sample: Sample, others: Sequence[Sample]) -> Section:
    section = Section("admissions", sample)
    admit, discharge = _choose_dates(section)
    dated = admit in sample.days and discharge in sample.days
    ids = evidence.patient_ids(sample, admit, discharge, others) if admit and discharge and dated else []
    patient = section.choose("patient_id", ids, required=True) or next((each.column for each in ids), None)
    section.choose("encounter_id", evidence.encounter_ids(sample, patient, others) if patient else [])
    lives: dict[str, list[Reading]] = {}
    if patient and admit and dated:
        stays = pl.DataFrame({"id": sample.text[patient], "admit": sample.days[admit]})
        first, last = stays.select(first=pl.col("admit").min().over("id"), last=pl.col("admit").max().over("id"))
        lives = evidence.life_dates(sample, patient, first, last)
    for name in ("birth_date", "death_date"):
        section.choose(name, lives.get(name, ()))
    section.choose("sex", evidence.sexes(sample))
    stays_only = _choose_class(section, (admit, discharge) if admit and discharge and dated else None)
    _choose_type(section, stays_only)
    _choose_disposition(section, stays_only, (patient, admit) if patient and admit and dated else None)
    sites = [name for name in sample.labels if section.hints_at("site", name)]
    section.choose("site", [Reading(name, "it has a few values") for name in sites])
    for name in ("planned", "diagnosis_system", "age", "followed_until"):
        section.choose(name)
    of_codes = _choose_diagnoses(section)
    section.ask_date_order()
    if absent := [name for name in ("site", "emergency") if name not in section.columns]:
        section.lines.append(f"# Not found: {listed(absent)}. If a column holds one, name it as above.")
    if own := [column for column in section.others if column not in of_codes]:
        section.lines.append(
            comment(
                f"Features, unless identifying. Put any not known at discharge in features.ignore: {listed(own, 30)}"
            )
        )
    return section


def _choose_dates(section: Section) -> tuple[str | None, str | None]:
    """Where they have to be asked for, the likeliest pair serves to find the other columns."""
    pairs, why = evidence.date_pairs(section.sample), "it is one of a pair of dates that are days apart"
    admit = section.choose("admit", [Reading(first, why) for first in dict.fromkeys(dict(pairs))], required=True)
    seconds = dict.fromkeys(second for first, second in pairs if admit in (first, None))
    discharge = section.choose("discharge", [Reading(second, why) for second in seconds], required=True)
    likeliest = next((pair for pair in pairs if admit in (pair[0], None)), (None, None))
    return admit or likeliest[0], discharge or likeliest[1]


def _choose_class(section: Section, dates: tuple[str, str] | None) -> pl.Series:
    """Returns the rows that are stays, as far as is known."""
    sample, meaning = section.sample, class_meaning({})
    worded = evidence.in_words(sample, meaning, ["inpatient"], "classes of encounter")
    by_nights = list(evidence.classes_by_nights(sample, *dates)) if dates else []
    if not (column := section.choose("class", worded or by_nights)):
        return pl.repeat(True, sample.rows, eager=True)
    levels = evidence.overnight_shares(sample, column, *dates) if dates else None
    overnight = set() if levels is None else set(levels.filter(pl.col("share") >= 0.7, pl.col("rows") >= 10)["level"])
    unknown = words.unknown_values(sample.text[column], meaning)[:MOST_LABELS]
    section.lines += [
        f'classes.{quoted(value)} = "inpatient"  # Likely: these last for nights.'
        for value in unknown
        if value in overnight
    ]
    if open_values := [value for value in unknown if value not in overnight]:
        section.lines += question(
            f"each of these values of {column} is inpatient, observation, emergency or outpatient.",
            *(f'classes.{quoted(value)} = ""' for value in open_values),
        )
    classes = words.meanings_of(sample.text[column], meaning)
    return (classes.is_in(["inpatient", "observation"]) | sample.text[column].is_in(overnight)).fill_null(False)


def _choose_type(section: Section, stays_only: pl.Series) -> None:
    worded = evidence.in_words(section.sample, type_meaning({}), ["emergency", "elective"], "types of admission")
    if column := section.choose("emergency", worded):
        meaning = type_meaning(dict.fromkeys(values.FLAGS, "other"))
        if words.unknown_values(cells := section.sample.text[column].filter(stays_only), meaning):
            unknown = words.unknown_values(cells, type_meaning({}))[:MOST_LABELS]
            answers = (f'types.{quoted(value)} = ""' for value in unknown)
            section.lines += question(f"each of these values of {column} is emergency, elective or other.", *answers)


def _choose_disposition(section: Section, stays_only: pl.Series, patient_and_admit: tuple[str, str] | None) -> None:
    sample = section.sample
    worded = [
        *evidence.in_words(sample, disposition_meaning([]), ["died"], "dispositions"),
        *evidence.with_deaths(sample),
        *evidence.in_words(sample, disposition_meaning([]), ["home"], "dispositions"),
    ]
    final = (
        {name: evidence.final_values(sample, name, *patient_and_admit) for name in sample.labels}
        if patient_and_admit
        else {}
    )
    by_deaths = [
        Reading(name, "after one of its values nobody comes back", False) for name, each in final.items() if each
    ]
    if not (column := section.choose("disposition", worded[:1] or by_deaths)):
        if not by_deaths:
            section.lines += [
                "# No column says who died or was transferred. If one does:",
                '# columns.disposition = ""',
            ]
        return
    cells = sample.text[column].filter(stays_only)
    if not (unknown := words.unknown_values(cells, disposition_meaning([]))):
        return
    if systems := [name for name in SYSTEMS if not words.unknown_values(cells, disposition_meaning([name]))]:
        section.lines += question(
            f"the codes of disposition fit {' or '.join(systems)}.", f'dispositions = "{systems[0]}"'
        )
        return
    hints = dict.fromkeys(final.get(column, ()), '"died"  # Nobody comes back after it.')
    section.lines += question(
        f"each of these values of {column} is one of {listed(get_args(Disposition))}.",
        *(f"dispositions.{quoted(value)} = " + hints.get(value, '""') for value in unknown[:MOST_LABELS]),
    )


def _choose_diagnoses(section: Section) -> list[str]:
    """Returns the columns whose codes become events."""
    numbered = [column for column in section.others if numbered_kind(column)]
    coded = evidence.diagnoses(section.sample, taken=[*section.columns.values(), *numbered])
    first = [
        Reading(name, "it is the fullest column of ICD codes", False) for name in coded if not SECONDARY.search(name)
    ]
    hinted = [each for each in first if section.hints_at("diagnosis", each.column)]
    section.choose("diagnosis", hinted[:1] or ([] if numbered else first[:1]))
    if unnamed := [column for column in coded if column in section.others]:
        every = [*(column for column in numbered if numbered_kind(column) == "diagnoses"), *unnamed]
        section.lines.append(f"diagnoses = {quoted(every)}  # Likely: they hold ICD codes.")
    if numbered:
        section.lines.append(comment(f"Read as coded events: {listed(numbered)}"))
    return [*numbered, *unnamed]
