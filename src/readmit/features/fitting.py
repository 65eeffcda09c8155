"""Decides, in training, which features the records allow and the settings leave in."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import polars as pl

from readmit.codes.charlson import quan_2005
from readmit.core.errors import InputError, nearest
from readmit.core.records import Records, Subjects
from readmit.core.schema import Schema
from readmit.core.settings import FeatureSettings
from readmit.core.values import normalise_name
from readmit.features.blocks import BLOCKS, weather
from readmit.features.blocks.own import kind_of
from readmit.features.ignored_codes import codes_named, ignored_code
from readmit.features.lab_tests.common import common_tests
from readmit.features.spec import Definitions, Feature, FeatureSpec

TIMELINE_SOURCES = ("events", "emergency", "disposition", "diagnosis")
DEFINE_THE_COHORT = {"patient_id", "admit", "discharge", "time", "event"}


def fit_spec(records: Records, settings: FeatureSettings) -> FeatureSpec:
    """Lists every feature that the records allow. Those that the settings ignore stay listed, with that role."""
    proposed = _propose(records, settings)
    meanings = _meanings(proposed, records.schema)
    # A name that is no feature or column may be a code.
    other_names = [name for name in (*settings.ignore, *settings.keep) if normalise_name(name) not in meanings]
    codes = {name: codes_named(name, records) for name in other_names}
    ignored = _ignored(settings, meanings, names_of_codes=[name for name in codes if codes[name]])
    ignored_codes = sorted({code for name in settings.ignore for code in codes.get(name, ())})

    features = (*_with_ignored(proposed, ignored), *map(ignored_code, ignored_codes))
    timeline_sources = tuple(name for name in TIMELINE_SOURCES if name in records.contents() and name not in ignored)
    spec = FeatureSpec(features, timeline_sources)
    tests_in_use = tuple(test for test in proposed.definitions.tests if spec[test.name].role == "input")
    return replace(spec, definitions=replace(proposed.definitions, tests=tests_in_use))


def fit_table_spec(subjects: Subjects, settings: FeatureSettings) -> FeatureSpec:
    """Does the same for one table, whose columns are the features."""
    columns = {name: column for column in subjects.schema.columns("table") for name in column.feature_names}
    features = []
    for feature in FeatureSpec.of_table(subjects.features):
        column = columns[feature.name]
        kind = "number" if column.type == "date" else kind_of(column)
        features.append(replace(feature, kind=kind, sources=(column.name,)))
    ignored = _ignored(settings, _meanings(FeatureSpec(tuple(features)), subjects.schema))
    ignored |= {column.name for column in columns.values() if column.role == "ignored"}  # Such as a compared score.
    return FeatureSpec(tuple(_with_ignored(features, ignored)))


def features_named(names: Iterable[str], spec: FeatureSpec, schema: Schema) -> list[Feature]:
    """Returns the features that a setting names. The user's own column goes before a feature that took its name."""
    meanings = _meanings(spec, schema)
    by_name = {normalise_name(feature.name): feature for feature in spec}
    by_name |= {normalise_name(feature.sources[0]): feature for feature in spec.in_block("own") if feature.sources}
    meant = (normalise_name(meanings.get(normalise_name(name), name)) for name in names)
    return [by_name[name] for name in meant if name in by_name]


def without_blank(spec: FeatureSpec, table: pl.DataFrame) -> FeatureSpec:
    """Drops each feature that is blank on every row, both from the spec and from other features' sources."""
    blank = {column.name for column in table if not column.count()}
    features = [
        replace(feature, sources=tuple(name for name in feature.sources if name not in blank))
        for feature in spec
        if feature.name not in blank
    ]
    timeline_sources = tuple(name for name in spec.timeline_sources if name not in blank)
    return replace(spec, features=tuple(features), timeline_sources=timeline_sources)


def _propose(records: Records, settings: FeatureSettings) -> FeatureSpec:
    definitions = Definitions(
        quan_2005(),
        weather_window=settings.weather,
        weather_by_site=weather.is_by_site(records.weather),
        tests=common_tests(records),
    )
    spec = FeatureSpec(definitions=definitions)
    for block in BLOCKS.values():
        spec = replace(spec, features=(*spec, *block.features(records, settings, spec)))
    return spec


def _with_ignored(features: Iterable[Feature], ignored: Collection[str]) -> list[Feature]:
    """Marks the ignored features as such, along with whatever can no longer be computed without them."""
    gone = set(ignored)
    marked = []
    for feature in features:
        sources_left = tuple(source for source in feature.sources if source not in gone)
        is_computable = bool(sources_left) if feature.from_any_source else sources_left == feature.sources
        if feature.role not in ("input", "comparison"):
            marked.append(feature)
        elif is_computable and feature.name not in gone:
            marked.append(replace(feature, sources=sources_left))
        else:
            gone.add(feature.name)
            marked.append(replace(feature, role="ignored"))
    return marked


def _meanings(spec: FeatureSpec, schema: Schema) -> dict[str, str]:
    """Maps each name that a setting may use to its feature or column: the own name, a header, or a test's code.

    Where two would clash, a feature goes before a column, and a column before a test.
    """
    meanings = {normalise_name(feature.name): feature.name for feature in spec}
    for column in schema.columns("admissions", "patients", "weather", "table"):
        if column.name not in DEFINE_THE_COHORT:
            meanings.setdefault(normalise_name(column.header), column.name)
            meanings.setdefault(normalise_name(column.name), column.name)
    for test in spec.definitions.tests:
        meanings.setdefault(normalise_name(test.code), test.name)
        meanings.setdefault("measurements", "measurements")
    return meanings


def _ignored(settings: FeatureSettings, meanings: dict[str, str], names_of_codes: Collection[str] = ()) -> set[str]:
    """Returns the features and columns that `ignore` names. In any setting, a name that means nothing is an error."""
    for setting in ("ignore", "keep", "categories", "numbers", "coded_later"):
        for name in getattr(settings, setting):
            if normalise_name(name) not in meanings and name not in names_of_codes:
                raise InputError(
                    f"features.{setting} names '{name}', which is no feature. {nearest(name, meanings.values())}"
                )
    return {meanings[normalise_name(name)] for name in settings.ignore if name not in names_of_codes}
