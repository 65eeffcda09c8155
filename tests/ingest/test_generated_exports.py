"""Exports in random dialects give the cohort of the plain tables, at once or after true answers."""

from dataclasses import replace

import polars as pl
import pytest
from exports import generate
from exports.hospital import plain_tables, tidy_tables
from exports.judge import SETTINGS, differences, judge
from exports.writing import write

import readmit

DRAWS = [(seed, (1, 2, 3)[: 1 + seed // 10]) for seed in range(30)]


@pytest.mark.parametrize(("seed", "batches"), DRAWS)
def test_an_export_gives_the_cohort_of_the_plain_tables(seed, batches, tmp_path):
    export = generate(seed, batches)
    verdict = judge(export, tmp_path)
    assert verdict.is_right, f"{verdict.outcome}: {verdict.cause}. Its traits: {', '.join(export.traits)}"


def test_a_seed_gives_the_same_files_again(tmp_path):
    seed = next(seed for seed in range(100) if generate(seed).style.container == "csv")
    for name in ("first", "again"):
        write(generate(seed), tmp_path / name)
    first, again = ([path.read_bytes() for path in sorted(each.rglob("*.csv"))] for each in tmp_path.iterdir())
    assert first and first == again


@pytest.mark.parametrize(
    ("table", "mistake", "fault"),
    [
        ("admissions", pl.col("discharge") + pl.duration(days=1), "indexes"),
        ("admissions", pl.lit("I10").alias("diagnosis"), "diagnosis differs"),
        ("patients", pl.col("birth_date") - pl.duration(days=800), "age differs"),
        ("patients", pl.col("sex").replace({"F": "M", "M": "F"}), "sex differs"),
        ("events", pl.col("date") - pl.duration(days=1), "diagnoses are lost"),
        ("measurements", pl.col("code").replace("K", "NA"), "lab_potassium is lost"),
        ("measurements", pl.col("value").replace("140", "141"), "lab_sodium is lost or differs"),
    ],
)
def test_the_judge_sees_a_misreading(table, mistake, fault):
    export = generate(0, (1,))
    export = replace(export, facts=tidy_tables(0))
    tables = plain_tables(export.facts)
    assert differences(export, readmit.prepare(tables, SETTINGS)) == []
    tables[table] = tables[table].with_columns(mistake)
    assert fault in "; ".join(differences(export, readmit.prepare(tables, SETTINGS)))
