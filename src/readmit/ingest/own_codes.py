"""A hospital's own codes, where one table of a request or of FHIR takes the place of several of its files."""

from collections.abc import Sequence

from readmit.codes import words
from readmit.codes.lab.analytes import specimen_meaning
from readmit.codes.statuses import status_meaning
from readmit.core.settings import FileSettings, MeasurementsSettings


def meanings_in(files: Sequence[FileSettings], setting: str) -> dict[str, set[str]]:
    """Return each code that the `setting` of any file defines, with every meaning that it has in those files.

    A file that does not define a code gives it its standard meaning, if it has one.
    """
    codes = {words.spelling(code): code for file in files for code in getattr(file, setting)}
    by_file = [_meaning(file, setting) for file in files] if codes else []
    return {code: set(filter(None, (meaning(code) for meaning in by_file))) for code in codes.values()}


def _meaning(file: FileSettings, setting: str) -> words.Meaning:
    own = getattr(file, setting)
    if setting == "specimens":
        return specimen_meaning(own)
    if setting == "statuses":
        return status_meaning(own, of_results=isinstance(file, MeasurementsSettings))
    return words.meaning_by(words.by_spelling(own), ())
