"""All that only models of formats 1 and 2 need. It scores them as their releases did, and trains nothing.

Those formats left some constants in the code. They are written out here, and must never change.
"""

CLASSES = {
    "Stack": "scoring.earlier_formats.stack",
    "BoostedHazards": "scoring.earlier_formats.stack",
    "Recalibrated": "scoring.earlier_formats.stack",
    "TimeAware": "scoring.earlier_formats.timed",
    "Updated": "scoring.earlier_formats.update",
    "DailyUpdate": "scoring.earlier_formats.update",
}
