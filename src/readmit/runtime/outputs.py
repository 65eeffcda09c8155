"""Writing results: whole or not at all, and never over something that readmit did not write.

Each output has a hidden ledger of checksums to itself, so jobs that write to one folder share nothing. A file that is
not in its ledger, or has been edited since, is the user's.

Work in progress is in a hidden `.NAME.partial` folder beside the output.
"""

import hashlib
import io
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import polars as pl

from readmit.core.errors import InputError, listed
from readmit.core.log import log

FOLDER_LEDGER = ".readmit-folder"
FILE_LEDGER = ".{}.readmit"
SHARED_LEDGER = ".readmit-files"
"""Up to 0.2.0, a folder's files had this one ledger. It is only read."""

NEW, OLD, WORK, KEPT, LOCK = "new", "old", "work", "folds", "lock"
"""What a `.partial` folder holds: the new output, the one that it replaces, scratch files, folds and the lock."""
TABLES = (".csv", ".parquet")
LITTER = {".DS_Store", "Thumbs.db"}


@contextmanager
def new_folder(path: Path, kind: str) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `path` once the block ends without error."""
    path = path.expanduser().resolve()
    if Path.cwd().is_relative_to(path):
        raise InputError(f"The output folder {path} is, or holds, the current folder. Name a new one.")
    _check_folder(path, kind)
    with _working_beside(path) as scratch:
        staged = scratch / NEW
        yield staged
        (staged / FOLDER_LEDGER).write_text(json.dumps({"kind": kind, "files": _checksums(staged)}))
        _check_folder(path, kind)
        if path.exists():
            path.rename(scratch / OLD)
        staged.rename(path)


@contextmanager
def new_file(path: Path, suffixes: tuple[str, ...], replaces: bytes | None = None) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` once the block ends without error.

    A file whose bytes are exactly `replaces` may be replaced, whoever wrote it.
    """
    if path.suffix.lower() not in suffixes:
        raise InputError(f"The output file {path} must end in {' or '.join(suffixes)}.")
    path = path.expanduser().resolve()
    _check_file(path, replaces)
    with _working_beside(path) as scratch:
        staged = scratch / NEW / path.name
        yield staged
        staged.chmod(0o600)
        _check_file(path, replaces)
        # The ledger goes first and lists both versions, so it is right wherever the job is killed.
        versions = [staged, path] if _is_ours(path) else [staged]
        ledger = _ledger_of(staged)
        ledger.write_text(json.dumps({"checksums": [checksum(version) for version in versions]}))
        ledger.replace(_ledger_of(path))
        staged.replace(path)


def workspace(out: Path) -> tuple[Path, Path]:
    """Returns two folders for use while `out` is made: one for scratch files, and one that outlasts a failure."""
    scratch = _partial_folder(out.expanduser().resolve())
    return scratch / WORK, scratch / KEPT


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Writes Parquet or CSV, by the path's suffix. In CSV, text that a spreadsheet would run is escaped."""
    if path.suffix.lower() == ".parquet":
        buffer = io.BytesIO()  # Given a file, Polars would report a full disk as a damaged file.
        table.write_parquet(buffer)
        path.write_bytes(buffer.getbuffer())
    else:
        with_formulas_escaped(table).write_csv(path)


def with_formulas_escaped(table: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before any text, or header, that a spreadsheet would run as a formula."""
    headers = pl.select(_escaped(pl.lit(pl.Series(table.columns, dtype=pl.String)))).to_series()
    text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    return table.with_columns(_escaped(text.cast(pl.String))).rename(dict(zip(table.columns, headers, strict=True)))


def _escaped(text: pl.Expr) -> pl.Expr:
    # A plain negative number, such as an OMOP id, is no formula.
    return text.str.replace(r"^([=+@\t\r]|-.*[^\d.])", "'$1")


def _partial_folder(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def _working_beside(path: Path) -> Iterator[Path]:
    """Yields the private folder beside `path`, cleared of what a killed command left, and clears it afterwards."""
    scratch = _partial_folder(path)
    with _locked(scratch, path):
        try:
            _clear(scratch, path)
            for name in (NEW, WORK, KEPT):
                (scratch / name).mkdir(mode=0o700, exist_ok=name == KEPT)
            yield scratch
            shutil.rmtree(scratch / KEPT, ignore_errors=True)
        finally:
            _clear(scratch, path)
            if any(scratch.glob(f"{KEPT}/*")):
                log.info("Finished folds are kept in %s. The same command goes on from there.", scratch)
            else:
                shutil.rmtree(scratch / KEPT, ignore_errors=True)
                with suppress(OSError):  # On Windows, the lock removes its own file.
                    (scratch / LOCK).unlink()


@contextmanager
def _locked(scratch: Path, path: Path) -> Iterator[None]:
    """Makes the private folder, and keeps other commands out of it. At the end it is removed, if it is empty."""
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    if scratch.is_symlink() or {each.name for each in scratch.iterdir()} - {NEW, OLD, WORK, KEPT, LOCK, *LITTER}:
        raise InputError(f"readmit works in {scratch}, which holds something else. Move it, or choose another name.")
    scratch.chmod(0o700)  # This also fails on a folder of another user's.
    try:
        lock = filelock.FileLock(scratch / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another command is writing {path}. Wait for it, or choose another name.") from None
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):  # It stays if it holds folds, or if the next command has moved in.
            scratch.rmdir()


def _clear(scratch: Path, path: Path) -> None:
    """Deletes all but the finished folds. An output that was moved aside, and never replaced, is first put back."""
    if not path.exists() and (scratch / OLD).exists():
        (scratch / OLD).rename(path)
    for name in (NEW, OLD, WORK):
        shutil.rmtree(scratch / name, ignore_errors=True)


def _check_file(path: Path, replaces: bytes | None) -> None:
    """Refuses to go on if the file is the user's."""
    if replaces and path.is_file() and path.read_bytes() == replaces:
        return
    if path.exists() and not _is_ours(path):
        raise InputError(
            f"{path} exists, and readmit did not write it or it has been edited since. Move it, or choose another name."
        )


def _is_ours(path: Path) -> bool:
    written = _read_ledger(_ledger_of(path)).get("checksums", [])
    written_by_an_earlier_release = _read_ledger(path.parent / SHARED_LEDGER).get(path.name)
    return path.is_file() and checksum(path) in (*written, written_by_an_earlier_release)


def _ledger_of(path: Path) -> Path:
    return path.with_name(FILE_LEDGER.format(path.name))


def _check_folder(path: Path, kind: str) -> None:
    """Refuses to go on if the folder holds any file of the user's, or the output of another kind of command."""
    if not path.exists():
        return
    if not path.is_dir():
        raise InputError(f"{path} is a file. Name a folder for the output.")
    ledger = _read_ledger(path / FOLDER_LEDGER)
    ours = ledger.get("files", {})
    theirs = [
        name
        for name, file in _files(path).items()
        if name not in ours or not file.is_file() or ours[name] != checksum(file)
    ]
    if theirs:
        raise InputError(
            f"{path} holds files that are no part of an earlier `readmit {kind}`, or have been edited since: "
            f"{listed(theirs, most=3)}. Move them, or choose another folder."
        )
    if ledger.get("kind", kind) != kind:
        raise InputError(f"{path} holds the output of `readmit {ledger['kind']}`. Choose another folder.")


def _files(folder: Path) -> dict[str, Path]:
    """Returns the files and links under a folder, by their relative paths, without ledgers and litter."""
    files = {}
    for file in sorted(folder.rglob("*")):
        is_a_folder = file.is_dir() and not file.is_symlink()
        is_a_ledger = file.name in (FOLDER_LEDGER, SHARED_LEDGER) or file.match(FILE_LEDGER.format("*"))
        if not (is_a_folder or is_a_ledger or file.name in LITTER):
            files[file.relative_to(folder).as_posix()] = file
    return files


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksums(folder: Path) -> dict[str, str]:
    return {name: checksum(file) for name, file in _files(folder).items()}


def _read_ledger(ledger: Path) -> dict[str, Any]:
    try:
        return json.loads(ledger.read_text())
    except (FileNotFoundError, ValueError):
        return {}
