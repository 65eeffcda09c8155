"""Format 2 saved a filter whole, so that training's period hid every later patient."""

from typing import Any

from pydantic import TypeAdapter

from readmit.core.schema import Schema
from readmit.ingest.filters import calendar_of as calendar_of_table
from readmit.ingest.names import COLUMNS

Json = dict[str, Any]


def with_filters_for_scoring(saved: Json) -> Json:
    schema = TypeAdapter(Schema).validate_python(saved)

    def migrated(name: str, section: Any) -> Any:
        if isinstance(section, list):
            return [migrated(name, each) for each in section]
        return _table(name, section, schema) if name in COLUMNS and section.get("where") else section

    reading = {name: migrated(name, section) for name, section in schema.reading.items()}
    where = schema.cohort.get("where")
    return saved | {"reading": reading, "cohort": schema.cohort | {"where": where and _cohort(where, schema)}}


def _table(name: str, section: Json, schema: Schema) -> Json:
    """A first day with no last one stays, as it hides nobody who is new, and the model's risks rest on it."""
    from readmit.core.sql.parsing import joined, parse, rules_of
    from readmit.core.sql.periods import is_a_start, rules_to_save

    where, setting, calendar = section["where"], f"{name}.where", calendar_of_table(name, schema)
    starts = filter(is_a_start, calendar.split(rules_of(parse(where, setting))).period)
    others, withheld = rules_to_save(where, setting, calendar, private=())
    kept = joined([*starts, *([parse(others, setting)] if others else [])])
    return section | {"where": None, "trained": {"where": kept, "withheld": withheld}}


def _cohort(where: str, schema: Schema) -> str | None:
    """A rule with a period inside it goes too, as it cannot be given again. That only adds to those scored."""
    from readmit.core.sql.parsing import joined, parse, rules_of
    from readmit.features.where import SETTING, calendar_of

    rules = calendar_of(schema).split(rules_of(parse(where, SETTING)))
    return joined(rules.others) if rules.period or rules.mixed else where
