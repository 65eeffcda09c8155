"""New data for a saved model: where it is, and the settings to read it with."""

from dataclasses import replace

from readmit.core.errors import InputError
from readmit.core.settings import Data, Study
from readmit.core.settings_layers import Layer
from readmit.ingest.source import Source, find_source
from readmit.scoring.saved import SavedModel

OF_THE_DATA = ("shifted_dates", "max_days")
"""Cohort settings that new data may have of its own. The others make the model's inputs, and stay as in training."""


def source_for(saved: SavedModel, data: Data, settings: Layer | None = None, may_narrow: bool = False) -> Source:
    """The data, to be read with the model's schema and under its cohort rules.

    A `cohort.where` in the settings may add a period to those rules, or any rule if it `may_narrow`.
    """
    source = find_source(data, settings, saved.schema)
    if source.is_one_table == saved.from_records:
        kind = "records" if saved.from_records else "one table"
        raise InputError(f"This model was trained on {kind}, and this data is not. Give it the same kind of data.")
    study, asked = study_for(saved, source.study), Study.of(settings or {}).cohort
    if asked.where:
        narrower = {"where": _with_the_models_rules(saved, asked.where, may_narrow)}
        study, asked = study.with_settings({"cohort": narrower}), asked.model_copy(update=narrower)
    for name in sorted(asked.model_fields_set & saved.schema.cohort.keys()):
        if (getattr(asked, name) or None) != (getattr(study.cohort, name) or None):
            raise InputError(f"cohort.{name} is saved with the model. To change it, train again with that setting.")
    return replace(source, study=study)


def _with_the_models_rules(saved: SavedModel, asked: str, may_narrow: bool) -> str:
    from readmit.core.sql.parsing import joined, parse, rules_of
    from readmit.features.where import SETTING, calendar_of

    trained = saved.schema.cohort["where"]
    own_rules = rules_of(parse(trained, SETTING)) if trained else []
    added = [rule for rule in rules_of(parse(asked, SETTING)) if rule not in own_rules]
    if not saved.from_records:
        raise InputError(f"{SETTING} is for records. To judge some rows of one table, give a table of those rows.")
    if not may_narrow and calendar_of(saved.schema).split(added).period != added:
        raise InputError(f"{SETTING} is saved with the model. To change it, train again with that setting.")
    return joined([*own_rules, *added]) or ""


def study_for(saved: SavedModel, study: Study) -> Study:
    """`study` under training's cohort rules and horizon. Training's subgroups are checked beside any of its own."""
    rules = saved.schema.cohort | {"where": saved.schema.cohort["where"] or ""}
    return Study.of(
        {"cohort": rules},
        study.model_dump(exclude_unset=True),
        {
            "cohort": {name: value for name, value in rules.items() if name not in OF_THE_DATA},
            "features": {"ignore": [*saved.schema.reading["features"]["ignore"], *study.features.ignore]},
            "run": {"horizon": saved.horizon},
            "report": {"subgroups": list(dict.fromkeys([*saved.subgroups, *study.report.subgroups]))},
        },
    )
