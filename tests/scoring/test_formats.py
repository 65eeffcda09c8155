"""What users saved with a release opens in every later one. These are frozen, and from simulated records."""

import dataclasses
import json
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from helpers import QUICK, score_all, stays, tables_of, write
from polars.testing import assert_frame_equal
from pytest import approx

import readmit
from readmit import api
from readmit.core.schema import Column, Schema, TableSchema
from readmit.features.spec import BareRange, Coding, Definitions, Feature, FeatureSpec, LabTest
from readmit.models.storage import class_named
from readmit.scoring.drivers import Driver
from readmit.scoring.feed.profile import FeedProfile
from readmit.scoring.saved import CLASSES, About

FORMATS = Path(__file__).parents[1] / "formats"
MODELS = sorted(path.parent for path in FORMATS.rglob("model.json"))
WITH_LATER_RISKS = [folder for folder in MODELS if (folder.parent / "risks-later.csv").exists()]
LATER_DAY = date(2024, 6, 30)


def named(folder):
    return folder.relative_to(FORMATS).as_posix()


@pytest.mark.parametrize("folder", MODELS, ids=named)
def test_a_released_model_gives_the_risks_that_it_gave_then(folder):
    """In risks.csv, a model's own column is for day 30, and one such as "cox 365" is for that day."""
    curves = readmit.load(folder).predict(next(folder.parent.glob("records*")))
    frozen = pl.read_csv(folder.parent / "risks.csv")
    assert curves.risk(30) == approx(frozen[folder.name].to_numpy(), abs=1e-6)
    if f"{folder.name} 365" in frozen:
        assert curves.risk(365) == approx(frozen[f"{folder.name} 365"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize("folder", WITH_LATER_RISKS, ids=named)
def test_a_released_model_gives_the_risks_as_of_a_later_day_that_it_gave_then(folder):
    """Those with "daily" in their names have a daily update."""
    curves = readmit.load(folder).predict(folder.parent / "records", as_of=LATER_DAY)
    frozen = pl.read_csv(folder.parent / "risks-later.csv")
    assert curves.rows["patient_id"].to_list() == frozen["patient_id"].to_list()
    assert curves.risk(30) == approx(frozen[folder.name].to_numpy(), abs=1e-6)


def test_a_model_of_an_extract_reads_it_without_its_settings_too(tmp_path):
    frozen = FORMATS / "2/extract"
    curves = readmit.load(frozen / "cox-daily").predict(write(tmp_path, **tables_of(frozen / "records")))
    assert curves.risk(30) == approx(pl.read_csv(frozen / "risks.csv")["cox-daily"].to_numpy(), abs=1e-6)


def test_the_settings_that_a_run_of_0_2_0_saved_give_the_cohort_that_they_gave_then():
    cohort = readmit.prepare(FORMATS / "2/run/study.toml").table()
    frozen = pl.read_csv(FORMATS / "2/run/cohort.csv", schema_overrides=cohort.schema)
    assert_frame_equal(cohort, frozen)


def test_a_model_of_format_2_can_be_validated_recalibrated_and_saved_again(hospital, tmp_path):
    old = FORMATS / "2/every-class/cox-daily"
    readmit.validate(old, hospital, tmp_path / "check", recalibrate=True)
    assert readmit.load(tmp_path / "check").features == readmit.load(old).features
    assert len(api.predict(tmp_path / "check", hospital, as_of=LATER_DAY)) > 100


def test_a_model_of_format_1_can_be_validated_recalibrated_and_saved_again(hospital, tmp_path):
    tables = tables_of(hospital)
    tables["admissions"] = tables["admissions"].with_columns(ward_id=1, unit=pl.lit("ICU"), last_seen="admit")
    old, records = FORMATS / "1/every-class/ensemble", write(tmp_path / "records", **tables)
    readmit.validate(old, records, tmp_path / "check", recalibrate=True)
    assert readmit.load(tmp_path / "check").features == readmit.load(old).features
    assert len(api.predict(tmp_path / "check", records, tmp_path / "p.csv")) > 2000


def test_the_settings_that_a_run_of_0_1_0_saved_keep_the_papers_rules(tmp_path):
    assert readmit.prepare(FORMATS / "1/every-class/study.toml").study.cohort.rules == "smtlr"
    (write(tmp_path, admissions=stays("A,01-01,01-05")) / "study.toml").write_text("[cohort]\nend = 2020-12-31")
    assert readmit.prepare(tmp_path).study.cohort.rules == "default"


def test_the_layout_of_the_current_format_is_the_declared_one():
    """If this fails, the file format has changed. Once a format is released, that needs a new one and a migration."""

    def field_names(cls):
        return [field.name for field in dataclasses.fields(cls)]

    plain = [About, Schema, TableSchema, Column, Driver, FeedProfile]
    plain += [FeatureSpec, Feature, Definitions, LabTest, BareRange, Coding]
    classes = [*(class_named(name, CLASSES) for name in CLASSES), *plain]
    layout = {cls.__name__: [*field_names(cls), *getattr(cls, "saved_state", list)()] for cls in classes}
    declared = json.loads((FORMATS / "layout.json").read_text())
    assert {name: " ".join(names) for name, names in layout.items()} == declared


def test_a_model_keeps_its_constants_and_not_the_users_settings(hospital, tmp_path):
    settings = QUICK | {"cohort": {"index_to": "2024-06-07"}, "worklist": {"within_days": 4321}}
    run = readmit.run(hospital, tmp_path / "run", models="cox", folds=2, settings=settings)
    text = (run.folder / "model" / "model.json").read_text()
    assert not any(words in text for words in ("within_days", "index_to", str(hospital)))
    spec = readmit.load(run.folder).saved.spec
    assert (spec, spec.definitions.charlson_days) == (run.model.saved.spec, 730)
    shorter = dataclasses.replace(spec, definitions=dataclasses.replace(spec.definitions, charlson_days=0))
    scores = [score_all(dataclasses.replace(run.model.saved, spec=each), hospital) for each in (spec, shorter)]
    assert scores[0].features.table["charlson"].sum() > scores[1].features.table["charlson"].sum()
