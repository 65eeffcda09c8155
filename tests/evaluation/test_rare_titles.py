"""A table of titles may be made from the records, where a rare code's title is one patient's text."""

import polars as pl
from helpers import page_text, stays, tables_of, write

import readmit

TITLES = "system,code,title\nicd10,{code},Quillfeather fell at home"


def test_a_rare_codes_title_does_not_name_a_cause_on_the_page_of_rates(tmp_path):
    rows = [f"P{i},01-01,01-05,{'NS'[i % 2]},J44.9" for i in range(200)]
    rows += [f"P{i},01-15,01-18,{'NS'[i % 2]},{'I50.9' if i else 'I50'}" for i in range(60)]
    records = write(
        tmp_path / "records", admissions=stays(*rows, columns="site,diagnosis"), titles=TITLES.format(code="I50")
    )
    readmit.rates(records, "site", tmp_path / "out", {"cohort": {"end": "2020-12-31"}})
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")  # The causes are in a chart.
    assert "Heart failure (I50)" in page
    assert "Quillfeather" not in page


def test_a_rare_codes_title_does_not_name_a_code_that_drifted(hospital, finished_run, tmp_path):
    tables = tables_of(hospital)
    code = pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("L40")).otherwise(pl.lit("L40.0"))
    new = tables["admissions"].select("patient_id", date="admit", system=pl.lit("icd10"), code=code)
    tables |= {"events": pl.concat([tables["events"], new], how="diagonal"), "titles": TITLES.format(code="L40")}
    readmit.validate(finished_run.folder, write(tmp_path / "records", **tables), tmp_path / "out")
    page = page_text(tmp_path / "out" / "report.html")
    assert "Psoriasis (L40)" in page
    assert "Quillfeather" not in page
