"""Measures of a forecast, as plain functions on arrays.

`time`, `event` and `risk` are shaped (rows,). `event` is 0 for censored, 1 for the outcome and higher for a competing
event. What cannot be estimated is NaN. docs/metrics.md gives the definitions.
"""

from readmit.metrics.accuracy import brier, ibs, net_benefit
from readmit.metrics.calibration import calibration_slope, observed_expected, one_calibration_p
from readmit.metrics.discrimination import auprc, auroc, concordance
from readmit.metrics.distribution import concordance_median, d_calibration_p, mae_po, paired_t_test
from readmit.metrics.population import aalen_johansen

__all__ = [
    "aalen_johansen",
    "auprc",
    "auroc",
    "brier",
    "calibration_slope",
    "concordance",
    "concordance_median",
    "d_calibration_p",
    "ibs",
    "mae_po",
    "net_benefit",
    "observed_expected",
    "one_calibration_p",
    "paired_t_test",
]
