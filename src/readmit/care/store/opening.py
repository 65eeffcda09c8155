"""Which store a command means. A programme has one, and a command that would start a second by mistake is stopped.

The user's data folder holds each set of records' default store. It also notes where each model, and each set of
records, has been listed from.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

import platformdirs
import sqlalchemy as sql

from readmit.care.store import Database, Store, StoreError, name_of
from readmit.care.store.migrations import format_of
from readmit.care.store.tables import calls, last_list, trials, users
from readmit.core.errors import InputError, listed
from readmit.core.log import log
from readmit.ingest.parsing import urls
from readmit.ingest.parsing.urls import SQLITE
from readmit.ingest.source import Source


def stores_folder() -> Path:
    return platformdirs.user_data_path("readmit", appauthor=False)


@contextmanager
def open_store(url: str | None, source: Source | None = None, may_create: bool = True) -> Iterator[Store]:
    """Open the store that `url_meant` finds, and check that it is for this kind of records."""
    with closing(Store(url_meant(url, source), may_create)) as store:
        if source:
            store.require_kind_of_records(source.study.simulated)
        if store.is_new:
            log.info("Started a new store, %s", store.name)
            if source:
                _warn_of_other_stores(store, source)
        yield store


def open_programme(url: str | None, source: Source, model_id: str) -> AbstractContextManager[Store]:
    """Open the store in which this model's lists of these records are kept, for a command that reports on them."""
    return open_store(url or store_for(source, model_id), source, may_create=False)


def url_meant(url: str | None, source: Source | None) -> str:
    """Return the URL that is given, or else that of the records' store, or else the only one in the data folder."""
    return url or (source and store_for(source)) or _the_only_one()


def store_for(source: Source, model_id: str | None = None) -> str | None:
    """Return the URL of the store that the settings name, or else that of the records' default.

    Frames have no place, and so no default. Raises `InputError` if another store seems to be the programme's.
    """
    places, named = _places(source), source.study.worklist.store
    if named and name_of(named) in _stores_used_with(places) and _is_gone(named):
        raise InputError(
            f"The store {named} is gone, and the lists of these records were kept in it.",
            "Put it back, or use `readmit store restore`. To start without its calls and users, give it as --store.",
        )
    if named and _exists(named):
        return named
    default = _default_file(places, source.study.simulated) if places and not named else None
    url = SQLITE + default.as_posix() if default else named
    # Once these records have a list of their own, it does not matter where else the model has been used.
    keys = places if model_id is None or (url and _has_a_list(url)) else [*places, model_id]
    _refuse_a_second_store(url, named, _stores_used_with(keys))
    if default:
        _point_to(default, places, source.study.simulated)
    return url


def existing_store_for(source: Source) -> str | None:
    """Return the records' store for a command that can do without one. One that the settings name must be there."""
    url = store_for(source)
    return url if url and (source.study.worklist.store or _exists(url)) else None


def note_use(store: Store, source: Source, model_id: str) -> None:
    """Note that these records and this model were listed in this store, for `store_for` to find.

    A failure is ignored: a container may have no data folder to write to, and names its store every time.
    """
    with suppress(OSError):
        for key in (*_places(source), model_id):
            _write_once(_uses_of(key) / _digest(store.name), store.name)


def _refuse_a_second_store(url: str | None, named: str | None, used_before: set[str]) -> None:
    """Stop if a store that was used before holds a trial, or holds calls or users while the one at `url` has none."""
    for other in sorted(used_before - {url and urls.resolved(url)}):
        work = _work_in(other)
        if "a trial" in work or (work and not (url and _work_in(url))):
            problem = f"There is no store {named}" if named else "No store is named"
            raise InputError(
                f"{problem}, and the lists for this model or these records have been kept in {other}, which holds "
                f"{' and '.join(work)}.",
                "Give it as --store, or in worklist.store. "
                f"For a separate programme, give --store {url or 'sqlite:///calls.sqlite'}.",
            )


def _warn_of_other_stores(new: Store, source: Source) -> None:
    """A new --store is obeyed, since that is how a separate programme begins. But its name may be mistyped."""
    others = _stores_used_with(_places(source)) - {new.name}
    if others:
        log.warning(
            "The lists of these records have been kept in %s. The new store has none of its calls, users or trial.",
            listed(sorted(others)),
        )


def _places(source: Source) -> list[str]:
    """Return the records' path or URL as it was given and, if that leads through a link, where the link now points."""
    if not source.study.data:
        return []
    if source.url and not source.url.startswith(SQLITE):
        return [source.study.data]
    path = source.url.removeprefix(SQLITE) if source.url else source.path.absolute()
    as_given = (SQLITE if source.url else "") + os.path.normpath(path)
    return list(dict.fromkeys([as_given, source.study.data]))


def _default_file(places: list[str], simulated: bool) -> Path:
    """Return the store of the first place that has one, so a link keeps its store when it is pointed elsewhere."""
    for place in places:
        file = _own_file(place, simulated)
        if file.exists():
            return file
        if (pointer := file.with_suffix(".pointer")).exists():
            return file.with_name(pointer.read_text(encoding="utf-8"))
    return _own_file(places[0], simulated)


def _point_to(default: Path, places: list[str], simulated: bool) -> None:
    """Leave a pointer to the default store for each place that has no store of its own."""
    for place in places:
        file = _own_file(place, simulated)
        pointer = file.with_suffix(".pointer")
        if file != default and not file.exists() and not pointer.exists():
            _write_once(pointer, default.name)


def _own_file(place: str, simulated: bool) -> Path:
    """Return the file that is named after this place, whether or not it exists."""
    last_part = re.split(r"[/\\]", place.partition("?")[0].rstrip("/\\"))[-1]
    name = re.sub(r"\W+", "-", last_part)[:40]
    ending = "-simulated" if simulated else ""
    return stores_folder() / f"{name}-{_digest(place)}{ending}.sqlite"


def _stores_used_with(keys: list[str]) -> set[str]:
    """Return the URLs that `note_use` has noted for these places or models."""
    notes = [note for key in keys for note in _uses_of(key).glob("*")]
    return {note.read_text(encoding="utf-8") for note in notes} - {""}


def _work_in(url: str) -> list[str]:
    """Name what the store holds that a second one would lack. One that cannot be opened now may hold anything."""
    if not _exists(url):
        return []
    kinds = {
        "calls": sql.select(calls),
        "users": sql.select(users),
        "a trial": sql.select(trials).filter_by(ended=None),
    }
    try:
        with closing(Store(url, may_create=False)) as store, store.using() as connection:
            return [kind for kind, query in kinds.items() if connection.execute(query.limit(1)).first()]
    except StoreError:
        return ["work that cannot be checked just now"]
    except InputError:  # It is no store any more.
        return []


def _has_a_list(url: str) -> bool:
    """Say whether a list has been recorded in the store. One that was only given a user is no programme yet."""
    if not _exists(url):
        return False
    with closing(Store(url)) as store, store.using() as connection:
        return connection.execute(sql.select(last_list.c.day)).first() is not None


def _is_gone(url: str) -> bool:
    if url.startswith(SQLITE):
        return not _exists(url)
    with closing(Database(url)) as database, database.using() as connection:
        return not format_of(connection, database.name, may_be_none=True)


def _exists(url: str) -> bool:
    """Say whether a store's file exists. A database on a server is assumed to."""
    return not url.startswith(SQLITE) or Path(url.removeprefix(SQLITE)).expanduser().is_file()


def _uses_of(key: str) -> Path:
    return stores_folder() / "uses" / _digest(key)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _write_once(path: Path, text: str) -> None:
    stores_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_text(text, encoding="utf-8")


def _the_only_one() -> str:
    found = [SQLITE + path.as_posix() for path in sorted(stores_folder().glob("*.sqlite"))]
    if len(found) != 1:
        choices = f" There are these: {listed(found)}." if found else ""
        raise InputError(f"Name the store with --store, or its records with --data.{choices}")
    return found[0]
