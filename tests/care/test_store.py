import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from datetime import date
from pathlib import Path

import httpx2
import polars as pl
import pytest
import sqlalchemy as sql
import time_machine
import xlsxwriter
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from databases import engine, execute, load
from helpers import tables_of, write
from nurses import PASSWORD, TOKEN, Nurse

from readmit import InputError, api
from readmit.care.calls import every_call
from readmit.care.store import Store
from readmit.care.store.audit import audit_trail
from readmit.care.store.migrations import STEPS
from readmit.care.store.tables import METADATA
from readmit.care.trial import assigned, find_trial
from readmit.care.users import has_password, list_users


def notes_in(url):
    with closing(Store(url)) as store, store.using() as connection:
        return [call.note for call in every_call(connection)]


def test_the_migrations_build_the_tables_in_a_private_file(store_url):
    with closing(Store(store_url)) as store, store.using() as connection:
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []
    assert store.file.stat().st_mode & 0o777 == 0o600


def test_a_store_that_0_2_0_wrote_opens_whole(store_url, tmp_path):
    """Its server made it: a list before any trial, then a trial, four users, and every kind of call."""
    with closing(sqlite3.connect(tmp_path / "calls.sqlite")) as connection:
        connection.executescript((Path(__file__).parents[1] / "formats/2/store.sql").read_text())
    with closing(Store(store_url)) as store:
        users, trail = list_users(store), audit_trail(store)
        with store.using() as connection:
            calls, trial = every_call(connection), find_trial(connection)
            arms = Counter(each.arm for each in assigned(connection, trial).values())
            listed_before = set(assigned(connection, None))
    assert [(user.name, user.sites, has_password(user, PASSWORD)) for user in users] == [
        ("ann", (), True),
        ("bob", ("general",), True),
        ("di@example.org", (), False),
    ]
    assert [(call.outcome, call.note, call.status, call.corrects) for call in calls] == [
        ("no_answer", "Rang twice.", "recorded", None),
        ("reached", "Has her tablets.", "recorded", None),
        ("call_back", "", "recorded", None),
        ("reached", "Wrong button.", "corrected", None),
        ("declined", "", "recorded", 4),
        ("reached", "Wrong patient.", "corrected", None),
        ("withdrawn", "", "withdrawn", 6),
    ]
    assert (calls[2].patient_id, calls[2].call_back_on) == ("P0000941", date(2027, 1, 4))
    assert (trial.started, trial.holdout, trial.top) == (date(2024, 12, 30), 0.5, 5)
    assert trail["action"].str.contains("in place of 4287 patients").sum() == 1
    assert (arms, listed_before) == ({"listed": 5, "held_out": 5}, {"P0000399", "P0001057"})
    assert {"started trial 1", "removed the user cy", "corrected call 6", "took"} <= set(trail["action"])


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_calls_of_format_1_become_tasks(start, records, store_url, tmp_path, kind, request):
    """One was reached after her ED visit, one was promised a call, one declined, and one's call was withdrawn."""
    with closing(sqlite3.connect(tmp_path / "calls.sqlite")) as connection:
        connection.executescript((Path(__file__).parents[1] / "formats/2/store.sql").read_text())
        connection.execute("UPDATE readmit_about SET simulated = NULL")
        connection.commit()
    url = _copied_to(request.getfixturevalue(kind), store_url) if kind == "postgresql" else store_url
    stays = ["P0000034,2024-12-16", "P0000941,2024-12-14", "P0001127,2024-12-24", "P0001011,2024-12-10"]
    admissions = ["patient_id,discharge,admit,disposition", *(f"{stay},2024-12-05,home" for stay in stays)]
    admissions.append("P0000082,2024-12-30,2024-12-05,home")
    folder = write(
        tmp_path / "then",
        admissions="\n".join(admissions),
        events="""
        patient_id,date,system,code
        P0000034,2024-12-20,visit,ED""",
    )
    accept = {"feed": {"accept": ["admissions.*", "patients.*", "events"]}}
    for today, due in (("2027-01-03", ["P0001011"]), ("2027-01-04", ["P0000941", "P0001011"])):
        with time_machine.travel(f"{today} 12:00"):
            ann = start(url, folder, settings=accept).nurse("ann")
            assert (ann.listed(), set(ann.listed(view="done")) >= {"P0000034", "P0001127"}) == (due, True)
    if kind == "postgresql":
        with engine(url).begin() as connection:
            METADATA.drop_all(connection)


def _copied_to(url, sqlite_url):
    """The same store of format 1, on a server."""
    with engine(sqlite_url).begin() as source, engine(url).begin() as target:
        METADATA.drop_all(target)
        STEPS[0](Operations(MigrationContext.configure(target)))
        target.execute(sql.text("DELETE FROM readmit_about"))
        (tables := sql.MetaData()).reflect(source)
        for table in tables.tables.values():
            if rows := source.execute(table.select()).mappings().all():
                target.execute(table.insert(), rows)
        for table in ("readmit_audit", "readmit_calls"):
            target.execute(sql.text(f"SELECT setval('{table}_id_seq', MAX(id)) FROM {table}"))
    return url


def test_a_store_of_a_later_release_of_other_records_or_of_another_program_is_left_alone(store_url, tmp_path):
    with closing(Store(store_url)) as store:
        store.require_kind_of_records(simulated=True)
        with pytest.raises(InputError, match="is for simulated records"):
            store.require_kind_of_records(simulated=False)
    execute(store_url, "UPDATE readmit_about SET format = 99")
    with pytest.raises(InputError, match="later readmit"):
        Store(store_url)
    execute(other := f"sqlite:///{tmp_path / 'other.sqlite'}", "CREATE TABLE theirs (a)")
    with pytest.raises(InputError, match="no store of readmit's"):
        Store(other)


@pytest.mark.parametrize("trouble", ["locked", "full", "gone"])
def test_a_call_that_cannot_be_saved_says_so_and_keeps_its_note(start, store_url, trouble, monkeypatch):
    monkeypatch.setattr("readmit.care.store.WAIT_SECONDS", 0.1)
    team = start()
    ann, file, note = team.nurse("ann"), team.store.file, "A long note. " * 150
    first = ann.listed()[0]
    ann.call(first, "no_answer", note="before")

    def fill(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    with closing(sqlite3.connect(file, isolation_level=None)) as other:
        if trouble == "locked":
            other.execute("BEGIN EXCLUSIVE")
        elif trouble == "full":
            sql.event.listen(team.store.engine, "checkout", fill)
        else:
            file.rename(file.with_suffix(".away"))
        saved = 0
        while (answer := ann.send("/call", first, outcome="no_answer", note=note, follow=False)).status_code == 303:
            saved += 1  # Into the room that is left on the file's last page.
    assert (answer.status_code, "Nothing was saved" in answer.text, note in answer.text) == (503, True, True)
    if trouble == "full":
        sql.event.remove(team.store.engine, "checkout", fill)
        team.store.engine.dispose()
    elif trouble == "gone":
        assert not file.exists()
        file.with_suffix(".away").rename(file)
    assert ann.call(first, note="after").status_code == 200
    assert notes_in(store_url) == ["before", *[note.strip()] * saved, "after"]


def test_a_confirmed_call_survives_a_kill(plain_run, records, store_url):
    command = [sys.executable, "-m", "readmit", "serve", plain_run.folder, records, "--port", "0", "--store", store_url]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"READMIT_TOKEN": TOKEN}
    ) as server:
        try:
            with httpx2.Client(base_url=server.stdout.readline().split()[-1], trust_env=False, timeout=60) as client:
                client.post("/login", data={"token": TOKEN})
                ann = Nurse(client)
                assert (
                    ann.send("/call", ann.listed()[0], outcome="reached", note="kept", follow=False).status_code == 303
                )
        finally:
            server.kill()
    assert notes_in(store_url) == ["kept"]


def test_a_database_is_read_again(start, records, postgresql, monkeypatch):
    load(postgresql, records)
    monkeypatch.setattr("readmit.serve.live.DATABASE_SECONDS", 1)
    team = start(data=postgresql)
    ann = team.nurse("ann")
    first, second = ann.listed()[:2]
    ann.call(second)
    execute(postgresql, f"UPDATE patients SET death_date = '2024-12-30' WHERE patient_id = '{first}'")
    monkeypatch.setattr("readmit.serve.live.DATABASE_SECONDS", 10**9)  # Its next turn has come.
    team.live.poll(), team.live.poll()
    assert (team.live.problem, {first, second} & set(ann.listed())) == ("", set())


def test_a_workbook_is_read_again_and_its_banner_goes_once_it_is_mended(start, records, tmp_path):
    def save(tables):
        with xlsxwriter.Workbook(book) as workbook:
            for name, table in tables.items():
                table.write_excel(workbook, name)

    (folder := tmp_path / "export").mkdir()
    book, tables = folder / "export.xlsx", tables_of(records)
    save(tables)
    team = start(data=api.init(folder)[0])
    ann = team.nurse("ann")
    first = ann.listed()[0]
    book.write_bytes(book.read_bytes()[:5000])
    team.live.poll(), team.live.poll()
    assert ("last good ones" in ann.client.get("/").text, ann.listed()[0]) == (True, first)
    died = pl.when(patient_id=first).then(pl.lit("2024-12-30")).otherwise("death_date")
    save(tables | {"patients": tables["patients"].with_columns(death_date=died)})
    team.live.poll(), team.live.poll()
    assert ("last good ones" in ann.client.get("/").text, first in ann.listed()) == (False, False)
