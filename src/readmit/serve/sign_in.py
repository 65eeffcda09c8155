"""Signing in and out: by password, through the hospital's OIDC provider, or by the token until there are users."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from starlette.concurrency import run_in_threadpool

from readmit.care import users
from readmit.care.users import TOKEN, User
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.serve.access import Access
from readmit.serve.rendering import page
from readmit.serve.requests import Form
from readmit.serve.sessions import COOKIE

ATTEMPTS = parse("5 per 15 minutes")
SECRET_VARIABLE = "READMIT_OIDC_SECRET"
OIDC_COOKIE, MOST_PENDING, PENDING_SECONDS = "readmit_oidc", 10_000, 600
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Provider:
    """The hospital's OpenID Connect provider, and this server's id there."""

    issuer: str
    client_id: str

    def __post_init__(self) -> None:
        address = urlsplit(self.issuer)
        if not self.client_id or (
            address.scheme != "https" and (address.scheme, address.hostname in LOOPBACK_NAMES) != ("http", True)
        ):
            raise InputError("OIDC needs both --oidc-issuer, an address that begins with https://, and --oidc-client.")

    def client(self) -> Any:
        from authlib.integrations.starlette_client import OAuth

        return OAuth().register(
            "hospital",
            client_id=self.client_id,
            client_secret=os.environ.get(SECRET_VARIABLE),
            server_metadata_url=f"{self.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email", "code_challenge_method": "S256"},
        )


def login_page(access: Access, status: int = 401, problem: str = "", unsaved: str = "") -> Response:
    """`unsaved` is a note that came with a form whose session had ended."""
    return page(
        "login", status, problem=problem, unsaved=unsaved, by_token=access.token_opens_pages(), oidc=access.has_provider
    )


def routes(access: Access, provider: Provider | None) -> APIRouter:
    router, limiter = APIRouter(include_in_schema=False), MovingWindowRateLimiter(MemoryStorage())

    @router.get("/login")
    def login_form() -> Response:
        return login_page(access, 200)

    @router.post("/login")
    def login(form: Form) -> Response:
        if access.token_opens_pages():
            is_right = access.is_token(form["token"].strip())
            return _signed_in(access, TOKEN) if is_right else login_page(access, problem="That is not the token.")
        name = form["name"].strip().lower()
        if not limiter.hit(ATTEMPTS, name):
            return login_page(access, 429, "There have been too many attempts for that name. Wait 15 minutes.")
        user = access.find_user(name)
        if not users.has_password(user, form["password"]) or user is None:
            # A name that is no user's may be a password, typed in the wrong box.
            access.audit(user.name if user else "(unknown)", "failed to sign in")
            return login_page(access, problem="The name or the password is wrong.")
        limiter.clear(ATTEMPTS, name)
        return _signed_in(access, user)

    @router.post("/logout")
    def logout(request: Request) -> Response:
        access.sessions.end(request.cookies.get(COOKIE, ""))
        response = RedirectResponse("/login", 303)
        response.delete_cookie(COOKIE)
        return response

    if provider:
        _add_oidc(router, access, provider)
    return router


def _add_oidc(router: APIRouter, access: Access, provider: Provider) -> None:
    """Authlib keeps its state, nonce and PKCE verifier in `request.session`. Here that stays on the server."""
    client, pending = provider.client(), dict[str, dict[str, Any]]()

    @router.get("/login/oidc")
    async def begin(request: Request) -> Response:
        if len(pending) >= MOST_PENDING:
            del pending[next(iter(pending))]
        request.scope["session"] = pending[cookie := secrets.token_urlsafe(32)] = {}
        back = f"{'https' if access.secure else 'http'}://{request.headers['host']}/login/oidc/done"
        try:
            response = await client.authorize_redirect(request, back)
        except Exception as error:  # Whatever the provider or the network does, the page says so.
            return await _failed(access, error)
        response.set_cookie(OIDC_COOKIE, cookie, PENDING_SECONDS, secure=access.secure, httponly=True, samesite="lax")
        return response

    @router.get("/login/oidc/done")
    async def done(request: Request) -> Response:
        request.scope["session"] = pending.pop(request.cookies.get(OIDC_COOKIE, ""), {})
        try:
            claims = (await client.authorize_access_token(request))["userinfo"]
        except Exception as error:
            return await _failed(access, error)
        return await run_in_threadpool(_admitted, access, claims)


async def _failed(access: Access, error: Exception) -> Response:
    log.warning("Signing in through the provider failed with %s", type(error).__name__)
    return await run_in_threadpool(login_page, access, 401, "Signing in through the hospital did not work. Try again.")


def _admitted(access: Access, claims: Mapping[str, Any]) -> Response:
    """The provider knows everybody in the hospital. Only those whom `readmit users add` has named may come in."""
    email = None if claims.get("email_verified") in (False, "false") else claims.get("email")
    names = [name for name in (claims["sub"], email) if isinstance(name, str)]
    if user := next((user for user in map(access.find_user, names) if user and not user.password_hash), None):
        return _signed_in(access, user)
    access.audit(repr(names[-1][:200]), "was refused at sign-in")
    return login_page(access, 403, f"{names[-1]} is not a user of this list. Ask whoever runs it to add you.")


def _signed_in(access: Access, user: User) -> Response:
    access.audit(user.name, "signed in")
    response = RedirectResponse("/", 303)
    response.set_cookie(COOKIE, access.sessions.start(user), secure=access.secure, httponly=True, samesite="lax")
    return response
