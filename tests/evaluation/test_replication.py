from datetime import date

import polars as pl
import pytest
from helpers import page_text, stays, subjects, write

from readmit.evaluation.replication import smtlr
from readmit.ingest.source import find_source
from readmit.report.replication import write_smtlr
from readmit.runtime.workers import IN_THIS_PROCESS

NETWORKS = (
    "deepsurv",
    "resdeeps-elu",
    "resdeeps-celu",
    "resdeeps-gelu",
    "deephit",
    "maxsurv",
    "emaxsurv",
    "dnn",
    "nmtlr",
    "smtlr",
)
QUICK = [part for name in NETWORKS for part in ("--set", f"models.{name}.epochs=1")]


def test_emaxsurv_gives_its_tables_and_figure(hospital, tmp_path, command):
    write(tmp_path, veteran=pl.concat(subjects(150), how="horizontal"))
    out = tmp_path / "out"
    options = [*QUICK, "--set", "run.folds=2", "--set", "models.gboost.rounds=5"]
    assert command("replicate", "emaxsurv", hospital, tmp_path / "veteran.csv", "--out", out, *options).status == 0
    first, second = (pl.read_csv(out / "tables" / f"table-{number}.csv") for number in (1, 2))
    assert first["Model"][-1] == "emaxsurv"
    assert {"records: C", "records: IBS", "veteran: C", "veteran: IBS low"} <= set(second.columns)
    assert second["veteran: C paper"][-1] == 0.7197
    scores = pl.read_csv(out / "metrics.csv").filter(metric="concordance").group_by("model").agg(pl.col("value").mean())
    scores = dict(scores.rows())
    ratio = scores["records: cox with season"] / scores["records: cox"]
    assert pl.read_csv(out / "tables" / "figure-3-1.csv")["Season"][0] == round(ratio, 3)


def test_smtlr_keeps_to_its_protocol(hospital, tmp_path):
    quick = {name: {"epochs": 1, "embedding_size": 8} for name in ("dnn", "nmtlr", "smtlr")}
    source = find_source(hospital, smtlr.PROTOCOL | {"models": quick, "run": {"folds": 2}})
    data, replication = smtlr.prepare(source, IN_THIS_PROCESS), smtlr.replicate(source, IN_THIS_PROCESS)
    write_smtlr(replication, tmp_path)
    assert f"on these {len(data.X)} patients" in page_text(tmp_path / "report.html")
    cohort, periods = data.table(), data.study.cohort
    assert periods.rules == "smtlr"
    assert abs((periods.index_from - date(2022, 6, 6)).days) <= 3  # Four sevenths of 2019 to 2024.
    assert abs((periods.index_to - date(2024, 2, 21)).days) <= 3
    assert cohort["patient_id"].is_unique().all()
    assert set(cohort["event"]) == {0, 1}
    assert cohort.filter(event=0)["time"].min() >= 310
    assert set(data.X.table.columns) == set(smtlr.CLINICAL)
    assert len(replication.claims) == 3


def test_smtlr_needs_events(tmp_path, command):
    write(tmp_path, trial=pl.concat(subjects(50), how="horizontal"))
    one_table = command("replicate", "smtlr", tmp_path / "trial.csv", "--out", tmp_path / "out")
    assert "needs records of admissions" in one_table.err
    records = write(tmp_path / "records", admissions=stays("A,01-01,01-05"))
    assert "needs coded events" in command("replicate", "smtlr", records, "--out", tmp_path / "out").err


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        ([(1, 0.01), (1, 0.04)], "Supported"),
        ([(1, 0.01), (-1, 0.3)], "Partly supported"),
        ([(1, 0.2)], "Not shown"),
        ([(-1, 0.01)], "Contradicted"),
    ],
)
def test_verdicts(results, verdict):
    assert smtlr.Claim("", [smtlr.Comparison(None, None, *result) for result in results]).verdict == verdict
