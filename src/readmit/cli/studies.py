"""The commands that read records, and train, test and use a model."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from readmit.cli.common import (
    DAY,
    Data,
    Device,
    Event,
    Id,
    OutFile,
    OutFolder,
    Overrides,
    Positive,
    RunFolder,
    Scheduler,
    Seed,
    Time,
    Workers,
    day_of,
    settings_of,
    show_table,
    table_settings,
)
from readmit.core.errors import InputError

if TYPE_CHECKING:
    from readmit.api import Run
    from readmit.ingest.infer.findings import Answer, Question

MOST_GROUPS_SHOWN = 30


def demo(out: OutFolder = Path("runs/demo")) -> None:
    """Simulate a hospital, do a run on it, and say where the report is."""
    from readmit import api

    _show_run(api.demo(out))
    print("To work on its list of patients to call:", _command("serve", out, out / "records"), sep="\n  ")


def simulate(
    folder: Annotated[Path, Argument(help="The folder to write.", metavar="DIR")],
    patients: Annotated[int, Option(help="How many; each has at least one stay.", min=1, max=2_000_000)] = 5000,
    seed: int = 0,
    mechanism: Annotated[Literal["additive", "interacting"], Option(help="How history drives risk.")] = "additive",
    format: Literal["csv", "parquet"] = "csv",
    layout: Annotated[
        Literal["tables", "encounters"], Option(help="encounters: like a warehouse's extract.")
    ] = "tables",
    truth: Annotated[Path | None, Option(help="Also write each discharge's true 30-day risk to this file.")] = None,
) -> None:
    """Write simulated records."""
    from readmit import api

    api.simulate(folder, patients, seed, mechanism=mechanism, format=format, layout=layout, truth=truth)
    print(f"Simulated records of {patients:,} patients: {folder}")


def init(
    data: Annotated[str, Argument(help="A folder of exported files, one file, or a database's URL.", metavar="DATA")],
    time: Time = None,
    event: Event = None,
    positive: Positive = None,
    id: Id = None,
) -> None:
    """Work out how to read the records, ask what they leave open, and write study.toml."""
    from readmit import api

    path, questions = api.init(data, _ask if sys.stdin.isatty() else None, table_settings(time, event, positive, id))
    print(f"Wrote {path}, with each reading and its evidence")
    for question in questions:
        print(f"To settle: {question}")
    print(f"{'Answer there, then see' if questions else 'See'} how the records are read:")
    print(f"  {_command('check', path, '--out', 'check')}")


def check(
    data: Data,
    out: OutFolder,
    time: Time = None,
    event: Event = None,
    positive: Positive = None,
    id: Id = None,
    overrides: Overrides = None,
) -> None:
    """Write one page on how the records were read. It holds patient data."""
    from readmit import api

    settings = settings_of(overrides, table=table_settings(time, event, positive, id))
    print(f"How the records were read: {api.check(data, out, settings)}")


def cohort(
    data: Data,
    out: Annotated[Path | None, Option(help="The file to write: .csv or .parquet.")] = None,
    patient: Annotated[str | None, Option(help="Show this patient's stays, and what became of each.")] = None,
    time: Time = None,
    event: Event = None,
    positive: Positive = None,
    id: Id = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    overrides: Overrides = None,
) -> None:
    """Write the cohort with its features, and print the attrition table."""
    from readmit import api

    if out is None and patient is None:
        raise InputError("Name a file to write with --out, or a patient to show with --patient.")
    if patient is not None:
        stays = api.explain_patient(data, patient, settings_of(overrides))
        show_table(stays.columns, stays.rows(), left=len(stays.columns))
    if out is not None:
        settings = settings_of(overrides, table=table_settings(time, event, positive, id))
        prepared = api.write_cohort(data, out, settings, scheduler, workers)
        show_table(("", "Removed", "Left"), [(step.text, step.removed, step.left) for step in prepared.attrition])
        print(f"Cohort: {out}")


def run(
    data: Data,
    out: OutFolder,
    models: Annotated[str | None, Option(help="Names with commas, or all. Settings follow: cox:penalty=2.")] = None,
    folds: Annotated[int | None, Option(help="Folds of patients.  [default: 5]")] = None,
    seed: Seed = None,
    horizon: Annotated[float | None, Option(help="Days after discharge.  [default: 30]")] = None,
    time: Time = None,
    event: Event = None,
    positive: Positive = None,
    id: Id = None,
    device: Device = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    overrides: Overrides = None,
) -> None:
    """Build the cohort, cross-validate the models, save the best, and write the report."""
    from readmit import api

    options = {"models": models, "folds": folds, "seed": seed, "horizon": horizon, "device": device}
    settings = settings_of(overrides, run=options, table=table_settings(time, event, positive, id))
    _show_run(api.run(data, out, settings=settings, scheduler=scheduler, workers=workers))


def predict(
    run: RunFolder,
    data: Data,
    out: OutFile,
    horizons: Annotated[str, Option(help="Days, with commas.  [default: the run's horizon]")] = "",
    reasons: Annotated[bool, Option("--reasons", help="Add what raised each risk most. Slower.")] = False,
    as_of: Annotated[
        datetime | None, Option(formats=DAY, help="Score those at home on this day, for the days after it.")
    ] = None,
    since: Annotated[datetime | None, Option(formats=DAY, help="Only discharges from this day on.")] = None,
    inpatients: Annotated[bool, Option("--inpatients", help="Add those in hospital, as if they left today.")] = False,
    overrides: Overrides = None,
) -> None:
    """Score every discharge, today's included, with a saved model."""
    from readmit import api

    try:
        days = [float(day) for day in horizons.split(",") if day.strip()]
    except ValueError:
        raise InputError(f"--horizons {horizons} is not a list of days. Write it as in 7,30,365.") from None
    day, first_day = day_of(as_of), day_of(since)
    table = api.predict(
        run, data, out, days, settings_of(overrides), reasons, as_of=day, since=first_day, inpatients=inpatients
    )
    print(f"Predictions for {table.height:,} rows: {out}")


def validate(
    run: RunFolder,
    data: Data,
    out: OutFolder,
    recalibrate: Annotated[bool, Option("--recalibrate", help="Also write a model set right for this data.")] = False,
    against: Annotated[Path | None, Option(help="The run of the model in use, to compare with.", metavar="RUN")] = None,
    time: Time = None,
    event: Event = None,
    positive: Positive = None,
    id: Id = None,
    overrides: Overrides = None,
) -> None:
    """Test a saved model, unchanged, on another period or hospital."""
    from readmit import api

    settings = settings_of(overrides, table=table_settings(time, event, positive, id))
    metrics = api.validate(run, data, out, recalibrate, settings, against)
    by_model = metrics.pivot("metric", index="model", values="value")
    headlines = by_model.select("model", "^(concordance|auroc_.*|observed_expected_.*|calibration_slope_.*)$")
    show_table(headlines.columns, headlines.rows())
    print(f"Report: {out / 'report.html'}")
    if recalibrate:
        print(f"Recalibrated model: {out / 'model'}")


def rates(
    data: Data,
    by: Annotated[str, Option(help="A column, such as site; or month, quarter or year.", metavar="COLUMN")],
    out: OutFolder,
    overrides: Overrides = None,
) -> None:
    """Compare groups by their readmission rates, standardised for case mix as CMS does."""
    from readmit import api

    table = api.rates(data, by, out, settings_of(overrides))
    if table.height <= MOST_GROUPS_SHOWN:
        shown = table["group", "verdict", "discharges", "readmissions", "observed_rate", "standardised_rate", "ratio"]
        show_table(shown.columns, shown.rows(), left=2)
    print(f"Rates: {out / 'rates.csv'}\nReport: {out / 'report.html'}")


def replicate(
    paper: Annotated[Literal["emaxsurv", "smtlr"], Argument(metavar="emaxsurv|smtlr")],
    data: Annotated[
        list[str], Argument(help="Records; for emaxsurv also tables, and more than one.", metavar="DATA...")
    ],
    out: OutFolder,
    seed: Seed = None,
    device: Device = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    overrides: Overrides = None,
) -> None:
    """Produce a paper's tables and figures, by its own protocol."""
    from readmit import api

    settings = settings_of(overrides, run={"seed": seed, "device": device})
    print(f"Report: {api.replicate(paper, data, out, settings, scheduler, workers)}")


def _show_run(done: "Run") -> None:
    table = done.headlines()
    show_table(table.columns, table.rows())
    print(f"Saved model: {done.model.name}\nReport: {done.report}")


def _command(*arguments: object) -> str:
    """Spell a command as it is typed on this system."""
    words = ["readmit", *map(str, arguments)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _ask(question: "Question") -> "Answer":
    print("", question, *(f"    {example}" for example in question.examples), sep="\n")
    if question.lists:
        published = _choose("Are they the codes of one of these lists", (*question.lists, ""))
        if published:
            return published
    if question.values:
        return {value: _choose(f"What is {value}", question.choices) for value in question.values}
    return _choose("Your answer", question.choices)


def _choose(prompt: str, choices: Sequence[str]) -> str:
    """Ask for a choice by its number or its name. There is no default, since the question is there to avoid a guess."""
    if not choices:
        return typer.prompt(prompt).strip()
    by_number = {str(number): choice for number, choice in enumerate(choices, 1)}
    by_name = {(choice or "none").lower(): choice for choice in choices}
    menu = ", ".join(f"{number} {choice or 'none'}" for number, choice in by_number.items())
    accepted = by_name | by_number
    while True:
        answer = typer.prompt(f"{prompt}? [{menu}]").strip().lower()
        if answer in accepted:
            return accepted[answer]
        print("Give one of those numbers or names.")
