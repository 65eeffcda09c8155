"""The server as deploy/ runs it: behind nginx with TLS, with PostgreSQL behind PgBouncer, and an OpenID provider."""

import json
import os
import re
import shlex
import shutil
import ssl
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace
from uuid import uuid4

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from databases import free_port, program
from hospital_network import DEPLOY, NAME, nginx, openid_provider, pgbouncer, running, write_certificate
from nurses import PASSWORD, TOKEN
from playwright.sync_api import expect

from readmit.care.calls import every_call
from readmit.care.store import Store
from readmit.care.store.audit import audit_trail
from readmit.care.users import add_user

SECRET = "a+secret/with%signs~"


def command_of_the_unit(run, records, options):
    (line,) = re.findall(r"ExecStart=/opt/readmit/bin/readmit (.*)", (DEPLOY / "readmit.service").read_text())
    ours = {"/srv/readmit/run": [run], "/srv/readmit/records": [records], "$READMIT_OPTIONS": options}
    return [sys.executable, "-m", "readmit", *(each for word in shlex.split(line) for each in ours.get(word, [word]))]


@pytest.fixture(scope="module")
def network(plain_run, plain_hospital, postgresql, tmp_path_factory):
    folder, key = tmp_path_factory.mktemp("hospital"), ec.generate_private_key(ec.SECP384R1())
    port, own_port, provider_port = free_port(), free_port(), free_port()
    url, records = f"https://{NAME}:{port}", shutil.copytree(plain_hospital, folder / "records")
    write_certificate(folder)
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "one"}
    (folder / "keys.json").write_text(json.dumps({"keys": [public]}))
    secrets = {"READMIT_TOKEN": TOKEN, "READMIT_OIDC_SECRET": SECRET}
    environment = os.environ | secrets | {"SSL_CERT_FILE": str(folder / "certificate.pem"), "NO_PROXY": "*"}
    with ExitStack() as programs:
        pooled = programs.enter_context(pgbouncer(postgresql))
        programs.enter_context(openid_provider(folder, provider_port, f"{url}/login/oidc/done", SECRET))
        programs.enter_context(nginx(folder, port, own_port))
        options = ["--port", own_port, "--name", NAME, "--store", pooled]
        options += ["--oidc-issuer", f"https://localhost:{provider_port}", "--oidc-client", "readmit"]
        options += ["--cds-client", f"https://ehr.example={folder / 'keys.json'}"]
        command = command_of_the_unit(plain_run.folder, records, options)
        programs.enter_context(running(command, own_port, env=environment))
        store = programs.enter_context(closing(Store(pooled)))
        yield SimpleNamespace(url=url, port=port, own_port=own_port, folder=folder, store=store, key=key)


@contextmanager
def computer(network, address):
    """A client of nginx at one of loopback's addresses."""
    trusting = ssl.create_default_context(cafile=network.folder / "certificate.pem")
    transport = httpx2.HTTPTransport(verify=trusting, local_address=address)
    headers = {"Host": f"{NAME}:{network.port}", "Origin": network.url}
    with httpx2.Client(base_url=f"https://localhost:{network.port}", headers=headers, transport=transport) as client:
        yield client


def trail_of(network, user):
    return audit_trail(network.store).filter(user=user).unique(["action", "address"], maintain_order=True)


def through_the_provider(page, name):
    page.get_by_role("link", name="Sign in through the hospital").click()
    page.locator("input[name=login]").fill(name)
    page.locator("input[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def test_a_nurses_day_in_chromium(network, browser):
    for name in ("ann", "unverified"):
        add_user(network.store, f"{name}@hospital.example", None)
    with closing(browser.new_page(ignore_https_errors=True)) as page:
        page.route(lambda url: not url.startswith((network.url, "https://localhost:")), lambda route: route.abort())
        page.goto(network.url)
        through_the_provider(page, "ann")
        first = page.locator("td.patient a:first-child").first.inner_text()
        page.get_by_role("button", name=f"Take {first}").first.click()
        id = page.url.partition("id=")[2]
        page.get_by_label("Reached", exact=True).check()
        page.locator("#note").fill("Doing well")
        page.get_by_role("button", name="Save the call").click()
        expect(page.get_by_role("status")).to_contain_text("is saved")
        assert page.url.startswith(network.url)
        (session,) = (each for each in page.context.cookies() if each["name"] == "readmit_session")
        assert (session["secure"], session["httpOnly"]) == (True, True)

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        for _ in range(2):
            page.go_back()
            expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
            assert first not in page.content()
        # The provider still remembers Ann, and must ask all the same.
        for name, words in (("porter", "is not a user"), ("unverified", "is verified as yours")):
            through_the_provider(page, name)
            expect(page.get_by_role("alert")).to_contain_text(words)

    with network.store.using() as connection:
        assert [(each.patient_id, each.note) for each in every_call(connection)] == [(id, "Doing well")]
    actions = trail_of(network, "ann@hospital.example")["action"].to_list()
    assert actions == ["signed in", "saw on the list", "took", "opened the page", "recorded a call", "signed out"]
    assert [path.name for path in network.folder.glob("*.*") if id in path.read_text()] == []


@pytest.mark.filterwarnings("ignore")  # Marionette leaves files open.
def test_back_after_signing_out_shows_no_patient_in_firefox(network, tmp_path):
    from marionette_driver import By, Wait
    from marionette_driver.marionette import Marionette

    def click(selector, title):
        firefox.find_element(By.CSS_SELECTOR, selector).click()
        Wait(firefox, 20).until(lambda _: firefox.title.startswith(title))

    add_user(network.store, "fay", PASSWORD)
    nowhere = {"network.proxy.type": 1, "network.proxy.socks": "127.0.0.1", "network.proxy.socks_port": network.port}
    options = {"headless": True, "gecko_log": str(tmp_path / "log"), "workspace": str(tmp_path), "prefs": nowhere}
    firefox = Marionette(port=free_port(), bin=str(program("firefox-esr")), **options)
    try:
        firefox.start_session({"acceptInsecureCerts": True})
        firefox.navigate(network.url)
        firefox.find_element(By.ID, "name").send_keys("fay")
        firefox.find_element(By.ID, "password").send_keys(PASSWORD)
        click("main button", "Whom to call")
        name = firefox.find_element(By.CSS_SELECTOR, "td.patient a").text
        click("td.patient a", "Patient")
        assert name in firefox.page_source
        click("header button", "Sign in")
        for address in ("/patient?id=", "/"):
            firefox.go_back()
            assert firefox.get_url().startswith(network.url + address)
            assert (firefox.title.startswith("Sign in"), name in firefox.page_source) == (True, False)
    finally:
        firefox.cleanup()


def test_each_client_has_its_own_address_and_cannot_claim_another(network):
    add_user(network.store, "bob", PASSWORD)
    with computer(network, "127.0.0.66") as stranger, computer(network, "127.0.0.7") as bob:
        guesses = [
            stranger.post("/login", data={"name": "bob", "password": "a guess"}, headers={"X-Forwarded-For": claimed})
            for claimed in ("127.0.0.7", "10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4", "10.0.0.5")
        ]
        assert [each.status_code for each in guesses] == [401] * 5 + [429]
        assert bob.post("/login", data={"name": "bob", "password": PASSWORD}).headers["Location"] == "/"
    with httpx2.Client(transport=httpx2.HTTPTransport(local_address="127.0.0.9")) as past_the_proxy:
        guess, claim = {"name": "bob", "password": "a guess"}, {"X-Forwarded-For": "127.0.0.7"}
        past_the_proxy.post(f"http://127.0.0.1:{network.own_port}/login", data=guess, headers=claim)
    assert trail_of(network, "bob")["action", "address"].rows() == [
        ("failed to sign in", "127.0.0.66"),
        ("tried to sign in while locked", "127.0.0.66"),
        ("signed in", "127.0.0.7"),
        ("failed to sign in", "127.0.0.9"),
    ]


def test_a_cds_client_signs_for_the_address_that_it_calls(network):
    def status_for(audience):
        claims = {"iss": "https://ehr.example", "iat": time.time(), "exp": time.time() + 60, "jti": uuid4().hex}
        token = jwt.encode(
            claims | {"aud": audience + path}, jwt.Key.load(network.key, "ES384"), "ES384", {"kid": "one"}
        )
        return ehr.post(path, json=hook, headers={"Authorization": f"Bearer {token}"}).status_code

    path = "/cds-services/readmit-patient-view"
    with computer(network, "127.0.0.8") as ehr:
        nothing = dict.fromkeys(ehr.get("/cds-services").json()["services"][0]["prefetch"])
        hook = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": "1"}, "prefetch": nothing}
        assert (status_for(network.url), status_for("https://other.example")) == (200, 401)


def test_the_store_takes_many_transactions_through_the_pooler(network):
    """A driver prepares a statement once it has run it five times, in a session that the pooler then takes away."""
    with computer(network, "127.0.0.8") as monitor:
        assert [list(monitor.get("/health").json()["problems"]) for _ in range(20)] == [["stale"]] * 20
