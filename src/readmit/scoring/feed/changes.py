"""A change in the feed, and how much it takes to tell one from chance or from another mix of patients."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from scipy import special

from readmit.core.arrays import Array

LEAST_PATIENTS, LEAST_EXPECTED, CHANCE = 20, 12, 1e-6
NEARLY_NONE = 0.1
"""Under this share of what is expected, something is missing, whatever the mix of patients."""

ON_EVERY_WARD = 0.5
"""A ward may never order a test, or have a kind of visit, unless this share of training's discharges had it."""


class Change(NamedTuple):
    """`name` is a table, "table.column" or a stream, as `feed.accept` takes it. `text` quotes no record."""

    name: str
    text: str
    kind: Literal["missing table", "unit", "other"] = "other"


Changes = Iterator[Change]


def is_nearly_none(count: float, expected: float) -> bool:
    return expected >= LEAST_EXPECTED and count < NEARLY_NONE * expected


def is_more_common(member: Array, usual_share: float, by: float) -> bool:
    """Whether these rows are more than their usual share, by so much and beyond chance."""
    count, share = int(member.sum()), max(usual_share, 0.005)
    if len(member) < LEAST_PATIENTS or count < (usual_share + by) * len(member):
        return False
    return bool(special.bdtrc(count - 1, len(member), share) < CHANCE)
