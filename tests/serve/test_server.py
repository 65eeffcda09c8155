import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path
from uuid import uuid4

import httpx2
import jwt
import polars as pl
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fhir.resources.R4B.operationoutcome import OperationOutcome
from fhir.resources.R4B.riskassessment import RiskAssessment
from pytest import approx
from requests_of import as_hook, as_resources, as_tables, bundle
from starlette.testclient import TestClient

import readmit
from readmit import api
from readmit.serve import Address, create_app
from readmit.serve.access import Access

FHIR, VIEW = "/fhir/RiskAssessment/$readmission", "/cds-services/readmit-patient-view"
PRIVATE = [
    ("GET", "/"),
    ("GET", "/patient?id=P0000001"),
    ("POST", "/api/score"),
    ("POST", FHIR),
    ("POST", VIEW),
    ("POST", "/cds-services/readmit-encounter-discharge"),
]


@pytest.fixture(scope="module")
def tables(server):
    """A patient with three stays, who is alive and at home."""
    cohort = server.run.cohort.filter(pl.len().over("patient_id") == 3, pl.col("event").last().over("patient_id") == 0)
    return as_tables(server.records, cohort["patient_id"][0])


def send(server, method, path, **options):
    """Without the client's token."""
    return httpx2.request(method, server.url + path, trust_env=False, timeout=60, **options)


def signed(server, path=VIEW, key=None, algorithm="ES384", **changes):
    claims = {
        "iss": "https://ehr.example",
        "aud": server.url + path,
        "iat": time.time(),
        "exp": time.time() + 120,
        "jti": str(uuid4()),
    }
    key = None if algorithm == "none" else jwt.Key.load(key or server.key, algorithm)
    token = jwt.encode(claims | changes, key, algorithm, {"kid": "one"})
    return {"Authorization": f"Bearer {token}"}


def test_one_patient_has_one_risk_by_every_route(server, tables, tmp_path):
    patient = tables["patients"][0]["patient_id"]
    written = (
        api.predict(server.run.folder, server.records, tmp_path / "p.csv")
        .filter(patient_id=patient)["risk_30"]
        .to_list()
    )
    curves = readmit.load(server.run.folder).predict(server.records)
    assert curves.risk(30)[(curves.rows["patient_id"] == patient).to_numpy()] == approx(written, abs=1e-6)
    answer = server.client.post("/api/score", json=tables | {"reasons": True}).json()
    assert [each["risk"]["30"] for each in answer["predictions"]] == approx(written, abs=1e-6)
    assessment = RiskAssessment.model_validate(server.client.post(FHIR, json=bundle(as_resources(tables))).json())
    assert float(assessment.prediction[0].probabilityDecimal) / 100 == approx(written[-1], abs=1e-6)
    card = server.client.post(VIEW, json=as_hook(as_resources(tables))).json()["cards"][0]
    assert f"{written[-1]:.0%}" in card["summary"]
    assert len(card["summary"]) < 140


def test_missing_inputs_are_named_and_get_no_number(server, tables):
    for left_out, named in (("patients", "age"), ("events", "events")):
        answer = server.client.post(
            "/api/score", json={name: rows for name, rows in tables.items() if name != left_out}
        )
        assert (answer.status_code, named in answer.json()["detail"]) == (422, True)
    assert server.client.post("/api/score", json=tables | {"events": []}).status_code == 200
    answer = server.client.post(FHIR, json=bundle(as_resources(tables)[1:]))
    assert "age" in OperationOutcome.model_validate(answer.json()).issue[0].diagnostics


def test_a_bundle_from_the_public_export_scores(public_data, tmp_path):
    folder = public_data / "fhir-bulk"
    readmit.simulate(tmp_path / "records", 600)
    pl.read_csv(tmp_path / "records" / "admissions.csv")["patient_id", "admit", "discharge"].write_csv(
        tmp_path / "records" / "admissions.csv"
    )
    settings = {"features": {"ignore": "measurements,lives_alone,season,max_temp,min_temp,temp_range"}}
    model = readmit.run(tmp_path / "records", tmp_path / "run", models="cox", folds=2, settings=settings).model
    lines = [
        line for path in folder.glob("*.ndjson") for line in path.read_text().splitlines() if "129c6ac7-8d06" in line
    ]

    async def post():
        transport = httpx2.ASGITransport(create_app(model.saved, Access("t" * 20)))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.post(
                FHIR, json=bundle(map(json.loads, lines)), headers={"Authorization": "Bearer " + "t" * 20}
            )

    assessment = RiskAssessment.model_validate(asyncio.run(post()).json())
    assert float(assessment.prediction[0].probabilityDecimal) / 100 in [
        approx(risk, abs=1e-6) for risk in model.predict(folder).risk(30)
    ]


def test_cds_hooks_uses_only_what_is_prefetched(server, tables):
    services = send(server, "GET", "/cds-services").json()["services"]
    assert {each["hook"] for each in services} == {"patient-view", "encounter-discharge"}
    with socket.create_server(("127.0.0.1", 0)) as bait:
        request = as_hook(as_resources(tables)) | {"fhirServer": f"http://127.0.0.1:{bait.getsockname()[1]}"}
        del request["prefetch"]["conditions"]
        answer = server.client.post(VIEW, json=request)
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()
    assert (answer.status_code, "conditions" in answer.json()["detail"]) == (412, True)


def test_a_stay_that_is_ending_gets_a_card_and_one_that_goes_on_does_not(server, tables):
    resources = as_resources(tables)
    resources.append(
        resources[1] | {"id": "now", "status": "in-progress", "period": {"start": str(date.today() - timedelta(3))}}
    )
    assert server.client.post(VIEW, json=as_hook(resources)).json() == {"cards": []}
    answer = server.client.post(
        "/cds-services/readmit-encounter-discharge", json=as_hook(resources, "encounter-discharge", encounterId="now")
    )
    assert str(date.today()) in answer.json()["cards"][0]["summary"]


@pytest.mark.parametrize(("method", "path"), PRIVATE)
def test_private_routes_refuse_every_bad_credential(server, method, path):
    route, other_key = path.partition("?")[0], ec.generate_private_key(ec.SECP384R1())
    used = signed(server, route)
    send(server, method, path, headers=used)
    for headers in (
        {},
        {"Authorization": "Bearer wrong"},
        {"Cookie": f"readmit_session={server.token}"},
        signed(server, route, exp=time.time() - 60),
        used,
        signed(server, route, algorithm="none"),
        signed(server, route, key="k" * 64, algorithm="HS384"),
        signed(server, route, key=other_key),
        signed(server, "/elsewhere"),
        signed(server, route, iss="https://other.example"),
    ):
        assert send(server, method, path, headers=headers).status_code == 401


def test_a_clients_jwt_opens_the_hooks_and_nothing_else(server, tables):
    assert send(server, "POST", VIEW, headers=signed(server), json=as_hook(as_resources(tables))).json()["cards"]
    assert send(server, "POST", "/api/score", headers=signed(server, "/api/score"), json=tables).status_code == 401


def test_the_host_and_the_limits(server):
    assert server.client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    assert server.client.post("/api/score", content=b" " * (20 * 2**20 + 1)).status_code == 413
    assert server.client.post("/api/score", content="[" * 5000 + "]" * 5000).status_code == 400


def test_too_many_requests_without_the_token_do_not_lock_out_those_with_it(finished_run, monkeypatch):
    monkeypatch.setattr("readmit.serve.guard.ANONYMOUS_REQUESTS_A_MINUTE", 2)

    async def statuses():
        transport = httpx2.ASGITransport(create_app(finished_run.model.saved, Access("t" * 20)))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return [
                (await client.get("/", headers=each)).status_code
                for each in [{}] * 6 + [{"Authorization": "Bearer " + "t" * 20}]
            ]

    found = asyncio.run(statuses())
    assert (429 in found, found[-1]) == (True, 200)


def test_a_wider_address_needs_tls(finished_run, command):
    assert "--behind-tls-proxy" in command("serve", finished_run.folder, "--host", "0.0.0.0").err


def test_refreshed_records_are_picked_up_and_broken_ones_are_not(server):
    def wait_for(words):
        for _ in range(120):
            if words in (page := server.client.get("/?q=newcomer").text):
                return page
            time.sleep(0.5)
        pytest.fail(f"The page never said {words}")

    path = server.records / "admissions.csv"
    before = path.read_text()
    path.write_text(before + "newcomer <i>,2024-12-29,2024-12-31,home,1,0,I50.23,General,12,1\n")
    assert "newcomer &lt;i&gt;" in wait_for("<b>2024-12-31</b>")
    path.write_text("patient_id,admit\nsecret,2024-01-01\n")
    assert "newcomer &lt;i&gt;" in wait_for("last good ones")
    path.write_text(before + "newcomer <b>,2024-12-29,2024-12-31,home,1,0,I50.23,General,12,1\n")
    assert "last good ones" not in wait_for("newcomer &lt;b&gt;")


def test_schemathesis_finds_no_server_error(server, tmp_path):
    options = [
        "--checks",
        "not_a_server_error",
        "--max-examples",
        "40",
        "--seed",
        "1",
        "--header",
        f"Authorization: Bearer {server.token}",
    ]
    program = Path(sys.executable).with_name("schemathesis")
    done = subprocess.run(
        [program, "run", f"{server.url}/openapi.json", *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env=os.environ | {"NO_PROXY": "*"},
    )
    assert done.returncode == 0, done.stdout[-3000:]


def test_a_nurse_signs_in_searches_and_opens_a_patient(server, browser):
    page, requested = browser.new_page(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.url)
    page.get_by_label("Token").fill(server.token)
    page.get_by_role("button", name="Sign in").click()
    patient = page.locator("td a").nth(2).inner_text()
    risk = page.locator("td b").nth(2).inner_text()
    page.get_by_label("Patient id").fill(patient.lower())
    page.get_by_role("button", name="Search").click()
    assert page.locator("td a").count() == 1
    page.get_by_role("link", name=patient).click()
    assert page.locator(".tiles b").first.inner_text() == risk
    page.get_by_label("Risk in the next").fill("30")
    page.get_by_role("button", name="Show").click()
    assert page.locator(".tiles b").nth(1).inner_text() == risk
    page.get_by_role("button", name="Sign out").click()
    assert page.goto(server.url).status == 401
    assert all(url.startswith(server.url) for url in requested)
    page.close()


def test_the_log_holds_no_patient_and_no_token(server):
    before = len(server.log.read_text())
    server.client.get("/patient?id=P0000001")
    server.client.get("/P0000002")
    for _ in range(100):  # A request is logged just after it is answered.
        if "(no route) 404" in (log := server.log.read_text()[before:]):
            break
        time.sleep(0.1)
    assert "/patient 200" in log
    assert not re.search(f"P0000|secret|newcomer|failed with|{re.escape(server.token)}", server.log.read_text())


def test_a_partial_history_or_a_dead_patient_gets_no_card(server, tables):
    request = as_hook(as_resources(tables))
    error = {"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}
    for conditions in ({}, bundle([error]), bundle([]) | {"total": 40}):
        partial = request | {"prefetch": request["prefetch"] | {"conditions": conditions}}
        assert server.client.post(VIEW, json=partial).status_code == 412
    request["prefetch"]["patient"]["deceasedBoolean"] = True
    assert server.client.post(VIEW, json=request).json() == {"cards": []}


def test_events_under_an_id_that_has_no_stay_are_an_error(server, tables):
    events = [row | {"patient_id": "somebody else"} for row in tables["events"]]
    answer = server.client.post("/api/score", json=tables | {"events": events})
    assert (answer.status_code, "no stay has" in answer.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    "body",
    [
        {"admissions": [{"patient_id": ["secret"] * 9}] * 9000},
        {"admissions": ["secret"] * 200_000},
        {"admissions": [{"a": 1}], "events": ["secret"] * 200_000},
        {f"secret{i}": i for i in range(200_000)},
        ["secret"] * 200_000,
    ],
)
@pytest.mark.parametrize("path", ["/api/score", VIEW, FHIR])
def test_a_large_wrong_request_is_not_echoed_back(server, body, path):
    answer = server.client.post(path, json=body)
    assert answer.status_code in (412, 422)
    assert (len(answer.text) < 500, "secret" in answer.text) == (True, False)


@pytest.mark.parametrize(
    "change", [{"disposition": "moon"}, {"admit": None, "Admitted": "x", "Admission": "y"}, {"emergency": "maybe"}]
)
def test_messages_to_a_client_speak_of_no_settings(server, tables, change):
    stays = [
        {name: value for name, value in (row | change).items() if value is not None} for row in tables["admissions"]
    ]
    answer = server.client.post("/api/score", json=tables | {"admissions": stays})
    assert answer.status_code == 422
    assert not re.search(r"study\.toml|--set|features\.|= ", answer.json()["detail"])


def test_a_class_that_is_not_understood_gets_a_question_and_not_silence(server, tables):
    resources = as_resources(tables)
    resources = [
        each | {"class": {"system": "urn:oid:1.2", "code": "4"}} if "class" in each else each for each in resources
    ]
    answer = server.client.post(VIEW, json=as_hook(resources))
    assert (answer.status_code, "class '4'" in answer.json()["detail"]) == (412, True)


def test_a_clients_clock_may_be_some_seconds_ahead(server, tables):
    headers = signed(server, iat=time.time() + 20)
    assert send(server, "POST", VIEW, headers=headers, json=as_hook(as_resources(tables))).status_code == 200


def test_only_named_origins_may_call_from_a_browser(finished_run):
    app = create_app(finished_run.model.saved, Access("t" * 20, Address(origins=["https://ehr.example/"])))
    client = TestClient(app, "http://localhost")
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    named, other = (
        client.options(VIEW, headers=asking | {"Origin": f"https://{site}.example"}) for site in ("ehr", "x")
    )
    assert named.headers["access-control-allow-origin"] == "https://ehr.example"
    assert "access-control-allow-credentials" not in named.headers
    assert "access-control-allow-origin" not in other.headers
    assert client.post(VIEW, headers={"Origin": "https://ehr.example"}).status_code == 401
