"""A small hospital with a programme's rules, whose records can be cut at any day."""

from datetime import date, timedelta

import numpy as np
import polars as pl

MONDAY, DAYS = date(2024, 6, 24), 16
RULES = {
    "where": "age >= 40",
    "contact_days": 2,
    "holidays": "US",
    "timezone": "UTC",
    "checklist": ["Has <pills>", "Has a ride"],
}
SETTINGS = {"worklist": RULES, "report": {"subgroups": ["language"]}, "feed": {"accept": ["admissions.*"]}}


def stays(first_day, days, seed, a_day=12):
    """Each patient has one stay. The old come back more often, to be transferred."""
    random, count = np.random.default_rng(seed), days * a_day
    age = random.integers(25, 95, count)
    wait = np.ceil(random.exponential(30 / (0.16 * np.exp((age - 62) / 18))))
    table = pl.DataFrame(
        {
            "patient_id": [f"P{seed}-{number}" for number in range(count)],
            "discharge": [first_day + timedelta(number // a_day) for number in range(count)],
            "age": age,
            "site": random.choice(["North", "South"], count),
            "language": random.choice(["English", "Spanish"], count, p=[0.7, 0.3]),
            "disposition": random.choice(["home", "facility", "hospice"], count, p=[0.88, 0.1, 0.02]),
        }
    ).with_columns(admit=pl.col("discharge") - pl.duration(days=3), encounter_id=pl.col("patient_id") + "a")
    back = pl.col("discharge") + pl.duration(days=pl.Series(wait))
    returns = table.with_columns(
        admit=back, discharge=back, disposition=pl.lit("transfer"), encounter_id=pl.col("patient_id") + "b"
    )
    return pl.concat([table, returns])


def as_of(table, day):
    has_left = pl.col("discharge") <= day
    return table.filter(pl.col("admit") <= day).with_columns(pl.when(has_left).then(pl.col("discharge", "disposition")))
