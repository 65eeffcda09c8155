"""The programme's pages. Only a manager may see them, and only for the discharges of their own sites."""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property

import polars as pl
from fastapi import APIRouter, HTTPException, Response
from markupsafe import Markup

from readmit.care import trial
from readmit.care.call_list import CallList
from readmit.care.programme import call_list
from readmit.care.store import audit, history, kept_from
from readmit.care.users import User
from readmit.evaluation.programme.discharges import Discharges, programme_discharges
from readmit.evaluation.programme.funnel import funnel_of, programme_table
from readmit.evaluation.programme.monitor import Monitoring, monitoring
from readmit.report import charts
from readmit.report.impact import funnel_tables
from readmit.report.monitor import monitor_figures, monitor_tables, what_to_do
from readmit.runtime.outputs import with_formulas_escaped
from readmit.serve.access import Caller
from readmit.serve.bodies import CurrentCaller, page
from readmit.serve.live import SCORING_LOCK, Live, Snapshot
from readmit.serve.pages import page_context

WEEKS, USUAL_WEEKS = ("4", "12", "52"), "4"
MOST_MISSED_SHOWN = 10


@dataclass
class Overview:
    """What one reading of the records says of the programme. It is worked out when a manager first asks."""

    live: Live
    snapshot: Snapshot
    kept_from: date | None = None
    _monitored: dict[tuple[str, ...], tuple[Monitoring, dict[str, Markup]]] = field(default_factory=dict)

    @cached_property
    def _discharges(self) -> Discharges:
        scored = self.snapshot.scored
        with self.live.store.using() as connection:
            span = history.span_of(connection, scored.study)
        with SCORING_LOCK:
            return programme_discharges(self.live.saved, scored.records, scored.study, None, span)

    def discharges(self, user: User) -> Discharges:
        at_their_sites = pl.col("site").str.to_lowercase().is_in(user.sites)
        return self._discharges.only(at_their_sites) if user.sites else self._discharges

    def recent(self, user: User, weeks: int) -> tuple[Discharges, pl.DataFrame]:
        """Return the discharges of this week and those before it, and their rows, with the calls as they stand now."""
        scored = self.snapshot.scored
        since = scored.days.day - timedelta(days=scored.days.day.weekday(), weeks=weeks - 1)
        discharges = self.discharges(user).only(pl.col("discharge") >= since)
        with self.live.store.using() as connection:
            work = history.work_since(connection, since - timedelta(1), scored.study, trial.find_trial(connection))
            discharges = replace(discharges, span=history.span_of(connection, scored.study))
        return discharges, programme_table(discharges, work, scored.days.working_day, scored.study.worklist.within_days)

    def monitored(self, user: User) -> tuple[Monitoring, dict[str, Markup]]:
        """Return how the model has done at the user's sites, with its charts as SVG."""
        if user.sites not in self._monitored:
            discharges, saved = self.discharges(user), self.live.saved
            with self.live.store.using() as connection:
                work = history.work_since(connection, discharges.span.earliest, self.snapshot.scored.study)
            scores = history.recorded_scores(self.live.store, discharges.span.earliest, saved.id)
            with SCORING_LOCK:
                result = monitoring(saved, discharges, scores, work)
                drawn = {name: Markup(charts.svg(figure)) for name, figure in monitor_figures(result).items()}
            self._monitored[user.sites] = result, drawn
        return self._monitored[user.sites]


def routes(live: Live) -> APIRouter:
    router, latest = APIRouter(include_in_schema=False), Overview(live, live.snapshot)

    def overview_for(caller: Caller) -> Overview:
        """Refuse anybody but a manager. The overview is made anew for new records, and after the store is pruned."""
        nonlocal latest
        if not caller.user.is_manager:
            raise HTTPException(403, "The programme's pages are for managers.")
        with live.store.using() as connection:
            snapshot, first_day = live.snapshot, kept_from(connection)
        if latest.snapshot is not snapshot or latest.kept_from != first_day:
            latest = Overview(live, snapshot, first_day)
        return latest

    @router.get("/programme")
    def programme(caller: CurrentCaller, weeks: str = "") -> Response:
        overview, weeks = overview_for(caller), _offered(weeks)
        discharges, table = overview.recent(caller.user, int(weeks))
        funnel = funnel_of(table, discharges, is_exact=True)
        with live.store.using() as connection:
            missed = _still_missed(table, call_list(overview.snapshot.scored, connection), caller.user)
            audit.record(connection, caller.user.name, "saw the programme", missed["patient_id"])
        monitored, _ = overview.monitored(caller.user)
        return page(
            "programme",
            **page_context(overview.snapshot, live.problem, caller),
            funnel=funnel,
            tables=funnel_tables(funnel),
            missed=missed.rows(named=True),
            headline=what_to_do(monitored),
            weeks=weeks,
            choices=WEEKS,
        )

    @router.get("/programme/model")
    def model(caller: CurrentCaller) -> Response:
        overview = overview_for(caller)
        result, figures = overview.monitored(caller.user)
        return page(
            "model",
            **page_context(overview.snapshot, live.problem, caller),
            result=result,
            headline=what_to_do(result),
            tables=monitor_tables(result),
            figures=figures,
        )

    @router.get("/programme.csv")
    def rows(caller: CurrentCaller, weeks: str = "") -> Response:
        _, table = overview_for(caller).recent(caller.user, int(_offered(weeks)))
        if table["arm"].count():  # No page shows a patient's arm, and in a trial being listed would tell it.
            table = table.drop("listed", "listed_on")
        table = table.drop("arm")
        with live.store.using() as connection:
            audit.record(connection, caller.user.name, "downloaded the programme", table["patient_id"])
        attachment = {"Content-Disposition": 'attachment; filename="programme.csv"'}
        return Response(with_formulas_escaped(table).write_csv(), media_type="text/csv", headers=attachment)

    return router


def _offered(weeks: str) -> str:
    return weeks if weeks in WEEKS else USUAL_WEEKS


def _still_missed(table: pl.DataFrame, listed: CallList, user: User) -> pl.DataFrame:
    """Return the latest discharges that were missed, and for which the patient is still due.

    The table goes by the discharge's site. A name goes by the patient's, which differs if another stay ended that day.
    """
    due = [(each.id, each.case.stay.discharge) for each in listed.due if user.may_see(each.patient.site)]
    still_due = pl.DataFrame(due, {"patient_id": pl.String, "discharge": pl.Date}, orient="row")
    missed = table.filter("missed", ~pl.col("reached")).join(still_due, still_due.columns)
    return missed.sort("discharge", "patient_id", descending=True).head(MOST_MISSED_SHOWN)
