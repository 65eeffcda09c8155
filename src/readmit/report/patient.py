"""What one patient's page shows."""

from datetime import timedelta
from typing import Any

import polars as pl
from markupsafe import Markup
from matplotlib import dates
from matplotlib.figure import Figure

from readmit.codes.titles import KINDS
from readmit.report.charts import AMBER, MUTED, RED, TEAL, as_percent, canvas, styled, svg
from readmit.scoring.patient import Outlook, Patient

TIMELINE_DAYS = 730


def patient_page(patient: Patient) -> dict[str, Any]:
    curve = patient.outlook and Markup(svg(_curve(patient.outlook)))
    return {
        "patient": patient,
        "forecast": patient.outlook,
        "curve": curve,
        "timeline": Markup(svg(_timeline(patient))),
    }


@styled
def _curve(outlook: Outlook) -> Figure:
    figure, ax = canvas(4.6, 3.1)
    ax.plot(outlook.days, outlook.curve, color=RED, linewidth=2, label="This patient")
    ax.plot(outlook.days, outlook.usual_curve, color=MUTED, linestyle="--", label="The average patient")
    ax.set(xlabel="Days from now", ylabel="Risk of readmission", xlim=(0, outlook.days[-1]), ylim=(0, None))
    as_percent(ax.yaxis)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def _timeline(patient: Patient) -> Figure:
    figure, ax = canvas(8.8, 1.9)
    today = patient.as_of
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
