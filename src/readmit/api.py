"""What the commands do, as functions."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from readmit.care.calls import every_call
from readmit.care.export import export
from readmit.care.opening import is_in_a_trial, open_store
from readmit.care.trial import assigned, find_trial
from readmit.cohort import build_cohort
from readmit.cohort.follow_up import last_day
from readmit.cohort.patient import stays_of
from readmit.core.curves import Curves
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Device, Layer, Study, merged
from readmit.evaluation.impact import impact_of
from readmit.evaluation.rates.discharges import counted_discharges
from readmit.evaluation.rates.review import review_rates
from readmit.evaluation.replication import emaxsurv, smtlr
from readmit.evaluation.review import AGAINST, Review, review_run, review_validation
from readmit.evaluation.rivals import rival_metrics
from readmit.evaluation.validation import on_the_same_rows, score_other, score_with_outcomes
from readmit.features.fitting import fit_spec
from readmit.ingest.draft import TO_SETTLE, draft_study
from readmit.ingest.parsing.database import from_folder
from readmit.ingest.source import find_source
from readmit.report import write_report
from readmit.report.impact import verdict, write_impact
from readmit.report.rates import write_rates
from readmit.report.replacement import replacement
from readmit.report.replication import write_emaxsurv, write_smtlr
from readmit.report.worklist import SUFFIXES, write_worklist
from readmit.runtime.outputs import TABLES, new_file, new_folder, workspace, write_table
from readmit.runtime.workers import HERE, Workers, local_processes
from readmit.scoring.contacts import contacts_on
from readmit.scoring.folder import load_model, save_model
from readmit.scoring.new_data import read, source_for
from readmit.scoring.predictions import Predictions, Question, predictions_for
from readmit.scoring.saved import SavedModel, recalibrated, saved_model
from readmit.scoring.worklist import Worklist, build_worklist
from readmit.simulation import simulate_hospital
from readmit.simulation.extract import as_extract, with_contacts
from readmit.simulation.hospital import Mechanism
from readmit.training.audit import audit
from readmit.training.crossval import held_out_table, metrics_table
from readmit.training.dataset import Dataset, prepare_dataset, require_enough_patients, studied_cohort
from readmit.training.train import pick_models, train
from readmit.training.trials import HeldOutPredictions

SIMULATED = b"simulated = true  # Reports say so.\n"
DEMO_PATIENTS = 4000
EVENTS_TO_RECALIBRATE = 22


@dataclass(frozen=True)
class Forecaster:
    """A saved model, ready for new data. It is what `readmit.load` returns."""

    saved: SavedModel

    def __repr__(self) -> str:
        return f"Forecaster({self.name}, on {len(self.features)} features)"

    @property
    def name(self) -> str:
        return self.saved.name

    @property
    def features(self) -> list[str]:
        return [feature.name for feature in self.saved.spec.inputs]

    def predict(
        self,
        data: str | Path,
        settings: Layer | None = None,
        *,
        as_of: date | None = None,
        since: date | None = None,
        inpatients: bool = False,
    ) -> Curves:
        """A curve for each discharge in `data`, today's included. `rows` on the result says whose it is.

        With `as_of`, there is one for each patient at home on that day, and its days count from then. `since` keeps to
        the discharges from that day on. `inpatients` adds those in hospital, as if they left today.
        """
        predictions = _predictions(self.saved, data, settings, Question(as_of, since, inpatients))
        predictions.scores.log.tell()
        return predictions.curves()


@dataclass(frozen=True)
class Run:
    """A finished run. Its tables are also files in `folder`."""

    folder: Path
    model: Forecaster
    metrics: pl.DataFrame
    predictions: pl.DataFrame
    cohort: pl.DataFrame

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def summary(self) -> pl.DataFrame:
        """Each model's mean over the folds, a column for each metric."""
        return self.metrics.pivot("metric", index="model", values="value", aggregate_function="mean")


def init(data: str | Path) -> tuple[Path, list[str]]:
    """Write a study.toml for a folder or file, or in the current folder for a database's URL.

    Returns its path, and what the user has yet to settle.
    """
    url = from_folder(str(data), Path()) if "://" in str(data) else None
    place = Path() if url else Path(data).expanduser()
    if not place.exists():
        raise InputError("There is no such file or folder. Name the one that holds the records.")
    out = (place if place.is_dir() else place.parent) / "study.toml"
    earlier = out.read_bytes() if out.is_file() else b""
    text = draft_study(url or place, simulated=SIMULATED in earlier)
    if earlier == SIMULATED:  # All that it says is in the draft.
        out.unlink()
    with new_file(out, (".toml",)) as path:
        path.write_text(text, encoding="utf-8")
    questions = [line.removeprefix(TO_SETTLE).strip() for line in text.splitlines() if line.startswith(TO_SETTLE)]
    try:
        prepare(out, {"data": url})
    except InputError as error:
        return out, questions or [str(error)]
    return out, questions


def prepare(data: str | Path, settings: Layer | None = None) -> Dataset:
    """The cohort and its features. `X` and `y` on the result suit any model's `fit`."""
    return _prepare(data, settings, HERE)


def write_cohort(
    data: str | Path,
    out: str | Path,
    settings: Layer | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Dataset:
    """Write the cohort and, beside it, any rows that were set aside."""
    out = Path(out)
    with new_file(out, TABLES) as path, _workers(out, scheduler, workers) as pool:
        prepared = _prepare(data, settings, pool)
        write_table(prepared.table(), path)
        aside = out.with_name(f"{out.stem}-set-aside.csv")
        if prepared.log.set_aside.height or aside.exists():
            with new_file(aside, TABLES) as second:
                write_table(prepared.log.set_aside.sort("file", "row"), second)
            log.info("Rows set aside, with the reasons: %s", aside)
    return prepared


def explain_patient(data: str | Path, patient_id: str, settings: Layer | None = None) -> pl.DataFrame:
    """One patient's stays, and what the cohort rules made of each."""
    source = find_source(data, settings)
    records = source.records()
    return stays_of(studied_cohort(records, source.study, fit_spec(records, source.study.features)), patient_id)


def run(
    data: str | Path,
    out: str | Path,
    *,
    models: str | Sequence[str] | None = None,
    folds: int | None = None,
    seed: int | None = None,
    horizon: float | None = None,
    settings: Layer | None = None,
    device: Device | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Run:
    """Cross-validate models on `data`, and write the report, the figures and the best model to `out`.

    `settings` is shaped like study.toml, and overrides it: `{"cohort": {"end": "2021-12-31"}}`.
    The work runs on the Dask `scheduler` at that address, or in so many processes (`workers`), or else in this one.
    """
    options = {"models": models, "folds": folds, "seed": seed, "horizon": horizon, "device": device}
    with new_folder(Path(out), "run") as folder, _workers(Path(out), scheduler, workers) as pool:
        return _run(_prepare(data, merged(settings or {}, {"run": options}), pool), folder, Path(out), pool)


def demo(out: str | Path, patients: int = DEMO_PATIENTS) -> Run:
    """A run on a simulated hospital, whose records are kept in the run's `records` folder."""
    with new_folder(Path(out), "demo") as folder:
        (folder / "records").mkdir()
        _write_records(with_contacts(simulate_hospital(patients).tables), folder / "records", "csv")
        data = prepare(folder / "records")
        return _run(replace(data, study=data.study.with_settings({"data": "records"})), folder, Path(out), HERE)


def worklist(
    run: str | Path,
    data: str | Path,
    out: str | Path,
    as_of: date | None = None,
    top: int | None = None,
    settings: Layer | None = None,
    store: str | None = None,
) -> Worklist:
    """Write the `top` patients to call, as of a day: by default the last one in the records.

    With the URL of a `store`, the list is recorded there, and leaves out those who need no call. During a trial the
    records' default store is used if none is named, so that those who are held out are on no list.
    """
    with new_file(Path(out), SUFFIXES) as path:
        saved = _of_records(run)
        source = source_for(saved, data, merged(settings or {}, {"worklist": {"top": top}}))
        records, study = source.records(), source.study
        listed = build_worklist(saved, records, study.worklist.within_days, as_of, study.feed.accept)
        contacts = contacts_on(listed.as_of, records, study.worklist)
        with open_store(store, study) if store or is_in_a_trial(study) else nullcontext() as opened:
            written = export(listed, contacts, study.worklist, opened)
        write_worklist(listed, written.table, path, written.left_out)
    records.log.tell()
    if not listed.is_updated:
        log.info("This model has no daily update: its risks use nothing from after the discharge.")
    if listed.as_of > (last := last_day(records.admissions)):
        log.info("The records end on %s. Returns and deaths since then are not known.", last)
    return replace(listed, written=written.table.height)


def impact(
    run: str | Path, data: str | Path, out: str | Path, store: str | None = None, settings: Layer | None = None
) -> pl.DataFrame:
    """Write whether the calls help, from the lists in the store and what the records show of those patients since."""
    with new_folder(Path(out), "impact") as folder:
        saved = _of_records(run)
        source = source_for(saved, data, settings)
        with open_store(store, source.study, may_create=False) as opened, opened.using() as connection:
            trial = find_trial(connection, number := source.study.worklist.trial)
            if number and not trial:
                raise InputError(f"The store has no trial {number}. Leave worklist.trial out for the latest.")
            assignments, calls = list(assigned(connection, trial).values()), every_call(connection)
        cohort = build_cohort(source.records(), source.study.cohort)
        result = impact_of(trial, assignments, calls, cohort, saved.horizon, source.study.simulated)
        write_table(result.table(), folder / "impact.csv")
        write_impact(result, folder)
    log.info("%s", verdict(result).sentence)
    return result.table()


def validate(
    run: str | Path,
    data: str | Path,
    out: str | Path,
    recalibrate: bool = False,
    settings: Layer | None = None,
    against: str | Path | None = None,
) -> pl.DataFrame:
    """Report on a saved model, unchanged, in another period or hospital. Returns the metrics.

    With `recalibrate`, `out` also gets a model whose risks are set right for this data. `against` is the run of the
    model in use: both are then judged on the same discharges, and the report says whether to replace it.
    """
    if any(Path(each).resolve().is_relative_to(Path(out).resolve()) for each in filter(None, (run, against))):
        raise InputError(f"{out} holds the model that is being validated. Choose another folder.")
    with new_folder(Path(out), "validate") as folder:
        saved, in_use = load_model(run), load_model(against) if against else None
        other = score_other(in_use, source_for(in_use, data, settings)) if in_use else None
        only = other.who if other and other.cohort else None
        dataset, scores = score_with_outcomes(saved, source_for(saved, data, settings), only)
        require_enough_patients(dataset)
        dataset.log.tell()
        as_scored = replace(dataset, X=scores.features)
        every_row = np.arange(len(scores))
        tests = {
            saved.name: HeldOutPredictions.of(
                saved.model, as_scored.rows, every_row, dataset.outcome, curves=scores.curves
            )
        }
        tests |= {AGAINST: on_the_same_rows(other, dataset)} if other else {}
        review = review_validation(dataset, scores, tests[saved.name], recalibrate, tests.get(AGAINST), in_use)
        _tell_of(review)
        if recalibrate:
            _require_events_to_recalibrate(review)
            save_model(recalibrated(saved, as_scored), folder / "model")
        table = metrics_table({name: [test] for name, test in tests.items()})
        table = pl.concat([table, rival_metrics(dataset, [tests[saved.name]])])
        write_table(table, folder / "metrics.csv")
        write_table(dataset.log.set_aside.sort("file", "row"), folder / "set-aside.csv")
        write_report(review, folder)
    return table


def rates(data: str | Path, by: str, out: str | Path, settings: Layer | None = None) -> pl.DataFrame:
    """Write risk-standardised readmission rates `by` a column, or by month, with their page. Returns the rates."""
    with new_folder(Path(out), "rates") as folder:
        source = find_source(data, merged(settings or {}, {"rates": {"by": by}}))
        if source.is_one_table():
            raise InputError(f"{data} is one table of subjects. Rates need records of admissions.")
        records = source.records(workspace(Path(out))[0])
        counted = counted_discharges(records, source.study)
        review = review_rates(counted, records)
        records.log.tell()
        write_table(review.table(), folder / "rates.csv")
        write_rates(review, folder)
    log.info("The overall rate is %s, of %s discharges.", f"{review.overall_rate:.1%}", f"{review.discharges:,}")
    if unrated := sum(math.isnan(each.standardised.value) for each in review.groups):
        log.info("Lines with no standardised rate, as they are small or would give a small count away: %d.", unrated)
    return review.table()


def replicate(
    paper: str,
    data: Sequence[str | Path],
    out: str | Path,
    settings: Layer | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Path:
    """Run the experiments of "emaxsurv" or "smtlr" on `data`, and return the path of their report."""
    if paper not in ("emaxsurv", "smtlr") or not data or (paper == "smtlr" and len(data) > 1):
        raise InputError("Replicate emaxsurv on one data set or more, or smtlr on one.")
    protocol = emaxsurv.PROTOCOL if paper == "emaxsurv" else smtlr.PROTOCOL
    sources = [find_source(each, merged(protocol, settings or {})) for each in data]
    with new_folder(Path(out), "replicate") as folder, _workers(Path(out), scheduler, workers, by_default=None) as pool:
        if paper == "emaxsurv":
            readings = emaxsurv.replicate(sources, pool)
            write_emaxsurv(readings, folder)
            tests = {f"{each.title}: {setup}": folds for each in readings for setup, folds in each.tests.items()}
        else:
            replication = smtlr.replicate(sources[0], pool)
            write_smtlr(replication, folder)
            tests = {smtlr.ENTRIES[name].spec: folds for name, folds in replication.tests.items()}
        write_table(metrics_table(tests), folder / "metrics.csv")
    return Path(out) / "report.html"


def load(run: str | Path) -> Forecaster:
    """The model that a run saved. Name the run's folder, or the `model` folder inside it."""
    return Forecaster(load_model(run))


def predict(
    run: str | Path,
    data: str | Path,
    out: str | Path,
    horizons: Sequence[float] = (),
    settings: Layer | None = None,
    reasons: bool = False,
    *,
    as_of: date | None = None,
    since: date | None = None,
    inpatients: bool = False,
) -> pl.DataFrame:
    """Write the risks at the `horizons`, and the days by which they reach 25%, 50% and 75%.

    `Forecaster.predict` describes the last three arguments.
    """
    with new_file(Path(out), TABLES) as path:
        predictions = _predictions(load_model(run), data, settings, Question(as_of, since, inpatients))
        table = predictions.table(horizons, reasons)
        write_table(table, path)
    predictions.scores.log.tell()
    return table


def simulate(
    folder: str | Path,
    patients: int,
    seed: int = 0,
    *,
    mechanism: Mechanism = "additive",
    format: str = "csv",
    layout: str = "tables",
    truth: str | Path | None = None,
) -> None:
    """Write a simulated hospital's records and, to the file `truth`, each discharge's true 30-day risks.

    The `layout` "encounters" is that of a warehouse's extract, which `init` can read.
    """
    if patients < 1 or seed < 0:
        raise InputError("Simulate one patient or more, with a seed of zero or more.")
    if truth and Path(truth).resolve().is_relative_to(Path(folder).resolve()):
        raise InputError("The true risks must stay out of the records. Name a file outside that folder.")
    with new_folder(Path(folder), "simulate") as staged:
        simulation = simulate_hospital(patients, seed, mechanism)
        _write_records(
            as_extract(simulation.tables, seed) if layout == "encounters" else simulation.tables, staged, format
        )
        if truth:
            with new_file(Path(truth), TABLES) as path:
                write_table(simulation.truth, path)


def _of_records(run: str | Path) -> SavedModel:
    saved = load_model(run)
    if not saved.from_records:
        raise InputError("This model was trained on one table, which has no discharges. Use `readmit predict`.")
    return saved


def _tell_of(review: Review) -> None:
    assert review.drift
    for change in review.drift.feed:
        log.info("%s", change)
    if review.drift.overlaps:
        log.info("These discharges overlap the training period. For the same hospital, the figures are too kind.")
    if answer := replacement(review):
        log.info("%s", answer.sentence)


def _require_events_to_recalibrate(review: Review) -> None:
    if (review.evidence.overall.cases.number or 0) < EVENTS_TO_RECALIBRATE or math.isnan(review.evidence.rate.value):
        raise InputError(
            f"Recalibrating needs follow-up to the horizon, and {EVENTS_TO_RECALIBRATE} events by then. Add data."
        )


def _predictions(saved: SavedModel, data: str | Path, settings: Layer | None, question: Question) -> Predictions:
    """An index period in the data's own study.toml is training's. It would hide today's discharges, and is ignored."""
    source, question = source_for(saved, data, settings), replace(question, period=Study.of(settings or {}).cohort)
    return predictions_for(question, saved, read(source), source.study.feed.accept)


def _write_records(tables: dict[str, pl.DataFrame], folder: Path, format: str) -> None:
    for name, table in tables.items():
        write_table(table, folder / f"{name}.{format}")
    (folder / "study.toml").write_bytes(SIMULATED)


def _workers(
    out: Path, scheduler: str | None, workers: int | None, by_default: int | None = 1
) -> AbstractContextManager[Workers]:
    """`by_default` is the number of processes if neither is given: None for one on each core."""
    if scheduler is None:
        return nullcontext(local_processes(*workspace(out), workers or by_default))
    if workers is not None:
        raise InputError("Give --scheduler for a cluster that is running, or --workers for processes here, not both.")
    from readmit.runtime.cluster import on_dask

    return on_dask(*workspace(out), scheduler)


def _prepare(data: str | Path, settings: Layer | None, workers: Workers) -> Dataset:
    prepared = prepare_dataset(find_source(data, settings), workers)
    prepared.log.tell()
    return prepared


def _run(data: Dataset, folder: Path, out: Path, workers: Workers) -> Run:
    log.info("%s rows of %s patients", f"{len(data.X):,}", f"{data.patients:,}")
    if data.better_horizon:
        log.info(
            "A horizon of %g is too early for this data. Try --horizon %g.", data.study.run.horizon, data.better_horizon
        )
    models = pick_models(data)
    findings = audit(data)
    data = replace(data, study=data.study.with_settings({"run": {"models": list(models)}, "cohort": {"end": data.end}}))
    trained = train(data, models, workers)
    saved, cohort = save_model(saved_model(trained, data), folder / "model"), data.table()
    metrics = pl.concat([metrics_table(trained.tests), rival_metrics(data, trained.tests[trained.chosen])])
    done = Run(out, Forecaster(saved), metrics, held_out_table(trained.tests, cohort), cohort)
    write_table(done.metrics, folder / "metrics.csv")
    write_table(done.predictions, folder / "predictions.parquet")
    write_table(cohort, folder / "cohort.parquet")
    write_table(data.log.set_aside.sort("file", "row"), folder / "set-aside.csv")
    write_table(data.log.accounts(), folder / "files.csv")
    (folder / "study.toml").write_text(data.study.toml(), encoding="utf-8")
    log.info("Writing the report")
    write_report(review_run(data, trained, saved, findings), folder)
    return done
