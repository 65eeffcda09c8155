"""Users, their locks and their sessions, and the names that the server goes by."""

import io
import time
from contextlib import closing, nullcontext

import jwt
import pytest
import time_machine
from cryptography.hazmat.primitives.asymmetric import ec
from nurses import PASSWORD, TOKEN, Nurse
from starlette.testclient import TestClient

from readmit.care.store import Store
from readmit.care.store.audit import audit_trail
from readmit.care.users import add_user, change_user, list_users, remove_user, unlock_user
from readmit.serve import Address, create_app
from readmit.serve.access import COOKIE, Access, RefusedJwtError


def computer(team, address):
    return TestClient(team.app, "http://localhost", client=(address, 1), follow_redirects=False)


def attempt(client, name="ann", password=PASSWORD):
    return client.post("/login", data={"name": name, "password": password}, follow_redirects=False).status_code


def lock(client, name="ann"):
    assert [attempt(client, name, "a guess") for _ in range(6)] == [401] * 5 + [429]


@pytest.fixture(autouse=True)
def _quick_hashes(monkeypatch):
    from pwdlib import PasswordHash
    from pwdlib.hashers.argon2 import Argon2Hasher

    hasher = PasswordHash([Argon2Hasher(time_cost=1, memory_cost=64)])
    monkeypatch.setattr("readmit.care.users._hasher", lambda: hasher)


@pytest.fixture
def users(command, store_url, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr("sys.stdin", io.StringIO(PASSWORD))
        result = command("users", *arguments, "--store", store_url)
        with closing(Store(store_url)) as store:
            rights = {each.name: (each.sites, each.role, each.signs_in_by) for each in list_users(store)}
        return rights if result.status == 0 else result.err

    return run


def test_no_change_widens_access_unless_it_says_so(users, store_url):
    assert users("add", "Ann", "--site", "North", "--manager") == {"ann": (("north",), "manager", "password")}
    assert users("add", "ann") == {"ann": (("north",), "manager", "password")}
    assert users("remove", "ann") == {}
    assert users("add", "ANN", "--oidc") == {"ann": (("north",), "member", "OIDC")}
    assert users("add", "ann", "--site", "South") == {"ann": (("south",), "member", "OIDC")}
    assert users("add", "ann", "--oidc-id", "00uAb") == {"ann": (("south",), "member", "OIDC id 00uAb")}
    assert "Remove that user first" in users("add", "bob", "--oidc-id", "00uAb")
    assert "not both" in users("change", "ann", "--site", "South", "--all-sites")
    assert "needs a name" in users("change", "ann", "--site", " ")
    assert "no user 'bob'" in users("change", "bob", "--all-sites")
    assert users("change", "ann", "--all-sites") == {"ann": ((), "member", "OIDC id 00uAb")}
    assert users("add", "ann", "--password") == users("unlock", "ann") == {"ann": ((), "member", "password")}
    with closing(Store(store_url)) as store:
        assert audit_trail(store)["action"].to_list() == [
            "added the user ann: manager; sees north; signs in by password",
            "changed the user ann: a new password",
            "removed the user ann",
            "added the user ann: member; sees north; signs in by OIDC",
            "changed the user ann: sees south, and saw north",
            "changed the user ann: signs in by OIDC id 00uAb, and did by OIDC",
            "changed the user ann: sees every site, and saw south",
            "changed the user ann: signs in by password, and did by OIDC id 00uAb",
            "unlocked the user ann",
        ]


def test_a_name_that_is_used_again_does_not_let_its_last_holder_in(users):
    users("add", "eve@example.org", "--oidc-id", "old"), users("remove", "eve@example.org")
    assert users("add", "eve@example.org", "--oidc") == {"eve@example.org": ((), "member", "OIDC")}


def test_a_session_does_not_come_back_with_its_user(team):
    session = {"Cookie": f"{COOKIE}={team.access.sessions.start(add_user(team.store, 'ann', None))}"}
    assert team.client().get("/", headers=session).status_code == 200
    remove_user(team.store, "ann"), add_user(team.store, "ann", None)
    assert team.client().get("/", headers=session).status_code == 401


def test_signing_in_ends_the_browsers_earlier_session_and_signing_out_is_recorded(team):
    ann = team.nurse("ann")
    anns_cookie = {"Cookie": f"{COOKIE}={ann.client.cookies[COOKIE]}"}
    add_user(team.store, "bob", PASSWORD)
    assert attempt(ann.client, "bob") == 303
    assert team.client().get("/", headers=anns_cookie).status_code == 401
    assert ann.client.post("/logout", data={"csrf": ann.csrf}).url.path == "/login"  # From a tab that Ann left open.
    assert audit_trail(team.store)["user", "action"].rows()[-3:] == [
        ("ann", "was signed out, as bob signed in in the same browser"),
        ("bob", "signed in"),
        ("bob", "signed out"),
    ]


def test_signing_out_works_while_the_store_is_gone(team):
    ann, file = team.nurse("ann"), team.store.file
    cookie = {"Cookie": f"{COOKIE}={ann.client.cookies[COOKIE]}"}
    file.rename(away := file.with_suffix(".away"))
    assert ann.client.post("/logout", follow_redirects=False).status_code == 303
    away.rename(file)
    assert team.client().get("/", headers=cookie).status_code == 401


@pytest.mark.parametrize(
    "lift", [lambda store: unlock_user(store, "ANN"), lambda store: add_user(store, "ann", PASSWORD)]
)
def test_a_lock_is_lifted_by_the_administrator(team, lift):
    add_user(team.store, "ann", PASSWORD)
    lock(ann := computer(team, "10.0.0.1"))
    assert attempt(ann) == 429
    lift(team.store)
    assert attempt(ann) == 303


def test_a_stranger_locks_only_himself_out(team):
    add_user(team.store, "ann", PASSWORD), add_user(team.store, "mal", PASSWORD)
    hers, his = computer(team, "10.0.0.1"), computer(team, "10.0.0.1")  # As on a terminal server.
    assert attempt(hers) == attempt(his, "mal") == 303
    lock(his), lock(his, "nobody")
    assert (attempt(his), attempt(hers), attempt(computer(team, "10.0.0.2"))) == (429, 303, 303)
    from_everywhere = [attempt(computer(team, f"10.0.1.{number}"), password="a guess") for number in range(100)]
    assert (from_everywhere[0], from_everywhere[-1], attempt(hers)) == (401, 429, 303)
    lock(hers)


def test_a_change_ends_sessions_and_an_unlock_does_not(team):
    ann = team.nurse("ann")
    unlock_user(team.store, "ann")
    assert Nurse(ann.client).listed()
    change_user(team.store, "ann", ["Northside"], None)
    assert ann.client.get("/").status_code == 401


@pytest.mark.parametrize(
    ("name", "host", "origin", "status"),
    [
        ("calls.example", "127.0.0.1:8000", "https://calls.example", 303),
        ("Calls.Example:443", "calls.example:443", "https://calls.example", 303),
        ("calls.example", "calls.example:8443", "https://calls.example:8443", 303),
        ("calls.example:8443", "calls.example", "https://calls.example:8443", 303),
        ("calls.example:8443", "localhost:8000", "https://calls.example:8443", 303),
        ("fd00::7", "[fd00::7]", "https://[fd00::7]", 303),
        ("calls.example", "127.0.0.1:8000", "https://calls.example:8443", 403),
        ("calls.example", "calls.example", "https://intranet.example", 403),
        ("calls.example", "calls.example", "null", 403),
        ("calls.example", "intranet.example", "https://intranet.example", 400),
        ("calls.example", "calls.example:1@intranet.example", "https://calls.example", 400),
    ],
)
def test_a_proxy_may_send_any_of_the_usual_host_headers(plain_run, name, host, origin, status):
    app = create_app(plain_run.model.saved, Access(TOKEN, Address(names=[name], behind_tls_proxy=True)))
    headers = {"Host": host, "Origin": origin, "X-Forwarded-Host": origin.partition("//")[2]}
    answer = TestClient(app, follow_redirects=False).post("/login", data={"token": TOKEN}, headers=headers)
    assert answer.status_code == status
    assert "Secure" in answer.headers["Set-Cookie"] if status == 303 else "Host header" in answer.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--behind-tls-proxy --proxy *", "a proxy's address"),
        ("--behind-tls-proxy --proxy 0.0.0.0/0", "a proxy's address"),
        ("--behind-tls-proxy --proxy proxy.example", "a proxy's address"),
        ("--proxy 127.0.0.1", "--behind-tls-proxy"),
        ("--name https://calls.example/", "a host's name"),
        ("--fhir-server http://ehr.example/fhir", "https://"),
    ],
)
def test_options_that_would_not_do_what_they_say_are_refused(plain_run, command, options, words):
    assert words in command("serve", plain_run.folder, "--port", "0", *options.split()).err


def test_a_session_ends_after_twelve_hours_however_busy_it_is(team):
    team.access.sessions.idle_seconds = 7 * 3600
    ann, signed_in, statuses = team.nurse("ann"), time.time(), []
    for hours in (6, 11.9, 12.1):
        with time_machine.travel(signed_in + 3600 * hours):
            statuses.append(ann.client.get("/inpatients").status_code)
    assert statuses == [200, 200, 401]


@pytest.mark.parametrize(("has_provider", "status"), [(False, 200), (True, 401)])
def test_with_a_provider_the_token_opens_no_page_even_before_the_first_user(plain_run, store_url, has_provider, status):
    with closing(Store(store_url)) as store:
        app = create_app(plain_run.model.saved, Access(TOKEN, store=store, has_provider=has_provider))
        answer = TestClient(app, "http://localhost").get("/", headers={"Authorization": f"Bearer {TOKEN}"})
    assert answer.status_code == status


def test_a_large_body_needs_the_token_even_at_a_public_address(plain_run):
    client = TestClient(create_app(plain_run.model.saved, Access(TOKEN)), "http://localhost")

    def status(size, **headers):
        return client.request("GET", "/cds-services", content=b" " * size, headers=headers).status_code

    assert (status(2**16), status(2**16 + 1), status(2**16 + 1, Authorization=f"Bearer {TOKEN}")) == (200, 413, 200)


@pytest.mark.parametrize(
    ("issued", "expires", "is_accepted"), [(-20, 120, True), (-60, 120, False), (0, 3500, True), (0, 3700, False)]
)
def test_a_jwt_is_refused_that_is_older_than_the_server_or_lasts_over_an_hour(issued, expires, is_accepted):
    key, issuer, hook = ec.generate_private_key(ec.SECP384R1()), "https://ehr.example", "http://localhost/cds-services"
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "one"}
    access, now = Access(TOKEN, clients={issuer: jwt.PyJWKSet.from_dict({"keys": [public]})}), time.time()
    claims = {"iss": issuer, "aud": hook, "iat": now + issued, "exp": now + expires, "jti": "first"}
    token = jwt.encode(claims, jwt.Key.load(key, "ES384"), "ES384", {"kid": "one"})
    with nullcontext() if is_accepted else pytest.raises(RefusedJwtError, match="is older than this server"):
        assert access.client_of(token, [hook]) == issuer


def test_refused_jwts_are_logged_only_within_the_limit_on_requests(plain_run, monkeypatch, caplog):
    monkeypatch.setattr("readmit.serve.guard.ANONYMOUS_REQUESTS_A_MINUTE", 2)
    client = TestClient(create_app(plain_run.model.saved, Access(TOKEN)), "http://localhost")
    forged = {"Authorization": "Bearer forged"}
    statuses = [client.post("/cds-services/readmit-patient-view", headers=forged).status_code for _ in range(6)]
    assert 429 in statuses
    assert caplog.text.count("A JWT was refused") == statuses.count(401)
