"""Codes that `features.ignore` names. The spec holds each as an ignored feature, so that scoring leaves it out too."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from readmit.codes.systems import KEPT_CHARACTERS, token_of
from readmit.cohort import Cohort
from readmit.core.records import Records
from readmit.core.values import normalise_name
from readmit.features.spec import Feature, FeatureSpec

BLOCK, EVERY_CODE = "codes", "*"


def spelling(name: str) -> str:
    """Returns a code's name as a setting can give it. That is without commas, which would start the next name."""
    return normalise_name(name.replace(",", ""))


def codes_named(name: str, records: Records) -> list[str]:
    """Returns the records' codes that a name means. It may be "icd10:R99", just "R99", or "icd10:*" for them all."""
    wanted = spelling(name)
    return sorted({code for code in _codes_in(records) if wanted in (spelling(code), spelling(code.partition(":")[2]))})


def ignored_code(name: str) -> Feature:
    return Feature(name, "code", name, BLOCK, (), role="ignored")


def without_ignored_events(records: Records, spec: FeatureSpec) -> Records:
    if records.events is None or not spec.in_block(BLOCK):
        return records
    return replace(records, events=records.events.filter(~_is_ignored(spec, "system", "code")))


def without_ignored_diagnoses(cohort: Cohort, spec: FeatureSpec) -> Cohort:
    """Blanks the ignored principal diagnoses. Who is in the cohort does not change."""
    if not spec.in_block(BLOCK):
        return cohort
    diagnosis = pl.when(~_is_ignored(spec, "diagnosis_system", "diagnosis")).then("diagnosis")
    return replace(cohort, stays=cohort.stays.with_columns(diagnosis), episodes=cohort.episodes.with_columns(diagnosis))


def _codes_in(records: Records) -> Iterator[str]:
    """Yields each code in the records, along with its token and the name for its whole system."""
    pairs = records.admissions.select("diagnosis_system", "diagnosis").unique().drop_nulls().rows()
    if records.events is not None:
        pairs += records.events.select("system", "code").unique().collect(engine="streaming").drop_nulls().rows()
    for system, code in pairs:
        yield from (f"{system}:{code}", token_of(f"{system}:{code}"), f"{system}:{EVERY_CODE}")


def _is_ignored(spec: FeatureSpec, system_column: str, code_column: str) -> pl.Expr:
    """In a classification, a code stands for those below it too."""
    system, code = pl.col(system_column).cast(pl.String), pl.col(code_column).cast(pl.String)

    def matches(name: str) -> pl.Expr:
        ignored_system, ignored = name.split(":", 1)
        if ignored == EVERY_CODE:
            return system == ignored_system
        has_levels = ignored_system in (*KEPT_CHARACTERS, "ccpx")
        return (system == ignored_system) & (code.str.starts_with(ignored) if has_levels else code == ignored)

    return pl.any_horizontal(matches(feature.name) for feature in spec.in_block(BLOCK)).fill_null(False)
