"""The pages of `readmit replicate`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from readmit.arrays import READMITTED
from readmit.metrics.intervals import Estimate
from readmit.report import charts, words
from readmit.report.page import Cell, Table, population_table, write_page
from readmit.study.describe import SMALLEST_COUNT
from readmit.study.replication.emaxsurv import EMAXSURV, METRICS, MODELS, WEATHER, Reading, Setup
from readmit.study.replication.smtlr import ENTRIES, Entry, Replication

METRIC_NAMES = {"concordance": "C", "ibs": "IBS"}


def write_emaxsurv(readings: Sequence[Reading], folder: Path) -> None:
    with_weather = [reading for reading in readings if EMAXSURV in reading.scores]
    tables = {
        "table-2": _against_published([r for r in readings if not r.inverted], [Setup(model) for model in MODELS])
    }
    figures, effects = {}, {}
    if with_weather:
        tables["table-1"] = _against_published(with_weather, [*map(Setup, MODELS), EMAXSURV])
    for number, reading in enumerate(with_weather, 1):
        concordance = {setup: scores["concordance"] for setup, scores in reading.scores.items()}
        ratios = {
            weather: {
                model: concordance[Setup(model, weather)].over(concordance[Setup(model)]).estimate() for model in MODELS
            }
            for weather in WEATHER
        }
        figures[f"figure-3-{number}"] = _ratios(ratios)
        rows = [[model, *(Cell.of(ratios[weather][model]) for weather in WEATHER)] for model in MODELS]
        tables[f"figure-3-{number}"] = Table(["Model", *map(words.feature, WEATHER)], rows)
        effects[number] = concordance[Setup("maxsurv", "all")].minus(concordance[Setup("maxsurv")]).estimate()
    context = {"readings": readings, "with_weather": with_weather, "effects": effects, "emaxsurv": EMAXSURV}
    write_page(folder, "emaxsurv.html", tables, figures, **context)


def _against_published(readings: Sequence[Reading], setups: Sequence[Setup]) -> Table:
    def cells(reading: Reading, setup: Setup, metric: str) -> list[Cell]:
        ours = Cell.of(reading.scores[setup][metric].estimate())
        published = reading.published(setup.model, metric)
        return [ours if np.isnan(published) else Cell(ours.text, f"{ours.detail}\npaper: {published:.3f}")]

    header = [f"{reading.title}: {METRIC_NAMES[metric]}" for reading in readings for metric in METRICS]
    rows = [[s.model, *(cell for r in readings for metric in METRICS for cell in cells(r, s, metric))] for s in setups]
    return Table(["Model", *header], rows, marked=setups[-1].model)


@charts.styled
def _ratios(ratios: dict[str, dict[str, Estimate]]) -> Figure:
    figure, ax = charts.canvas(8.8, 3.2)
    colours = ("#8a9aa6", charts.RED, "#4f86c6", charts.AMBER, charts.TEAL)
    for i, (weather, each) in enumerate(ratios.items()):
        value, spread = charts.whiskers(list(each.values()))
        places = np.arange(len(each)) + (i - 2) * 0.13
        ax.errorbar(
            places, value, spread, fmt="o", markersize=4, linewidth=1, color=colours[i], label=words.feature(weather)
        )
    ax.axhline(1, color=charts.MUTED, linestyle=":", linewidth=1)
    ax.set_xticks(range(len(MODELS)), MODELS)
    ax.set_ylabel("Concordance with / without")
    figure.legend(loc="outside upper center", ncols=5, columnspacing=1, handletextpad=0.2)
    return figure


def write_smtlr(found: Replication, folder: Path) -> None:
    def cell(name: str, metric: str, place: int, places: int = 4) -> Cell:
        (mean, deviation), published = _across_folds(found.by_fold[name][metric]), ENTRIES[name].published
        text = f"{words.fixed(mean, places)} ± {words.fixed(deviation, places)}"
        return Cell(text, f"Alberta: {published[place]:.{places}f}")

    grid: dict[str, dict[str, Cell]] = {}
    for name, entry in ENTRIES.items():
        grid.setdefault(entry.title, {})[entry.inputs] = cell(name, "auroc", 0)
    inputs = ["LACE", "Clinical", "Sequence", "Both"]
    tables = {
        "table-1": population_table(found.group_sizes, found.population),
        "table-2": Table(
            ["Model", *inputs], [[title, *(row.get(each, "") for each in inputs)] for title, row in grid.items()]
        ),
        "table-3": Table(
            ["Model", "Concordance by median", "IBS", "L1-PO, days"],
            [
                [_named(entry), cell(name, "concordance_median", 1), cell(name, "ibs", 2), cell(name, "mae_po", 3, 1)]
                for name, entry in ENTRIES.items()
                if len(entry.published) > 1
            ],
        ),
    }
    for number, claim in enumerate(found.claims, 1):
        rows = [
            [_named(c.first), _named(c.second), words.fixed(c.difference, 4, "+"), words.p(c.p)]
            for c in claim.comparisons
        ]
        tables[f"claim-{number}"] = Table(["Model", "Against", "AUROC difference", "p"], rows, text_columns=2)
    figures = {"figure-6": _times(found), "figure-7": _sequence_models(found)}
    write_page(folder, "smtlr.html", tables, figures, found=found, data=found.data)


def _named(entry: Entry) -> str:
    return f"{entry.title} ({entry.inputs if entry.inputs == 'LACE' else entry.inputs.lower()})"


def _across_folds(values: Sequence[float]) -> tuple[float, float]:
    known = [value for value in values if not np.isnan(value)]
    return (float(np.mean(known)), float(np.std(known, ddof=1))) if len(known) > 1 else (np.nan, np.nan)


@charts.styled
def _times(found: Replication) -> Figure:
    figure = Figure((8.8, 2.8))
    time, back = found.data.outcome.time, found.data.outcome.event == READMITTED
    panels = {"Time to readmission": (time[back], charts.TEAL), "Time to censoring": (time[~back], charts.MUTED)}
    for ax, (title, (times, colour)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        counts, edges = np.histogram(times, int(np.clip(len(times) // 50, 3, 30)))
        ax.bar(
            edges[:-1], np.where(counts < SMALLEST_COUNT, 0, counts), np.diff(edges) * 0.92, align="edge", color=colour
        )
        ax.set(title=title, xlabel="Days", ylabel="Patients")
    return figure


@charts.styled
def _sequence_models(found: Replication) -> Figure:
    estimates = {}
    for name, entry in ENTRIES.items():
        if entry.inputs != "Clinical":
            mean, deviation = _across_folds(found.by_fold[name]["auroc"])
            estimates[_named(entry)] = Estimate(mean, mean - deviation, mean + deviation)
    lace = estimates[_named(ENTRIES["lace"])].value
    return charts.forest(
        estimates, "AUROC at the horizon, ± one standard deviation", _named(ENTRIES["mtlr both"]), lace
    )
