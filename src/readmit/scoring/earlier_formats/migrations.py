"""Brings a model folder of an earlier format up to the next one, in memory. The folder itself is never changed.

Format 1 (readmit 0.1.0) saved the user's settings and whatever attributes a model had, and left its constants in the
code. They are written out here, so that such a model keeps its features and its risks whatever the defaults become.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from readmit.codes.charlson import quan_2005
from readmit.core.arrays import DIED, Array
from readmit.core.schema import Column, Schema, TableSchema
from readmit.core.values import normalise_name
from readmit.features.blocks import earlier, lace, stay, weather
from readmit.features.spec import PAPER_WEATHER, Feature, Kind, Role
from readmit.ingest.filters import calendar_of as calendar_of_table
from readmit.ingest.names import COLUMNS
from readmit.models.storage import ARRAYS

Json = dict[str, Any]

DEFINITIONS = {
    "charlson_days": 730,
    "ed_visit_days": 183,
    "earlier_admission_days": 365,
    "diagnosis_characters": 3,
    "age_turns_on_birthday": False,
    "weather_by_site": False,
    "weather_days": 30,
    "least_weather_days": 7,
    "system_order": ["visit", "admission", "icd9", "icd10", "", "discharge"],
    "tests": [],
    "latest_result_days": 365,
    "earlier_level_days": [7, 730],
}
CONSTANTS = {
    "Vocabulary": {
        "kept_characters": {"dict": {"icd9": 3, "icd10": 3, "icd9proc": 3, "icd10pcs": 3, "atc": 5, "cci": 5}},
        "gap_days": {"tuple": [7, 30, 90, 182, 365]},
    },
    "CodeCounts": {
        "burst_days": {"tuple": [7, 30, 90, 365]},
        "recent_days": 90,
        "overdue_gaps": 1.8,
        "overdue_limit_days": 730,
    },
}
COMPUTED = (
    *("age", "sex", "length_of_stay", "emergency", "planned", "disposition", "diagnosis", "site"),
    *("charlson", "ed_visits", "lace", "admissions_last_year", "hospital_days_last_year", "days_since_last_discharge"),
)


def from_format_1(description: Json, files: dict[str, bytes]) -> Json:
    """Returns the description in format 2, and adds the arrays that it needs to `files`."""
    old = description["parts"]
    arrays = safetensors.numpy.load(files[ARRAYS])
    stored = {
        "model": old["model"],
        "baselines": old["yardsticks"],
        "update": None,
        "profile": old["profile"],
        "typical_curve": old["typical_curve"],
    }
    fitted = _with_state_declared(stored, old, arrays)
    files[ARRAYS] = safetensors.numpy.save(arrays)

    study, profile = _plain(old["study"]), _plain(old["profile"]["fields"])
    is_one_table = old["needs"] is None
    if is_one_table:
        features = [Feature.of_column(name, _kind(name, profile)) for name in _inputs(profile)]
    else:
        features = [*_computed_features(profile, study["features"]), *_other_features(profile, old["needs"])]
    drivers = [{"name": name, "words": words, "weight": weight} for name, words, weight, _ in _plain(old["drivers"])]
    about = {
        "name": old["name"],
        "simulated": study["simulated"],
        "period": _plain(old["period"]),
        "subgroups": study["report"]["subgroups"],
        "needs": _needs(old, features),
        "assumed": {},
        "drivers": drivers,
        "schema": _schema(study, features, profile, is_one_table),
        "spec": _spec(features, study["features"]),
        "feed": None,
        "titles": _plain(old["titles"]),
        "code_shares": _plain(old["code_shares"]),
    }
    return {"format": 2, "about": about, "fitted": fitted}


def from_format_2(description: Json, files: dict[str, bytes]) -> Json:
    """Returns the description in format 3.

    The model goes on reading results as it was trained to. The fields that its tests lack default to what it did.
    """
    about = description["about"]
    about["schema"] = _with_filters_for_scoring(about["schema"] | {"results_as_in_format_2": True})
    for test in about["spec"]["definitions"].get("tests", ()):
        test["has_format_2_units"] = True
    if about["feed"]:
        about["feed"] = _feed_as_in_format_3(about["feed"])
    fitted = _as_in_format_3(description["fitted"])
    update = fitted.pop("update")
    if update:
        fitted["model"] = _with_update(fitted["model"], update)
    return description | {"format": 3, "fitted": fitted}


MIGRATIONS: dict[int, Callable[[Json, dict[str, bytes]], Json]] = {1: from_format_1, 2: from_format_2}


# The steps from format 1


def _plain(value: Any) -> Any:
    """Returns a stored value without the tags that mark dicts and tuples."""
    match value:
        case {"dict": items}:
            return {name: _plain(item) for name, item in items.items()}
        case {"tuple": items}:
            return _plain(items)
        case dict():
            return {name: _plain(item) for name, item in value.items()}
        case list():
            return [_plain(item) for item in value]
    return value


def _with_state_declared(value: Any, old: Json, arrays: dict[str, Array]) -> Any:
    """Gives every model and part in `value` the attributes and fields that format 2 declares."""
    match value:
        case list():
            return [_with_state_declared(item, old, arrays) for item in value]
        case {"part": "Encoding", "fields": fields}:
            return value | {"fields": fields | {"limit": 5 if fields["tame"] else None, "bends": {"dict": {}}}}
        case {"part": name, "fields": fields}:
            return value | {"fields": _with_state_declared(fields, old, arrays) | CONSTANTS.get(name, {})}
        case {"model": str(name), "settings": settings, "learnt": state}:
            state = {"left_out_": []} | _new_state(name, settings, state, old, arrays) | state
            return value | {"learnt": _with_state_declared(state, old, arrays)}
        case dict():
            return {name: _with_state_declared(item, old, arrays) for name, item in value.items()}
    return value


def _new_state(model: str, settings: Json, state: Json, old: Json, arrays: dict[str, Array]) -> Json:
    """Returns the attributes that this class of model lacked in format 1."""

    def stored(array: Array) -> Json:
        name = str(len(arrays))
        arrays[name] = array
        return {"array": name}

    match model:
        case "Cox":  # It did not keep its coefficients' errors.
            terms = len(arrays[state["weights_"]["array"]])
            return {"covariance_": stored(np.full((terms, terms), np.nan))}
        case "BoostedHazards":
            return {"early_until_": 3 * settings["horizon"]}
        case "SMTLR":  # One without clinical features, or without codes, lacked the part that it does not use.
            return {"encoding_": old["profile"], "vocabulary_": {"part": "Vocabulary", "fields": {"tokens": []}}}
        case "Ensemble":  # Its members' weights were among its tuned settings.
            tuned, members = state["settled_"]["dict"], state["members_"]["dict"]
            weights = [[tuned[f"weight {stage} {member}"] for member in members] for stage in ("early", "late")]
            return {"weights_": stored(np.array(weights)), "offsets_": state["levels_"]}
    return {}


def _inputs(profile: Json) -> list[str]:
    return [*profile["numbers"], *profile["levels"]]


def _kind(name: str, profile: Json) -> Kind:
    if name in profile["levels"]:
        return "category"
    return "flag" if name in profile["flags"] else "number"


def _computed_features(profile: Json, settings: Json) -> Iterator[Feature]:
    """Format 1 made each of these from whatever the records held, and LACE from all its parts, ignored or not."""
    today = (*stay.FEATURES, lace.CHARLSON, lace.ED_VISITS, lace.LACE, *earlier.FEATURES)
    by_name = {feature.name: feature for feature in today}
    computed = [name for name in COMPUTED if settings.get(name) is not False]
    sources = {
        "emergency": ("emergency", "events") if settings["ed_visits"] else ("emergency",),
        "lace": tuple(part for part in lace.PARTS if part in computed),
    }
    for name in computed:
        role: Role = "input" if name in _inputs(profile) else "ignored"
        yield replace(by_name[name], sources=sources.get(name, by_name[name].sources), role=role)


def _other_features(profile: Json, needs: list[str]) -> Iterator[Feature]:
    """Yields the weather and the user's own columns."""
    inputs = _inputs(profile)
    of_weather = {feature.name: feature for feature in weather.FEATURES}
    for name in inputs:
        if name in COMPUTED:
            continue
        if "weather" in needs and (name in of_weather or name.startswith("weather_")):
            yield of_weather.get(name) or weather.mean_of(name.removeprefix("weather_"))
            continue
        # A column whose name was taken got "_recorded": in the file's table, or only as a feature.
        bare = name.removesuffix("_recorded")
        clashed_with_admissions = bare != name and bare in inputs and bare not in COMPUTED
        table = "patients" if clashed_with_admissions else "admissions"
        sources = (name,) if bare == name else (name, bare)
        yield Feature(name, _kind(name, profile), name.replace("_", " "), "own", sources, table=table)


def _spec(features: list[Feature], settings: Json) -> Json:
    ignored = set(map(normalise_name, settings["ignore"]))
    of_the_stays = [name for name in ("emergency", "disposition", "diagnosis") if name not in ignored]
    return {
        "features": list(map(asdict, features)),
        "timeline_sources": [*of_the_stays, "events"],
        "definitions": DEFINITIONS | {"charlson": asdict(quan_2005()), "weather_window": settings["weather"]},
    }


def _needs(old: Json, features: list[Feature]) -> list[str]:
    """Format 1 did not save whether there were dates of death. There were if its curves have that cause."""
    own = [f"{each.table}.{each.sources[-1]}" for each in features if each.table]
    if old["needs"] is None:
        return own
    standard = [name if name in ("events", "weather") else f"admissions.{name}" for name in old["needs"]]
    deaths = ["patients.death_date"] if DIED in _plain(old["typical_curve"]["fields"]["causes"]) else []
    return [*standard, *own, *deaths]


def _schema(study: Json, features: list[Feature], profile: Json, is_one_table: bool) -> Json:
    """Only the features' kinds and categories were saved. The rest is read as the settings say, or the file shows."""

    def column(name: str, feature: Feature) -> Column:
        type: Any = None if feature.kind == "number" else feature.kind
        return Column(name, name, "feature", type, categories=tuple(profile["levels"].get(feature.name, ())))

    own = [column(name, each) for each in features if each.table for name in each.sources]
    if is_one_table:
        tables = [TableSchema("table", "", tuple(own))]
    else:
        headers = study["admissions"]["columns"]
        standard = [Column(name, header) for name, header in headers.items()]
        means = [each for each in features if each.block == "weather" and each.name not in PAPER_WEATHER]
        tables = [
            TableSchema("admissions", "", (*standard, *own)),
            TableSchema("weather", "", tuple(column(each.name.removeprefix("weather_"), each) for each in means)),
        ]
    reading = {name: study[name] for name in ("admissions", "patients", "events", "weather", "omop", "meds", "table")}
    reading["omop"] = reading["omop"] | {"zero_is_home": False}
    rules = {name: study["cohort"].get(name) for name in ("exclude", "outcome", "shifted_dates", "max_days")}
    return {
        "tables": list(map(asdict, tables)),
        "reading": reading | {"features": {"ignore": study["features"]["ignore"]}},
        "cohort": rules | {"rules": "smtlr", "classes": ["inpatient"], "where": None},
        "events_as_written": True,
    }


# The steps from format 2


def _with_filters_for_scoring(saved: Json) -> Json:
    """Format 2 saved each filter whole, so that training's period hid every later patient. This takes that out."""
    schema = TypeAdapter(Schema).validate_python(saved)

    def migrated(name: str, section: Any) -> Any:
        if isinstance(section, list):
            return [migrated(name, each) for each in section]
        return _table_for_scoring(name, section, schema) if name in COLUMNS and section.get("where") else section

    reading = {name: migrated(name, section) for name, section in schema.reading.items()}
    where = schema.cohort.get("where")
    cohort = schema.cohort | {"where": where and _cohort_filter_for_scoring(where, schema)}
    return saved | {"reading": reading, "cohort": cohort}


def _table_for_scoring(name: str, section: Json, schema: Schema) -> Json:
    """A first day with no last one stays, as it hides nobody who is new, and the model's risks rest on it."""
    from readmit.core.sql.parsing import joined, parse, rules_of
    from readmit.core.sql.periods import has_only_a_first_day, rules_to_save

    where, setting = section["where"], f"{name}.where"
    calendar = calendar_of_table(name, schema)
    period = calendar.split(rules_of(parse(where, setting))).period
    kept = [rule for rule in period if has_only_a_first_day(rule)]
    others, withheld = rules_to_save(where, setting, calendar, private=())
    if others:
        kept.append(parse(others, setting))
    return section | {"where": None, "trained": {"where": joined(kept), "withheld": withheld}}


def _cohort_filter_for_scoring(where: str, schema: Schema) -> str | None:
    """A rule with a period inside it goes too, as it cannot be given again. That only adds to those scored."""
    from readmit.core.sql.parsing import joined, parse, rules_of
    from readmit.features.where import SETTING, calendar_of

    rules = calendar_of(schema).split(rules_of(parse(where, SETTING)))
    return joined(rules.others) if rules.period or rules.mixed else where


def _feed_as_in_format_3(feed: Json) -> Json:
    """Format 2 knew nothing of seasons, open stays, lost results or the order of ids."""
    without_rows = {"events": feed.pop("without_events"), "patients": feed.pop("without_person")}
    unknown = {"seasons": {}, "tables_of_every_id": [], "has_open_stays": False, "overdue": 0}
    unknown |= {"lost_results": {}, "has_unknown_specimens": False}
    return feed | unknown | {"without_rows": without_rows}


def _as_in_format_3(value: Any) -> Any:
    """In format 3, `Ensemble` names another model, `settled_` is `tuned_`, and two parts have more fields."""
    match value:
        case list():
            return [_as_in_format_3(item) for item in value]
        case {"model": "Ensemble"}:
            return _as_in_format_3(value | {"model": "Stack"})
        case {"model": _, "learnt": {"settled_": tuned, **others}}:
            return _as_in_format_3(value | {"learnt": others | {"tuned_": tuned}})
        case {"part": "Curves", "fields": fields}:
            return value | {"fields": fields | {"reach": None}}
        case {"part": "News", "fields": fields}:
            return value | {"fields": fields | {"far_sd": 4, "usual_sd": 1, "usual_change_sd": 0.5}}
        case dict():
            return {name: _as_in_format_3(item) for name, item in value.items()}
    return value


def _with_update(model: Json, update: Json) -> Json:
    """Wraps a model and its daily update as one model."""
    settings = {name: model["settings"][name] for name in ("horizon", "seed")}
    state = {name: model["learnt"][name] for name in ("until_", "tuned_", "left_out_")}
    return {"model": "Updated", "settings": settings, "learnt": state | {"model_": model, "update_": update}}
