"""FHIR as servers write it."""

import json

import pytest
from helpers import outcomes

import readmit
from readmit import InputError

ICD10, ROLE = "http://hl7.org/fhir/sid/icd-10-cm", "http://terminology.hl7.org/CodeSystem/diagnosis-role"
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
