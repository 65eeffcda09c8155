"""The errors that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A problem with the user's files, settings or request. The message gives the cause and the remedy.

    A remedy that only study.toml or the command line can apply goes in `setting`. The server leaves that out of its
    answers, since its clients have neither.
    """

    def __init__(self, problem: str, setting: str = "") -> None:
        super().__init__(f"{problem} {setting}".rstrip())
        self.problem = problem


class AmbiguousError(InputError):
    """Raised for cells that can be read in several ways. The table's setting `name` must be one of `choices`."""

    def __init__(self, problem: str, setting: str = "", name: str = "", choices: Iterable[str] = ()) -> None:
        super().__init__(problem, setting)
        self.name, self.choices = name, tuple(choices)


def nearest(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that suggests the closest choice, or lists the choices when none is close."""
    by_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_case, n=1):
        return f"Did you mean '{by_case[close[0]]}'?"
    return f"Choose from: {listed(by_case.values(), most=20)}."


def listed(names: Iterable[str], most: int = 8) -> str:
    """Joins names with commas, and cuts the list short when there are many."""
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
