"""Which patients one page of the list shows to one user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

from readmit.care.call_list import CallList, Entry, SetApart
from readmit.care.referrals import Referral
from readmit.care.users import User
from readmit.serve.live import Snapshot

PAGE_ROWS, MOST_OTHERS = 50, 20
VIEWS = {"due": "Due", "today": "Last day", "mine": "Mine", "done": "Done", "care": "In a facility or hospice"}


class ListQuery(NamedTuple):
    """What the address asks for. `q` has the words to search for, and `start` counts the rows of earlier pages."""

    view: str
    q: str
    site: str
    start: int

    def link(self, **changes: Any) -> str:
        """Return the address of this page of the list, with some changes."""
        fields = self._replace(**changes)._asdict()
        return "/?" + urlencode({name: value for name, value in fields.items() if value})


@dataclass(frozen=True)
class Listing:
    """One page of the list. Everything here is limited to the sites that the user may see."""

    snapshot: Snapshot
    user: User
    asked: ListQuery
    call_list: CallList
    open_referrals: list[Referral]

    @cached_property
    def entries(self) -> list[Entry]:
        """Every entry that the user may see."""
        return [each for each in self.call_list.entries if self.user.may_see(each.patient.site)]

    @property
    def sites(self) -> list[str]:
        return sorted({each.patient.site for each in self.entries if each.patient.site})

    @cached_property
    def at_the_site(self) -> list[Entry]:
        return [each for each in self.entries if self._is_the_site(each.patient.site)]

    @cached_property
    def views(self) -> dict[str, list[Entry]]:
        """The entries of each view. A user's own patients are those whom they took or promised to call."""
        entries, name = self.at_the_site, self.user.name
        done = [each for each in entries if each.state in ("done", "later")]
        on_their_last_day = [each for each in entries if each.falls_due_today]
        return {
            "due": [each for each in entries if each.is_due and not each.in_care],
            "today": sorted(on_their_last_day, key=lambda each: -(each.patient.risk or 0)),
            "care": [each for each in entries if each.is_due and each.in_care],
            "mine": [each for each in entries if name in (each.holder, each.promised_by)],
            "done": sorted(done, key=lambda each: each.case.calls[-1].time, reverse=True),
        }

    @property
    def tabs(self) -> list[str]:
        """Only a programme with a deadline has a last day."""
        return ["due", "today", "mine", "done"] if self.call_list.days.rules.contact_days else ["due", "mine", "done"]

    @cached_property
    def referrals(self) -> list[Referral]:
        """The open requests for a clinician, which every view shows."""
        return [each for each in self.open_referrals if may_see_referral(self.user, each, self.snapshot)]

    @cached_property
    def has_inpatients(self) -> bool:
        return any(map(self.user.may_see, self.snapshot.worklist.in_hospital["site"].unique()))

    @cached_property
    def matches(self) -> list[tuple[int, Entry]]:
        """The entries of this view that the search finds, each with its place in the view."""
        view = enumerate(self.views[self.asked.view], 1)
        return [(place, each) for place, each in view if not self.asked.q or each.id in self._found]

    @property
    def start(self) -> int:
        """The index of the page's first row. A start beyond the end gives the last page."""
        return min(self.asked.start, max(len(self.matches) - 1, 0)) // PAGE_ROWS * PAGE_ROWS

    @property
    def rows(self) -> list[tuple[int, Entry]]:
        return self.matches[self.start : self.start + PAGE_ROWS]

    @cached_property
    def elsewhere(self) -> list[Entry]:
        """The patients whom the search finds at another site, or in another view."""
        here = {each.id for _, each in self.matches}
        return [each for each in self._found_in_views if each.id not in here][:MOST_OTHERS]

    @cached_property
    def unlisted(self) -> list[str]:
        """The patients whom the search finds in no view. Those held out are among them, and look like the rest."""
        in_views = {each.id for each in self._found_in_views} | {each.id for _, each in self.matches}
        return [id for id in self._found if id not in in_views][:MOST_OTHERS]

    @cached_property
    def in_ed(self) -> list[Entry]:
        return [each for each in self.call_list.in_ed if self._is_shown_below(each.patient.site)]

    @cached_property
    def set_apart(self) -> list[SetApart]:
        return [each for each in self.call_list.set_apart if self._is_shown_below(each.site)]

    @cached_property
    def patient_ids(self) -> list[str]:
        """Everybody on the page, for the audit trail."""
        shown = [*(each for _, each in self.rows), *self.elsewhere, *self.in_ed]
        return [
            *(each.id for each in shown),
            *self.unlisted,
            *(each.id for each in self.set_apart),
            *(each.patient_id for each in self.referrals),
        ]

    @cached_property
    def _found(self) -> dict[str, None]:
        found = self.snapshot.people.search(self.asked.q) if self.asked.q else []
        return dict.fromkeys(id for id, site in found if self.user.may_see(site))

    @cached_property
    def _found_in_views(self) -> list[Entry]:
        entries = self.entries if self._found else []
        return [each for each in entries if each.id in self._found and (each.is_due or each.state in ("done", "later"))]

    def _is_shown_below(self, site: str | None) -> bool:
        """Say whether a patient of this site belongs in the notes under the list of those who are due."""
        return self.asked.view == "due" and not self.asked.q and self.user.may_see(site) and self._is_the_site(site)

    def _is_the_site(self, site: str | None) -> bool:
        return not self.asked.site or self.asked.site.lower() == (site or "").lower()


def may_see_referral(user: User, referral: Referral, snapshot: Snapshot) -> bool:
    """A referral goes by its patient's site, or by the call's if the patient has left the records."""
    person = snapshot.people.find(referral.patient_id)
    return user.may_see(person.site if person else referral.site)
