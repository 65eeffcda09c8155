"""Signing in and out: by password, or by the token until there are users.

Guesses at a password are limited, in such a way that whoever guesses locks only themselves out. Attempts at a name are
counted for each address, and for all addresses together. A browser in which the user has signed in before has a count
of its own instead, which nobody elsewhere can use up. It proves that with a cookie.
"""

import hmac
import secrets
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from readmit.care import users
from readmit.care.store import StoreError
from readmit.care.users import TOKEN, User
from readmit.serve.access import COOKIE, Access
from readmit.serve.bodies import Form, page

LOCKED = "There have been too many attempts for that name. Wait 15 minutes, or ask whoever runs the list to unlock it."
LONGEST_NAME = 300
FROM_ONE_PLACE, FROM_EVERYWHERE = parse("5 per 15 minutes"), parse("100 per 15 minutes")
BROWSER_COOKIE, BROWSER_COOKIE_SECONDS = "readmit_browser", 365 * 86_400
MOST_USERS_A_BROWSER = 30


def routes(access: Access) -> APIRouter:
    router, limiter = APIRouter(include_in_schema=False), AttemptLimiter()

    @router.get("/login")
    def login_form() -> Response:
        return login_page(access, 200)

    @router.post("/login")
    def login(request: Request, form: Form) -> Response:
        if access.token_opens_pages():
            return _by_token(access, request, form["token"].strip())
        attempt = _attempt(access, request, form["name"].strip().lower()[:LONGEST_NAME])
        user = attempt.user
        who = user.name if user else "(unknown)"  # A name that is no user's may be a password in the wrong box.
        if not limiter.allow(attempt):
            access.audit(who, "tried to sign in while locked")
            return login_page(access, 429, LOCKED)
        if not users.has_password(user, form["password"]) or user is None:
            access.audit(who, "failed to sign in")
            return login_page(access, problem="The name or the password is wrong.")
        limiter.forgive(attempt)
        response = signed_in(access, request, user)
        access.set_cookie(response, BROWSER_COOKIE, attempt.browser.cookie_with(user), BROWSER_COOKIE_SECONDS)
        return response

    @router.post("/logout")
    def logout(request: Request) -> Response:
        """Signing out works even if the store is down."""
        if session := access.sessions.end(request.cookies.get(COOKIE, "")):
            with suppress(StoreError):
                access.audit(session.user.name, "signed out")
        response = RedirectResponse("/login", 303)
        access.set_cookie(response, COOKIE, "", seconds=0)
        return response

    return router


def login_page(access: Access, status: int = 401, problem: str = "", unsaved: str = "") -> Response:
    """Show the form for signing in. `unsaved` is a note that came with a form whose session had ended."""
    return page(
        "login", status, problem=problem, unsaved=unsaved, by_token=access.token_opens_pages(), oidc=access.has_provider
    )


def signed_in(access: Access, request: Request, user: User) -> Response:
    """Start the user's session, and end that of whoever was signed in in this browser."""
    if earlier := access.sessions.end(request.cookies.get(COOKIE, "")):
        access.audit(earlier.user.name, f"was signed out, as {user.name} signed in in the same browser")
    access.audit(user.name, "signed in")
    response = RedirectResponse("/", 303)
    access.set_cookie(response, COOKIE, access.sessions.start(user))
    return response


def _by_token(access: Access, request: Request, typed: str) -> Response:
    if access.is_token(typed):
        return signed_in(access, request, TOKEN)
    access.audit(TOKEN.name, "failed to sign in")
    return login_page(access, problem="That is not the token.")


class Browser(NamedTuple):
    """A browser's random `id`, and a signature of it for each user who has signed in there, the latest first."""

    id: str
    signatures: tuple[str, ...]

    @classmethod
    def of(cls, cookie: str) -> "Browser":
        id, *signatures = cookie.split(".")
        if id.isascii() and id.isalnum():
            return cls(id, tuple(signatures))
        return cls(secrets.token_hex(16), ())

    def knows(self, user: User | None) -> bool:
        return bool(user and user.password_hash and self._signature(user) in self.signatures)

    def cookie_with(self, user: User) -> str:
        signatures = dict.fromkeys([self._signature(user), *self.signatures])
        return ".".join([self.id, *list(signatures)[:MOST_USERS_A_BROWSER]])

    def _signature(self, user: User) -> str:
        """The key is the password's hash, which only the store has, and which outlasts a restart."""
        return hmac.new(str(user.password_hash).encode(), self.id.encode(), "sha256").hexdigest()[:20]


class Attempt(NamedTuple):
    """An attempt to sign in. A name that is no `user`'s is counted alike, so that a lock gives no name away."""

    name: str
    user: User | None
    unlocked: datetime | None
    address: str
    browser: Browser

    @property
    def account(self) -> str:
        """What the attempts are counted under. Unlocking or changing the user changes it, so counts start afresh."""
        return repr((self.name, self.unlocked, self.user and self.user.added))

    @property
    def place(self) -> str:
        return f"browser {self.browser.id}" if self.browser.knows(self.user) else self.address


class AttemptLimiter:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def allow(self, attempt: Attempt) -> bool:
        """Count the attempt, and say whether it is within the limits."""
        if not self._limiter.hit(FROM_ONE_PLACE, attempt.account, attempt.place):
            return False
        return attempt.browser.knows(attempt.user) or self._limiter.hit(FROM_EVERYWHERE, attempt.account)

    def forgive(self, attempt: Attempt) -> None:
        self._limiter.clear(FROM_ONE_PLACE, attempt.account, attempt.place)


def _attempt(access: Access, request: Request, name: str) -> Attempt:
    assert access.store, "Without a store, the token opens the pages."
    with access.store.using() as connection:
        user = users.find_user(connection, name)
        unlocked = users.last_unlocked(connection, user) if user else None
    return Attempt(name, user, unlocked, request.state.address, Browser.of(request.cookies.get(BROWSER_COOKIE, "")))
