"""From a trained model and its dataset to the `SavedModel`."""

from dataclasses import replace
from typing import Any

import numpy as np

from readmit.codes.systems import token_of
from readmit.core.arrays import evenly_spaced
from readmit.core.records import Records
from readmit.core.schema import Schema
from readmit.features.encoding import Encoding
from readmit.features.encoding.history import code_shares
from readmit.features.ignored_codes import without_ignored_events
from readmit.features.inputs import Inputs
from readmit.features.spec import ANY_DIAGNOSIS, FeatureSpec
from readmit.models import CurveModel
from readmit.models.average import AverageHazard, Stages
from readmit.models.baselines import Population
from readmit.models.calibration import Calibrated, Calibration, Evidence
from readmit.scoring.drivers import drivers
from readmit.scoring.feed.profile import FeedProfile
from readmit.scoring.saved import SavedModel, columns_in_where
from readmit.training.dataset import Dataset
from readmit.training.train import Trained

COHORT_RULES = {"rules", "classes", "exclude", "outcome", "shifted_dates", "max_days", "where"}
TYPICAL_CURVE_ROWS = 20_000


def saved_model(trained: Trained, data: Dataset) -> SavedModel:
    spec = data.X.spec
    profile = Encoding.fit(data.X)
    records = data.origin if isinstance(data.origin, Records) else None
    titles = common_titles(records.titles, data.X) if records else {}
    schema = replace(data.origin.schema, cohort=_cohort_rules(data))
    saved = SavedModel(
        name=trained.chosen,
        model=trained.model,
        schema=schema,
        spec=spec,
        needs=(*_tables_needed(trained.model, data), *_columns_needed(schema, spec)),
        assumed=_assumed(profile, spec),
        titles=titles,
        baselines=trained.baselines,
        drivers=drivers(trained.model, profile, titles, data.X),
        profile=profile,
        code_shares=code_shares(data.X),
        feed=None,
        typical_curve=Population(horizon=trained.model.horizon).fit(*data.rows).curve_,
        period=data.period,
        subgroups=tuple(data.study.report.subgroups),
        simulated=data.study.simulated,
    )
    if records is None:
        return saved
    feed = FeedProfile.fit(without_ignored_events(records, spec), data.study.cohort, data.X, saved.tests_used)
    return replace(saved, feed=feed)


def _cohort_rules(data: Dataset) -> dict[str, Any]:
    """The cohort's settings that go on applying in scoring."""
    rules = data.study.cohort.model_dump(include=COHORT_RULES)
    return rules | {"where": where_for_scoring(rules["where"], data.origin.schema)}


def where_for_scoring(where: str | None, schema: Schema) -> str | None:
    if not where:
        return None
    from readmit.features.where import rule_for_scoring

    return rule_for_scoring(where, schema)


def recalibrated(saved: SavedModel, data: Dataset) -> SavedModel:
    """The model with its risks set right for this data, and with this data's average discharge as the typical one."""
    average = AverageHazard.of(saved.typical_curve, saved.horizon, Stages.fit(data.outcome, saved.horizon))
    model = Calibrated.of(saved.model, average, Calibration.fit([Evidence.of(saved.model, average, data.rows)]))
    curves = model.predict_curves(data.X[evenly_spaced(len(data.X), TYPICAL_CURVE_ROWS)])
    period = saved.period
    if saved.period and data.period:
        period = min(saved.period[0], data.period[0]), max(saved.period[1], data.period[1])
    return replace(
        saved,
        model=model,
        drivers=drivers(model, saved.profile, saved.titles, data.X),
        typical_curve=replace(curves, incidence=np.mean(curves.incidence, axis=1, keepdims=True)),
        period=period,
    )


def _tables_needed(model: CurveModel, data: Dataset) -> list[str]:
    """The optional tables that the model takes any notice of."""
    if not data.from_records:
        return []
    spec, news = data.X.spec, model.news
    in_features = any("events" in feature.sources for feature in spec.inputs)
    reads_events = model.reads_codes or in_features or (news and news.counts.systems)
    events_show_the_coding = spec.coding.sign == ANY_DIAGNOSIS and spec.coding.features
    is_needed = {
        "events": ("events" in spec.timeline_sources and reads_events) or events_show_the_coding,
        "measurements": set(data.X.measurement_columns) - set(model.left_out_) or (news and news.tests),
        "weather": data.X.weather_columns,
    }
    return [table for table in is_needed if is_needed[table]]


def _columns_needed(schema: Schema, spec: FeatureSpec) -> list[str]:
    """The columns that the inputs derive from, and those that say which rows are stays and how each one ended."""
    sources = {source for feature in spec.inputs for source in feature.sources} | {"disposition", "death_date"}
    for name in columns_in_where(schema, spec):
        sources.update(spec[name].sources if name in spec else [name])
    if schema.value_sets:
        sources |= {"diagnosis", "site"}
    classes = next((column.categories for column in schema.columns("admissions") if column.name == "class"), ())
    if not set(classes) <= set(schema.cohort.get("classes", ())):
        sources.add("class")
    if "diagnosis" in spec.timeline_sources:
        sources.add("diagnosis")
    columns = [
        f"{section}.{column.name}"
        for section in ("admissions", "patients", "table")
        for column in schema.columns(section)
        if column.name in sources - {"admit", "discharge"}
    ]
    return list(dict.fromkeys(columns))


def _assumed(profile: Encoding, spec: FeatureSpec) -> dict[str, float | str]:
    """The typical value of each input that training hardly ever saw blank. Scoring puts it in a blank's place."""
    assumed = {}
    for name, value in profile.typical().items():
        blank_has_a_meaning = spec[name].blank_means or name == spec.coding.sign
        events_can_give_it = "events" in spec[name].sources
        if value is not None and not (profile.knows_blank(name) or blank_has_a_meaning or events_can_give_it):
            assumed[name] = value
    return assumed


def common_titles(titles: dict[str, str], inputs: Inputs) -> dict[str, str]:
    """The titles that may be saved and shown.

    A table of titles may come from the records' own rows, where a rare code's title is a few patients' text. So a
    token such as I50 has its title only if it is a common code itself, or is nobody's code.
    """
    codes = set(inputs.coded.common_codes())
    tokens = {*map(token_of, codes), *inputs.coded.common_tokens()}
    common = codes | (tokens - set(inputs.coded.names))
    return {name: title for name, title in titles.items() if name in common}
