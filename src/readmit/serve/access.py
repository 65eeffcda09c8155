"""Who may see patient data: named users, holders of the token, and CDS clients with known keys."""

import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jwt
from starlette.responses import Response

from readmit.care.store import Store, audit
from readmit.care.users import TOKEN, User, find_user, has_had_users
from readmit.core.errors import InputError
from readmit.serve.address import Address

COOKIE = "readmit_session"
LONGEST_SECONDS, MOST_SESSIONS = 12 * 3600, 10_000

JWT_SECONDS, CLOCK_SKEW = 3600, 30
ALGORITHMS = ["ES384", "RS384", "ES256", "RS256"]


class RefusedJwtError(Exception):
    """Its message says why, and quotes nothing of the JWT."""


@dataclass
class Session:
    """A browser's session. `user` is as they were at sign-in, and every form carries the `csrf` token.

    `last_list` is the address of the list as they last had it, with its view and its filters.
    """

    user: User
    csrf: str = field(default_factory=secrets.token_urlsafe, repr=False)
    started: float = field(default_factory=time.time)
    last_seen: float = field(default_factory=time.time)
    last_list: str = "/?"


@dataclass
class Sessions:
    idle_seconds: float = 20 * 60
    _by_cookie: dict[str, Session] = field(default_factory=dict, repr=False)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def start(self, user: User) -> str:
        """Start a session, and return its cookie. If there are too many, the oldest ends."""
        cookie = secrets.token_urlsafe(32)
        with self._lock:
            if len(self._by_cookie) >= MOST_SESSIONS:
                del self._by_cookie[next(iter(self._by_cookie))]
            self._by_cookie[cookie] = Session(user)
        return cookie

    def resume(self, cookie: str) -> Session | None:
        """Return the cookie's session unless it has run out, and note that it is in use."""
        session, now = self._by_cookie.get(cookie), time.time()
        if session is None or now - session.last_seen > self.idle_seconds or now - session.started > LONGEST_SECONDS:
            return None
        session.last_seen = now
        return session

    def end(self, cookie: str) -> Session | None:
        """End the cookie's session, and return it if it was still going."""
        session = self.resume(cookie)
        with self._lock:
            self._by_cookie.pop(cookie, None)
        return session


class Caller(NamedTuple):
    """Who a request is from. Only a browser has a `session`."""

    user: User
    session: Session | None = None

    @property
    def csrf(self) -> str:
        """The token that a browser's forms must carry."""
        return self.session.csrf if self.session else ""

    @property
    def last_list(self) -> str:
        return self.session.last_list if self.session else "/?"


@dataclass
class Access:
    """The server's credentials, users and sessions. Without a `store` there are no users and no audit trail."""

    token: str = field(repr=False)
    address: Address = field(default_factory=Address)
    clients: dict[str, jwt.PyJWKSet] = field(default_factory=dict)
    store: Store | None = None
    has_provider: bool = False
    sessions: Sessions = field(default_factory=Sessions)
    started: float = field(default_factory=time.time)
    _used_jwts: dict[tuple[str, str], float] = field(default_factory=dict, repr=False)

    def is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.token.encode())

    def token_opens_pages(self) -> bool:
        """The token opens the pages only until there has been a named user, or a provider is named."""
        if self.store is None:
            return True
        with self.store.using() as connection:
            return not self.has_provider and not has_had_users(connection)

    def find_user(self, name: str) -> User | None:
        if self.store is None:
            return None
        with self.store.using() as connection:
            return find_user(connection, name)

    def still_admits(self, user: User) -> bool:
        """A user who has been removed or changed must sign in again."""
        return self.token_opens_pages() if user == TOKEN else self.find_user(user.name) == user

    def audit(self, user: str, action: str, patient_ids: Iterable[str] = ()) -> None:
        if self.store:
            with self.store.using() as connection:
                audit.record(connection, user, action, patient_ids)

    def set_cookie(self, response: Response, name: str, value: str, seconds: int | None = None) -> None:
        response.set_cookie(name, value, seconds, secure=self.address.secure, httponly=True, samesite="lax")

    def client_of(self, token: str, audience: list[str]) -> str:
        """Return the issuer of a JWT, if it is signed with a known key, for this URL, unexpired and unused.

        Otherwise raise `RefusedJwtError`. Only the event loop calls this, so it needs no lock.
        """
        try:
            claims = self._verified_claims(token, audience)
            issued, expires, id = float(claims["iat"]), float(claims["exp"]), (claims["iss"], claims["jti"])
        except LookupError:
            raise RefusedJwtError("its iss or kid is not known") from None
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError) as error:
            raise RefusedJwtError(type(error).__name__) from None
        now, used = time.time(), self._used_jwts
        while used and next(iter(used.values())) < now:  # An expired one is refused anyway.
            del used[next(iter(used))]
        # One issued before this server started may have been used on the server before it.
        if id in used or issued < self.started - CLOCK_SKEW or expires > now + JWT_SECONDS:
            raise RefusedJwtError("it was used before, is older than this server, or lasts over an hour")
        used[id] = expires + CLOCK_SKEW
        return claims["iss"]

    def _verified_claims(self, token: str, audience: list[str]) -> dict[str, Any]:
        issuer = jwt.decode(token, options={"verify_signature": False})["iss"]
        keys, header = self.clients[issuer], jwt.get_unverified_header(token)
        key = jwt.Key.load(keys[header["kid"]].key, header["alg"])
        required = ["iss", "aud", "exp", "iat", "jti"]
        return jwt.decode(token, key, ALGORITHMS, {"require": required}, audience=audience, leeway=CLOCK_SKEW)


def read_clients(clients: Sequence[str]) -> dict[str, jwt.PyJWKSet]:
    """Read each issuer's public keys from "ISSUER=FILE". Keys are never fetched, whatever a JWT's header says."""
    keys = {}
    for client in clients:
        issuer, _, file = client.rpartition("=")
        try:
            keys[issuer] = jwt.PyJWKSet.from_json(Path(file).read_text(encoding="utf-8"))
        except (jwt.PyJWTError, ValueError, AttributeError):
            issuer = ""
        if not issuer:
            raise InputError(f"--cds-client {client} must be ISSUER=FILE, where FILE is a JWK Set of public keys.")
    return keys
