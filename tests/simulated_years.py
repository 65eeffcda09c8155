"""Years of a programme with a known truth, as the scores and outcomes that `monitor` would find."""

import numpy as np
import polars as pl
from scipy import special

from readmit import Curves
from readmit.evaluation.programme.cusum import charts, days_at_risk

DAYS = np.arange(61)
SHAPE = -np.expm1(-DAYS / 25) / -np.expm1(-30 / 25)
"""The share of a month's hazard that has come by each day. Returns are commonest at first."""
CALLS = {
    "no calls": (0, 1, True),
    "the top fifth are reached": (0.2, 0.6, True),
    "the top fifth are called from a file": (0.2, 0.6, False),
    "seven in ten are reached": (0.7, 0.7, True),
    "the top half are called from a file, but not at one site": (0.5, 0.6, False),
}
"""The share that is called on the second day, what that does to their hazard, and whether it is recorded."""


def watched(seed, days, change=None, from_day=0, calls="no calls", a_month=1000, rate=0.12):
    """The charts, after a `change` for the discharges from that day on. The model's AUROC is about 0.67."""
    random = np.random.default_rng([seed, days])
    rows = a_month * days * 12 // 365
    left, site = np.sort(random.integers(0, days, rows)), random.integers(0, 4, rows)
    risk = special.expit(special.logit(rate) - 0.15 + 0.65 * random.normal(size=rows))
    changed = {
        None: risk,
        "rise": risk * 4 / 3,
        "fall": risk * 2 / 3,
        "ranking": random.permutation(risk),
        "one site": risk * np.where(site == 0, 2, 1),
    }
    hazard = -np.log1p(-np.where(left >= from_day, changed[change], risk).clip(0, 0.99))
    share, effect, is_recorded = CALLS[calls]
    is_called = risk > np.quantile(risk, 1 - share) if share else np.zeros(rows, bool)
    luck = random.exponential(size=rows) / hazard
    is_helped = is_called & ((site > 0) | ("not at one site" not in calls))
    luck = np.where(is_helped & (luck > SHAPE[2]), SHAPE[2] + (luck - SHAPE[2]) / effect, luck)
    back, followed = np.searchsorted(SHAPE, luck), np.minimum(days - left, 60)

    stays = pl.DataFrame({"discharge": left, "time": np.minimum(back, followed), "event": (back <= followed) * 1})
    called_on = pl.when(pl.Series(is_called)).then(pl.col("discharge") + 2)
    stays = stays.with_row_index("row").with_columns(
        maybe_called=called_on, reached=pl.when(is_recorded).then(called_on)
    )
    scores = stays.select("row", day="discharge", risk=risk)
    typical = Curves(DAYS, -np.expm1(np.log1p(-risk[:2000, None]) * SHAPE).mean(axis=0)[None, None])
    groups = {f"site {each}": site == each for each in range(4)} | {
        f"kind {k}": np.arange(rows) % 6 == k for k in range(6)
    }
    return charts(days_at_risk(stays, scores, typical, 30), groups)


def alarms(drawn, first_day=0):
    """The charts that begin an alarm from that day on."""
    every = {"rise": drawn.rise, "fall": drawn.fall, "ranking": drawn.ranking} | drawn.groups
    is_late = drawn.days[1:] >= first_day
    return {name for name, chart in every.items() if (chart.is_alarm[1:] & ~chart.is_alarm[:-1] & is_late).any()}
