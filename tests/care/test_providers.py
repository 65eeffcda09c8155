"""Who gets in, by what a provider says. This one gives the claims that Entra ID and Okta document, and worse."""

import json
import threading
import time
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from nurses import PASSWORD, TOKEN
from starlette.testclient import TestClient

from readmit.care.store import Store
from readmit.care.store.audit import audit_trail
from readmit.care.users import add_user
from readmit.serve import Address, Provider, create_app
from readmit.serve.access import Access

ANN, OID = "ann@hospital.example", "6f1c2a9e-0b7d-4c55-9a10-3e8f5d2b7c41"
VERIFIED, UNVERIFIED = {"email": ANN, "email_verified": True}, {"email": ANN, "email_verified": False}


@pytest.fixture(scope="module")
def provider():
    key, said = rsa.generate_private_key(65537, 2048), SimpleNamespace()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/token":
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                said.secret = self.headers["Authorization"], form.get("client_secret")
            endpoints = {f"{name}_endpoint": f"{said.issuer}/{name}" for name in ("authorization", "token", "userinfo")}
            answer = {
                "/keys": {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)]},
                "/token": {
                    "access_token": "a",
                    "token_type": "Bearer",
                    "id_token": jwt.encode(said.token, jwt.Key.load(key, "RS256")),
                },
                "/userinfo": said.userinfo,
            }.get(self.path, {"issuer": said.issuer, "jwks_uri": f"{said.issuer}/keys"} | endpoints | said.metadata)
            self.send_response(500 if answer is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST, log_message = do_GET, lambda *_: None

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        said.issuer = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield said
        server.shutdown()


@pytest.fixture
def who_gets_in(plain_run, provider, store_url, monkeypatch):
    monkeypatch.setenv("READMIT_OIDC_SECRET", "se+cret"), monkeypatch.setenv("NO_PROXY", "*")

    def sign_in(in_token, in_userinfo, trusts_email=False, **metadata):
        provider.token, provider.metadata = {}, metadata
        provider.userinfo = None if in_userinfo is None else {"sub": "Zk3"} | in_userinfo
        access = Access(TOKEN, Address(names=["calls.example"], behind_tls_proxy=True), store=store, has_provider=True)
        app = create_app(plain_run.model.saved, access, provider=Provider(provider.issuer, "readmit", trusts_email))
        browser = TestClient(app, "https://localhost", follow_redirects=False)
        if not (begun := browser.get("/login/oidc")).is_redirect:
            return begun.status_code
        asked = dict(parse_qsl(urlsplit(begun.headers["Location"]).query))
        assert (asked["redirect_uri"], asked["prompt"]) == ("https://calls.example/login/oidc/done", "login")
        times = {"iat": int(time.time()), "exp": int(time.time()) + 60}
        provider.token = (
            {"iss": provider.issuer, "aud": "readmit", "sub": "Zk3", "nonce": asked["nonce"]} | times | in_token
        )
        status = browser.get("/login/oidc/done", params={"code": "c", "state": asked["state"]}).status_code
        return audit_trail(store)["user"][-1] if status == 303 else status

    with closing(Store(store_url)) as store:
        for name in (ANN, "kim@hospital.example", "named-by-subject"):
            add_user(store, name, None)
        add_user(store, "eve@hospital.example", None, subject=OID)
        add_user(store, "pat@hospital.example", PASSWORD)
        yield sign_in


def test_an_address_counts_only_if_it_is_verified(who_gets_in):
    assert who_gets_in({}, VERIFIED) == who_gets_in(VERIFIED, {}) == ANN
    assert who_gets_in({"email": ANN}, VERIFIED | {"email": "Ann@Hospital.example", "email_verified": "true"}) == ANN
    assert who_gets_in({"email": ANN}, UNVERIFIED) == who_gets_in(UNVERIFIED, VERIFIED) == 403
    assert who_gets_in(VERIFIED | {"email": "porter@hospital.example"}, {"email": ANN}) == 403
    assert who_gets_in({"email": ANN}, {"email": ANN}) == who_gets_in({}, UNVERIFIED, trusts_email=True) == 403
    assert who_gets_in({"email": ANN}, {}, trusts_email=True) == ANN
    assert who_gets_in({"email": ANN, "xms_edov": True}, {"email": ANN}) == ANN
    assert (
        who_gets_in({"email": ANN, "xms_edov": False}, VERIFIED)
        == who_gets_in(UNVERIFIED | {"sub": ANN}, {"sub": ANN})
        == 403
    )
    assert who_gets_in({"email_verified": False}, {"email": ANN}, trusts_email=True) == 403
    assert who_gets_in({"email": ANN}, None) == who_gets_in({"sub": ANN}, UNVERIFIED | {"sub": ANN}) == 403
    assert who_gets_in(VERIFIED, None) == who_gets_in({"sub": ANN}, {"sub": ANN}) == ANN
    assert who_gets_in({"sub": ANN}, None) == who_gets_in({"email": ANN}, None, trusts_email=True) == 403
    assert who_gets_in(UNVERIFIED | {"sub": ANN}, {"sub": ANN, "email": "porter@hospital.example"}) == 403
    assert who_gets_in({}, VERIFIED | {"email": "\N{KELVIN SIGN}im@hospital.example"}) == 403


def test_a_user_with_an_id_or_a_password_is_not_let_in_by_their_address(who_gets_in):
    assert who_gets_in({"oid": OID}, None) == "eve@hospital.example"
    assert who_gets_in({"sub": "named-by-subject"}, None) == "named-by-subject"
    for name in ("eve", "pat"):
        assert who_gets_in({}, VERIFIED | {"email": f"{name}@hospital.example"}) == 403


def test_a_token_that_is_not_for_this_sign_in_is_refused(who_gets_in):
    for wrong in ({"aud": "other", "azp": "readmit"}, {"iss": "https://other.example"}, {"nonce": "old"}, {"exp": 1}):
        assert who_gets_in(VERIFIED | wrong, VERIFIED) == 401
    assert [who_gets_in({"auth_time": int(time.time()) - age}, VERIFIED) for age in (0, 600)] == [ANN, 401]
    assert who_gets_in({}, VERIFIED | {"sub": "another"}) == 401
    assert who_gets_in(VERIFIED | {"iss": "https://other.example"}, {}, issuer="https://other.example") == 401


def test_the_secret_goes_in_the_way_that_the_provider_takes(who_gets_in, provider):
    assert who_gets_in({}, VERIFIED) == ANN
    assert provider.secret == (f"Basic {b64encode(b'readmit:se%2Bcret').decode()}", None)
    assert who_gets_in({}, VERIFIED, token_endpoint_auth_methods_supported=["client_secret_post"]) == ANN
    assert provider.secret == (None, "se+cret")
