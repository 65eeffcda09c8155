"""From a trained model and its dataset to the `SavedModel`."""

from dataclasses import replace
from typing import Any

import numpy as np

from readmit.codes.systems import token_of
from readmit.core.arrays import evenly_spaced
from readmit.core.records import Records
from readmit.core.schema import Schema
from readmit.features.encoding import Encoding
from readmit.features.history import code_shares
from readmit.features.ignored_codes import without_ignored_events
from readmit.features.inputs import Inputs
from readmit.features.spec import ANY_DIAGNOSIS, FeatureSpec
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
    study, spec, profile = data.study, data.X.spec, Encoding.fit(data.X)
    records = data.origin if isinstance(data.origin, Records) else None
    titles = common_titles(records.titles, data.X) if records else {}
    schema = replace(data.origin.schema, cohort=cohort_rules(data))
    weightiest = drivers(trained.model, profile, titles, data.X)
    saved = SavedModel(
        trained.chosen,
        trained.model,
        schema,
        spec,
        _needs(schema, spec, _streams_used(trained, data.X)),
        _assumed(profile, spec),
        titles,
        trained.baselines,
        weightiest,
        profile,
        code_shares(data.X),
        None,
        Population(horizon=trained.model.horizon).fit(*data.rows).curve_,
        data.period,
        tuple(study.report.subgroups),
        study.simulated,
    )
    if records is None:
        return saved
    feed = FeedProfile.fit(without_ignored_events(records, spec), study.cohort, data.X, saved.tests_used)
    return replace(saved, feed=feed)


def cohort_rules(data: Dataset) -> dict[str, Any]:
    """Those that go on applying in scoring."""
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


def _streams_used(trained: Trained, inputs: Inputs) -> list[str]:
    model, news, spec = trained.model, trained.model.news, inputs.spec
    in_features = any("events" in feature.sources for feature in spec.inputs)
    is_used = {
        "events": "events" in spec.timeline_sources
        and (model.reads_codes or in_features or (news and news.counts.systems)),
        "measurements": set(inputs.measurement_columns) - set(model.left_out_) or (news and news.tests),
    }
    return [name for name in is_used if is_used[name]]


def _needs(schema: Schema, spec: FeatureSpec, streams: list[str]) -> tuple[str, ...]:
    """What the inputs derive from, and what says which rows are stays and who has died or been transferred."""
    sources = {source for feature in spec.inputs for source in feature.sources} | {"disposition", "death_date"}
    looked_at = columns_in_where(schema, spec)
    sources |= {source for name in looked_at for source in (spec[name].sources if name in spec else [name])}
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
    uses_weather = not schema.is_one_table and any(feature.block == "weather" for feature in spec.inputs)
    events_show_the_coding = spec.coding.sign == ANY_DIAGNOSIS and bool(spec.coding.features)
    return tuple(dict.fromkeys([*streams, *["events"] * events_show_the_coding, *["weather"] * uses_weather, *columns]))


def _assumed(profile: Encoding, spec: FeatureSpec) -> dict[str, float | str]:
    """A blank that means something stays, as in the sign of coding, and so does one that events can settle."""
    return {
        name: value
        for name, value in profile.typical().items()
        if value is not None and not profile.knows_blank(name)
        if not spec[name].blank_means and name != spec.coding.sign and "events" not in spec[name].sources
    }


def common_titles(titles: dict[str, str], inputs: Inputs) -> dict[str, str]:
    """A table of titles may come from the records' own rows, where a rare code's title is a few patients' text.

    So a token such as I50 has its title only if it is a common code itself, or is nobody's code.
    """
    codes = set(inputs.coded.common_codes())
    tokens = {*map(token_of, codes), *inputs.coded.common_tokens()}
    common = codes | (tokens - set(inputs.coded.names))
    return {name: title for name, title in titles.items() if name in common}
