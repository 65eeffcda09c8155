"""A database's URL: hiding its password, and finding an SQLite file."""

import re
from pathlib import Path

OPTION = r"([?&;][\w ]+=)"
SECRET_OPTION = r"(?i)passw|pwd|secret|token|odbc_connect"
SQLITE = "sqlite:///"


def without_password(url: str) -> str:
    return split_off_secrets(url)[0]


def split_off_secrets(url: str) -> tuple[str, list[str]]:
    """Return the URL without its secrets, and those secrets.

    Even a malformed URL is taken, as a message may quote it.
    """
    if url.startswith(SQLITE) or "://" not in url:
        return url, []
    address, *options = re.split(OPTION, url)
    scheme, _, address = address.partition("://")
    login, at, server = address.rpartition("@")
    user, *password = re.split(r"[:/]", login, maxsplit=1)
    pairs = [(name[1:], value) for name, value in zip(options[::2], options[1::2], strict=True)]
    secrets = [*password, *(value for name, value in pairs if re.search(SECRET_OPTION, name))]
    query = "&".join(name + value for name, value in pairs if not re.search(SECRET_OPTION, name))
    return f"{scheme}://{user}{at}{server}?{query}".rstrip("?"), list(filter(None, secrets))


def from_folder(url: str, folder: Path) -> str:
    """Make the path of an SQLite file absolute.

    Like any other file, it may be named from the `folder` of study.toml.
    """
    if not url.startswith(SQLITE):
        return url
    return SQLITE + str((folder / Path(url.removeprefix(SQLITE)).expanduser()).absolute())


def resolved(url: str) -> str:
    """Follow any link to an SQLite file."""
    return SQLITE + str(Path(url.removeprefix(SQLITE)).resolve()) if url.startswith(SQLITE) else url
