"""Which episodes are indexes: the discharges that a forecast is made for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from readmit.cohort.episodes import death_days, join_stays, kept_in, mark_stays
from readmit.cohort.follow_up import End
from readmit.core.records import Records
from readmit.core.settings import CohortSettings


@dataclass(frozen=True)
class Cohort:
    """All stays and episodes, in order of patient and time.

    Columns that begin with an underscore are the rules' own. Many are from the future, so none becomes a feature.
    An episode's `_exclusion` is the first of `exclusions` that applies to it, and is null for an index.
    """

    stays: pl.DataFrame
    episodes: pl.DataFrame
    exclusions: tuple[str, ...] = ()
    end: End | None = None

    @cached_property
    def indexes(self) -> pl.DataFrame:
        return self.episodes.filter(pl.col("_exclusion").is_null())

    def excluding(self, tests: Mapping[str, pl.Expr]) -> "Cohort":
        """With these further reasons for an episode to be no index, each with its test."""
        reasons = (pl.when(test).then(pl.lit(reason)) for reason, test in tests.items())
        episodes = self.episodes.with_columns(pl.coalesce("_exclusion", *reasons))
        return replace(self, episodes=episodes, exclusions=(*self.exclusions, *tests))


def live_discharges(records: Records, settings: CohortSettings) -> Cohort:
    """Every episode after which the patient left hospital alive is an index, however recent."""
    stays = mark_stays(records, settings)
    deaths = death_days(stays, records.patients)
    episodes = join_stays(stays).join(deaths, on="patient_id", how="left", maintain_order="left")
    died, disposition = pl.col("_died"), pl.col("disposition")
    return Cohort(stays, episodes.with_columns(_exclusion=pl.lit(None, pl.String))).excluding(
        {
            "Patient has an admission after their death": (pl.col("admit") > died).any().over("patient_id"),
            "Ended in death": died <= pl.col("_last_day"),
            "Still in hospital, or no usable discharge date": pl.col("discharge").is_null(),
            "Stayed on in hospital, in a stay of an excluded kind": kept_in(episodes, stays, settings.rules),
            "Ended in a transfer": disposition == "transfer",
            "Ended with the patient absent": disposition == "absent",
        }
    )
