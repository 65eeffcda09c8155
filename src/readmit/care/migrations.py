"""Bringing a store up to the current format. A released step never changes: a new need gets a new one."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import sqlalchemy as sql
from sqlalchemy import JSON, BigInteger, Boolean, Column, Date, DateTime, Double, Integer, Text

from readmit.care.tables import about
from readmit.core.errors import InputError

if TYPE_CHECKING:
    from alembic.operations import Operations


def _to_format_1(operations: "Operations") -> None:
    def table(name: str, *keys: Column, required: dict[str, type], optional: dict[str, type]) -> None:
        kinds = required | optional
        columns: list[Column] = [Column(column, kinds[column], nullable=column in optional) for column in kinds]
        operations.create_table(f"readmit_{name}", *keys, *columns)

    def key(name: str, kind: type) -> Column:
        return Column(name, kind, primary_key=True, autoincrement=False)

    table("about", required={"format": Integer}, optional={"simulated": Boolean})
    operations.execute("INSERT INTO readmit_about (format) VALUES (1)")
    table(
        "users",
        key("name", Text),
        required={"sites": JSON, "added": DateTime},
        optional={"password_hash": Text, "removed": DateTime},
    )
    table("claims", key("patient_id", Text), required={"user": Text, "taken": DateTime}, optional={})
    table(
        "calls",
        Column("id", Integer, primary_key=True),
        required={"patient_id": Text, "time": DateTime, "user": Text, "outcome": Text, "note": Text}
        | {"discharge": Date, "as_of": Date, "status": Text, "form": Text},
        optional={"call_back_on": Date, "risk": Double, "site": Text, "corrects": Integer, "corrected_by": Text},
    )
    operations.create_index("readmit_calls_by_patient", "readmit_calls", ["patient_id", "status"])
    operations.create_index("readmit_calls_by_discharge", "readmit_calls", ["status", "discharge"])
    operations.create_index("readmit_calls_to_return", "readmit_calls", ["status", "call_back_on"])
    operations.create_index("readmit_calls_by_form", "readmit_calls", ["form"], unique=True)
    table(
        "audit",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        required={"time": DateTime, "user": Text, "action": Text, "patient_ids": JSON},
        optional={},
    )
    table(
        "trials",
        key("number", Integer),
        required={"started": Date, "holdout": Double, "effect": Double, "usual_risk": Double}
        | {"size": Integer, "top": Integer},
        optional={"ended": Date},
    )
    table(
        "assignments",
        key("trial", Integer),
        key("patient_id", Text),
        required={"arm": Text, "day": Date, "discharge": Date, "risk": Double, "model_id": Text},
        optional={},
    )


STEPS: list[Callable[["Operations"], None]] = [_to_format_1]


def migrate(connection: sql.Connection, name: str, may_create: bool) -> None:
    """All in the caller's transaction, so a store is never left between two formats."""
    tables = sql.inspect(connection).get_table_names()
    format = connection.scalar(sql.select(about.c.format)) if about.name in tables else 0
    if not format and (not may_create or (tables and connection.dialect.name == "sqlite")):
        raise InputError(f"{name} is no store of readmit's. Name the one that `readmit serve` prints when it starts.")
    if format > len(STEPS):
        raise InputError(f"{name} was written by a later readmit. Upgrade readmit.")
    for number, step in enumerate(STEPS[format:], format + 1):
        from alembic.migration import MigrationContext  # Seldom needed, and slow to import.
        from alembic.operations import Operations

        step(Operations(MigrationContext.configure(connection)))
        connection.execute(about.update().values(format=number))
