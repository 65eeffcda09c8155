"""`worklist.where`: which discharges a programme calls. The others are still scored."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from readmit.cohort import Cohort
from readmit.cohort.indexes import NOT_SELECTED
from readmit.core.records import Records
from readmit.features.spec import FeatureSpec
from readmit.scoring.selection import latest_discharge
from readmit.scoring.worklist import Worklist

SETTING = "worklist.where"


def passing(where: str | None, records: Records, cohort: Cohort, spec: FeatureSpec, setting: str = SETTING) -> Cohort:
    """The cohort, narrowed by the rule. Nobody waits for a coder, and no blank makes a patient ineligible."""
    if not where or cohort.indexes.is_empty():
        return cohort
    from readmit.features.where import cohort_filter  # The parser is slow to import.

    return cohort_filter(where, records, cohort, spec, setting).narrowed(for_scoring=True, if_blank=setting == SETTING)


def with_eligibility(
    worklist: Worklist, records: Records, where: str | None, also: Collection[str], is_new: bool
) -> Worklist:
    """The list, told who is `ineligible` among the recently discharged and the patients in `also`.

    A rule that `is_new` is checked for mistyped values. Later, one night's records may just lack a rare one.
    """
    if not where or worklist.scores.cohort is None:
        return worklist
    from readmit.features.where import cohort_filter

    seen, spec, selected = records.known_on(worklist.as_of), worklist.scores.saved.spec, worklist.scores.cohort
    exclusion = pl.when(pl.col("_exclusion") != NOT_SELECTED).then("_exclusion")
    cohort = replace(selected, episodes=selected.episodes.with_columns(exclusion))
    if is_new and cohort.indexes.height:
        cohort_filter(where, seen, cohort, spec, SETTING).check_values(records.log)
    is_followed = (pl.col("discharge") >= worklist.since) | pl.col("patient_id").is_in(list(also))
    followed = cohort.excluding({NOT_SELECTED: ~(latest_discharge(cohort) & is_followed)})
    eligible = passing(where, seen, followed, spec)
    return replace(worklist, ineligible=frozenset(followed.indexes["patient_id"]) - set(eligible.indexes["patient_id"]))
