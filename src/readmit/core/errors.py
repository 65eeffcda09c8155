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
    """Cells that can be read in several ways. Their table's setting `name` must be given one of the `choices`."""

    def __init__(self, problem: str, setting: str = "", name: str = "", choices: Iterable[str] = ()) -> None:
        super().__init__(problem, setting)
        self.name, self.choices = name, tuple(choices)


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, or lists them when none is close."""
    by_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_case, n=1):
        return f"Did you mean '{by_case[close[0]]}'?"
    return f"Choose from: {listed(by_case.values(), most=20)}."


def listed(names: Iterable[str], most: int = 8) -> str:
    """Names joined by commas, cut short when there are many."""
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
