"""Where settings come from. study.toml, `--set` and a caller's dictionary are each a layer, and layers are merged."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from readmit.core.errors import InputError

Layer = Mapping[str, Any]
"""Some settings, nested as in study.toml, and not yet checked."""

VERSION = 3
"""The version of study.toml. A file that states none is read as this one, unless an earlier release's run wrote it."""

SECTIONS_OF_0_1 = {"data", "simulated", "admissions", "patients", "events", "weather", "titles", "omop", "meds"}
SECTIONS_OF_0_1 |= {"table", "cohort", "features", "run", "report", "worklist", "models"}
SECTIONS_OF_0_2 = SECTIONS_OF_0_1 | {"skip", "measurements", "fhir", "rates", "feed"}
COHORT_OF_0_1 = {"shifted_dates", "index", "outcome", "exclude"}
COHORT_IF_SET_OF_0_1 = {"end", "max_days", "index_from", "index_to"}

WINDOWS_PATH = re.compile(r'(?m)^\s*(data|file)\s*=\s*\[?\s*"[^"\\\n]*(\\\\[^"\\\n]*)*\\(?![\\"]|u[0-9a-fA-F]{4})')
"""A path in double quotes with a lone backslash, which TOML would take for an escape, as in "C:\\temp"."""


def merged(*layers: Layer) -> dict[str, Any]:
    """Merges the layers, table by table. A later layer overrides an earlier one, except with None."""
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, Mapping):
                result[name] = _with_table(result.get(name), value)
            elif value is not None:
                result[name] = value
    return result


def _with_table(earlier: Any, table: Layer) -> Any:
    """Lays a table of settings over what an earlier layer had under the same name."""
    if isinstance(earlier, Mapping):
        return merged(earlier, table)
    if isinstance(earlier, str):  # The name of one published list is short for a list of that one.
        earlier = [earlier]
    if not isinstance(earlier, list) or not earlier:
        return merged(table)
    if not isinstance(earlier[-1], Mapping):  # As in dispositions = ["ub04"], where the last entry has the last word.
        return [*earlier, merged(table)]
    # `events.date_order=dmy` reaches each of several [[events]] tables.
    return [merged(each, table) if isinstance(each, Mapping) else each for each in earlier]


def read_toml(path: Path) -> dict[str, Any]:
    """Reads a study.toml as a layer. A file from an earlier release keeps the meaning that it had."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if windows_path := WINDOWS_PATH.search(text):
            raise InputError(
                f"In {path}, {windows_path[1]} is a Windows path in double quotes, where a backslash has another "
                "meaning. Put it in 'single' quotes, or write / in place of each backslash."
            )
        written = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Put text in quotes and save the file as UTF-8.") from None
    if "version" not in written:
        return _migrated(written)
    if written["version"] != VERSION:
        raise InputError(
            f"{path} has version = {written['version']!r}, and this readmit reads version {VERSION}. "
            "If a later readmit wrote it, upgrade readmit."
        )
    return written


def _migrated(written: dict[str, Any]) -> dict[str, Any]:
    """Brings a file without a version up to date, if an earlier release's run wrote it.

    Such a run wrote out every setting, so its file is known by its keys, and leaves nothing to infer. Release 0.1.0
    had only the S-MTLR paper's cohort rules.
    """
    cohort_keys = written["cohort"].keys() if isinstance(written.get("cohort"), dict) else set()
    if written.keys() == SECTIONS_OF_0_1 and cohort_keys - COHORT_IF_SET_OF_0_1 == COHORT_OF_0_1:
        return merged(written, {"infer": False, "cohort": {"rules": "smtlr"}})
    if written.keys() >= SECTIONS_OF_0_2 - {"data"}:
        return written | {"infer": False}
    return written


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """Reads the values of `--set`, such as `cohort.end=2021-12-31`, as one layer."""
    return merged(*map(_assignment, texts))


def _assignment(text: str) -> Layer:
    name, equals, written = text.partition("=")
    if not equals:
        raise InputError(f"--set {text} has no value. Write it as in --set cohort.end=2021-12-31.")
    value: Any = written.strip()
    if value.startswith(("[", "{", '"')):
        try:
            value = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            raise InputError(f'--set {text} is not valid TOML. Write a list as a,b or ["a", "b"].') from None
    for part in reversed(name.strip().split(".")):
        value = {part: value}
    return value
