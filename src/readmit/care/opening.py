"""Which store a command means."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from readmit.care.store import Store, default_url, stores_folder
from readmit.care.trial import find_trial
from readmit.core.errors import InputError, listed
from readmit.core.settings import Study
from readmit.ingest.parsing.urls import SQLITE


@contextmanager
def open_store(url: str | None, study: Study | None = None, may_create: bool = True) -> Iterator[Store]:
    """The one at `url`; or else that of the study's records; or else the only one in the user's data folder."""
    if url is None and study and study.data:
        url = default_url(study.data, study.simulated)
    with closing(Store(url or _the_only_one(), may_create)) as store:
        if study:
            store.keep_to(study.simulated)
        yield store


def is_in_a_trial(study: Study) -> bool:
    """Whether the settings ask for one, or one is running in the records' default store."""
    url = default_url(study.data or "", study.simulated)
    if study.worklist.holdout or not Path(url.removeprefix(SQLITE)).is_file():
        return bool(study.worklist.holdout)
    with closing(Store(url)) as store, store.using() as connection:
        trial = find_trial(connection)
    return trial is not None and trial.ended is None


def _the_only_one() -> str:
    urls = [SQLITE + path.as_posix() for path in sorted(stores_folder().glob("*.sqlite"))]
    if len(urls) != 1:
        choices = f" There are these: {listed(urls)}." if urls else ""
        raise InputError(f"Name the store with --store, or its records with --data.{choices}")
    return urls[0]
