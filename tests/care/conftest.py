import shutil
from contextlib import ExitStack, closing

import pytest
from helpers import QUICK, tables_of, write
from nurses import Team

import readmit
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
