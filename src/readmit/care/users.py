"""Named users. One who is removed keeps a row, so that the shared token never opens the pages again."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sql

from readmit.care.store import Store, audit
from readmit.care.store.tables import claims, users
from readmit.care.tasks import sites_with_tasks
from readmit.core import values
from readmit.core.clock import now
from readmit.core.errors import InputError, nearest
from readmit.core.log import log

if TYPE_CHECKING:
    from pwdlib import PasswordHash

NAME = re.compile(r"[\w@.+|'-]{1,200}")
SUBJECT = re.compile(r"[!-~]([ -~]{0,253}[!-~])?")
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1000


class User(NamedTuple):
    """Somebody who may open the pages. A user without a password signs in through the hospital's provider.

    Attributes:
        sites: The sites whose patients they may see, in lower case. With none, they see every site.
        subject: Their id at the provider, if that and not their name is what it knows them by.
        added: When they were last added, or changed. A session from before then is over.
    """

    name: str
    sites: tuple[str, ...] = ()
    password_hash: str | None = None
    is_manager: bool = False
    subject: str | None = None
    added: datetime | None = None

    def may_see(self, site: str | None) -> bool:
        return not self.sites or (site or "").lower() in self.sites

    @property
    def sites_in_words(self) -> str:
        return ", ".join(self.sites) or "every site"

    @property
    def signs_in_by(self) -> str:
        if self.password_hash:
            return "password"
        return f"OIDC id {self.subject}" if self.subject else "OIDC"

    @property
    def role(self) -> str:
        return "manager" if self.is_manager else "member"


TOKEN = User("(token)", is_manager=True)
"""Whoever holds the server's token. No named user can be called that."""


def add_user(
    store: Store,
    name: str,
    password: str | None,
    sites: Iterable[str] | None = None,
    is_manager: bool | None = None,
    subject: str | None = None,
) -> User:
    """Add a user, or change how one signs in. Sites, a role or a subject that is not given stays as it was.

    A user who was removed keeps only their sites.
    """
    if not NAME.fullmatch(name):
        raise InputError("A user's name is one word of letters, digits and @ . + - _, such as an e-mail address.")
    if password is not None and not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise InputError(f"A password needs {SHORTEST_PASSWORD} characters or more, and at most {LONGEST_PASSWORD:,}.")
    if subject is not None and not SUBJECT.fullmatch(subject):
        raise InputError(
            "An id at the provider is up to 255 plain characters. Copy it again, without spaces around it."
        )
    password_hash = password and _hasher().hash(password)
    with store.changing() as connection:
        current = find_user(connection, name)
        removed = _first(connection, name=name.lower())
        earlier = current or User(name.lower(), removed.sites if removed else ())
        subject = None if password else subject or earlier.subject
        user = _with_rights(earlier, sites, is_manager)._replace(password_hash=password_hash, subject=subject)
        _warn_of_unknown_sites(connection, user)
        return _save(connection, user, current)


def change_user(store: Store, name: str, sites: Iterable[str] | None, is_manager: bool | None) -> User:
    """Change a user's sites or role. The way that they sign in stays as it is."""
    with store.changing() as connection:
        current = _existing(connection, name)
        user = _with_rights(current, sites, is_manager)
        _warn_of_unknown_sites(connection, user)
        return _save(connection, user, current)


def remove_user(store: Store, name: str) -> None:
    with store.changing() as connection:
        user = _existing(connection, name)
        connection.execute(users.update().filter_by(name=user.name).values(removed=now(), password_hash=None))
        connection.execute(claims.delete().filter_by(user=user.name))
        audit.record_command(connection, f"removed the user {user.name}")


def unlock_user(store: Store, name: str) -> None:
    """Make a running server count this user's wrong passwords afresh."""
    with store.changing() as connection:
        user = _existing(connection, name)
        connection.execute(users.update().filter_by(name=user.name).values(unlocked=now()))
        audit.record_command(connection, f"unlocked the user {user.name}")


def last_unlocked(connection: sql.Connection, user: User) -> datetime | None:
    return connection.scalar(sql.select(users.c.unlocked).filter_by(name=user.name))


def list_users(store: Store) -> list[User]:
    with store.using() as connection:
        rows = connection.execute(sql.select(users).filter_by(removed=None).order_by(users.c.name))
        return [_user(row) for row in rows]


def find_user(connection: sql.Connection, name: str) -> User | None:
    return _first(connection, name=name.lower(), removed=None) if NAME.fullmatch(name) else None


def find_by_subject(connection: sql.Connection, subject: str) -> User | None:
    return _first(connection, subject=subject, removed=None) if SUBJECT.fullmatch(subject) else None


def has_had_users(connection: sql.Connection) -> bool:
    return connection.execute(sql.select(users.c.name).limit(1)).first() is not None


def has_password(user: User | None, password: str) -> bool:
    """Say whether this is the user's password. It takes as long for a user who does not exist."""
    their_hash = user.password_hash if user else None
    matches = _hasher().verify(password[:LONGEST_PASSWORD], their_hash or _nobodys_hash())
    return matches and their_hash is not None


def _with_rights(user: User, sites: Iterable[str] | None, is_manager: bool | None) -> User:
    if sites is not None:
        spelt = [values.lower(site) or "" for site in sites]
        if not all(spelt):
            raise InputError("A site needs a name. Give --all-sites for a user who may see them all.")
        user = user._replace(sites=tuple(dict.fromkeys(spelt)))
    return user if is_manager is None else user._replace(is_manager=is_manager)


def _warn_of_unknown_sites(connection: sql.Connection, user: User) -> None:
    """Such a site is not refused, since a new one has no discharges yet, and a mistyped one shows nobody."""
    known = sites_with_tasks(connection) if user.sites else set()
    for site in user.sites:
        if known and site not in known:
            log.warning("No list has had a patient of the site '%s'. %s", site, nearest(site, sorted(known)))


def _save(connection: sql.Connection, user: User, current: User | None) -> User:
    """Write the user's row, which ends their sessions, and tell the audit trail what has changed."""
    other = find_by_subject(connection, user.subject) if user.subject else None
    if other and other.name != user.name:
        raise InputError(f"The id {user.subject} is that of the user {other.name}. Remove that user first.")
    user = user._replace(added=now())
    connection.execute(users.delete().filter_by(name=user.name))
    connection.execute(users.insert(), user._asdict())
    if current:
        action = f"changed the user {user.name}: {'; '.join(_changes(current, user)) or 'nothing'}"
    else:
        action = f"added the user {user.name}: {user.role}; sees {user.sites_in_words}; signs in by {user.signs_in_by}"
    audit.record_command(connection, action)
    return user


def _changes(before: User, after: User) -> Iterator[str]:
    if before.role != after.role:
        yield f"{after.role}, and was a {before.role}"
    if before.sites != after.sites:
        yield f"sees {after.sites_in_words}, and saw {before.sites_in_words}"
    if before.signs_in_by != after.signs_in_by:
        yield f"signs in by {after.signs_in_by}, and did by {before.signs_in_by}"
    elif before.password_hash != after.password_hash:
        yield "a new password"


def _existing(connection: sql.Connection, name: str) -> User:
    if user := find_user(connection, name):
        return user
    raise InputError(f"There is no user '{name}'. `readmit users list` shows them all.")


def _first(connection: sql.Connection, **wanted: str | None) -> User | None:
    row = connection.execute(sql.select(users).filter_by(**wanted)).first()
    return _user(row) if row else None


def _user(row: sql.Row) -> User:
    return User(row.name, tuple(row.sites), row.password_hash, row.is_manager, row.subject, row.added)


@cache
def _hasher() -> "PasswordHash":
    from pwdlib import PasswordHash

    return PasswordHash.recommended()


@cache
def _nobodys_hash() -> str:
    return _hasher().hash("")
