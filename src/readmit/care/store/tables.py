"""The store's tables as they are now. `migrations` builds them, and a test holds the two together.

Times are in UTC. A user's sites are in lower case.
"""

import sqlalchemy as sql
from sqlalchemy import Boolean, Column, Date, DateTime, Double, Index, Integer, Text

METADATA = sql.MetaData()

about = sql.Table(
    "readmit_about",
    METADATA,
    Column("format", Integer, nullable=False),
    Column("simulated", Boolean),
    Column("revision", Integer, nullable=False, server_default="0"),
    Column("id", Text),
    Column("kept_from", Date),
    Column("first_call_time", DateTime),
    Column("first_call_as_of", Date),
)
"""The `id` is random, and a backup keeps it. The `revision` rises with each list that is recorded, and
each patient who is restored.

What was about discharges before `kept_from` has been removed. The last two columns are of the earliest call that
there was then.
"""

users = sql.Table(
    "readmit_users",
    METADATA,
    Column("name", Text, primary_key=True),
    Column("password_hash", Text),
    Column("sites", sql.JSON, nullable=False),
    Column("added", DateTime, nullable=False),
    Column("removed", DateTime),
    Column("is_manager", Boolean, nullable=False, server_default=sql.false()),
    Column("subject", Text),
    Column("unlocked", DateTime),
)
"""A removed user keeps a row. `subject` is their id at the hospital's provider."""

claims = sql.Table(
    "readmit_taken",
    METADATA,
    Column("patient_id", Text, primary_key=True),
    Column("user", Text, nullable=False),
    Column("taken", DateTime, nullable=False),
)
"""Who has taken which patient, so that nobody else rings."""

calls = sql.Table(
    "readmit_calls",
    METADATA,
    Column("id", Integer, primary_key=True),
    Column("patient_id", Text, nullable=False),
    Column("time", DateTime, nullable=False),
    Column("user", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("call_back_on", Date),
    Column("note", Text, nullable=False),
    Column("discharge", Date, nullable=False),
    Column("as_of", Date, nullable=False),
    Column("risk", Double),
    Column("site", Text),
    Column("status", Text, nullable=False),
    Column("corrects", Integer),
    Column("corrected_by", Text),
    Column("form", Text, nullable=False),
    Column("model_id", Text),
    Column("visit_on", Date),
    Column("checklist", sql.JSON(none_as_null=True)),
    Column("needs_clinician", Boolean, nullable=False, server_default=sql.false()),
    Index("readmit_calls_by_patient", "patient_id", "status"),
    Index("readmit_calls_by_day", "as_of"),
    Index("readmit_calls_by_form", "form", unique=True),
)

referrals = sql.Table(
    "readmit_referrals",
    METADATA,
    Column("id", Integer, primary_key=True),
    Column("patient_id", Text, nullable=False),
    Column("time", DateTime, nullable=False),
    Column("user", Text, nullable=False),
    Column("site", Text),
    Column("note", Text, nullable=False),
    Column("closed", DateTime),
    Column("closed_by", Text),
    Column("answer", Text),
    Index("readmit_referrals_by_patient", "patient_id"),
    Index("readmit_referrals_by_closing", "closed"),
)

rules = sql.Table(
    "readmit_rules",
    METADATA,
    Column("id", Integer, primary_key=True),
    Column("day", Date, nullable=False),
    Column("where", Text),
    Column("contact_days", Integer),
    Column("holidays", sql.JSON, nullable=False),
)

listings = sql.Table(
    "readmit_listings",
    METADATA,
    Column("patient_id", Text, primary_key=True),
    Column("discharge", Date, primary_key=True),
    Column("day", Date, nullable=False),
    Column("on_top", Date),
)
"""The first `day` on which each discharge was due, and the first on which it was `on_top` of the list."""

tasks = sql.Table(
    "readmit_tasks",
    METADATA,
    Column("id", Integer, primary_key=True),
    Column("patient_id", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("day", Date, nullable=False),
    Column("discharge", Date, nullable=False),
    Column("site", Text),
    Column("opened", Date, nullable=False),
    Column("after", DateTime),
    Index("readmit_tasks_by_day", "day"),
)

facts = sql.Table(
    "readmit_facts",
    METADATA,
    Column("patient_id", Text, primary_key=True),
    Column("admitted", Date, nullable=False),
    Column("discharged", Date),
    Column("is_in_hospital", Boolean, nullable=False),
    Column("died", Date),
    Column("is_in_doubt", Boolean, nullable=False),
)

scores = sql.Table(
    "readmit_scores",
    METADATA,
    Column("id", sql.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("day", Date, nullable=False),
    Column("model_id", Text, nullable=False),
    Column("patient_id", Text, nullable=False),
    Column("discharge", Date, nullable=False),
    Column("risk", Double, nullable=False),
    Column("blanks", Text),
    Index("readmit_scores_by_day", "day"),
    Index("readmit_scores_by_patient", "patient_id", "day"),
)
"""`blanks` names the inputs that the patient lacked, though training's nearly always had them, a line each."""

last_list = sql.Table("readmit_last_list", METADATA, Column("day", Date, nullable=False), Column("extract", sql.JSON))
"""One row: the day of the latest list, and a summary of its records."""

audit = sql.Table(
    "readmit_audit",
    METADATA,
    Column("id", sql.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", DateTime, nullable=False),
    Column("user", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("patient_ids", sql.JSON, nullable=False),
    Column("address", Text),
)

trials = sql.Table(
    "readmit_trials",
    METADATA,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("started", Date, nullable=False),
    Column("ended", Date),
    Column("holdout", Double, nullable=False),
    Column("effect", Double, nullable=False),
    Column("top", Integer, nullable=False),
    Column("last_filled", Date),
    Column("where", Text),
)

assignments = sql.Table(
    "readmit_assignments",
    METADATA,
    Column("trial", Integer, primary_key=True, autoincrement=False),
    Column("patient_id", Text, primary_key=True),
    Column("arm", Text, nullable=False),
    Column("day", Date, nullable=False),
    Column("discharge", Date, nullable=False),
    Column("risk", Double, nullable=False),
    Column("model_id", Text, nullable=False),
)
"""Each patient's arm. Trial 0 holds the first listing of those who were listed outside any trial."""
