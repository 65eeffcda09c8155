"""The user's own columns of admissions and patients."""

from collections.abc import Sequence

import polars as pl

from readmit.core.records import ADMISSIONS, PATIENTS, Records
from readmit.core.schema import Column
from readmit.core.settings import FeatureSettings
from readmit.core.values import normalise_name
from readmit.features.blocks import earlier as earlier_block
from readmit.features.blocks import lace, stay
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.spec import Feature, FeatureSpec, Kind, Role

ROLES: dict[str, Role] = {"feature": "input", "ignored": "ignored", "identifying": "identifying"}
RESERVED = [
    *(feature.name for feature in (*stay.FEATURES, lace.CHARLSON, lace.ED_VISITS, lace.LACE, *earlier_block.FEATURES)),
    *("admit", "discharge", "time", "event"),
]


def features(records: Records, settings: FeatureSettings, earlier: FeatureSpec) -> list[Feature]:
    """A name that is taken gets `_recorded`."""
    taken, own = {normalise_name(name) for name in (*RESERVED, *(feature.name for feature in earlier))}, []
    for table in ("admissions", "patients"):
        columns = {column.name: column for column in records.schema.columns(table) if column.role in ROLES}
        for source in sorted(columns, key=normalise_name):
            name, column = source, columns[source]
            while normalise_name(name) in taken:
                name += "_recorded"
            taken.add(normalise_name(name))
            label, role = name.replace("_", " "), ROLES[column.role]
            own.append(Feature(name, kind_of(column), label, "own", (source,), role=role, table=table))
    return own


def kind_of(column: Column) -> Kind:
    return "category" if column.type == "text" else column.type or "number"


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    """An input that these records lack is blank. A date becomes days from the discharge."""
    indexes, computed = discharges.cohort.indexes, []
    for feature in spec.in_block("own"):
        column = own_column(discharges.cohort.indexes, discharges.people, feature.sources, feature.table)
        if column is None and feature.role == "input":
            dtype = pl.String if feature.kind == "category" else pl.Float64
            column = pl.repeat(None, indexes.height, dtype=dtype, eager=True)
        if column is not None:
            days = (column.dt.date() - indexes["discharge"]).dt.total_days() if column.dtype.is_temporal() else None
            computed.append((column if days is None else days).alias(feature.name))
    return computed


def own_column(
    indexes: pl.DataFrame, people: pl.DataFrame, names: Sequence[str], table: str | None = None
) -> pl.Series | None:
    """The first of the user's columns that has one of these names, looking first in `table`."""
    places = [(indexes, ADMISSIONS), (people, PATIENTS)]
    for rows, standard in reversed(places) if table == "patients" else places:
        for name in names:
            if name in rows.columns and name not in standard:
                return rows[name]
    return None
