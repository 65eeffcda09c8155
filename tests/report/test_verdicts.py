"""Studies with a known truth. benchmarks/verdicts.py runs hundreds of them."""

import math
import re
from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, page_text, subjects
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from studies import BAD_SITE, TRUTHS, Page, followed_to, records, sound_model, trained, validated

import readmit
from readmit import InputError
from readmit.evaluation.margins import LEVEL
from readmit.metrics.intervals import UNKNOWN, Estimate


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return sound_model(tmp_path_factory.mktemp("sound") / "run").folder


def changed(tables, **columns):
    return {"admissions": tables["admissions"].with_columns(**columns)}


def validate(model, tables, out, cohort=None, **report):
    readmit.validate(model, tables, out, settings=followed_to(**cohort or {}) | {"report": report})
    return Page.of(out / "report.html")


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        (Estimate(1.16, 1.00, 1.31), "unknown"),
        (Estimate(1.17, 1.01, 1.34), "unknown"),
        (Estimate(1.00, 0.60, 1.50), "unknown"),
        (Estimate(1.03, 1.02, 1.04), "good"),
        (Estimate(1.30, 1.15, 1.45), "bad"),
        (Estimate(0.75, 0.65, 0.88), "bad"),
        (Estimate(0.0, 0.0, 0.5), "bad"),
        (UNKNOWN, "unknown"),
    ],
)
def test_a_ratio_is_judged_by_its_interval_against_the_margin(ratio, verdict):
    assert LEVEL.judge_ratio(ratio) == verdict


@given(st.floats(0.3, 3), st.floats(0.03, 0.5))
def test_a_small_step_never_turns_good_into_bad(ratio, error):
    near = {LEVEL.judge_ratio(Estimate(*(each * np.exp([0, -error, error])))) for each in (ratio, ratio * 1.02)}
    assert near != {"good", "bad"}


@pytest.mark.parametrize("truth", TRUTHS)
def test_with_enough_readmissions_a_sound_model_is_recommended_and_each_fault_is_named(model, truth, tmp_path):
    page = validated(model, tmp_path / "check", truth, 1000, seed=0)
    assert page.disagreements() == []
    assert (page.recommends and not page.finds_fault) if truth == "sound" else page.names_the(truth)
    assert re.findall(r"Site: (\w+) has", page.text) == [BAD_SITE] * (truth == "one bad site")


def test_a_quarter_with_few_returns_is_no_verdict_and_no_ground_to_recalibrate(model, tmp_path):
    page = validated(model, tmp_path / "check", "sound", 33, seed=0)
    assert page.instruction.startswith("Wait for more discharges")
    assert {verdict for verdict, _ in page.answers.values()} == {"plain", "unknown"}
    with pytest.raises(InputError, match="100 events"):
        readmit.validate(model, records("sound", 33, 0), tmp_path / "new", True, followed_to())


def test_a_site_whose_patients_are_ranked_by_chance_is_named(model, tmp_path):
    is_there = pl.col("site") == "South"
    shuffled = {name: pl.when(is_there).then(pl.col(name).shuffle(0)).otherwise(name) for name in ("age", "frailty")}
    page = validate(model, changed(records("sound", 1000, 0), **shuffled), tmp_path / "check")
    assert re.findall(r"Site: (\w+) is ranked less well", page.text) == ["South"]


def test_an_error_that_everybody_shares_is_no_groups_fault(model, tmp_path):
    page = validated(model, tmp_path / "check", "too low", 3000, seed=0)
    assert page.instruction == "Recalibrate this model: its risks are too low."
    assert page.answer("any group")[0] != "bad"


def test_a_bad_site_is_named_among_many_and_beside_another_and_so_is_one_whose_returns_are_lost(model, tmp_path):
    def named(tables):
        page = validate(model, tables, tmp_path / "check")
        assert page.disagreements() == []
        return page.instruction.split()[0], set(re.findall(r"Site: (\w+) has", page.text))

    tables, is_bad = records("one bad site", 2000, 0), pl.col("site") == BAD_SITE
    many = pl.when(is_bad & (pl.col("patient_id") % 4 == 0)).then("site")
    kept = {"admissions": tables["admissions"].filter(~is_bad | many.is_not_null())}
    assert named(changed(kept, site=many.otherwise(pl.format("S{}", pl.col("patient_id") % 20))))[1] == {BAD_SITE}
    two = pl.when(is_bad).then(pl.format("B{}", pl.col("patient_id") % 2)).otherwise(pl.lit("Main"))
    assert named(changed(tables, site=two))[1] == {"B0", "B1"}
    for one_in in (15, 10**6):
        is_lost = (
            (pl.col("site") == "South") & (pl.col("disposition") == "transfer") & (pl.col("patient_id") % one_in > 0)
        )
        assert named({"admissions": records("sound", 700, 0)["admissions"].filter(~is_lost)}) == ("Train", {"South"})


def test_a_site_where_nearly_everybody_comes_back_is_named(model, tmp_path):
    tables = records("sound", 2000, 0)
    is_back, number = pl.col("patient_id").is_duplicated(), pl.col("patient_id")
    is_there = (is_back & (number % 30 == 0)) | (number < 5)
    page = validate(
        model, changed(tables, site=pl.when(is_there).then(pl.lit("Hospice")).otherwise("site")), tmp_path / "v"
    )
    assert "Site: Hospice has far more readmissions" in page.text


def test_the_model_in_use_is_judged_as_it_would_be_alone(model, tmp_path):
    page = validated(model, tmp_path / "check", "drifting", 2000, seed=0, against=model)
    assert page.instruction.startswith("Keep the model in use, and recalibrate it: its risks are too low")
    tables = records("sound", 1000, 0)
    beaten = changed(tables, VENDOR=pl.col("frailty") + pl.col("patient_id").is_duplicated())
    settings = followed_to() | {"report": {"compare": ["VENDOR"]}}
    readmit.validate(model, beaten, tmp_path / "beaten", settings=settings, against=model)
    assert Page.of(tmp_path / "beaten/report.html").instruction.startswith("Use neither model")


def test_sites_are_checked_for_a_model_that_was_trained_without_any(tmp_path):
    one_hospital = {"admissions": records("sound", 1000, 0, year=2018)["admissions"].drop("site")}
    run = readmit.run(one_hospital, tmp_path / "run", models="cox", folds=2, settings=QUICK | followed_to(2018))
    assert validate(run.folder, records("one bad site", 1000, 0), tmp_path / "check").names_the("one bad site")


def test_records_that_have_lost_their_returns_are_no_reassurance_and_short_follow_up_is_no_fault(model, tmp_path):
    stays = records("sound", 700, 0)["admissions"]
    lost = stays.filter((pl.col("disposition") == "home") | (pl.col("patient_id") % 100 == 0))
    assert validate(model, {"admissions": lost}, tmp_path / "lost").instruction.startswith("Check the records")
    day = date(2024, 1, 28)
    new = (
        stays.filter(disposition="home")
        .head(500)
        .with_columns(pl.col("patient_id") + 10**6, site=pl.lit("New"), admit=day, discharge=day)
    )
    assert not validate(model, {"admissions": pl.concat([stays, new])}, tmp_path / "new").finds_fault


def test_a_useless_model_in_use_is_never_kept(model, tmp_path):
    noise = changed(records("sound", 300, 0, year=2018), frailty=-pl.col("frailty"))
    useless = readmit.run(noise, tmp_path / "old", models="cox", folds=2, settings=QUICK | followed_to(2018), workers=1)
    for readmissions, opening in ((60, "Use neither model for now"), (500, "Replace the model in use")):
        page = validated(model, tmp_path / "check", "sound", readmissions, seed=0, against=useless.folder)
        assert page.instruction.startswith(opening)


def test_in_one_table_a_compared_score_is_no_feature_and_a_tiny_group_shows_no_outcome(tmp_path):
    X, y = subjects(1500)
    table = X.hstack(y).with_columns(
        VENDOR=pl.col("a") + 1, clinic=pl.when(pl.int_range(1500) < 3).then(pl.lit("x")).otherwise("group")
    )
    table = table.with_columns(event=pl.when(pl.col("clinic") == "x").then(0).otherwise("event"))
    settings = {"report": {"compare": ["VENDOR"], "subgroups": ["clinic"]}, "features": {"ignore": ["a"]}}
    run = readmit.run(table, tmp_path / "run", models="cox", folds=2, settings=settings, workers=1)
    assert "VENDOR" not in run.model.features
    assert Page.of(run.report).instruction == "Do not use this model: it is worse than VENDOR."
    assert pl.read_csv(run.folder / "tables/subgroups.csv")[-1, "Events"] is None


def test_a_run_earns_its_percentages_on_the_later_period(tmp_path):
    page = trained(tmp_path / "run", "drifting", 1000, seed=0)
    assert page.answer("percentages")[1].startswith("No: the risks are too low for the latest discharges.")
    assert "cohort.index_from=2023-" in page.cautions
    assert page.disagreements() == []


def test_a_model_that_knows_its_sites_is_tested_without_each(tmp_path):
    page = trained(tmp_path / "run", "one bad site", 1000, seed=0, by_site=True, later_period=False)
    assert page.answer("any group")[0] != "bad"
    assert f"At {BAD_SITE}," in page.answer("another site")[1]
    ratios = dict(
        pl.read_csv(tmp_path / "run/tables/sites.csv")["Left out, and tested on", "Observed / expected"].rows()
    )
    assert ratios[BAD_SITE] == approx(2, abs=0.3)
    assert len(ratios) == 4
    one_site = changed(records("sound", 100, 0), site=pl.lit("North"))
    with pytest.raises(InputError, match="two or more"):
        readmit.run(one_site, tmp_path / "one", models="cox", settings=followed_to() | {"report": {"by_site": True}})


def test_a_model_in_use_that_is_as_far_off_is_not_cleared(model, tmp_path):
    page = validated(model, tmp_path / "check", "too low", 1000, seed=0, against=model)
    assert page.instruction.startswith("Keep the model in use, and recalibrate it: its risks are too low")
    assert "About the same as the model in use." in page.answer("what we use")[1]
    assert ">against<" not in (tmp_path / "check/report.html").read_text(encoding="utf-8")


def test_a_model_is_not_called_better_than_a_score_whose_calls_find_more(model, tmp_path):
    """The vendor knows some of the readmissions for certain, and nothing about the others."""
    tables, random = records("sound", 1000, 0), np.random.default_rng(0)
    rows = tables["admissions"].height
    is_known = pl.col("patient_id").is_duplicated() & pl.Series(random.random(rows) < 0.27)
    tables = changed(tables, VENDOR=pl.when(is_known).then(2.0).otherwise(pl.Series(random.random(rows))))
    page = validate(model, tables, tmp_path / "check", compare=["VENDOR"])
    vendor = pl.read_csv(tmp_path / "check/tables/compare.csv").row(0, named=True)
    assert vendor["Difference low"] > 0
    assert vendor["Found by it"] > vendor["Found by ours"]
    assert "Not yet known for VENDOR." in page.answer("what we use")[1]
    assert "the same calls find fewer" in page.text


def test_a_band_is_put_in_its_place_or_refused():
    def with_bands(*words):
        tables = changed(
            records("sound", 50, 0),
            VENDOR=(pl.col("patient_id") % 40).clip(0, 2).replace_strict(dict(enumerate(words))),
        )
        return readmit.prepare(tables, followed_to() | {"report": {"compare": ["VENDOR"]}}).recorded_scores["VENDOR"]

    assert sorted(set(with_bands("CRITICAL", "High risk", "low"))) == [1, 3, 5]
    with pytest.raises(InputError, match="'Severe'"):
        with_bands("Severe", "High", "Low")


def test_fairness_and_the_analysts_rows_agree_with_a_naive_count_of_a_subset(model, tmp_path):
    tables = changed(records("sound", 2000, 0, vendor=True), encounter_id=pl.format("E{}", pl.int_range(pl.len())))
    where = {"where": "site <> 'East' AND age >= 50"}
    validate(model, tables, tmp_path / "check", where, compare=["VENDOR"], called_share=0.25)
    rows = pl.read_parquet(tmp_path / "check/predictions.parquet")
    stays = tables["admissions"].filter(pl.col("site") != "East", pl.col("age") >= 50, disposition="home")
    assert dict(rows["encounter_id", "VENDOR"].rows()) == dict(stays["encounter_id", "VENDOR"].rows())
    assert {"risk_30_lace", "risk_30_four_variables", "lace", "age", "sex"} < set(rows.columns)

    rows = rows.with_columns(
        called=pl.col("risk_30").rank(descending=True) <= rows.height / 4, back=pl.col("event") == 1
    )
    shown = pl.read_csv(tmp_path / "check/tables/fairness.csv")
    for (site,), here in rows.group_by("site"):
        line = shown.filter(Group=f"Site: {site}").row(0, named=True)
        naive = here["called"].mean(), here.filter("back")["called"].mean(), here.filter("called")["back"].mean()
        assert (line["Called"], line["Readmissions found"], line["Precision"]) == approx(naive, abs=0.006)
        assert line["Precision low"] < line["Precision"] < line["Precision high"]
    with pytest.raises(InputError, match="suoth"):
        validate(model, tables, tmp_path / "typo", {"where": "site = 'Suoth'"})


def test_calls_a_week_become_a_share_of_the_discharges(model, tmp_path):
    tables = records("sound", 500, 0)
    a_week = tables["admissions"].filter(disposition="home").height / 100
    page = validate(model, tables, tmp_path / "check", calls_per_week=10)
    share = float(re.search(r"The top ([\d.]+)%", page.text)[1]) / 100
    assert share == approx(10 / a_week, abs=0.01)
    assert "That is about 10 calls a week." in page.text
    with pytest.raises(InputError, match="everybody would be called"):
        validate(model, tables, tmp_path / "many", calls_per_week=math.ceil(1.2 * a_week))


def test_a_small_count_of_calls_is_a_bound_and_its_neighbours_are_rounded(model, tmp_path):
    validate(model, records("sound", 150, 0), tmp_path / "check")
    rows = pl.read_parquet(tmp_path / "check/predictions.parquet")
    cases = rows.filter(event=1)["site"].value_counts()
    for line in (
        pl.read_csv(tmp_path / "check/tables/fairness.csv")
        .filter(pl.col("Group").str.starts_with("Site"))
        .iter_rows(named=True)
    ):
        site = line["Group"].removeprefix("Site: ")
        count = cases.filter(site=site)["count"].item()
        low, high = line["Readmissions found low"] or 0, line["Readmissions found high"] or 1
        called = rows.filter(pl.col("risk_30") > pl.col("risk_30").quantile(0.9), event=1, site=site).height
        assert line["Readmissions found"] is None
        assert low <= called / count <= high
        assert (high - low) * count >= 9.9
    assert re.search(r"under \d+%", page_text(tmp_path / "check/report.html"))


def test_drift_leaves_blanks_out_of_its_means_and_the_weather_out_altogether(tmp_path):
    def with_tests(tables, level):
        days = pl.date_range(date(2017, 12, 1), date(2024, 2, 1), eager=True)
        warmth = 10 - 10 * np.cos(2 * np.pi * days.dt.ordinal_day().to_numpy() / 365)
        weather = pl.DataFrame({"date": days, "max_temp": warmth + 5, "min_temp": warmth - 5})
        bnp = pl.when(pl.col("patient_id") % 3 == 0).then(level * pl.col("frailty").exp()).round(1)
        return changed(tables, bnp=bnp) | {"weather": weather}

    then, now = with_tests(records("sound", 300, 0, year=2018), 300), with_tests(records("sound", 900, 1), 450)
    run = readmit.run(then, tmp_path / "run", models="cox", folds=2, settings=QUICK | followed_to(2018), workers=1)
    summer = {"index_from": "2022-06-01", "index_to": "2022-08-31"}
    validate(run.folder, now, tmp_path / "check", summer)
    shifts = pl.read_csv(tmp_path / "check/tables/shifted-inputs.csv")
    in_summer = pl.col("discharge").is_between(date(2022, 6, 1), date(2022, 8, 31))
    means = run.cohort["bnp"].mean(), now["admissions"].filter(in_summer, disposition="home")["bnp"].mean()
    assert shifts.filter(Input="bnp")["In training", "Now"].row(0) == approx(means, abs=0.6)
    assert not shifts["Input"].str.contains("Season|emperature").any()


def test_the_committee_gets_two_pages_and_no_table_is_cut_off(model, browser, tmp_path):
    tables = changed(
        records("one bad site", 1000, 0, vendor=True),
        ward=pl.format("The ward of internal medicine and geriatrics, number {}", pl.col("patient_id") % 11),
        OTHER_VENDORS_READMISSION_RISK_SCORE=pl.col("age"),
    )
    settings = followed_to() | {"features": {"keep": ["ward"]}}
    settings["report"] = {"compare": ["VENDOR", "OTHER_VENDORS_READMISSION_RISK_SCORE"], "subgroups": ["ward"]}
    readmit.validate(model, tables, tmp_path / "check", settings=settings, against=model)
    page = browser.new_page()
    page.goto((tmp_path / "check/report.html").as_uri())
    overflow = "Math.max(...[...document.querySelectorAll('html, .fits')].map(e => e.scrollWidth - e.clientWidth))"
    for width in (360, 640, 768, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(overflow) == 0, width
    page.add_style_tag(content=".appendix, .appendix ~ * { display: none !important }")
    for paper in ("A4", "Letter"):
        assert page.pdf(format=paper).count(b"/Type /Page\n") == 2, paper
    page.close()
