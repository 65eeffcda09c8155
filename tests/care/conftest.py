import shutil
from contextlib import ExitStack, closing
from datetime import date
from types import SimpleNamespace

import polars as pl
import pytest
import time_machine
from helpers import QUICK, tables_of, write
from nurses import Team
from wards import MONDAY, RULES, SETTINGS, as_of, stays

import readmit
from readmit import api
from readmit.simulation.extract import with_contacts


@pytest.fixture(scope="session")
def plain_hospital(hospital, tmp_path_factory):
    """Stays, patients with names and phones, and ED visits: few enough tables to be read in an instant."""
    tables = with_contacts(tables_of(hospital))
    visits = tables["events"].filter(system="visit")
    folder = tmp_path_factory.mktemp("plain")
    return write(folder, admissions=tables["admissions"], patients=tables["patients"], events=visits)


@pytest.fixture(scope="session")
def plain_run(plain_hospital, tmp_path_factory):
    return readmit.run(plain_hospital, tmp_path_factory.mktemp("run") / "run", models="cox", folds=2, settings=QUICK)


@pytest.fixture
def records(plain_hospital, tmp_path):
    return shutil.copytree(plain_hospital, tmp_path / "records")


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path / 'calls.sqlite'}"


@pytest.fixture
def start(plain_run, records, store_url):
    with ExitStack() as teams:

        def start(url=store_url, data=records, **options):
            return teams.enter_context(closing(Team(plain_run.model.saved, data, url, **options)))

        yield start


@pytest.fixture
def team(start):
    return start()


@pytest.fixture(scope="session")
def ward_run(tmp_path_factory):
    history = as_of(stays(date(2023, 1, 1), 300, 0), date(2023, 10, 27))
    return readmit.run(
        {"admissions": history}, tmp_path_factory.mktemp("run") / "run", models="cox", folds=2, settings=QUICK
    )


@pytest.fixture
def ward(ward_run, tmp_path):
    """Tuesday 2 July, with the records of Monday."""
    truth = stays(MONDAY, 20, 2, a_day=6).filter(
        (pl.col("disposition") != "transfer") | (pl.col("admit").dt.month() == 6)
    )
    data, url = (
        write(tmp_path / "records", admissions=as_of(truth, date(2024, 7, 1))),
        f"sqlite:///{tmp_path / 's.sqlite'}",
    )
    with (
        time_machine.travel("2024-07-02 12:00 +0000"),
        closing(Team(ward_run.model.saved, data, url, SETTINGS)) as team,
    ):

        def file(name="calls.csv", **worklist):
            api.worklist(
                ward_run.folder,
                data,
                tmp_path / name,
                top=999,
                settings=SETTINGS | {"worklist": RULES | worklist},
                store=url,
            )
            return pl.read_csv(tmp_path / name, try_parse_dates=True) if name.endswith("csv") else tmp_path / name

        yield SimpleNamespace(team=team, ann=team.nurse("ann"), truth=truth, data=data, url=url, file=file)
