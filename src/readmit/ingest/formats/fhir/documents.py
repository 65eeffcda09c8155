"""Resources out of files and Bundles, and values out of resources. Nothing here trusts a document's shape."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from readmit.core.errors import InputError
from readmit.ingest.parsing.file_types import open_bytes

SUFFIXES = (".ndjson", ".ndjson.gz", ".json")
MAX_JSON_BYTES = 2**29


class Entry(NamedTuple):
    """A resource, with the `fullUrl` that others may know it by, and the file that it came from."""

    address: str | None
    resource: Any
    file: str = "request"


@dataclass(frozen=True)
class Deletion:
    """It stands in an `Entry` in place of the resource that it withdraws."""

    name: str
    time: str | None


def at(value: Any, path: str) -> Any:
    """Return the value at a path such as "period.start". A list on the way stands for its first item."""
    for step in path.split("."):
        value = value[0] if isinstance(value, list) and value else value
        value = value.get(step) if isinstance(value, dict) else None
    return value


def text(resource: Any, path: str) -> str | None:
    value = at(resource, path)
    return str(value) if isinstance(value, str | int | float) else None


def items(resource: Any, path: str) -> list[Any]:
    return value if isinstance(value := at(resource, path), list) else []


def relative(reference: str) -> str:
    """Shorten a full or versioned URL to the form "Patient/1"."""
    return "/".join(reference.partition("/_history")[0].removeprefix("urn:uuid:").split("/")[-2:])


def link(bundle: Any, relation: str) -> str | None:
    """Return the URL of one of a Bundle's links, such as "next"."""
    urls = {(text(each, "relation") or "").lower(): text(each, "url") or "" for each in items(bundle, "link")}
    return urls.get(relation)


def inner_name(resource: Any, reference: str) -> str:
    """Return a name for what a reference points to. One that begins with # points within this resource."""
    outer = text(resource, "id") or f"{text(resource, 'subject.reference')} {text(resource, 'period.start')}"
    return f"{text(resource, 'resourceType')}/{outer}{reference}" if reference.startswith("#") else reference


def entries_of(resource: Any, address: str | None = None, file: str = "request") -> Iterator[Entry]:
    """Yield a resource, or each one in a Bundle. A Condition within an Encounter is known as "Encounter/1#id"."""
    if text(resource, "resourceType") != "Bundle":
        yield Entry(address, resource, file)
        for inner in items(resource, "contained"):
            if text(inner, "resourceType") == "Condition":
                name = inner_name(resource, f"#{text(inner, 'id')}")
                yield Entry(name, {"subject": resource.get("subject")} | inner | {"id": None}, file)
        return
    for entry in items(resource, "entry"):
        if text(entry, "request.method") == "DELETE":
            yield Entry(None, _deletion(entry, resource, file), file)
        else:
            yield from entries_of(at(entry, "resource"), text(entry, "fullUrl"), file)


def _deletion(entry: Any, bundle: Any, file: str) -> Deletion:
    url = text(entry, "request.url") or ""
    if "?" in url or "/" not in url:
        raise InputError(
            f"In {file}, a DELETE entry does not name its resource as in Encounter/1, so what it withdraws is not "
            "known. Export the resources in full."
        )
    time = text(entry, "response.lastModified") or text(bundle, "timestamp") or text(bundle, "meta.lastUpdated")
    return Deletion(relative(url), time)


def files_of(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if file.name.lower().endswith(SUFFIXES) and not file.name.startswith(".")]


def is_fhir(file: Path) -> bool:
    with open_bytes(file) as stream:
        return b'"resourceType"' in stream.read(2**16)


def entries_in_files(path: Path) -> Iterator[Entry]:
    """Yield every resource, and those of a bulk export's folder `deleted`.

    One page of a search needs its next page too.
    """
    files = {file.name: file for file in files_of(path)}
    if (path / "deleted").is_dir():
        files |= {f"deleted/{file.name}": file for file in files_of(path / "deleted")}
    pages, next_pages = set(), {}
    for name, file in files.items():
        for document in _documents(file):
            if text(document, "resourceType") == "Bundle":
                pages.add(link(document, "self"))
                if (next_page := link(document, "next")) is not None:
                    next_pages[next_page] = file
            yield from entries_of(document, file=name)
    for page in next_pages.keys() - pages:
        raise InputError(f"{next_pages[page]} is one page of a search, and its next page is not here. Save every page.")


def _documents(file: Path) -> Iterator[Any]:
    """Yield the one JSON document of a .json file, or each line of an NDJSON file."""
    with io.BufferedReader(open_bytes(file)) as stream:
        take = stream.read if file.suffix.lower() == ".json" else stream.readline
        for number, chunk in enumerate(iter(lambda: take(MAX_JSON_BYTES + 1), b""), 1):
            if len(chunk) > MAX_JSON_BYTES:
                raise InputError(
                    f"{file} has over {MAX_JSON_BYTES // 2**20} MiB of JSON in one piece. Export it as NDJSON."
                )
            try:
                if chunk.strip():
                    yield from_json(chunk.removeprefix(b"\xef\xbb\xbf"))
            except ValueError as error:
                raise InputError(
                    f"{file}, resource {number} is not JSON, or is nested over 200 deep: {error}. Export it again."
                ) from None
