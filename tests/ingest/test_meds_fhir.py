import json
from datetime import date, datetime

import polars as pl
import pytest
from helpers import outcomes
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError

END = {"cohort": {"end": "2020-12-31"}}


def test_meds_with_its_own_codes_and_a_missing_discharge(tmp_path):
    rows = [
        (None, "GENDER//F"),
        ((1, 1), "IN"),
        ((1, 5), "OUT//HOME"),
        ((1, 5), "DIAGNOSIS//ICD//9//4280"),
        ((2, 1), "IN"),
        ((3, 1), "IN"),
        ((3, 4), "OUT"),
    ]
    (tmp_path / "data" / "train").mkdir(parents=True)
    shard = pl.DataFrame(
        [(1, day and datetime(2020, *day), code) for day, code in rows], ["subject_id", "time", "code"], orient="row"
    )
    shard.write_parquet(tmp_path / "data" / "train" / "0.parquet")
    with pytest.raises(InputError, match=r"Set meds\.admission.*IN"):
        readmit.prepare(tmp_path)
    table = readmit.prepare(tmp_path, END | {"meds": {"admission": "IN", "discharge": "OUT"}}).table()
    assert outcomes(table) == [("1", "01-05", 27, 1), ("1", "03-04", 302, 0)]
    assert table["sex", "charlson"].row(0) == ("F", 1)


def test_the_mimic_demo_has_the_same_episodes_as_meds(public_data):
    columns = ["patient_id", "admit", "discharge", "time", "event", "charlson", "planned"]
    native, meds = (
        readmit.prepare(public_data / name).table()[columns] for name in ("mimic-iv-demo", "mimic-iv-demo-meds")
    )
    assert_frame_equal(native, meds)


def stay(start, end, **more):
    period = {"start": start, "end": end}
    return {
        "resourceType": "Encounter",
        "class": {"code": "IMP"},
        "subject": {"reference": "urn:uuid:abc"},
        "period": period,
    } | more


def test_a_bundle(tmp_path):
    codings = [
        {"system": "http://snomed.info/sct", "code": "84114007"},
        {"system": "http://hl7.org/fhir/sid/icd-10-cm", "code": "I50.9"},
    ]
    resources = [
        stay(
            "2020-01-01T08:00:00-05:00",
            "2020-01-05T23:30:00-05:00",
            diagnosis=[{"condition": {"reference": "Condition/c"}}],
        ),
        stay("2020-01-10", "2020-01-11", status="cancelled"),
        stay("2020-02-01", "2020-02-03", hospitalization={"dischargeDisposition": {"coding": [{"code": "exp"}]}}),
        {
            "resourceType": "Condition",
            "id": "c",
            "subject": {"reference": "https://x.example/fhir/Patient/p1"},
            "code": {"coding": codings},
            "recordedDate": "2020-01-03",
        },
    ]
    # Neither belongs in the first stay's Charlson: one came to light later, and the other is a procedure.
    subject, found_later = {"subject": {"reference": "Patient/p1"}}, {"encounter": {"reference": "Encounter/second"}}
    resources[2]["id"] = "second"
    for kind, system, code, more in (
        ("Condition", "icd-10-cm", "C78.0", found_later | {"onsetDateTime": "2019-12-15"}),
        ("Procedure", "icd-9-cm", "42.23", {"performedDateTime": "2020-01-02"}),
    ):
        concept = {"coding": [{"system": f"http://hl7.org/fhir/sid/{system}", "code": code}]}
        resources.append(subject | more | {"resourceType": kind, "code": concept})
    patient = {"resourceType": "Patient", "id": "p1", "gender": "female", "birthDate": "1950"}
    entries = [{"fullUrl": "urn:uuid:abc", "resource": patient}, *({"resource": each} for each in resources)]
    (tmp_path / "bundle.json").write_text(json.dumps({"resourceType": "Bundle", "entry": entries}))
    for data in (tmp_path, tmp_path / "bundle.json"):
        table = readmit.prepare(data, END).table()
        assert outcomes(table) == [("p1", "01-05", 27, 1)]
        assert table["sex", "diagnosis", "charlson"].row(0) == ("F", "icd10:I50", 1)


def test_json_nested_too_deep_is_refused(tmp_path):
    (tmp_path / "Patient.ndjson").write_text('{"resourceType": "Patient", "x": ' + "[" * 100_000)
    with pytest.raises(InputError, match="nested over 200"):
        readmit.prepare(tmp_path)


def test_the_public_bulk_export(public_data):
    data = readmit.prepare(public_data / "fhir-bulk")
    assert data.attrition[0].left == 49
    # In the file, this stay runs from 21:06 on 15 March at -05:00, which is already the 16th in UTC.
    row = data.table().filter(pl.col("patient_id").str.starts_with("129c6ac7"), admit=date(1988, 3, 15))
    assert row["discharge", "length_of_stay", "sex", "age"].rows() == [
        (date(1988, 3, 21), 6, "F", pytest.approx(60 + 10 / 12, abs=0.01))
    ]


def test_meds_with_suffixes_single_slashes_and_transfers_to_the_ed(tmp_path):
    facts = {(2, 1): "TRANSFER_TO//ED//Emergency", (3, 1): "HOSPITAL_ADMISSION", (3, 3): "ICD10CM/I50.9"}
    facts |= {(3, 5): "HOSPITAL_DISCHARGE//HOME", (3, 12): "MEDS_DEATH//HOME"}
    (tmp_path / "data").mkdir()
    times = [datetime(2020, *day) for day in facts]
    pl.DataFrame({"subject_id": 1, "time": times, "code": list(facts.values())}).write_parquet(
        tmp_path / "data/0.parquet"
    )
    assert readmit.prepare(tmp_path, END).table()["time", "event", "charlson", "ed_visits"].rows() == [(7, 2, 1, 1)]


def test_meds_has_units_in_a_column_and_procedures_in_any_system(tmp_path):
    rows = []
    for who in range(12):
        rows += [
            (who, datetime(2020, 1, 1), "HOSPITAL_ADMISSION", None, None),
            (who, datetime(2020, 1, 2), "LOINC/718-7", *((13, "g/dL") if who else (130, "g/L"))),
            (who, datetime(2020, 1, 2), "LOINC/2951-2", 140, "mmol/L"),
            (who, datetime(2020, 1, 2), "CPT4/99223" if who else "CPT4/44950", None, None),
            (who, datetime(2020, 1, 3), "HOSPITAL_DISCHARGE", None, None),
        ]
    (tmp_path / "data").mkdir()
    shard = pl.DataFrame(rows, ["subject_id", "time", "code", "numeric_value", "unit"], orient="row")
    shard.write_parquet(tmp_path / "data" / "0.parquet")
    assert readmit.prepare(tmp_path, END).table()["lab_haemoglobin", "hospital_score"].rows()[:2] == [(13, 1), (13, 0)]
