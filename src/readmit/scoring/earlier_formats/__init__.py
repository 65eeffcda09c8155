"""All that only models of formats 1 and 2 need. It scores them as their releases did, and trains nothing.

Those formats left some constants in the code. They are written out here, and must never change.
"""

CLASSES = {
    "Stack": "scoring.earlier_formats.models",
    "BoostedHazards": "scoring.earlier_formats.models",
    "Recalibrated": "scoring.earlier_formats.models",
    "Updated": "scoring.earlier_formats.models",
    "DailyUpdate": "scoring.earlier_formats.models",
    "TimeAware": "scoring.earlier_formats.timed",
}
