"""The page of `readmit monitor`. The managers' page in the server has the same parts."""

from pathlib import Path

from matplotlib import dates
from matplotlib.figure import Figure

from readmit.evaluation.margins import EVENTS_TO_RECOMMEND
from readmit.evaluation.programme.monitor import Line, Monitoring
from readmit.report import charts, words
from readmit.report.cells import Cell, Table
from readmit.report.page import write_page
from readmit.report.words import Headline

MISSING = "Give records that reach from before the first list to today, with the ids that the lists had."
CHARTS = {
    "rise": ("More returns than predicted", charts.RED),
    "fall": ("Fewer, among those not called", charts.TEAL),
    "ranking": ("It has stopped ranking", charts.INK),
    "group": ("One group has more", charts.AMBER),
}


def write_monitor(result: Monitoring, simulated: bool, folder: Path) -> None:
    tables, figures = monitor_tables(result), monitor_figures(result)
    write_page(folder, "monitor.html", tables, figures, result=result, headline=what_to_do(result), simulated=simulated)


def what_to_do(result: Monitoring) -> Headline:
    finding = result.finding
    since = f"since about {finding.since:%B %Y}" if finding.since else ""
    how = f"Use validate with --recalibrate and --set cohort.index_from={finding.since}."
    check = "First look for a change in the records."
    match finding.reason:
        case "rise":
            more = "more patients have come back than it predicted"
            return Headline(f"Recalibrate the model: {since}, {more}.", "bad", how)
        case "fall":
            fewer = "fewer patients have come back than it predicted, even among those who were not called"
            check = "First check that no returns are missing from the records."
            return Headline(f"Recalibrate the model: {since}, {fewer}.", "bad", f"{check} {how}")
        case "ranking":
            return Headline(f"Retrain the model: {since}, it has lost much of its ranking.", "bad", check)
        case "group":
            more = f"far more have come back than it predicted in one group ({finding.group})"
            return Headline(f"Retrain the model: {since}, {more}.", "bad", check)
        case "patients missing":
            return Headline("Wait: these records lack many of the patients who were scored.", "unknown", MISSING)
        case "sound" if result.is_old:
            up_to = f"Nothing needed doing up to {result.end}, but the records end there"
            return Headline(f"{up_to}: bring them up to date.", "unknown")
        case "no recent list":
            return Headline(f"Wait: this model has scored no list since {result.last_scored}.", "unknown")
        case "too early" if result.last_scored is None:
            return Headline("Wait: no score of this model's has been followed up yet.", "unknown")
        case "too early":
            takes = f"It takes about {EVENTS_TO_RECOMMEND} readmissions. No alarm has been raised so far."
            return Headline("Wait: it is too early to tell whether the model holds.", "unknown", takes)
        case "near a limit":
            return Headline("Wait, and look again next week: one chart is near its limit.", "unknown")
        case "sound":
            return Headline("Nothing needs doing: no chart shows that the model has failed.", "good")


def monitor_tables(result: Monitoring) -> dict[str, Table]:
    tables = {f"by-{number}": _table(label, lines) for number, (label, lines) in enumerate(result.by.items(), 1)}
    rows = [[Cell(name), Cell.of_number(share, f"≈{words.percent(share, 0)}")] for name, share in result.blanks.items()]
    if rows:
        tables["blanks"] = Table(["Input", "Lately blank in"], rows)
    return tables


def _table(label: str, lines: list[Line]) -> Table:
    rows = [
        [
            Cell(line.name),
            *map(Cell.of_count, (line.scored, line.unscored, line.with_blanks)),
            Cell.of_number(line.observed, f"{line.observed:,}"),
            Cell.of_number(line.expected, f"{line.expected:,.0f}", 1),
            Cell.of(line.ratio, 2),
            Cell.of(line.auroc, 2),
        ]
        for line in lines
    ]
    header = ["Scored", "Not scored", "With a blank input", "Returns", "Expected", "Observed / expected", "AUROC"]
    return Table([label, *header], rows)


def monitor_figures(result: Monitoring) -> dict[str, Figure]:
    return {"charts": _charts(result)} if len(result.days) > 1 else {}


@charts.styled
def _charts(result: Monitoring) -> Figure:
    figure, ax = charts.canvas(8.8, 3.2)
    for name, level in result.levels.items():
        label, colour = CHARTS[name]
        ax.plot(dates.date2num(result.days), level, label=label, color=colour, linewidth=1.4)
    ax.axhline(1, color=charts.MUTED, linestyle="--", linewidth=1)
    ax.set_yticks([0, 1], ["None", "Alarm"])
    ax.set(ylabel="Evidence", ylim=(-0.03, 1.6))
    locator = dates.AutoDateLocator(minticks=3, maxticks=8)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    figure.legend(loc="outside upper center", ncols=2, handlelength=1.2)
    return figure
