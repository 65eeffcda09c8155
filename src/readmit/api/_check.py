"""`check`: one page on how the data was read."""

from pathlib import Path

from readmit.core.errors import InputError
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer
from readmit.runtime.outputs import new_folder, workspace

PAGE = "check.html"


def check(data: Data, out: str | Path, settings: Layer | None = None) -> Path:
    """Write `check.html` in the folder `out`, and return its path. It holds patient data.

    If a question is open, or the data cannot be read, the page shows what it can, and then the error is raised.
    """
    from readmit.evaluation.check import review_reading
    from readmit.report.check import write_check

    with new_folder(Path(out), "check") as folder:
        scratch, _ = workspace(Path(out))
        review = review_reading(data, settings, scratch)
        write_check(review, folder / PAGE)
    page = Path(out).expanduser() / PAGE
    if review.error:
        raise InputError(f"{review.error}\nWhat could be read so far is in {page}.")
    return page
