"""Who may see patient data: holders of the token, browsers that signed in with it, and CDS clients with known keys."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jwt

from readmit.core.errors import InputError

SESSION_SECONDS, MOST_SESSIONS = 12 * 3600, 10_000
JWT_SECONDS, CLOCK_SKEW = 3600, 30
ALGORITHMS = ["ES384", "RS384", "ES256", "RS256"]


def read_clients(clients: Sequence[str]) -> dict[str, jwt.PyJWKSet]:
    """Each issuer's public keys, from "ISSUER=FILE". Keys are never fetched, whatever a JWT's header says."""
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


@dataclass
class Access:
    """Used only from the event loop, so it needs no lock."""

    token: str = field(repr=False)
    secure: bool = False
    clients: dict[str, jwt.PyJWKSet] = field(default_factory=dict)
    started: float = field(default_factory=time.time)
    sessions: dict[str, float] = field(default_factory=dict, repr=False)
    spent: dict[tuple[str, str], float] = field(default_factory=dict, repr=False)

    def is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.token.encode())

    def sign_in(self) -> str:
        if len(self.sessions) >= MOST_SESSIONS:
            del self.sessions[next(iter(self.sessions))]
        self.sessions[session := secrets.token_urlsafe(32)] = time.time() + SESSION_SECONDS
        return session

    def is_session(self, session: str) -> bool:
        return self.sessions.get(session, 0) > time.time()

    def is_client(self, text: str, audience: str) -> bool:
        """A JWT as CDS Hooks defines it: signed by a known issuer, for this very URL, unexpired and unused."""
        try:
            keys = self.clients[jwt.decode(text, options={"verify_signature": False})["iss"]]
            key = keys[jwt.get_unverified_header(text)["kid"]].key
            claims = jwt.decode(
                text,
                key,
                ALGORITHMS,
                {"require": ["iss", "aud", "exp", "iat", "jti"]},
                audience=audience,
                leeway=CLOCK_SKEW,
            )
            issued, expires, use = float(claims["iat"]), float(claims["exp"]), (claims["iss"], claims["jti"])
        except (jwt.PyJWTError, LookupError, TypeError, ValueError, OverflowError):
            return False
        now = time.time()
        while self.spent and next(iter(self.spent.values())) < now:
            del self.spent[next(iter(self.spent))]
        # One issued before this server started may have been spent on its forerunner.
        if use in self.spent or issued < self.started - CLOCK_SKEW or expires > now + JWT_SECONDS:
            return False
        self.spent[use] = expires + CLOCK_SKEW
        return True
