"""readmit replaces a file that it wrote, whatever else writes to the folder, and never one that was edited."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

from readmit import InputError
from readmit.runtime.outputs import checksum, new_file, write_table


def put(path, text, replaces=None):
    with new_file(path, (".csv",), replaces) as staged:
        staged.write_text(text)


def test_jobs_that_write_to_one_folder_at_once_leave_each_others_files_replaceable(tmp_path):
    def job(name):
        for night in range(25):
            put(tmp_path / f"{name}.csv", f"night {night}")

    with ThreadPoolExecutor(4) as jobs:
        list(jobs.map(job, "abcd"))
    assert [path.read_text() for path in tmp_path.glob("*.csv")] == ["night 24"] * 4


@pytest.mark.parametrize("moves_made", [0, 1])
def test_a_job_that_is_killed_while_it_moves_its_files_leaves_a_replaceable_one(tmp_path, monkeypatch, moves_made):
    put(path := tmp_path / "list.csv", "first")
    moves = iter([Path.replace] * moves_made)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Path, "replace", lambda *paths: next(moves, None)(*paths))
        put(path, "second")
    put(path, "third")
    assert path.read_text() == "third"


def test_a_file_in_the_shared_ledger_of_an_earlier_release_is_replaced_unless_it_was_edited(tmp_path):
    kept, edited = tmp_path / "kept.csv", tmp_path / "edited.csv"
    kept.write_text("as written")
    edited.write_text("with notes")
    (tmp_path / ".readmit-files").write_text(json.dumps(dict.fromkeys([kept.name, edited.name], checksum(kept))))
    put(kept, "new")
    put(kept, "newer")
    with pytest.raises(InputError, match="edited since"):
        put(edited, "new")


def test_a_users_file_that_once_gave_way_is_theirs_when_they_put_it_back(tmp_path):
    (path := tmp_path / "list.csv").write_text("mine")
    put(path, "new", replaces=b"mine")
    path.write_text("mine")
    with pytest.raises(InputError, match="edited since"):
        put(path, "newer")


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["=1+1", "-5"])])
def test_text_of_any_type_is_no_formula_in_a_csv_file(tmp_path, dtype):
    write_table(pl.DataFrame({"ward": pl.Series(["=1+1", "-5"], dtype=dtype)}), tmp_path / "wards.csv")
    assert pl.read_csv(tmp_path / "wards.csv")["ward"].to_list() == ["'=1+1", "-5"]
