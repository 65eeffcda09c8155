"""Who is owed a call, worked out slowly from a diary of all that has happened to each patient."""

from dataclasses import dataclass, field
from datetime import date, timedelta

WITHIN_DAYS = 10
LASTS = {"ed": timedelta(14), "rise": timedelta(14), "promise": timedelta(30)}


@dataclass
class Entry:
    """A cause, or a call with its outcome, about the stay with this number. `day` is the cause's, or the list's.

    A call's `what` is the plain outcome that its own `outcome` counts as.
    """

    stay: int
    what: str
    day: date
    promised: date | None = None
    model: str | None = None
    risk: float | None = None
    note: str = ""
    outcome: str = ""
    needs_clinician: bool = False


@dataclass
class Patient:
    """`latest_stay` and `has_died` are the gravest that any extract has shown."""

    id: str
    diary: list[Entry] = field(default_factory=list)
    scores: list[tuple[date, str, float]] = field(default_factory=list)
    latest_stay: int = -1
    has_died: bool = False

    def is_lacking_from(self, extract):
        stay = extract.last_stay(self.id)
        return (stay.number if stay else -1) < self.latest_stay or (self.has_died and not extract.has_died(self.id))

    def is_callable(self, extract):
        return extract.is_at_home(self.id) and not self.is_lacking_from(extract)

    def is_in_ed(self, extract):
        return any(each.kind == "ed" and each.day == extract.end for each in extract.events_at_home(self.id))

    def is_recent(self, extract):
        return (extract.end - extract.last_stay(self.id).discharge).days <= WITHIN_DAYS

    def entries(self, extract, *kinds):
        stay = extract.last_stay(self.id).number
        return [each for each in self.diary if each.stay == stay and (each.what in kinds or not kinds)]

    def owed(self, extract, today):
        """The day of each cause that is open."""
        owed, has_declined = {}, False
        for entry in self.entries(extract):
            if entry.what in ("discharge", "ed", "rise"):
                owed[entry.what] = entry.day
            elif entry.what in ("reached", "declined", "call_back"):
                owed = {"ed": owed["ed"]} if owed.get("ed", date.min) >= entry.day else {}
                owed |= {"promise": entry.promised} if entry.promised else {}
                has_declined = entry.what == "declined"
        if has_declined:
            return {}
        if self.is_recent(extract):
            return owed
        now = {"ed": extract.end, "rise": extract.end, "promise": today}
        return {cause: day for cause, day in owed.items() if cause in LASTS and now[cause] <= day + LASTS[cause]}

    def due(self, extract, today):
        if not self.is_callable(extract) or self.is_in_ed(extract):
            return set()
        return self._come(extract, today)

    def _come(self, extract, today):
        return {cause for cause, day in self.owed(extract, today).items() if cause != "promise" or day <= today}

    def contact_by(self, extract):
        """The second weekday after the discharge, until somebody has been reached or has declined."""
        days = (extract.last_stay(self.id).discharge + timedelta(each) for each in range(1, 6))
        return None if self.entries(extract, "reached", "declined") else [day for day in days if day.weekday() < 5][1]

    def is_followed(self, extract, today):
        return extract.is_at_home(self.id) and (self.is_recent(extract) or "promise" in self.owed(extract, today))

    def see(self, extract, today):
        stay = extract.last_stay(self.id)
        self.latest_stay = max(self.latest_stay, stay.number if stay else -1)
        self.has_died |= extract.has_died(self.id)
        if not extract.is_at_home(self.id):
            return
        if self.is_recent(extract) and not self.entries(extract, "discharge"):
            self.diary.insert(0, Entry(stay.number, "discharge", stay.discharge))
        visits = [each.day for each in extract.events_at_home(self.id) if each.kind == "ed"]
        is_new = visits and all(each.day < max(visits) for each in self.entries(extract, "ed"))
        was_listed = (
            is_new and (max(visits) - stay.discharge).days <= WITHIN_DAYS and self.entries(extract, "discharge")
        )
        if was_listed or (is_new and self.is_followed(extract, today)):
            self.diary.append(Entry(stay.number, "ed", max(visits)))

    def has_risen(self, extract, today, model, risk):
        """Whether the list's `risk` is a sharp rise, or None if that may or may not be the clinic's doing."""
        if risk is None or not self.is_callable(extract) or not self.is_followed(extract, today):
            return False
        last = self.entries(extract, "reached", "declined", "call_back", "rise")[-1:]
        if not last or last[0].what in ("declined", "rise") or self._come(extract, today):
            return False
        call = last[0]
        since_then = [score for day, by, score in self.scores if by == model and day >= call.day]
        then = call.risk if call.model == model and call.risk is not None else since_then[0]
        if risk < max(then + 0.05, then * 1.3):
            return False
        news = {each.kind for each in extract.events_at_home(self.id)}
        if news == {"clinic"} and not any(entry.stay != call.stay for entry in self.diary):
            return False
        return None if "clinic" in news else True
