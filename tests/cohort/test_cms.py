import zipfile
from datetime import date, timedelta
from itertools import pairwise

import polars as pl
import pytest
import xlsxwriter
from helpers import QUICK, cohort, page_text, stays, write
from hypothesis import given, settings
from hypothesis import strategies as st

import readmit
from readmit import InputError

COLUMNS = "diagnosis,PROC1,site,disposition"
# Few enough to read, and in the layout of AHRQ's files. These categories are invented.
DIAGNOSES = {"J189": 1, "I214": 2, "M1711": 3, "Z5111": 4, "C187": 5, "F329": 6}
PROCEDURES = {"0SRC0J9": 1, "0TY00Z0": 2, "0DTN0ZZ": 3}
LISTS = {
    "pr1": "type,code\nCCS,2",
    "pr2": "type,code\nCCS,4",
    "pr3": "type,code\nICD-10-PCS,0SRC0J9",
    "pr4": "type,code\nCCS,1\nICD-10-CM,I21.4",
    "index_exclusions": "type,code,reason\nCCS,4,Cancer\nCCS,5,Medical treatment of cancer\nCCS,6,Psychiatric",
    "surgical_procedures": "type,code\nCCS,3",
}


def ahrq(categories):
    return "'CODE','CCS CATEGORY'\n" + "\n".join(
        f"'{code}','{number} ',\"A, b\"" for code, number in categories.items()
    )


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    return write(
        tmp_path_factory.mktemp("lists"), **LISTS, ccs_dx_icd10cm=ahrq(DIAGNOSES), ccs_pr_icd10pcs=ahrq(PROCEDURES)
    )


def outcomes_of(folder, value_sets, *rows, **more):
    """Each row is an admission, a discharge and a diagnosis in 2021, then any procedure, site and disposition."""
    lines = []
    for row in rows:
        admit, discharge, *cells = row.split()
        diagnosis, procedure, site, disposition = cells + ["", "", "A", "home"][len(cells) :]
        lines.append(f"P,2021-{admit},2021-{discharge},{diagnosis},{procedure.strip('-')},{site},{disposition}")
    rules = {"rules": "cms", "value_sets": str(value_sets), "end": "2021-12-31"} | more
    table = cohort(
        folder,
        "\n".join([f"patient_id,admit,discharge,{COLUMNS}", *lines, "Z,2021-01-01,2021-01-02,J18.9,,A,home"]),
        {"cohort": rules},
    )
    return table.filter(patient_id="P")["time", "event"].rows()


PNEUMONIA = "01-01 01-05 J18.9"
WORKED = [
    (["01-01 01-05 I50.23", "01-15 01-18 M17.11 0SRC0J9", "01-25 01-28 J18.9"], [(10, 3), (7, 1), (337, 0)]),
    ([PNEUMONIA, "01-15 01-18 I25.10 027034Z"], [(10, 3), (347, 0)]),
    ([PNEUMONIA, "01-15 01-18 I21.4 027034Z"], [(10, 1), (347, 0)]),
    ([PNEUMONIA, "01-06 01-09 A41.9 - B"], [(356, 0)]),
    ([PNEUMONIA, "01-06 01-09 A41.9"], [(1, 1), (356, 0)]),
    ([PNEUMONIA, "01-05 01-09 J18.9"], [(356, 0)]),
    ([PNEUMONIA, "01-05 01-09 N39.0"], [(0, 1), (356, 0)]),
    ([PNEUMONIA, "01-05 01-05 I46.9 - A died"], [(0, 1)]),
    (["01-05 01-05 J18.9 - B transfer", "01-05 01-05 J18.9"], [(360, 0)]),
    (["01-01 01-05 C18.7"], []),
    (["01-01 01-05 C18.7 0DTN0ZZ"], [(360, 0)]),
    ([PNEUMONIA, "01-15 01-16 Z51.11"], [(10, 3)]),
    ([PNEUMONIA, "01-15 01-16 F32.9"], [(10, 1)]),
    ([PNEUMONIA, "01-09 01-12 N39.0 - A against_advice"], [(4, 1)]),
    (["12-01 12-05 486", "12-15 12-18 715.36 81.54"], [(10, 3), (13, 0)]),
]


@pytest.mark.parametrize(("rows", "expected"), WORKED)
def test_worked_cases_with_the_real_lists(public_data, tmp_path, rows, expected):
    assert outcomes_of(tmp_path, public_data / "cms-hwr", *rows) == expected


def naive(rows, dated):
    """Stay by stay. Days are numbers, and follow-up ends on day 60."""
    rows = [dict(zip(("admit", "discharge", "dx", "procedure", "site", "went"), row, strict=True)) for row in rows]
    for row in rows:
        row["procedures"] = {row["procedure"]}
    for day, code in dated:
        for row in [row for row in rows if row["admit"] <= day <= row["discharge"]][:1]:
            row["procedures"].add(code)
    episodes = [[rows[0]]]
    for before, row in pairwise(rows):
        gap = row["admit"] - before["discharge"]
        moved = gap <= 1 and (row["site"] != before["site"] or before["went"] == "transfer")
        if moved or (gap == 0 and row["dx"] == before["dx"]):
            episodes[-1].append(row)
        else:
            episodes.append([row])
    for episode, following in zip(episodes, [*episodes[1:], None], strict=True):
        last = episode[-1]
        is_cancer = last["dx"] in ("C187", "Z5111") and "0DTN0ZZ" not in last["procedures"]
        if last["went"] != "home" or is_cancer or last["dx"] == "F329":
            continue
        if following is None:
            yield 60 - last["discharge"], 0
            continue
        back = following[0]
        planned = "0TY00Z0" in back["procedures"] or back["dx"] == "Z5111"
        planned |= "0SRC0J9" in back["procedures"] and back["dx"] not in ("J189", "I214")
        yield back["admit"] - last["discharge"], 3 if planned else 1


STAY = st.tuples(
    st.sampled_from([0, 0, 1, 1, 2, 5]),
    st.integers(1, 3),
    st.sampled_from([*DIAGNOSES, "J189", "U071"]),
    st.sampled_from(["", "", *PROCEDURES]),
    st.sampled_from("AAB"),
    st.sampled_from(["home", "home", "home", "transfer", "against_advice"]),
)


@settings(max_examples=60)
@given(
    st.lists(STAY, min_size=1, max_size=6),
    st.lists(st.tuples(st.integers(0, 20), st.sampled_from([*PROCEDURES])), max_size=3),
)
def test_a_naive_version_agrees(lists, tmp_path_factory, drawn, dated):
    def day(number):
        return date(2020, 1, 1) + timedelta(number)

    rows, today = [], 0
    for gap, nights, *rest in drawn:
        rows.append((today + gap, today := today + gap + nights, *rest))
    on_rows = {(row[1], row[3]) for row in rows}
    dated = [each for each in dated if each not in on_rows]
    lines = [f"P,{day(admit)},{day(discharge)},{','.join(rest)}" for admit, discharge, *rest in rows]
    table = cohort(
        tmp_path_factory.mktemp("naive"),
        "\n".join([f"patient_id,admit,discharge,{COLUMNS}", *lines, f"Z,{day(0)},{day(1)},J189,,A,home"]),
        {"cohort": {"rules": "cms", "value_sets": str(lists), "end": day(60)}},
        events="\n".join(["patient_id,date,system,code", *(f"P,{day(n)},icd10pcs,{code}" for n, code in dated)]),
    )
    assert table.filter(patient_id="P")["time", "event"].rows() == list(naive(rows, dated))


def test_the_lists_are_read_as_cms_and_ahrq_publish_them(tmp_path):
    sheets = {
        "PR.1 Always Planned Px": [(2, "Transplant", "")],
        "PR.2 Always Planned Dx": [(4, "Chemotherapy", ""), (1, "Pneumonia", "Removed in 2021")],
        "PR.3 Pot Planned Px": [("ICD-10-PCS", "0SRC0J9", "Knee", "1", "Add")],
        "PR.4 Acute Dx": [("CCS", 1, "Pneumonia", "", ""), ("CCS", 3, "Arthritis", "", "Remove")],
        "CCS-ICD10CM": [(code, "Title", number, "Name") for code, number in DIAGNOSES.items()],
    }
    (folder := tmp_path / "lists").mkdir()
    with xlsxwriter.Workbook(folder / "2021_HWR.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate([("A title",), ("Any", "header"), *rows, ("End of worksheet",), ("A note",)]):
                sheet.write_row(number, 0, row)
    with zipfile.ZipFile(folder / "ccs_pr_icd10pcs_2019_1.zip", "w") as archive:
        archive.writestr("ccs_pr_icd10pcs_2019_1.csv", ahrq(PROCEDURES))
    rows = (PNEUMONIA, "01-15 01-18 M17.11 0SRC0J9", "01-25 01-28 J18.9 0SRC0J9")
    assert outcomes_of(tmp_path / "records", folder, *rows) == [(10, 3), (7, 1), (337, 0)]


def test_without_the_lists_cms_stops_and_unplanned_goes_by_the_column(lists, tmp_path):
    admissions = stays("P,01-01,01-05,J18.9,0", "P,01-15,01-18,Z51.11,0", columns="diagnosis,planned")
    with pytest.raises(InputError, match=r"needs the lists.*docs/cms\.md"):
        cohort(tmp_path, admissions, {"cohort": {"rules": "cms"}})
    for value_sets, event in ((None, 1), (str(lists), 3)):
        rules = {"outcome": "unplanned", "value_sets": value_sets}
        assert cohort(tmp_path, admissions, {"cohort": rules})["event"][0] == event
    with pytest.raises(InputError, match="without the CCS map"):
        outcomes_of(tmp_path, lists, "01-01 01-05 486")


def test_an_observation_stay_is_neither_an_index_nor_a_return(lists, tmp_path):
    admissions = stays("P,01-01,01-05,J18.9,inpatient", "P,01-15,01-16,J18.9,observation", columns="diagnosis,class")
    table = cohort(tmp_path, admissions, {"cohort": {"rules": "cms", "value_sets": str(lists)}})
    assert table["time", "event"].rows() == [(361, 0)]


def test_a_return_on_the_same_day_does_not_show_in_the_history_before_it(lists, tmp_path):
    admissions = stays("P,01-01,01-05,J18.9", "P,01-05,01-09,I21.4", "Q,01-01,01-05,J18.9", columns="diagnosis")
    write(tmp_path, admissions=admissions, events="patient_id,date,system,code\nP,2020-01-05,visit,ED")
    data = readmit.prepare(tmp_path, {"cohort": {"rules": "cms", "value_sets": str(lists), "end": "2020-12-31"}})
    assert data.X.timeline.entries(0).code.tolist() == data.X.timeline.entries(2).code.tolist()


def test_the_lists_are_saved_with_the_model(hospital, lists, tmp_path):
    copy = write(tmp_path / "lists", **{path.stem: path.read_text() for path in lists.iterdir()})
    rules = {"cohort": {"rules": "cms", "value_sets": str(copy)}}
    run = readmit.run(hospital, tmp_path / "run", models="cox", folds=2, settings=QUICK | rules)
    copy.rename(tmp_path / "gone")
    assert 3 in run.cohort["event"]
    assert "this is not the figure that CMS publishes" in page_text(run.report)
    metrics = readmit.validate(run.folder, hospital, tmp_path / "check")
    assert metrics.filter(metric="observed_expected_30")["value"].item() == pytest.approx(1, abs=0.05)
    assert "against_advice" not in pl.read_parquet(run.folder / "cohort.parquet")["disposition"]


def events_of(folder, lists, admissions, settings=None, **tables):
    rules = {"cohort": {"rules": "cms", "value_sets": str(lists)}}
    return cohort(folder, admissions, rules | (settings or {}), **tables)["time", "event"].rows()


KNEE = stays("P,01-01,01-05,J18.9,s1", "P,01-15,01-18,M17.11,s2", columns="diagnosis,encounter_id")


@pytest.mark.parametrize(
    ("encounter", "day", "event"),
    [
        ("s2", "01-13", 3),
        ("s2", "02-20", 3),
        ("s1", "01-16", 1),
        ("", "01-16", 3),
        ("clinic", "01-16", 3),
        ("", "01-13", 1),
    ],
)
def test_a_procedure_goes_by_its_encounter_before_its_date(lists, tmp_path, encounter, day, event):
    events = f"patient_id,encounter_id,date,system,code\nP,{encounter},2020-{day},icd10pcs,0SRC0J9"
    assert events_of(tmp_path, lists, KNEE, events=events)[0] == (10, event)


@pytest.mark.parametrize("system", ["", "ICD-10", "procedure"])
def test_a_table_of_procedures_is_in_the_procedures_icd(lists, tmp_path, system):
    events = f"encounter_id,code{',system' * bool(system)}\ns2,0SRC0J9,{system}".rstrip(",")
    assert events_of(tmp_path, lists, KNEE, {"events": {"kind": "procedures"}}, events=events)[0] == (10, 3)


def test_records_whose_procedures_the_lists_cannot_match_are_refused(lists, tmp_path):
    with pytest.raises(InputError, match="procedures are all in other systems"):
        events_of(tmp_path / "cpt", lists, KNEE, events="encounter_id,system,code\ns2,cpt,27447")
    many = stays(*(f"P{number},01-01,01-05,J18.9" for number in range(200)), columns="diagnosis")
    with pytest.raises(InputError, match="No stay has a procedure"):
        events_of(tmp_path / "none", lists, many)


@pytest.mark.parametrize(
    ("went", "came", "expected"),
    [
        ("62", "01-05", [(346, 0)]),
        ("65", "01-06", [(346, 0)]),
        ("Inpatient Rehab Facility", "01-06", [(346, 0)]),
        ("62", "01-07", [(2, 1), (346, 0)]),
        ("03", "01-06", [(1, 1), (346, 0)]),
        ("Skilled nursing and rehab", "01-06", [(1, 1), (346, 0)]),
    ],
)
def test_a_move_to_a_rehabilitation_or_psychiatric_unit_is_no_return(lists, tmp_path, went, came, expected):
    admissions = stays(f"P,01-01,01-05,J18.9,{went}", f"P,{came},01-20,M17.11,01", columns="diagnosis,disposition")
    assert events_of(tmp_path, lists, admissions, {"admissions": {"dispositions": "ub04"}}) == expected


@pytest.mark.parametrize(("went", "came", "expected"), [(8536, "01-15", [3, 0]), (8920, "01-06", [0])])
def test_omop_has_the_icd_procedure_in_its_source_value(lists, tmp_path, went, came, expected):
    write(
        tmp_path,
        person="person_id,gender_concept_id,year_of_birth\n1,8507,1950",
        visit_occurrence="visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date,"
        f"discharged_to_concept_id\n1,1,9201,2020-01-01,2020-01-05,{went}\n2,1,9201,2020-{came},2020-01-18,8536",
        condition_occurrence="person_id,condition_concept_id,condition_start_date,condition_source_value,"
        "condition_status_concept_id,visit_occurrence_id\n1,7,2020-01-05,J18.9,32903,1\n1,8,2020-01-18,M17.11,32903,2",
        procedure_occurrence="person_id,procedure_concept_id,procedure_date,procedure_source_value,visit_occurrence_id"
        "\n1,9,2020-01-14,0SRC0J9,2\n1,10,2020-01-16,4711,2",
    )
    data = readmit.prepare(tmp_path, {"cohort": {"rules": "cms", "value_sets": str(lists), "end": "2020-12-31"}})
    assert data.table()["event"].to_list() == expected
    assert "omop:9" in data.X.timeline.names


def test_a_return_on_the_day_of_a_stay_without_a_night_is_a_return(lists, tmp_path):
    assert outcomes_of(tmp_path, lists, "01-05 01-05 J18.9", "01-05 01-09 I21.4") == [(0, 1), (356, 0)]
