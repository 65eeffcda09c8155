"""A card rests on the whole history, or there is none."""

import json
import threading
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, tables_of, write
from requests_of import as_hook, as_resources, as_tables, bundle
from starlette.testclient import TestClient

import readmit
from readmit.serve import create_app
from readmit.serve.access import Access

VIEW, TOKEN, PAGE = "/cds-services/readmit-patient-view", "t" * 20, 3
GRANT = {"fhirAuthorization": {"access_token": "granted"}}
SODIUM = {"system": "http://loinc.org", "code": "2951-2"}


@pytest.fixture(scope="module")
def ehr():
    """A FHIR server that refuses a search of Observations by patient alone, and answers in small pages."""
    state = SimpleNamespace(resources=[], asked=[], change=lambda page: page)

    def has_a_code(resource, tokens):
        codings = resource["code"]["coding"]
        return any({each["code"], f"{each['system']}|{each['code']}"} & set(tokens.split(",")) for each in codings)

    def answer(path, query):
        kind, _, id = path.removeprefix("/fhir/").partition("/")
        found = [each for each in state.resources if each["resourceType"] == kind]
        if id:
            return next(each for each in found if each["id"] == id)
        if kind == "Observation":
            found = [each for each in found if has_a_code(each, query["code"])]
        start = int(query.get("start", 0))
        links = [{"relation": "next", "url": f"{state.base}/{kind}?{urlencode(query | {'start': start + PAGE})}"}]
        page = bundle(found[start : start + PAGE]) | {"total": len(found), "link": links * (start + PAGE < len(found))}
        return state.change(page) if start else page

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.headers["Authorization"])
            page = answer(urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query)))
            self.send_response(200 if page else 500)
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.base = f"http://127.0.0.1:{server.server_port}/fhir"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield state
        server.shutdown()


@pytest.fixture(scope="module")
def records(hospital, tmp_path_factory):
    """Sodium is low in most stays that are followed by another, so that the model must use it."""
    tables = tables_of(hospital)
    del tables["weather"]
    stays, chance = tables["admissions"].sort("patient_id", "admit"), np.random.default_rng(0)
    comes_back = pl.col("admit").shift(-1).over("patient_id").is_not_null()
    sodium = pl.lit(chance.normal(140, 3, stays.height)) - 4 * comes_back
    results = stays.select(
        "patient_id", date="discharge", code=pl.lit("NA"), value=sodium.round(), unit=pl.lit("mmol/L")
    )
    return write(tmp_path_factory.mktemp("sodium"), **tables | {"measurements": results})


@pytest.fixture(scope="module")
def run(records, tmp_path_factory):
    return readmit.run(records, tmp_path_factory.mktemp("run") / "run", models="cox", folds=2, settings=QUICK)


@pytest.fixture(scope="module")
def service(run, ehr):
    app = create_app(run.model.saved, Access(TOKEN), fhir_servers=[ehr.base + "/"])
    return TestClient(app, "http://localhost", headers={"Authorization": f"Bearer {TOKEN}"})


@pytest.fixture(scope="module")
def resources(run, records):
    cohort = run.cohort.filter(pl.len().over("patient_id") == 4, pl.col("event").last().over("patient_id") == 0)
    without_ids = as_resources(as_tables(records, cohort["patient_id"][0]))
    return [{"id": str(number)} | each for number, each in enumerate(without_ids)]


def in_loinc(resources, keeps_its_own=False):
    def recoded(concept):
        return {"coding": [SODIUM, *concept["coding"] * keeps_its_own]}

    return [
        each | {"code": recoded(each["code"])} if each["resourceType"] == "Observation" else each for each in resources
    ]


def card(answer):
    (only,) = answer.json()["cards"]
    return only["summary"], only["detail"].split("\n\n")[:2]


def outcome(*issues):
    return {"resourceType": "OperationOutcome", "issue": [{"severity": each, "code": code} for each, code in issues]}


def test_a_test_is_the_same_under_its_loinc_code(service, resources):
    def risk(resources):
        answer = service.post("/fhir/RiskAssessment/$readmission", json=bundle(resources))
        return answer.json()["prediction"][0]["probabilityDecimal"]

    without = [each for each in resources if each["resourceType"] != "Observation"]
    assert (
        risk(resources) == risk(in_loinc(resources)) == risk(in_loinc(resources, keeps_its_own=True)) != risk(without)
    )
    assert (
        "No result, and taken as not measured" in service.post(VIEW, json=as_hook(without)).json()["cards"][0]["detail"]
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda whole: whole | {"link": [{"relation": "next", "url": "page2"}]},
        lambda whole: whole | {"link": [{"relation": "Next", "url": "page2"}]},
        lambda whole: whole | {"link": [{"relation": "self", "url": "page1"}, {"relation": "last", "url": "page2"}]},
        lambda whole: whole | {"entry": [*whole["entry"], {"fullUrl": "urn:uuid:1"}]},
        lambda whole: whole | {"issues": {"issue": [{"severity": "warning", "diagnostics": "Results are incomplete"}]}},
        lambda whole: whole | {"link": [{"relation": "previous", "url": "page1"}]},
        lambda whole: whole | {"total": len(whole["entry"]), "entry": [*whole["entry"][1:], whole["entry"][1]]},
        lambda whole: whole | {"total": len(whole["entry"]), "entry": [*whole["entry"][1:], {"resource": outcome()}]},
        lambda whole: bundle([whole["entry"][0]["resource"], outcome(("information", "value"), ("error", "value"))]),
        lambda whole: bundle([whole["entry"][0]["resource"], outcome(("warning", "suppressed"))]),
        lambda whole: whole | {"entry": [*whole["entry"], {"response": {"status": "403 Forbidden"}}]},
        lambda whole: whole | {"meta": {"tag": [{"code": "SUBSETTED"}]}},
        lambda whole: outcome(("warning", "processing")),
        lambda whole: {"resourceType": "Patient", "id": "1"},
        lambda whole: bundle([{"resourceType": "Procedure"}]),
    ],
)
def test_a_part_of_the_history_gets_no_card_until_the_rest_is_fetched(service, resources, ehr, spoil):
    hook, ehr.resources = as_hook(resources), resources
    whole = card(service.post(VIEW, json=hook))
    hook["prefetch"]["conditions"] = spoil(hook["prefetch"]["conditions"])
    answer = service.post(VIEW, json=hook)
    assert (answer.status_code, "conditions (it" in answer.json()["detail"]) == (412, True)
    assert card(service.post(VIEW, json=hook | {"fhirServer": ehr.base} | GRANT)) == whole


def test_a_result_of_urine_is_not_taken_for_one_of_blood(service, resources, ehr):
    last = [each for each in resources if each["resourceType"] == "Observation"][-1]
    low = last | {"id": "urine", "valueQuantity": {"value": 112, "unit": "mmol/L"}}

    def with_loinc(**coding):
        return service.post(VIEW, json=as_hook([*resources, low | {"code": {"coding": [SODIUM | coding, own]}}]))

    (own,) = last["code"]["coding"]
    by_specimen = low | {"specimen": {"reference": "Specimen/s"}}
    without = card(service.post(VIEW, json=as_hook(resources)))
    of_blood = card(service.post(VIEW, json=as_hook([*resources, low])))
    assert card(with_loinc(code="2955-3", display="Sodium [Moles/volume] in Urine")) == without != of_blood
    assert card(with_loinc(code="32717-1", display="Sodium [Moles/volume] in Arterial blood")) == of_blood
    assert with_loinc(code="2955-3").status_code == with_loinc(code="2955-3", display="Blood Na").status_code == 412
    in_words = low | {"code": {"coding": [own], "text": "Sodium, urine"}}
    assert card(service.post(VIEW, json=as_hook([*resources, in_words]))) == without
    unmapped = by_specimen | {"code": {"coding": [SODIUM | {"code": "Unknown"}, own]}}
    assert service.post(VIEW, json=as_hook([*resources, unmapped])).status_code == 412
    for nowhere in ("urn:uuid:1", "#s", "https://laboratory.example/Specimen/s"):
        lost = [*resources, low | {"specimen": {"reference": nowhere}}]
        assert service.post("/fhir/RiskAssessment/$readmission", json=bundle(lost)).status_code == 422
        assert service.post(VIEW, json=as_hook(lost)).status_code == 412
    assert service.post(VIEW, json=(hook := as_hook([*resources, by_specimen]))).status_code == 412
    ehr.resources = [*resources, by_specimen, {"resourceType": "Specimen", "id": "s", "type": {"text": "Urine"}}]
    assert card(service.post(VIEW, json=hook | {"fhirServer": ehr.base.upper()} | GRANT)) == without


def test_a_stay_that_cannot_be_read_is_not_left_out(service, resources):
    for lost in ({"period": {}}, {"subject": {"identifier": {"value": "1"}}}):
        hook = as_hook([resources[0], resources[1] | lost, *resources[2:]])
        assert service.post(VIEW, json=hook).status_code == 412


def test_diagnoses_that_the_model_cannot_read_are_not_taken_for_health(service, resources):
    in_snomed = {"code": {"coding": [{"system": "http://snomed.info/sct", "code": "13645005"}]}}
    conditions = [each for each in resources if each["resourceType"] == "Condition"]
    every, one = (
        [each | in_snomed if each in some else each for each in resources] for some in (conditions, conditions[:1])
    )
    assert "most Conditions lack" in service.post(VIEW, json=as_hook(every)).json()["detail"]
    in_words = [each | {"code": {"text": "COPD"}} if each in conditions else each for each in resources]
    assert "most Conditions lack" in service.post(VIEW, json=as_hook(in_words)).json()["detail"]
    refuted = {"verificationStatus": {"coding": [{"code": "refuted"}]}}
    mistakes = [conditions[0] | in_snomed | refuted | {"id": f"m{n}"} for n in range(2 * len(conditions))]
    assert card(service.post(VIEW, json=as_hook(resources + mistakes))) == card(
        service.post(VIEW, json=as_hook(resources))
    )
    assert "snomed" in service.post(VIEW, json=as_hook(one)).json()["cards"][0]["detail"]


def test_an_open_stay_ends_today_whatever_end_is_expected(service, resources):
    period = {"start": str(date.today() - timedelta(6)), "end": str(date.today() + timedelta(3))}
    stay = resources[1] | {"id": "now", "status": "in-progress", "period": period}
    hook = as_hook([*resources, stay], "encounter-discharge", encounterId="Encounter/now")
    assert card(service.post("/cds-services/readmit-encounter-discharge", json=hook))[0].endswith(str(date.today()))


def test_the_discharge_hook_of_an_earlier_stay_gets_no_card_about_the_latest(service, resources):
    stays = [each for each in resources if each["resourceType"] == "Encounter" and each["class"]["code"] == "IMP"]
    stays.sort(key=lambda stay: stay["period"]["start"])

    def cards_for(stay):
        hook = as_hook(resources, "encounter-discharge", encounterId=stay["id"])
        return service.post("/cds-services/readmit-encounter-discharge", json=hook).json()["cards"]

    assert (len(cards_for(stays[0])), len(cards_for(stays[-1]))) == (0, 1)


def test_a_result_from_early_in_a_very_long_stay_is_no_reason(service, resources):
    began = date.today() - timedelta(500)
    stay = resources[1] | {"id": "now", "status": "in-progress", "period": {"start": str(began)}}
    result = next(each for each in resources if each["resourceType"] == "Observation")
    result = result | {"id": "early", "effectiveDateTime": str(began + timedelta(1)), "issued": None}
    result["valueQuantity"] = {"value": 112, "unit": "mmol/L"}
    hook = as_hook([*resources, stay, result], "encounter-discharge", encounterId="now")
    assert "112" not in str(card(service.post("/cds-services/readmit-encounter-discharge", json=hook)))


def test_an_order_needs_the_drug_that_it_refers_to(service, resources):
    order = next(each for each in resources if each["resourceType"] == "MedicationRequest")
    by_reference = order | {"medicationCodeableConcept": None, "medicationReference": {"reference": "Medication/m"}}
    hook = as_hook([by_reference if each is order else each for each in resources])
    assert "lacks the Medications" in service.post(VIEW, json=hook).json()["detail"]
    drug = {"resourceType": "Medication", "id": "m", "code": order["medicationCodeableConcept"]}
    hook["prefetch"]["medications"]["entry"].append({"resource": drug})
    assert card(service.post(VIEW, json=hook)) == card(service.post(VIEW, json=as_hook(resources)))


def test_a_warning_that_nothing_was_found_is_an_empty_answer(service, resources):
    hook = as_hook([each for each in resources if each["resourceType"] != "Procedure"])
    none = card(service.post(VIEW, json=hook))
    hook["prefetch"]["procedures"] = bundle([outcome(("warning", "processing"))]) | {"total": 0}
    assert card(service.post(VIEW, json=hook)) == none


@pytest.mark.parametrize("recode", [list, in_loinc])
def test_the_search_finds_the_models_tests_and_follows_every_page(service, resources, ehr, recode):
    ehr.resources, ehr.asked = recode(resources), []
    (query,) = {each["prefetch"]["observations"] for each in service.get("/cds-services").json()["services"]}
    assert "&code=NA,http://loinc.org%7C2951-2,http://loinc.org%7C2947-0&" in query
    fetched = service.post(VIEW, json=as_hook(resources) | {"prefetch": None, "fhirServer": ehr.base} | GRANT)
    assert card(fetched) == card(service.post(VIEW, json=as_hook(resources)))
    assert (set(ehr.asked), len(ehr.asked) > 10) == ({"Bearer granted"}, True)


def test_only_the_named_server_is_asked_and_a_lost_page_gives_no_card(service, resources, ehr, monkeypatch):
    hook, ehr.resources, ehr.asked = as_hook(resources) | {"prefetch": {}} | GRANT, resources, []
    assert service.post(VIEW, json=hook | {"fhirServer": ehr.base + "2"}).status_code == 412
    assert ehr.asked == []
    for words, change in {
        "status 500": lambda page: None,
        "summaries": lambda page: page | {"meta": {"tag": [{"code": "SUBSETTED"}]}},
        "total is more": lambda page: page | {"link": [], "entry": []},
        "another address": lambda page: page | {"link": [{"relation": "next", "url": f"{ehr.base}/../elsewhere"}]},
        "takes over": lambda page: page | {"link": [{"relation": "next", "url": f"{ehr.base}/Encounter?start=1"}]},
    }.items():
        monkeypatch.setattr(ehr, "change", change)
        answer = service.post(VIEW, json=hook | {"fhirServer": ehr.base})
        assert (answer.status_code, words in answer.json()["detail"]) == (412, True)
