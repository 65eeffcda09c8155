"""The store keeps times in UTC, and shows them in this machine's zone."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def local(time: datetime) -> datetime:
    return time.replace(tzinfo=UTC).astimezone()
