"""study.toml states its version, and the files of earlier releases keep their meaning."""

import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w
from helpers import stays, write

import readmit
from readmit import InputError, api

FORMATS = Path(__file__).parents[1] / "formats"


def with_settings(folder, text):
    write(folder, admissions=stays("A,03-01,03-05", "A,04-01,04-03"))
    (folder / "study.toml").write_text(text)
    return folder


def test_init_and_a_run_state_the_version(finished_run, tmp_path):
    drafted, _ = api.init(write(tmp_path, admissions=stays("A,03-01,03-05", "A,04-01,04-03")))
    for path in (drafted, finished_run.folder / "study.toml"):
        assert tomllib.loads(path.read_text())["version"] == 3


@pytest.mark.parametrize(
    "cohort",
    ["end = 2020-12-31", 'end = 2020-12-31\nshifted_dates = false\nindex = "all"\noutcome = "all"\nexclude = []'],
    ids=["one setting", "the cohort's settings of 0.1.0"],
)
def test_a_file_without_a_version_has_todays_meaning(tmp_path, cohort):
    unstated = readmit.prepare(with_settings(tmp_path, f"[cohort]\n{cohort}")).study
    stated = readmit.prepare(with_settings(tmp_path, f"version = 3\n[cohort]\n{cohort}")).study
    assert (unstated.model_dump(), unstated.cohort.rules) == (stated.model_dump(), "default")


def test_a_later_version_is_refused_for_that_and_not_for_its_new_settings(tmp_path):
    with pytest.raises(InputError, match=r"version = 4.*upgrade readmit"):
        readmit.prepare(with_settings(tmp_path, "version = 4\n[pharmacy]\nfile = 'x.csv'"))


def test_only_the_very_keys_of_a_run_of_0_1_0_bring_the_papers_rules(tmp_path):
    folder = FORMATS / "1/every-class"
    written = tomllib.loads((folder / "study.toml").read_text()) | {"data": str(folder / "records")}

    def rules(settings):
        (tmp_path / "study.toml").write_text(tomli_w.dumps(settings))
        return readmit.prepare(tmp_path).study.cohort.rules

    assert rules(written) == "smtlr"
    assert rules(written | {"version": 3}) == "default"
    assert rules({name: value for name, value in written.items() if name != "worklist"}) == "default"


def test_the_settings_of_a_run_of_0_2_0_ask_nothing_that_it_did_not(tmp_path):
    folder = shutil.copytree(FORMATS / "2/run", tmp_path / "run")
    before = readmit.prepare(folder / "study.toml").table()
    write(folder / "records", clinic="patient_id,seen,score\n" + "P0000001,2020-01-13,5\n" * 3)
    with pytest.raises(InputError, match="what is this table"):
        readmit.prepare(folder / "records")
    assert readmit.prepare(folder / "study.toml").table().equals(before)


@pytest.mark.parametrize("published", ['"ub04"', '["ub04"]'])
def test_a_meaning_given_with_set_overrides_a_list_of_dispositions_in_the_file(tmp_path, published):
    """In UB-04, 62 is a rehabilitation unit. As a transfer, A's stay is no index."""
    write(tmp_path, admissions=stays("A,03-01,03-05,62", "B,03-01,03-05,01", "C,04-01,04-03,01", columns="disposition"))
    (tmp_path / "study.toml").write_text(f"[admissions]\ndispositions = {published}")
    data = readmit.prepare(tmp_path, {"admissions": {"dispositions": {"62": "transfer"}}})
    assert data.table()["patient_id"].to_list() == ["B"]
