"""The commands that look after the store: its users, its backups, and the logs that it holds."""

import sys
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from readmit.cli.common import (
    OutFile,
    StoreUrl,
    show_table,
)
from readmit.core.errors import InputError

if TYPE_CHECKING:
    from readmit.care.store import Store
    from readmit.care.users import User

StoreOf = Annotated[str | None, Option("--data", help="The records whose default store is meant.", metavar="DATA")]
Sites = Annotated[list[str] | None, Option("--site", help="A site that they may see.  [default: all, or as before]")]
AllSites = Annotated[bool, Option("--all-sites", help="Lift an earlier limit to some sites.")]
Manager = Annotated[
    bool | None, Option("--manager/--no-manager", help="May see the programme's pages.  [default: no, or as before]")
]


def add_user(
    name: str,
    site: Sites = None,
    all_sites: AllSites = False,
    manager: Manager = None,
    oidc: Annotated[
        bool | None,
        Option("--oidc/--password", help="How they sign in.  [default: by a password, or as before]"),
    ] = None,
    oidc_id: Annotated[
        str | None,
        Option(help="Their subject at the provider, or their object id in Entra ID.  [default: NAME]", metavar="ID"),
    ] = None,
    store: StoreUrl = None,
    data: StoreOf = None,
) -> None:
    """Add a user, or give one a new password. The password is asked for, or read from standard input."""
    from readmit.care.users import add_user, list_users

    if oidc_id is not None and oidc is False:
        raise InputError("Give --oidc-id or --password, not both.")
    sites = _sites(site, all_sites)
    with _open(store, data, may_create=True) as opened:
        if oidc is None:
            by_provider = [each.name for each in list_users(opened) if not each.password_hash]
            oidc = oidc_id is not None or name.lower() in by_provider
        password = None if oidc else _password()
        _show_user(add_user(opened, name, password, sites, manager, oidc_id), opened)


def change_user(
    name: str,
    site: Sites = None,
    all_sites: AllSites = False,
    manager: Manager = None,
    store: StoreUrl = None,
    data: StoreOf = None,
) -> None:
    """Change a user's sites or role, and end their sessions."""
    from readmit.care.users import change_user

    with _open(store, data) as opened:
        _show_user(change_user(opened, name, _sites(site, all_sites), manager), opened)


def list_users(store: StoreUrl = None, data: StoreOf = None) -> None:
    """Show the users and their sites."""
    with _open(store, data) as opened:
        _show_users(opened)


def remove_user(name: str, store: StoreUrl = None, data: StoreOf = None) -> None:
    """Remove a user, and end their sessions. Their calls stay."""
    from readmit.care.users import remove_user

    with _open(store, data) as opened:
        remove_user(opened, name)
    print(f"Removed {name} from {opened.name}")


def unlock_user(name: str, store: StoreUrl = None, data: StoreOf = None) -> None:
    """Lift the lock that wrong passwords have put on a user."""
    from readmit.care.users import unlock_user

    with _open(store, data) as opened:
        unlock_user(opened, name)
    print(f"Unlocked {name} in {opened.name}")


def back_up_store(
    out: Annotated[Path, Option(help="The file to write: .sqlite.")], store: StoreUrl = None, data: StoreOf = None
) -> None:
    """Copy the whole store to one file. The server may go on running."""
    from readmit.care.store import Database
    from readmit.care.store.backup import back_up

    with closing(Database(_url_of(store, data))) as opened:
        back_up(opened, out)
    print(f"Backup of {opened.name}: {out}")


def restore_store(
    backup: Annotated[Path, Argument(help="A file that `store backup` wrote.", metavar="FILE")],
    store: StoreUrl = None,
    data: StoreOf = None,
) -> None:
    """Fill a store that is gone, empty or new from a backup."""
    from readmit.care.store.backup import restore

    url = _url_of(store, data)
    restore(backup, url)
    with _open(url, None) as opened:
        print(f"Restored {opened.name}. Its users are as they were then, so make any later change again:")
        _show_users(opened)


def prune_store(
    keep_days: Annotated[int, Option(help="How long the hospital keeps these records.", metavar="DAYS")],
    yes: Annotated[bool, Option("--yes", help="Remove them. Without this, they are only counted.")] = False,
    store: StoreUrl = None,
    data: StoreOf = None,
) -> None:
    """Remove the calls, scores and entries of the audit trail that are past a period."""
    from readmit.care.store.retention import prune

    with _open(store, data) as opened:
        pruning = prune(opened, keep_days, dry_run=not yes)
    show_table(("", "Removed" if yes else "To remove"), pruning.rows.items())
    kept = f"Discharges from {pruning.first_day} on are kept."
    print(kept if yes else f"{kept} Give --yes to remove the rest for good.")


def restore(patient_id: str, store: StoreUrl = None, data: StoreOf = None) -> None:
    """Put a patient who was set apart back on the list: the stay or the death that the records lost was an error."""
    from readmit.care.store import audit, facts

    with _open(store, data) as opened:
        facts.restore(opened, audit.terminal_user(), patient_id)
    print(f"Restored {patient_id}")


def calls(out: OutFile, store: StoreUrl = None, data: StoreOf = None) -> None:
    """Write the call log."""
    from readmit.care.export import write_calls

    with _open(store, data) as opened:
        print(f"{write_calls(opened, out):,} rows of calls: {out}")


def audit(out: OutFile, store: StoreUrl = None, data: StoreOf = None) -> None:
    """Write the audit trail: who saw or changed which patient, and when."""
    from readmit.care.export import write_audit_trail

    with _open(store, data) as opened:
        print(f"{write_audit_trail(opened, out):,} rows of the audit trail: {out}")


def _open(url: str | None, data: str | None, may_create: bool = False) -> AbstractContextManager["Store"]:
    from readmit.care.store.opening import open_store
    from readmit.ingest.source import locate

    return open_store(url, locate(data) if data else None, may_create)


def _url_of(store: str | None, data: str | None) -> str:
    """Return the URL of the store that is meant, which may be gone."""
    from readmit.care.store.opening import url_meant
    from readmit.ingest.source import locate

    source = locate(data) if data else None
    return url_meant(store or (source.study.worklist.store if source else None), source)


def _sites(sites: list[str] | None, all_sites: bool) -> list[str] | None:
    """Return the sites that were asked for: an empty list for all, and None to leave them as they are."""
    if sites and all_sites:
        raise InputError("Give --site or --all-sites, not both.")
    return [] if all_sites else sites or None


def _password() -> str:
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    return sys.stdin.readline().rstrip("\r\n")


def _show_user(user: "User", store: "Store") -> None:
    role = ", as a manager" if user.is_manager else ""
    print(f"{user.name} may see {user.sites_in_words}{role}, and signs in by {user.signs_in_by}, in {store.name}")


def _show_users(store: "Store") -> None:
    from readmit.care.users import list_users

    rows = [(each.name, each.signs_in_by, ", ".join(each.sites) or "all", each.role) for each in list_users(store)]
    show_table(("name", "signs in by", "sites", "role"), rows, left=4)
