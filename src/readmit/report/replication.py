"""The pages of `readmit replicate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from readmit.evaluation.replication.emaxsurv import EMAXSURV, METRICS, MODELS, WEATHER, Experiment, Setup
from readmit.evaluation.replication.smtlr import ENTRIES, Entry, Histogram, Replication
from readmit.features.blocks import weather as weather_block
from readmit.metrics.intervals import Estimate
from readmit.report import charts, words
from readmit.report.cells import Cell, Table, population_table
from readmit.report.page import write_page

WEATHER_NAMES = {feature.name: feature.label for feature in weather_block.FEATURES} | {"all": "All four"}
METRIC_NAMES = {"concordance": "C", "ibs": "IBS"}


def write_emaxsurv(experiments: Sequence[Experiment], folder: Path) -> None:
    with_weather = [each for each in experiments if EMAXSURV in each.scores]
    as_they_are = [each for each in experiments if not each.inverted]
    without_weather = [Setup(model) for model in MODELS]
    tables = {"table-2": _against_published(as_they_are, without_weather)}
    figures = {}
    if with_weather:
        tables["table-1"] = _against_published(with_weather, [*without_weather, EMAXSURV])
    for number, experiment in enumerate(with_weather, 1):
        ratios = {weather: {model: experiment.weather_ratio(model, weather) for model in MODELS} for weather in WEATHER}
        figures[f"figure-3-{number}"] = _ratios(ratios)
        rows = [[Cell(model), *(Cell.of(ratios[weather][model]) for weather in WEATHER)] for model in MODELS]
        tables[f"figure-3-{number}"] = Table(["Model", *(WEATHER_NAMES[weather] for weather in WEATHER)], rows)
    context = {"experiments": experiments, "with_weather": with_weather, "emaxsurv": EMAXSURV}
    write_page(folder, "emaxsurv.html", tables, figures, **context)


def _beside(ours: Cell, source: str, published: float, places: int) -> Cell:
    detail = f"{ours.detail}\n{source}: {published:.{places}f}".strip()
    return replace(ours, detail=detail, numbers=ours.numbers | {f" {source}": published})


def _against_published(experiments: Sequence[Experiment], setups: Sequence[Setup]) -> Table:
    def cell(setup: Setup, experiment: Experiment, metric: str) -> Cell:
        ours = Cell.of(experiment.scores[setup][metric].estimate())
        published = experiment.published(setup.model, metric)
        return ours if np.isnan(published) else _beside(ours, "paper", published, 3)

    columns = [(experiment, metric) for experiment in experiments for metric in METRICS]
    header = [f"{experiment.title}: {METRIC_NAMES[metric]}" for experiment, metric in columns]
    rows = [[Cell(setup.model), *(cell(setup, *column) for column in columns)] for setup in setups]
    return Table(["Model", *header], rows, marked=setups[-1].model)


@charts.styled
def _ratios(ratios: dict[str, dict[str, Estimate]]) -> Figure:
    figure, ax = charts.canvas(8.8, 3.2)
    colours = ("#8a9aa6", charts.RED, "#4f86c6", charts.AMBER, charts.TEAL)
    for i, (weather, each) in enumerate(ratios.items()):
        value, spread = charts.whiskers(list(each.values()))
        places = np.arange(len(each)) + (i - 2) * 0.13
        ax.errorbar(
            places, value, spread, fmt="o", markersize=4, linewidth=1, color=colours[i], label=WEATHER_NAMES[weather]
        )
    ax.axhline(1, color=charts.MUTED, linestyle=":", linewidth=1)
    ax.set_xticks(range(len(MODELS)), MODELS)
    ax.set_ylabel("Concordance with / without")
    figure.legend(loc="outside upper center", ncols=5, columnspacing=1, handletextpad=0.2)
    return figure


def write_smtlr(replication: Replication, folder: Path) -> None:
    def cell(name: str, metric: str, place: int, places: int = 4) -> Cell:
        mean, _, high = replication.across_folds(name, metric)
        text = f"{words.fixed(mean, places)} ± {words.fixed(high - mean, places)}"
        ours = Cell(text, numbers={"": round(mean, places), " sd": round(high - mean, places)})
        return _beside(ours, "Alberta", ENTRIES[name].published[place], places)

    grid: dict[str, dict[str, Cell]] = {}
    for name, entry in ENTRIES.items():
        grid.setdefault(entry.title, {})[entry.inputs] = cell(name, "auroc", 0)
    inputs = ["LACE", "Clinical", "Sequence", "Both"]
    tables = {
        "table-1": population_table(replication.population),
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
    for number, claim in enumerate(replication.claims, 1):
        rows = [
            [
                Cell(_named(first)),
                Cell(_named(second)),
                Cell.of_number(difference, words.fixed(difference, 4, "+"), 4),
                Cell.of_number(p, words.p(p), 4),
            ]
            for first, second, difference, p in claim.comparisons
        ]
        tables[f"claim-{number}"] = Table(["Model", "Against", "AUROC difference", "p"], rows, text_columns=2)
    figures = {"figure-6": _times(replication.times), "figure-7": _sequence_models(replication)}
    write_page(folder, "smtlr.html", tables, figures, replication=replication)


def _named(entry: Entry) -> str:
    return f"{entry.title} ({entry.inputs if entry.inputs == 'LACE' else entry.inputs.lower()})"


@charts.styled
def _times(times: dict[str, Histogram]) -> Figure:
    figure = Figure((8.8, 2.8))
    for ax, title, colour in zip(figure.subplots(1, 2), times, (charts.TEAL, charts.MUTED), strict=True):
        edges, heights = times[title]
        ax.bar(edges[:-1], heights, np.diff(edges) * 0.92, align="edge", color=colour)
        ax.set(title=title, xlabel="Days", ylabel="Patients")
    return figure


@charts.styled
def _sequence_models(replication: Replication) -> Figure:
    shown = {name: entry for name, entry in ENTRIES.items() if entry.inputs != "Clinical"}
    estimates = {_named(entry): replication.across_folds(name, "auroc") for name, entry in shown.items()}
    lace = estimates[_named(ENTRIES["lace"])].value
    return charts.forest(
        estimates, "AUROC at the horizon, ± one standard deviation", _named(ENTRIES["mtlr both"]), lace
    )
