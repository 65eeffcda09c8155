"""Which discharges are studied, and what became of each. docs/cohort.md gives the rules."""

from readmit.cohort.indexes import Cohort, live_discharges
from readmit.cohort.outcomes import build_cohort

__all__ = ["Cohort", "build_cohort", "live_discharges"]
