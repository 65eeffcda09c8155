"""The user's own columns of admissions and patients."""

from collections.abc import Sequence

import polars as pl

from readmit.core.records import ADMISSIONS, PATIENTS, Records
from readmit.core.schema import Column
from readmit.core.settings import FeatureSettings
from readmit.core.values import normalise_name
from readmit.features.blocks import earlier, lace, stay
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.spec import Feature, FeatureSpec, Kind, Role

ROLES: dict[str, Role] = {"feature": "input", "ignored": "ignored", "identifying": "identifying"}
RESERVED = [
    *(feature.name for feature in (*stay.FEATURES, lace.CHARLSON, lace.ED_VISITS, lace.LACE, *earlier.FEATURES)),
    *("admit", "discharge", "time", "event"),
]


def features(records: Records, settings: FeatureSettings, so_far: FeatureSpec) -> list[Feature]:
    """A column whose name is already taken gets the ending `_recorded`."""
    taken = {normalise_name(name) for name in RESERVED} | {normalise_name(feature.name) for feature in so_far}
    own = []
    for table in ("admissions", "patients"):
        columns = {column.name: column for column in records.schema.columns(table) if column.role in ROLES}
        for source in sorted(columns, key=normalise_name):
            name, column = source, columns[source]
            while normalise_name(name) in taken:
                name += "_recorded"
            taken.add(normalise_name(name))
            label = name.replace("_", " ")
            own.append(Feature(name, kind_of(column), label, "own", (source,), role=ROLES[column.role], table=table))
    return own


def kind_of(column: Column) -> Kind:
    return "category" if column.type == "text" else column.type or "number"


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    """An input that these records lack is blank. A date becomes days from the discharge."""
    indexes = discharges.cohort.indexes
    computed = []
    for feature in spec.in_block("own"):
        column = own_column(indexes, discharges.people, feature.sources, feature.table)
        if column is None:
            if feature.role != "input":
                continue
            dtype = pl.String if feature.kind == "category" else pl.Float64
            column = pl.repeat(None, indexes.height, dtype=dtype, eager=True)
        elif column.dtype.is_temporal():
            column = (column.dt.date() - indexes["discharge"]).dt.total_days()
        computed.append(column.alias(feature.name))
    return computed


def own_column(
    indexes: pl.DataFrame, people: pl.DataFrame, names: Sequence[str], table: str | None = None
) -> pl.Series | None:
    """Returns the first of the user's columns that has one of these names, looking first in `table`."""
    places = [(indexes, ADMISSIONS), (people, PATIENTS)]
    for rows, standard in reversed(places) if table == "patients" else places:
        for name in names:
            if name in rows.columns and name not in standard:
                return rows[name]
    return None
