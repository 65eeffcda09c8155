"""Bringing a store up to the current format. A released step never changes: a new need gets a new one."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING
from uuid import uuid4

import sqlalchemy as sql
from sqlalchemy import JSON, BigInteger, Boolean, Column, Date, DateTime, Double, Integer, Text

from readmit.care.store.tables import about
from readmit.core.clock import now
from readmit.core.errors import InputError
from readmit.core.log import log

if TYPE_CHECKING:
    from alembic.operations import Operations

NAME_OR_RESTORE = "Name the one that the server has been using or, if that is lost, use `readmit store restore`."


def _create(
    operations: "Operations", name: str, *keys: Column, required: dict[str, type], optional: dict[str, type]
) -> None:
    kinds = required | optional
    columns: list[Column] = [Column(column, kinds[column], nullable=column in optional) for column in kinds]
    operations.create_table(f"readmit_{name}", *keys, *columns)


def _key(name: str, kind: type) -> Column:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _to_format_1(operations: "Operations") -> None:
    table = partial(_create, operations)
    table("about", required={"format": Integer}, optional={"simulated": Boolean})
    operations.execute("INSERT INTO readmit_about (format) VALUES (1)")
    table(
        "users",
        _key("name", Text),
        required={"sites": JSON, "added": DateTime},
        optional={"password_hash": Text, "removed": DateTime},
    )
    table("claims", _key("patient_id", Text), required={"user": Text, "taken": DateTime}, optional={})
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
        _key("number", Integer),
        required={"started": Date, "holdout": Double, "effect": Double, "usual_risk": Double}
        | {"size": Integer, "top": Integer},
        optional={"ended": Date},
    )
    table(
        "assignments",
        _key("trial", Integer),
        _key("patient_id", Text),
        required={"arm": Text, "day": Date, "discharge": Date, "risk": Double, "model_id": Text},
        optional={},
    )


def _to_format_2(operations: "Operations") -> None:
    """Add what the list remembers. A trial loses the size that it was given, which goes into the audit trail."""
    table = partial(_create, operations)
    table(
        "tasks",
        Column("id", Integer, primary_key=True),
        required={"patient_id": Text, "cause": Text, "day": Date, "discharge": Date, "opened": Date},
        optional={"site": Text, "after": DateTime},
    )
    operations.create_index("readmit_tasks_by_day", "readmit_tasks", ["day"])
    table(
        "facts",
        _key("patient_id", Text),
        required={"admitted": Date, "is_in_hospital": Boolean, "is_in_doubt": Boolean},
        optional={"discharged": Date, "died": Date},
    )
    table(
        "scores",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        required={"day": Date, "model_id": Text, "patient_id": Text, "discharge": Date, "risk": Double},
        optional={"blanks": Text},
    )
    operations.create_index("readmit_scores_by_day", "readmit_scores", ["day"])
    operations.create_index("readmit_scores_by_patient", "readmit_scores", ["patient_id", "day"])
    table("last_list", required={"day": Date}, optional={"extract": JSON})
    operations.add_column("readmit_about", Column("revision", Integer, nullable=False, server_default="0"))
    operations.add_column("readmit_calls", Column("model_id", Text))
    operations.drop_index("readmit_calls_by_discharge")
    operations.drop_index("readmit_calls_to_return")
    operations.create_index("readmit_calls_by_day", "readmit_calls", ["as_of"])
    operations.add_column("readmit_trials", Column("last_filled", Date))
    operations.rename_table("readmit_claims", "readmit_taken")  # So that a server of 0.2.0 stops, if one is running.
    _add_the_programme(operations)
    operations.add_column("readmit_about", Column("id", Text))
    operations.execute(f"UPDATE readmit_about SET id = '{id_of_format_1(operations.get_bind()) or uuid4()}'")
    operations.add_column("readmit_about", Column("kept_from", Date))
    operations.add_column("readmit_about", Column("first_call_time", DateTime))
    operations.add_column("readmit_about", Column("first_call_as_of", Date))
    operations.add_column("readmit_users", Column("subject", Text))
    operations.add_column("readmit_users", Column("unlocked", DateTime))
    operations.add_column("readmit_audit", Column("address", Text))
    for statement in FROM_FORMAT_1:
        operations.execute(statement)
    _note_the_sizes_of_trials(operations.get_bind())
    with operations.batch_alter_table("readmit_trials") as trials:
        trials.drop_column("usual_risk")
        trials.drop_column("size")


def _add_the_programme(operations: "Operations") -> None:
    table = partial(_create, operations)
    table(
        "referrals",
        Column("id", Integer, primary_key=True),
        required={"patient_id": Text, "time": DateTime, "user": Text, "note": Text},
        optional={"site": Text, "closed": DateTime, "closed_by": Text, "answer": Text},
    )
    operations.create_index("readmit_referrals_by_patient", "readmit_referrals", ["patient_id"])
    operations.create_index("readmit_referrals_by_closing", "readmit_referrals", ["closed"])
    table(
        "rules",
        Column("id", Integer, primary_key=True),
        required={"day": Date, "holidays": JSON},
        optional={"where": Text, "contact_days": Integer},
    )
    table(
        "listings", _key("patient_id", Text), _key("discharge", Date), required={"day": Date}, optional={"on_top": Date}
    )
    operations.add_column("readmit_users", Column("is_manager", Boolean, nullable=False, server_default=sql.false()))
    operations.add_column("readmit_calls", Column("visit_on", Date))
    operations.add_column("readmit_calls", Column("checklist", JSON))
    operations.add_column(
        "readmit_calls", Column("needs_clinician", Boolean, nullable=False, server_default=sql.false())
    )
    operations.add_column("readmit_trials", Column("where", Text))


FROM_FORMAT_1 = (
    "UPDATE readmit_calls SET status = 'recorded' WHERE status IN ('latest', 'earlier')",
    # A call's risk came from the model that had last put somebody on the list.
    "CREATE INDEX readmit_assignments_by_day ON readmit_assignments (day)",
    """UPDATE readmit_calls SET model_id = (
        SELECT model_id FROM readmit_assignments WHERE day <= readmit_calls.as_of ORDER BY day DESC LIMIT 1
    )""",
    "DROP INDEX readmit_assignments_by_day",
    """INSERT INTO readmit_tasks (patient_id, cause, day, discharge, site, opened)
        SELECT patient_id, 'discharge', discharge, discharge, MAX(site), MIN(as_of)
        FROM readmit_calls WHERE status = 'recorded' GROUP BY patient_id, discharge""",
    """INSERT INTO readmit_tasks (patient_id, cause, day, discharge, site, opened, "after")
        SELECT patient_id, 'promise', call_back_on, discharge, site, as_of, "time"
        FROM readmit_calls WHERE status = 'recorded' AND outcome = 'call_back' ORDER BY id""",
    """INSERT INTO readmit_scores (day, model_id, patient_id, discharge, risk)
        SELECT day, model_id, patient_id, discharge, risk FROM readmit_assignments ORDER BY day""",
    """INSERT INTO readmit_listings (patient_id, discharge, day, on_top)
        SELECT patient_id, discharge, MIN(day), MIN(day) FROM readmit_assignments WHERE arm = 'listed'
        GROUP BY patient_id, discharge""",
    """INSERT INTO readmit_rules (day, holidays) SELECT day, '[]' FROM readmit_assignments ORDER BY day LIMIT 1""",
    """INSERT INTO readmit_last_list (day)
        SELECT day FROM (SELECT day FROM readmit_assignments UNION SELECT as_of FROM readmit_calls) AS days
        WHERE day <= CURRENT_DATE ORDER BY day DESC LIMIT 1""",
    "UPDATE readmit_trials SET last_filled = (SELECT MAX(day) FROM readmit_assignments WHERE trial = number)",
)


def _note_the_sizes_of_trials(connection: sql.Connection) -> None:
    audit = sql.Table("readmit_audit", sql.MetaData(), autoload_with=connection)
    for number, size, risk in connection.execute(sql.text("SELECT number, size, usual_risk FROM readmit_trials")).all():
        action = f"sized trial {number} by its readmissions, in place of {size} patients at a risk of {risk:.4f}"
        entry = {"time": now(), "user": "(upgrade)", "action": action, "patient_ids": []}
        connection.execute(audit.insert(), entry)


STEPS: list[Callable[["Operations"], None]] = [_to_format_1, _to_format_2]


def migrate(connection: sql.Connection, name: str, may_create: bool, up_to: int = len(STEPS)) -> bool:
    """Create or upgrade the store, and say whether it is new.

    All steps are in the caller's transaction, so no store is left between two formats.
    """
    format = format_of(connection, name, may_be_none=may_create)
    if not format and connection.dialect.name == "postgresql":
        _check_that_none_is_passed_over(connection, name)
    for number, step in enumerate(STEPS[format:up_to], format + 1):
        from alembic.migration import MigrationContext  # Seldom needed, and slow to import.
        from alembic.operations import Operations

        step(Operations(MigrationContext.configure(connection)))
        connection.execute(about.update().values(format=number))
        if format:
            log.warning("%s is upgraded to format %d, which earlier releases cannot open", name, number)
    return not format


def id_of_format_1(connection: sql.Connection) -> str | None:
    """Return an id for a store of format 1, which had none.

    It comes from the first entry of the audit trail, so a store and its backups get the same, whenever each is
    upgraded.
    """
    first = connection.scalar(
        sql.select(sql.func.min(sql.column("time", DateTime))).select_from(sql.table("readmit_audit"))
    )
    return first.isoformat() if first else None


def format_of(connection: sql.Connection, name: str, may_be_none: bool = False) -> int:
    """Return the store's format, or 0 if there is no store and there `may_be_none`."""
    format = connection.scalar(sql.select(about.c.format)) if sql.inspect(connection).has_table(about.name) else 0
    if not format and not may_be_none:
        raise InputError(f"{name} is no store of readmit's. {NAME_OR_RESTORE}")
    if format and format > len(STEPS):
        raise InputError(f"{name} was written by a later readmit. Upgrade readmit.")
    return format or 0


def _check_that_none_is_passed_over(connection: sql.Connection, name: str) -> None:
    """Refuse to start a store beside one of 0.2.0's.

    That release ignored the `search_path` in a URL, so its store may be in a schema that the same URL now misses.
    """
    query = """SELECT table_schema FROM information_schema.columns
        WHERE table_name = 'readmit_trials' AND column_name = 'usual_risk'"""
    if schema := connection.scalar(sql.text(query)):
        raise InputError(
            f"{name} has no store in its search_path, but one of readmit 0.2.0 is in the schema {schema}. "
            "Name that schema in the URL's options, or move its tables."
        )
