"""FHIR as servers write it."""

import json

import pytest
from helpers import outcomes

import readmit
from readmit import InputError
from readmit.core.log import Log
from readmit.core.settings import Study
from readmit.ingest.formats.fhir.documents import Entry
from readmit.ingest.formats.fhir.tables import tables_of

ICD10, ROLE = "http://hl7.org/fhir/sid/icd-10-cm", "http://terminology.hl7.org/CodeSystem/diagnosis-role"
LOINC = "http://loinc.org"
LOCAL = {"system": "urn:oid:1.2.3", "code": "1"}


def concept(system, code):
    return {"coding": [LOCAL, {"system": system, "code": code}]}


def stay(id="e1", start="2020-03-01", end="2020-03-05", patient="A", **more):
    fixed = {"resourceType": "Encounter", "id": id, "status": "finished", "class": {"code": "IMP"}}
    return fixed | {"subject": {"reference": f"Patient/{patient}"}, "period": {"start": start, "end": end}} | more


def later(**more):
    return stay("e2", "2020-03-15", "2020-03-18", **more)


def condition(code="I50.9", id="c1", system=ICD10, **more):
    fixed = {"resourceType": "Condition", "id": id, "subject": {"reference": "Patient/A"}}
    return fixed | {"code": concept(system, code), "recordedDate": "2020-03-02"} | more


def read(folder, *resources, **settings):
    others = [stay("z", patient="Z"), condition("J44.9", "cz", subject={"reference": "Patient/Z"})]
    (folder / "all.ndjson").write_text("\n".join(map(json.dumps, [*resources, *others])))
    return readmit.prepare(folder, settings | {"cohort": {"end": "2020-12-31"}})


def went(concept):
    return {"hospitalization": {"dischargeDisposition": concept}}


def listed(id, use):
    return {"condition": {"reference": f"Condition/{id}"}, "use": concept(ROLE, use), "rank": 1}


CASES = {
    "a standard coding that comes second": (
        [stay(priority=concept("http://terminology.hl7.org/CodeSystem/v3-ActPriority", "EM"))],
        {"emergency": [1]},
    ),
    "text alone": ([stay(**went({"text": "Expired"}))], {"time": []}),
    "an interim bill": (
        [stay(**went(concept("https://www.nubc.org/CodeSystem/PatDischargeStatus", "30")))],
        {"time": []},
    ),
    "a follow-up": (
        [stay(), later(**{"class": LOCAL, "type": [{"text": "Inpatient follow-up"}, {"text": "Office visit"}]})],
        {"event": [0]},
    ),
    "a stay for a follow-up": (
        [stay(), later(**{"class": LOCAL | {"display": "Inpatient follow-up"}})],
        {"time": [10, 288]},
    ),
    "a vendor's class": ([stay(), later(**{"class": LOCAL, "type": [{"text": "Inpatient"}]})], {"time": [10, 288]}),
    "an observation stay": ([stay(), later(**{"class": {"code": "OBSENC"}})], {"time": [10, 288]}),
    "a clinic": ([stay(), later(**{"class": {"code": "AMB"}})], {"time": [301]}),
    "ICD by its OID": ([stay(), condition(system="urn:oid:2.16.840.1.113883.6.90")], {"charlson": [1]}),
    "ICD by a site's URL": ([stay(), condition(system="https://h.example/diagnosis-icd10")], {"charlson": [1]}),
    "an old onset": ([stay(), condition(onsetDateTime="2009-05")], {"charlson": [1]}),
    "a year alone": (
        [stay(), condition(recordedDate="2019"), condition("C78.7", "c2", recordedDate="2020")],
        {"charlson": [1]},
    ),
    "an admitting diagnosis": (
        [stay(diagnosis=[listed("c1", "AD"), listed("c2", "DD")]), condition("R06.0"), condition(id="c2")],
        {"diagnosis": ["icd10:I50"]},
    ),
    "a reason by reference": (
        [stay(reasonReference=[{"reference": "Condition/c1"}]), condition()],
        {"diagnosis": ["icd10:I50"]},
    ),
    "a diagnosis recorded late": (
        [stay(diagnosis=[listed("c1", "DD")]), later(), condition(recordedDate="2020-03-09")],
        {"charlson": [0, 1]},
    ),
    "a contained diagnosis": (
        [stay(contained=[condition()], diagnosis=[{"condition": {"reference": "#c1"}}])],
        {"diagnosis": ["icd10:I50"]},
    ),
    "a month alone": ([stay(), stay("e2", "2020-06", "2020-06-10")], {"time": [97, 204]}),
    "a differential": ([stay(), condition(verificationStatus=concept("", "differential"))], {"charlson": [0]}),
    "versions": (
        [
            stay(end="2020-03-07", meta={"versionId": "10"}),
            stay(meta={"versionId": "9"}),
            later(),
            later(status="cancelled"),
        ],
        {"time": [299]},
    ),
    "merged patients": (
        [
            {
                "resourceType": "Patient",
                "id": "B",
                "link": [{"other": {"reference": "Patient/A"}, "type": "replaced-by"}],
            },
            stay(),
            later(patient="B"),
        ],
        {"time": [10, 288]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_the_specification_allows(tmp_path, case):
    resources, expected = CASES[case]
    rows = read(tmp_path, *resources).table().filter(patient_id="A")
    assert {name: rows[name].to_list() for name in expected} == expected


def test_what_cannot_be_used_is_counted_and_a_contained_drug_is_used(tmp_path):
    drug = {"resourceType": "MedicationRequest", "subject": {"reference": "Patient/A"}, "authoredOn": "2020-03-02"}
    contained = {"contained": [{"id": "d", "code": {"text": "furosemide"}}], "medicationReference": {"reference": "#d"}}
    data = read(tmp_path, stay(), later(period={}), condition(recordedDate=None), drug, drug | contained)
    assert "drug:FUROSEMIDE" in data.X.timeline.names
    assert dict(data.log.accounts()["fate", "rows"].rows()) == {
        "read": 7,
        "used": 4,
        "left out (Encounter without a date)": 1,
        "left out (no date)": 1,
        "left out (no code)": 1,
    }


def test_a_class_that_is_not_understood_is_asked_about(tmp_path):
    resources = stay(), later(**{"class": LOCAL | {"display": "Type 4"}})
    with pytest.raises(InputError, match=r"'Type 4'.*admissions\.classes"):
        read(tmp_path, *resources)
    assert read(tmp_path, *resources, admissions={"classes": {"Type 4": "inpatient"}}).y["time"][0] == 10


def test_times_in_utc_go_to_the_hospitals_zone(tmp_path):
    table = read(tmp_path, stay(end="2020-03-06T02:00:00Z"), fhir={"timezone": "America/Chicago"}).table()
    assert outcomes(table)[0] == ("A", "03-05", 301, 0)
    with pytest.raises(InputError, match="America/Chicago"):
        read(tmp_path, stay(), fhir={"timezone": "Chicago"})


def test_a_page_needs_its_next(tmp_path):
    def page(number, resource, **links):
        link = [{"relation": relation, "url": url} for relation, url in links.items()]
        bundle = {"resourceType": "Bundle", "link": link, "entry": [{"resource": resource}]}
        (tmp_path / f"{number}.json").write_text(json.dumps(bundle))

    page(1, stay(), next="https://ehr.example/2")
    with pytest.raises(InputError, match="one page"):
        read(tmp_path)
    page(2, later(), self="https://ehr.example/2")
    assert read(tmp_path).y["time"][0] == 10


def deleting(folder, *urls, **more):
    entries = [{"request": {"method": "DELETE", "url": url}} for url in urls]
    (folder / "deleted").mkdir(exist_ok=True)
    (folder / "deleted" / "1.ndjson").write_text(json.dumps({"resourceType": "Bundle", "entry": entries} | more))
    return folder


def test_deleted_resources_are_withdrawn_and_counted(tmp_path):
    deleting(tmp_path, "Encounter/e2", "https://ehr.example/Condition/c1", "Patient/B", "Encounter/never-sent")
    of_b = {"resourceType": "Patient", "id": "B"}, stay("b", patient="B")
    data = read(tmp_path, stay(), later(), condition(), *of_b)
    assert data.table()["patient_id", "event", "charlson"].rows() == [("A", 0, 0), ("Z", 0, 1)]
    assert data.log.left_out["all.ndjson", "deleted"] == 3


@pytest.mark.parametrize(("written", "event"), [("2020-06-01T09:00:00Z", 0), ("2020-06-01T09:00:00-05:00", 1)])
def test_a_resource_written_after_its_deletion_stands(tmp_path, written, event):
    deleting(tmp_path, "Encounter/e2", timestamp="2020-06-01T12:00:00Z")
    assert read(tmp_path, stay(), later(meta={"lastUpdated": written})).table()["event"][0] == event


def test_a_deletion_by_search_is_refused(tmp_path):
    with pytest.raises(InputError, match="DELETE"):
        read(deleting(tmp_path, "Encounter?identifier=7"), stay())


def left_in_germany(reason):
    def part(name, code):
        return {
            "url": name,
            "valueCoding": {"system": f"http://fhir.de/CodeSystem/dkgev/Entlassungsgrund{name}", "code": code},
        }

    parts = [part("DritteStelle", "1"), part("ErsteUndZweiteStelle", reason)]
    return stay(
        **went({"extension": [{"url": "http://fhir.de/StructureDefinition/Entlassungsgrund", "extension": parts}]})
    )


@pytest.mark.parametrize(
    ("reason", "expected"), [("01", ["home"]), ("04", ["against_advice"]), ("09", ["facility"]), ("06", []), ("07", [])]
)
def test_a_disposition_in_an_extension(tmp_path, reason, expected):
    table = read(tmp_path, left_in_germany(reason), stay("y", patient="Y", **went({"text": "Home"}))).table()
    assert table.filter(patient_id="A")["disposition"].to_list() == expected


def test_an_unknown_disposition_in_an_extension_is_asked_about(tmp_path):
    with pytest.raises(InputError, match=r"77.*admissions\.dispositions"):
        read(tmp_path, left_in_germany("77"))


def result(value, *codings, **more):
    code = {"coding": [{"system": system, "code": code} for system, code in codings]}
    fixed = {"resourceType": "Observation", "status": "final", "effectiveDateTime": "2020-03-03"}
    return fixed | {"code": code, "valueQuantity": value} | more


def for_twelve(*resources):
    for who in map(str, range(12)):
        yield stay(f"s{who}", patient=who)
        yield from (each | {"subject": {"reference": f"Patient/{who}"}} for each in resources)


@pytest.mark.parametrize(
    "placeholder",
    [
        (LOINC, "UNMAPPED"),
        (LOINC, "99999-9"),
        (LOINC, "00000-0"),
        ("http://terminology.hl7.org/CodeSystem/v3-NullFlavor", "OTH"),
    ],
)
def test_unmapped_tests_keep_their_own_codes(tmp_path, placeholder):
    results = [result({"value": value}, placeholder, ("urn:lab", code)) for value, code in ((3, "ZN"), (80, "CU"))]
    assert read(tmp_path, *for_twelve(*results)).table()["lab_zn", "lab_cu"].row(0) == (3, 80)


def test_a_units_code_counts_only_in_ucum_and_any_procedure_scores(tmp_path):
    haemoglobin = {"value": 110, "unit": "g/L", "system": "urn:units", "code": "U7"}
    sodium = {"value": 140, "unit": "millimoles", "system": "http://unitsofmeasure.org", "code": "mmol/L"}
    results = result(haemoglobin, (LOINC, "718-7")), result(sodium, (LOINC, "2951-2"))
    operation = {"resourceType": "Procedure", "code": concept("http://snomed.info/sct", "80146002")}
    table = read(tmp_path, *for_twelve(*results, operation | {"performedDateTime": "2020-03-02"})).table()
    assert table["hospital_score"][0] == 1 + 1


def test_a_result_comes_with_its_specimen_and_status():
    urine = {"resourceType": "Specimen", "id": "u", "type": {"text": "Urine specimen"}}
    sodium = result({"value": 40}, ("urn:lab", "NA"), subject={"reference": "Patient/A"})
    resources = [
        stay(),
        urine,
        sodium | {"specimen": {"reference": "Specimen/u"}, "status": "amended"},
        sodium | {"specimen": {"reference": "#u"}, "contained": [urine]},
        sodium | {"specimen": {"display": "Serum"}},
        sodium | {"specimen": {"display": "Tube 80411"}},
    ]
    [results] = tables_of((Entry(None, each) for each in resources), Study(), Log()).measurements
    assert results.cells["specimen"].to_list() == ["urine", "urine", "blood", None]
    assert results.cells["status"].to_list() == ["corrected", "final", "final", "final"]


@pytest.mark.parametrize(("code", "specimen"), [("2", "urine"), ("122575003", "urine"), ("77", "77")])
def test_a_specimen_that_has_only_a_code_is_not_taken_for_blood(code, specimen):
    tube = {"resourceType": "Specimen", "id": "t", "type": {"coding": [{"code": code}]}}
    sodium = result({"value": 40}, ("urn:lab", "NA"), subject={"reference": "Patient/A"})
    resources = [stay(), tube, sodium | {"specimen": {"reference": "Specimen/t"}}]
    study = Study.of({"measurements": {"specimens": {"2": "urine"}}})
    [results] = tables_of((Entry(None, each) for each in resources), study, Log()).measurements
    assert results.cells["specimen"].to_list() == [specimen]
