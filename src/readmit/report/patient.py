"""What one patient's page shows."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib import dates
from matplotlib.figure import Figure

from readmit.curves import Curves
from readmit.features.titles import KINDS
from readmit.report.charts import AMBER, MUTED, RED, TEAL, as_percent, canvas, styled, svg
from readmit.study.forecaster import Forecaster
from readmit.study.patient import Patient

TIMELINE_DAYS = 730


def patient_page(patient: Patient, forecaster: Forecaster, days: float | None) -> dict[str, Any]:
    """Risks count from today, given the days already spent at home, for this patient and the average one alike."""
    context: dict[str, Any] = {"patient": patient, "timeline": Markup(svg(_timeline(patient))), "forecast": None}
    if patient.forecast.curves is None:
        return context
    row, horizon = patient.forecast.table.row(0, named=True), forecaster.model.horizon
    home = row["days_home"]
    theirs, usual = patient.forecast.curves.given_home(home), forecaster.typical_curve.given_home(home)
    reach = min(theirs.times[-1], usual.times[-1]) - home
    asked = 3 * horizon if days is None else days
    context["forecast"] = row | {
        "horizon": horizon,
        "usual": usual.risk(home + horizon)[0],
        "asked": asked,
        "reach": reach,
        "asked_risk": theirs.risk(home + asked)[0] if 0 <= asked <= reach else None,
        "median": theirs.median()[0] - home,
        "reasons": patient.forecast.reasons([1])[0],
        "curve": Markup(svg(_curve(theirs, usual, home, min(reach, max(6 * horizon, asked if asked <= reach else 0))))),
    }
    return context


@styled
def _curve(theirs: Curves, usual: Curves, home: int, until: float) -> Figure:
    figure, ax = canvas(4.6, 3.1)
    ahead = np.linspace(0, until, 181)
    ax.plot(ahead, theirs.risk(home + ahead)[0], color=RED, linewidth=2, label="This patient")
    ax.plot(ahead, usual.risk(home + ahead)[0], color=MUTED, linestyle="--", label="The average patient")
    ax.set(xlabel="Days from now", ylabel="Risk of readmission", xlim=(0, until), ylim=(0, None))
    as_percent(ax.yaxis)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def _timeline(patient: Patient) -> Figure:
    figure, ax = canvas(8.8, 1.9)
    today = patient.forecast.as_of
    start = today - timedelta(TIMELINE_DAYS)
    kind = pl.col("system").replace_strict(KINDS | {"visit": "Visit", "drug": "Medicine"}, default="Other")
    lanes = (
        patient.events.filter(pl.col("date") >= start).group_by(kind).agg(pl.col("date").unique()).sort("system").rows()
    )
    for admit, discharge in patient.stays["admit", "discharge"].rows():
        ax.barh(0, max(((discharge or today) - admit).days, 2), 0.6, dates.date2num(admit), color=RED)
    for lane, (name, days) in enumerate(lanes, 1):
        ax.plot(days, [lane] * len(days), "o", markersize=3.5, color=AMBER if name == "Visit" else TEAL)
    ax.set_yticks(range(len(lanes) + 1), ["In hospital", *(name for name, _ in lanes)])
    ax.set(xlim=(dates.date2num(start), dates.date2num(today) + 8), ylim=(len(lanes) + 0.6, -0.6))
    ax.xaxis.set_major_locator(dates.MonthLocator((1, 4, 7, 10)))
    ax.xaxis.set_major_formatter(dates.DateFormatter("%b %Y"))
    return figure
