"""What a monitor asks. The answers need no token, so they are fixed words that quote no record."""

import asyncio

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from readmit.care.store import WAIT_SECONDS, Store, StoreError
from readmit.core.log import log
from readmit.serve.live import Live

OK = {"status": "ok"}


def routes(store: Store | None, live: Live | None) -> APIRouter:
    router = APIRouter()

    @router.head("/health", include_in_schema=False)
    @router.get("/health", responses={503: {"description": "Something needs attention"}})
    async def health() -> JSONResponse:
        """Fails if the store cannot be written to, new records were refused, or the list is stale. Needs no token."""
        problems = _problems_of_the_list(live) if live else {}
        if store and not await _is_working(store):
            problems["store"] = "The store cannot be written to. The server's log says why."
        return JSONResponse({"status": "failing", "problems": problems}, 503) if problems else JSONResponse(OK)

    @router.head("/health/live", include_in_schema=False)
    @router.get("/health/live")
    async def is_running() -> dict[str, str]:
        """Whether the server is running, for whatever would restart it. Needs no token."""
        return OK

    return router


async def _is_working(store: Store) -> bool:
    """Try the store, but not for long: a pooler whose database is down keeps its clients waiting for minutes."""
    try:
        await asyncio.wait_for(asyncio.to_thread(store.check), 3 * WAIT_SECONDS)
    except (StoreError, TimeoutError) as error:
        log.error("%s", str(error) or "The store does not answer.")
        return False
    return True


def _problems_of_the_list(live: Live) -> dict[str, str]:
    problems = {}
    if live.problem:
        problems["feed"] = "The latest records were refused. The list's page says why."
    if staleness := live.snapshot.scored.staleness:
        problems["stale"] = staleness
    return problems
