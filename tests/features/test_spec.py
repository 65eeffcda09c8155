"""What a feature derives from, and what ignoring a column takes with it."""

import ast
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from helpers import cohort, every_token, stays, write

import readmit

END = {"cohort": {"end": "2020-12-31"}}
STAY = stays("A,03-01,03-04,Emergency,facility,I50.9,61", columns="Adm Type,disposition,diagnosis,age")
EVENTS = "patient_id,date,system,code\nA,2020-02-01,icd10,N18.4\nA,2020-01-10,visit,ED"


@pytest.mark.parametrize(
    ("ignored", "lace", "gone"),
    [
        ([], 3 + 3 + 3 + 1, []),
        (["emergency"], 3 + 3 + 1, ["admission:EMERGENCY"]),
        (["Adm Type"], 3 + 3 + 1, ["admission:EMERGENCY"]),
        (["diagnosis"], 3 + 3 + 2 + 1, ["icd10:I50"]),
        (["disposition"], 3 + 3 + 3 + 1, ["discharge:FACILITY"]),
        (["charlson", "length_of_stay"], 3 + 1, []),
    ],
)
def test_an_ignored_column_leaves_lace_and_the_documents(tmp_path, ignored, lace, gone):
    settings = END | {"features": {"ignore": ignored}}
    inputs = readmit.prepare(write(tmp_path, admissions=STAY, events=EVENTS), settings).X
    tokens = {"admission:EMERGENCY", "icd10:I50", "discharge:FACILITY"}
    assert inputs.table["lace"].item() == lace
    assert tokens - set(every_token(inputs.timeline).tokens) == set(gone)


def test_what_derives_from_an_ignored_column_goes_too(tmp_path):
    weather = pl.DataFrame(
        {"date": pl.date_range(date(2020, 1, 1), date(2020, 4, 1), eager=True), "max_temp": 9, "min_temp": 1}
    )
    tables = {"weather": weather, "patients": "patient_id,birth_date\nA,1950-03-04"}
    table = cohort(tmp_path, STAY, {"features": {"ignore": "max_temp,birth_date"}}, **tables)
    assert ("temp_range" in table, "min_temp" in table, table["age"].item()) == (False, True, 61)


@pytest.mark.parametrize(
    ("born", "age"), [("1940-03-04", 80), ("1940-03-05", 79), ("1943-03-04", 77), ("1941-03-05", 78)]
)
def test_an_age_turns_on_the_birthday(tmp_path, born, age):
    assert (
        cohort(tmp_path, stays("A,03-01,03-04"), patients=f"patient_id,birth_date\nA,{born}")["age"].item() // 1 == age
    )


def test_no_cached_compiled_function_depends_on_another_file():
    """Numba would not compile it again when that file changed."""
    checked = 0
    for path in Path(readmit.__file__).parent.rglob("*.py"):
        module = ast.parse(path.read_text(encoding="utf-8"))
        imports = [
            node for node in module.body if isinstance(node, ast.ImportFrom) and node.module.startswith("readmit")
        ]
        ours = {alias.asname or alias.name for node in imports for alias in node.names}
        for function in (node for node in module.body if isinstance(node, ast.FunctionDef)):
            if any("njit" in ast.unparse(each) for each in function.decorator_list):
                used = {node.id for line in function.body for node in ast.walk(line) if isinstance(node, ast.Name)}
                assert not used & ours, f"{path.name}: {function.name}"
                checked += 1
    assert checked > 10
