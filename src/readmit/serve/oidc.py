"""Signing in through the hospital's OpenID Connect provider, by the code flow with PKCE."""

import math
import os
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from readmit.care import users
from readmit.care.users import User
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.serve.access import CLOCK_SKEW, Access
from readmit.serve.address import is_private
from readmit.serve.sign_in import login_page, signed_in

SECRET_VARIABLE = "READMIT_OIDC_SECRET"
COOKIE, MOST_PENDING, PENDING_SECONDS = "readmit_oidc", 10_000, 600
SCOPE = "openid email profile"
"""Entra ID gives its object id only with `profile`."""

Claims = Mapping[str, Any]


@dataclass(frozen=True)
class Provider:
    """The hospital's provider, and this server's id there.

    With `trusts_email`, an address counts as verified unless the provider says that it is not.
    """

    issuer: str
    client_id: str
    trusts_email: bool = False

    def __post_init__(self) -> None:
        if not self.client_id or not is_private(self.issuer):
            raise InputError("OIDC needs both --oidc-issuer, an address that begins with https://, and --oidc-client.")

    def client(self) -> Any:
        from authlib.integrations.starlette_client import OAuth

        return OAuth().register(
            "hospital",
            client_id=self.client_id,
            client_secret=os.environ.get(SECRET_VARIABLE),
            server_metadata_url=f"{self.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": SCOPE, "code_challenge_method": "S256"},
        )


class Email(NamedTuple):
    """An address from the provider. `is_verified` is None where the provider does not say."""

    address: str | None
    is_verified: bool | None

    @classmethod
    def in_claims(cls, claims: Claims) -> "Email":
        """Read the address. `xms_edov` is how Entra ID says that it is in a domain that its tenant owns."""
        address = claims.get("email")
        stated = [claims[name] for name in ("email_verified", "xms_edov") if claims.get(name) is not None]
        is_verified = all(str(value).lower() in ("true", "1") for value in stated) if stated else None
        return cls(address if isinstance(address, str) else None, is_verified)

    def with_later(self, later: "Email") -> "Email":
        """Join the ID token's claims to UserInfo's. If either says that the address is not verified, it is not."""
        if self.address and later.address and self.address.lower() != later.address.lower():
            return later._replace(is_verified=False) if self.is_verified is False else later
        stated = [each.is_verified for each in (self, later) if each.is_verified is not None]
        return Email(later.address or self.address, all(stated) if stated else None)


def routes(access: Access, provider: Provider) -> APIRouter:
    """Authlib keeps its state, nonce and PKCE verifier in `request.session`. Here that stays on the server."""
    router, client = APIRouter(include_in_schema=False), provider.client()
    pending: dict[str, dict[str, Any]] = {}

    @router.get("/login/oidc")
    async def begin(request: Request) -> Response:
        """The provider is told to ask who it is. On a ward's computer, it may still remember the last nurse."""
        if len(pending) >= MOST_PENDING:
            del pending[next(iter(pending))]
        cookie = secrets.token_urlsafe(32)
        request.scope["session"] = pending[cookie] = {"began": time.time()}
        back = f"{request.state.own_origins[0]}/login/oidc/done"
        try:
            response = await client.authorize_redirect(request, back, prompt="login", max_age="0")
        except Exception as error:  # Whatever the provider or the network does, the page says so.
            return await run_in_threadpool(_failed, access, error)
        access.set_cookie(response, COOKIE, cookie, PENDING_SECONDS)
        return response

    @router.get("/login/oidc/done")
    async def done(request: Request) -> Response:
        request.scope["session"] = pending.pop(request.cookies.get(COOKIE, ""), {})
        try:
            token = await _redeem_the_code(client, request, provider)
            user = await run_in_threadpool(_user_by_id, access, token["userinfo"])
            email = None if user else await _email_of(client, token)
        except Exception as error:
            return await run_in_threadpool(_failed, access, error)
        if user:
            return await run_in_threadpool(signed_in, access, request, user)
        assert email
        return await run_in_threadpool(_by_email, access, request, provider, email, token["userinfo"])

    return router


async def _redeem_the_code(client: Any, request: Request, provider: Provider) -> dict[str, Any]:
    """Exchange the code for a token, and check it. The token's `userinfo` has the claims of its ID token."""
    metadata = await client.load_server_metadata()
    if metadata["issuer"].rstrip("/") != provider.issuer.rstrip("/"):
        raise InputError(f"The provider calls itself {metadata['issuer']}, which is not --oidc-issuer.")
    wanted = {
        "iss": {"essential": True, "value": metadata["issuer"]},
        "aud": {"essential": True, "value": client.client_id},
    }
    token = await client.authorize_access_token(request, claims_options=wanted, **_credentials(client, metadata))
    if "id_token" not in token or not isinstance(token["userinfo"]["sub"], str):
        raise InputError("The provider gave no ID token with a subject.")
    if token["userinfo"].get("auth_time", math.inf) < request.session["began"] - CLOCK_SKEW:
        raise InputError("The provider did not ask who this is, but went by an earlier sign-in.")
    return token


def _credentials(client: Any, metadata: Claims) -> dict[str, Any]:
    """Give the secret in the way that the provider takes it. A header has it percent-encoded (RFC 6749, 2.3.1)."""
    if not client.client_secret:
        return {}
    ways = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
    if "client_secret_basic" in ways:
        return {"auth": (quote(client.client_id, safe=""), quote(client.client_secret, safe=""))}
    return {"auth": _no_header, "client_id": client.client_id, "client_secret": client.client_secret}


def _no_header(request: Any) -> Any:
    return request


async def _email_of(client: Any, token: dict[str, Any]) -> Email:
    """Return the address, from the ID token and from UserInfo.

    UserInfo may be behind a firewall. It might have said no, so only a yes in the ID token counts then.
    """
    in_token = Email.in_claims(token["userinfo"])
    if "userinfo_endpoint" not in await client.load_server_metadata():
        return in_token
    try:
        claims = await client.userinfo(token=token)
    except httpx2.HTTPError as error:
        log.warning("The provider's UserInfo failed with %s", type(error).__name__)
        return in_token._replace(is_verified=bool(in_token.is_verified))
    if claims.get("sub") != token["userinfo"]["sub"]:
        raise InputError("UserInfo describes another subject than the ID token.")
    return in_token.with_later(Email.in_claims(claims))


def _user_by_id(access: Access, claims: Claims) -> User | None:
    """Find the user who was added with this id, or whose name is such an id and no address."""
    assert access.store
    ids = [id for id in map(claims.get, ("oid", "sub")) if isinstance(id, str)]
    with access.store.using() as connection:
        found = [users.find_by_subject(connection, id) for id in ids]
    found += [_user_named(access, id) for id in ids if "@" not in id]
    return next((user for user in found if user), None)


def _user_named(access: Access, name: str) -> User | None:
    """Find the user of this name, unless they have a password or an id of their own.

    Only ASCII is put into lower case, so a look-alike such as the Kelvin sign does not pass for a K.
    """
    user = access.find_user(name) if name.isascii() or name == name.lower() else None
    return user if user and not user.password_hash and not user.subject else None


def _by_email(access: Access, request: Request, provider: Provider, email: Email, claims: Claims) -> Response:
    """Sign in the user with this address. The provider knows the whole hospital, but only added users may come in."""
    id = claims.get("oid") or claims["sub"]
    # Some providers make the address the subject, and so vouch for it unless they say otherwise.
    if email.is_verified is not False and (user := _user_named(access, claims["sub"])):
        return signed_in(access, request, user)
    user = _user_named(access, email.address) if email.address else None
    is_verified = provider.trusts_email if email.is_verified is None else email.is_verified
    if user and is_verified:
        return signed_in(access, request, user)
    who = "(provider) " + "".join(filter(str.isprintable, email.address or id))[:200]
    if user:
        access.audit(who, "was refused at sign-in, as the address is not verified")
        words = f"The hospital's provider does not say that {email.address} is verified as yours."
    else:
        access.audit(who, "was refused at sign-in")
        words = f"{email.address or 'This account'} is not a user of this list, or signs in another way."
    return login_page(access, 403, f"{words} Ask whoever runs the list to add you, by the id {id}")


def _failed(access: Access, error: Exception) -> Response:
    """Log the provider's reason for the administrator, since it holds no patient's data, and show the form again."""
    log.warning("Signing in through the provider failed with %s: %r", type(error).__name__, str(error)[:300])
    return login_page(access, 401, "Signing in through the hospital did not work. Try again.")
