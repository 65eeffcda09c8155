"""Backing the store up, restoring and pruning it, and the health check."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

import polars as pl
import pytest
import sqlalchemy as sql
import time_machine
from alembic.migration import MigrationContext
from alembic.operations import Operations
from databases import engine, execute
from nurses import TOKEN

from readmit import InputError, api
from readmit.care import programme
from readmit.care.calls import AsListed, CallForm, record_call
from readmit.care.store import Store, audit
from readmit.care.store.backup import back_up, restore
from readmit.care.store.migrations import STEPS
from readmit.care.store.retention import prune
from readmit.care.store.tables import METADATA
from readmit.ingest.parsing.urls import without_password


@pytest.fixture
def new_url(request, tmp_path):
    def new_url(kind):
        name = f"s{uuid4().hex}"
        if kind == "sqlite":
            return f"sqlite:///{tmp_path / name}.sqlite"
        execute(server := request.getfixturevalue("postgresql"), f"CREATE SCHEMA {name}")
        return f"{server}?options=-csearch_path%3D{name}"

    return new_url


def everything_in(url):
    with closing(Store(url)) as store, store.using() as connection:
        queries = {table.name: sql.select(table).order_by(*table.primary_key) for table in METADATA.sorted_tables}
        return {name.removeprefix("readmit_"): connection.execute(query).all() for name, query in queries.items()}


def poll(team):
    team.live.poll(), team.live.poll()


@pytest.mark.parametrize(("first", "second"), [("sqlite", "postgresql"), ("postgresql", "sqlite")])
def test_a_restored_store_has_every_row_and_goes_on(start, new_url, command, tmp_path, first, second):
    old, new, file = new_url(first), new_url(second), tmp_path / "backup.sqlite"
    ann = start(old).nurse("ann", "Northside")
    called, other = ann.listed()[:2]
    ann.call(called, note="Ünïcode", needs_clinician="on")
    assert command("store", "backup", "--out", file, "--store", old).status == 0
    assert "ann   password     northside" in command("store", "restore", file, "--store", new).out
    restored = everything_in(new)
    assert restored["audit"].pop().action == "restored the store from a backup"
    original = everything_in(old)
    for tables in (restored, original):
        tables["users"] = [user._asdict() | {"added": None} for user in tables["users"]]
    assert (restored, file.stat().st_mode & 0o777) == (original, 0o600)
    assert "never overwritten" in command("store", "restore", file, "--store", new).err
    bob = start(new).nurse("bob")
    bob.call(other)
    assert set(bob.listed(view="done")) == {called, other}


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_backup_is_of_one_moment_while_others_write(new_url, tmp_path, kind):
    def write():
        while not done.is_set():
            with store.changing() as connection:
                audit.record(connection, "ann", "one of a pair")
                connection.execute(sql.text("UPDATE readmit_about SET revision = revision + 1"))
            has_begun.set()

    has_begun, done = threading.Event(), threading.Event()
    with closing(Store(new_url(kind))) as store:
        (writer := threading.Thread(target=write)).start()
        has_begun.wait()
        try:
            back_up(store, tmp_path / "backup.sqlite")
        finally:
            done.set(), writer.join()
    rows = everything_in(f"sqlite:///{tmp_path / 'backup.sqlite'}")
    assert rows["about"][0].revision == sum(each.user == "ann" for each in rows["audit"])


def test_what_is_no_whole_backup_restores_nothing(new_url, tmp_path):
    with closing(Store(new_url("sqlite"))) as store:
        back_up(store, file := tmp_path / "backup.sqlite")
        with pytest.raises(InputError, match="the store itself"):
            back_up(store, store.file)
    whole = file.read_bytes()
    for content in (b"", b"patient_id,note\n" * 100, whole[:-4096], whole[:-100]):
        file.write_bytes(content)
        with pytest.raises(InputError, match="damaged, or is no backup"):
            restore(file, f"sqlite:///{tmp_path / 'restored.sqlite'}")
    assert not (tmp_path / "restored.sqlite").exists()


def copied_back(file, store):
    shutil.copy(file, store.file)


@pytest.mark.parametrize("put_back", [copied_back, lambda file, store: restore(file, store.name)])
def test_an_emptied_store_is_no_new_one_and_a_running_server_takes_its_backup(team, command, tmp_path, put_back):
    ann, file = team.nurse("ann"), tmp_path / "backup.sqlite"
    first, second, third = ann.listed()[:3]
    ann.call(first)
    back_up(team.store, file)
    ann.call(second)
    team.store.file.write_bytes(b"\n")
    assert (ann.client.get("/").status_code, "store" in ann.client.get("/health").json()["problems"]) == (503, True)
    assert "The store has been emptied" in ann.client.get("/").text
    assert "has been emptied" in command("users", "add", "bob", "--oidc", "--store", team.store.name).err
    put_back(file, team.store)
    assert "store" not in ann.client.get("/health").json()["problems"]
    if put_back is not copied_back:
        assert ann.client.get("/", follow_redirects=False).status_code == 401
        ann = team.nurse("ann")
    ann.send("/call", third, outcome="reached", follow=False)  # It has the id of the call that was lost.
    assert set(ann.listed(view="done")) == {first, third}


def test_a_store_that_is_gone_is_not_replaced_unseen(start, plain_run, records, store_url, tmp_path):
    team, named = start(), {"worklist": {"store": store_url}}
    team.nurse("ann")
    back_up(team.store, tmp_path / "backup.sqlite")
    team.store.file.unlink()
    with pytest.raises(InputError, match="is gone"):
        api.worklist(plain_run.folder, records, tmp_path / "list.csv", settings=named)
    with ThreadPoolExecutor(4) as at_once:
        assert sum(each.is_new for each in at_once.map(Store, [store_url] * 4)) == 1
    assert "store" in team.client().get("/health", headers={"Host": "10.0.0.5"}).json()["problems"]
    assert team.client().post("/login", data={"token": TOKEN}).status_code == 503
    with closing(Store(store_url)) as other, pytest.raises(InputError, match="a backup of another store"):
        back_up(other, tmp_path / "backup.sqlite")


def test_a_server_stops_using_a_store_that_the_settings_have_left(team, records):
    ann = team.nurse("ann")
    (records / "study.toml").write_text('worklist.store = "sqlite:///other.sqlite"'), poll(team)
    assert "must be restarted" in ann.client.get("/").text
    (records / "study.toml").write_text(f'worklist.store = "{team.store.name}"'), poll(team)
    assert (bool(ann.listed()), team.live.problem) == (True, "")


def test_the_health_check_tries_every_table(team):
    execute(team.store.name, "DROP TABLE readmit_calls")
    assert "store" in team.client().get("/health").json()["problems"]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_backup_leaves_a_store_of_0_2_0_as_it_is(new_url, command, tmp_path, kind):
    with engine(old := new_url(kind)).begin() as connection:
        STEPS[0](Operations(MigrationContext.configure(connection)))
    execute(old, "INSERT INTO readmit_users (name, sites, added) VALUES ('ann', '[\"north\"]', '2024-01-01 00:00:00')")
    execute(old, "INSERT INTO readmit_audit VALUES (1, '2024-01-01 00:00:00', 'ann', 'signed in', '[]')")
    file = tmp_path / "backup.sqlite"
    assert command("store", "backup", "--out", file, "--store", old).status == 0
    assert [execute(url, "SELECT format FROM readmit_about") for url in (old, f"sqlite:///{file}")] == [[(1,)]] * 2
    assert "north" in command("store", "restore", file, "--store", new_url("sqlite")).out
    with closing(Store(new_url("sqlite"))) as other, pytest.raises(InputError, match="a backup of another store"):
        back_up(other, file)
    with closing(Store(old)) as upgraded:
        back_up(upgraded, file)


def test_a_list_that_a_restored_store_lacks_is_recorded_again(start, plain_run, records, store_url, tmp_path):
    api.worklist(plain_run.folder, records, tmp_path / "list.csv", date(2024, 12, 10), store=store_url)
    with closing(Store(store_url)) as store:
        back_up(store, tmp_path / "backup.sqlite")
    team = start()
    due = team.nurse("ann").listed()
    shutil.copy(tmp_path / "backup.sqlite", team.store.file)
    assert (ann := team.nurse("ann")).listed() != due
    poll(team)
    assert ann.listed() == due


def test_a_commit_is_made_to_last_and_a_urls_options_are_kept(new_url, postgresql):
    with closing(Store(new_url("sqlite"))) as store, store.using() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 3  # EXTRA
    url = new_url("postgresql")
    with (
        closing(
            Store(
                url
                + "%20-csynchronous_commit%3Doff%20-cdefault_transaction_isolation%3Dserializable&application_name=ours"
            )
        ) as store,
        store.using() as connection,
    ):
        shown = [
            connection.scalar(sql.text(f"SHOW {name}"))
            for name in ("synchronous_commit", "transaction_isolation", "application_name")
        ]
    assert shown == ["on", "read committed", "ours"]
    assert sql.inspect(engine(postgresql)).has_table("readmit_calls", schema=url.rpartition("%3D")[2])
    with pytest.raises(InputError, match="takes no options"):
        Store(new_url("sqlite") + "?timeout=30")


def test_a_store_that_0_2_0_put_outside_the_search_path_is_not_passed_over(new_url):
    with engine(old := new_url("postgresql")).begin() as connection:
        STEPS[0](Operations(MigrationContext.configure(connection)))
    with pytest.raises(InputError, match=f"is in the schema {old.rpartition('%3D')[2]}"):
        Store(new_url("postgresql"))
    Store(old).close()


@pytest.fixture
def two_years(plain_run, records, store_url, start, tmp_path):
    """A list and a call in June 2023, and again on the records' last day."""

    def work(*trial):
        with time_machine.travel(datetime(2023, 6, 1, 12, tzinfo=UTC)):
            api.worklist(plain_run.folder, records, tmp_path / "list.csv", date(2023, 6, 1), 5, *trial, store=store_url)
        id, discharge = pl.read_csv(tmp_path / "list.csv", try_parse_dates=True)["patient_id", "discharge"].row(0)
        with time_machine.travel(datetime(2023, 6, 1, 13, tzinfo=UTC)), closing(Store(store_url)) as store:
            report, day = CallForm("reached", "", "an old note", "a", date(2023, 6, 1)), date(2023, 6, 1)
            record_call(store, "ann", id, report, AsListed(day, discharge, 0.2, None, "model"))
        team = start()
        ann = team.nurse("ann")
        ann.call(ann.listed()[0], note="a new note")
        return team, ann

    return work


def test_pruning_removes_what_is_old_and_changes_no_later_figure(two_years, plain_run, records, command, tmp_path):
    team, ann = two_years()
    url, first_day = team.store.name, team.live.snapshot.worklist.as_of - timedelta(365)
    api.impact(plain_run.folder, records, tmp_path / "before", url)
    due, before = ann.listed(), everything_in(url)
    assert "Give --yes" in command("store", "prune", "--keep-days", 365, "--store", url).out
    assert "from 180" in command("store", "prune", "--keep-days", 7, "--yes", "--store", url).err
    assert everything_in(url) == before

    assert f"from {first_day} on are kept" in command("store", "prune", "--keep-days", 365, "--yes", "--store", url).out
    after = everything_in(url)
    assert [each.note for each in after["calls"]] == ["a new note"]
    assert b"an old note" not in team.store.file.read_bytes()
    assert after["audit"][:-1] == [each for each in before["audit"] if each.time.year > 2023] != before["audit"]
    for name in ("scores", "tasks", "listings", "assignments"):
        assert after[name] == [each for each in before[name] if each.discharge >= first_day] != before[name]
    assert (after["users"], ann.listed()) == (before["users"], due)
    api.impact(plain_run.folder, records, tmp_path / "after", url)
    whole, pruned = (pl.read_csv(tmp_path / name / "programme.csv", infer_schema=False) for name in ("before", "after"))
    assert pruned.equals(whole.filter(pl.col("discharge") >= str(first_day)))
    returns = api.returns(records, tmp_path / "returns.csv", store=url)
    assert returns["attempts"].is_null().equals(returns["index_discharge"] < first_day)


def test_pruning_keeps_a_death_that_sets_a_patient_apart_and_reaches_the_managers_page(two_years):
    team, ann = two_years()
    maria, id = team.nurse("maria", is_manager=True), ann.listed()[0]
    execute(team.store.name, f"UPDATE readmit_facts SET died = '2020-01-01', is_in_doubt = 1 WHERE patient_id = '{id}'")

    def earliest():
        return pl.read_csv(maria.client.get("/programme.csv?weeks=52").content)["discharge"].min()

    before, first_day = earliest(), prune(team.store, 180).first_day
    assert before < str(first_day) <= earliest()
    assert id not in ann.listed()
    programme.record(team.live.snapshot.scored, team.store)
    assert prune(team.store, 180, dry_run=True).rows["deaths and latest stays"] == 0


def test_a_database_that_has_lost_its_store_does_not_get_a_new_one(start, plain_run, records, new_url, monkeypatch):
    start(url := new_url("postgresql"))
    execute(url, "DROP TABLE readmit_about")
    monkeypatch.setenv("READMIT_STORE_PASSWORD", sql.make_url(url).password)
    with pytest.raises(InputError, match="is gone"):
        api.worklist(
            plain_run.folder, records, records / "list.csv", settings={"worklist": {"store": without_password(url)}}
        )


def test_pruning_leaves_a_running_trial_whole(two_years):
    team, _ = two_years({"worklist": {"holdout": 0.5}})
    before = everything_in(team.store.name)
    prune(team.store, 180)
    after = everything_in(team.store.name)
    assert (after["assignments"], after["calls"]) == (before["assignments"], before["calls"])


def test_the_health_check_fails_for_a_refused_feed_and_a_stale_list(start, records, tmp_path):
    def problems():
        answer = team.client().get("/health")
        assert (answer.status_code, team.client().head("/health").status_code) in ((200, 200), (503, 503))
        assert team.client().get("/health/live").status_code == 200
        return list(answer.json().get("problems", ())) if answer.status_code == 503 else answer.json()

    team, stays = start(), records / "admissions.csv"
    noon, whole = datetime.fromisoformat(f"{team.live.snapshot.scored.end}T12:00Z"), stays.read_text()
    with time_machine.travel(noon + timedelta(1)):
        assert problems() == {"status": "ok"}
        stays.write_text(whole[: len(whole) // 2]), poll(team)
        assert problems() == ["feed"]
        stays.write_text(whole), poll(team)
        assert problems() == {"status": "ok"}
    with time_machine.travel(noon + timedelta(5)):
        assert problems() == ["stale"]
