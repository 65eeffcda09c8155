"""The `readmit` command: arguments in, messages out. Heavy imports wait until a command runs."""

import atexit
import gc
import io
import logging
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from readmit.cli import programme, store, studies
from readmit.core.errors import InputError

app = typer.Typer(
    help="From a hospital's raw records to a validated forecast of when each discharged patient will be back.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    studies.demo,
    studies.simulate,
    studies.init,
    studies.check,
    studies.cohort,
    studies.run,
    studies.predict,
    programme.worklist,
    programme.serve,
    programme.impact,
    programme.monitor,
    programme.returns,
    store.restore,
    store.calls,
    store.audit,
    studies.validate,
    studies.rates,
    studies.replicate,
):
    app.command()(command)

users = typer.Typer(help="Named accounts for the worklist's pages.", no_args_is_help=True, rich_markup_mode=None)
users.command("add")(store.add_user)
users.command("change")(store.change_user)
users.command("list")(store.list_users)
users.command("remove")(store.remove_user)
users.command("unlock")(store.unlock_user)
app.add_typer(users, name="users")

stores = typer.Typer(help="Back the store up, restore it, or prune it.", no_args_is_help=True, rich_markup_mode=None)
stores.command("backup")(store.back_up_store)
stores.command("restore")(store.restore_store)
stores.command("prune")(store.prune_store)
app.add_typer(stores, name="store")


def _show_version(is_asked_for: bool) -> None:
    if is_asked_for:
        print("readmit", version("readmit"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Libraries make a million objects as they load. Searching those for cycles, then and at exit, costs seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows console may lack a name's letters.
    log = logging.getLogger("readmit")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
    _unwind_on_signals()
    try:
        app(prog_name="readmit")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error}. Check the path, its permissions, and the free space on the disk.")


def _unwind_on_signals() -> None:
    """Treat being told to stop, or hung up on without nohup, like Ctrl-C, so that half-written output is removed."""
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, lambda number, frame: sys.exit(128 + number))


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
