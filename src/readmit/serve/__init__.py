"""The worklist's web page, a JSON API, FHIR and CDS Hooks. docs/serving.md describes them and their limits."""

import os
import secrets
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from readmit.care.store.opening import open_store, store_for
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Study
from readmit.core.settings_layers import Layer
from readmit.scoring.new_data import source_for
from readmit.scoring.saved import SavedModel, load_model
from readmit.serve import fhir, health, json_api, oidc, pages, sign_in
from readmit.serve.access import Access, Sessions, read_clients
from readmit.serve.address import Address
from readmit.serve.bodies import message
from readmit.serve.fhir import cds
from readmit.serve.guard import Guard, refusal
from readmit.serve.live import Live
from readmit.serve.oidc import Provider
from readmit.serve.pages import managers
from readmit.serve.scoring import Scorer

SHORTEST_TOKEN = 16


def serve(
    run: Path,
    data: str | None,
    address: Address,
    clients: Sequence[str] = (),
    settings: Layer | None = None,
    store_url: str | None = None,
    provider: Provider | None = None,
    fhir_servers: Sequence[str] = (),
) -> None:
    """Serve until stopped. The token is READMIT_TOKEN, or else a new one that is printed once."""
    address.check()
    chosen = os.environ.get("READMIT_TOKEN")
    if chosen is not None and len(chosen) < SHORTEST_TOKEN:
        raise InputError(f"READMIT_TOKEN needs {SHORTEST_TOKEN} characters or more. Unset it to have one made.")
    if provider and not data:
        raise InputError("Signing in is for the worklist's pages. Give their records: readmit serve RUN DATA.")
    saved, keys = load_model(run), read_clients(clients)
    source = source_for(saved, data, settings) if data and saved.from_records else None
    url = store_url or (store_for(source, saved.id) if source else Study.of(settings or {}).worklist.store)
    with open_store(url, source) if url else nullcontext() as store:
        live = Live(saved, data, store, settings) if data and source and store else None
        sessions = Sessions(60 * source.study.worklist.idle_minutes) if source else Sessions()
        token = chosen or secrets.token_urlsafe(32)
        access = Access(token, address, keys, store, has_provider=bool(provider), sessions=sessions)
        app = create_app(saved, access, live, settings, provider, fhir_servers)
        with address.listen() as listener:
            print(f"Serving on {address.url_of(listener)}", flush=True)
            if not chosen:
                print(f"Token (shown only now): {access.token}", flush=True)
            if store:
                log.info("Calls, users and the audit trail are kept in %s", store.name)
            if address.behind_tls_proxy and not address.proxies:
                log.warning("Name the proxy with --proxy. Until then, every client seems to have its address.")
            if live:
                live.watch()
            uvicorn.Server(_config(app, address)).run([listener])


def create_app(
    saved: SavedModel,
    access: Access,
    live: Live | None = None,
    settings: Layer | None = None,
    provider: Provider | None = None,
    fhir_servers: Sequence[str] = (),
) -> FastAPI:
    """Join the routes, and put the guard in front of them. Without `live` records there are no pages on patients."""
    if not saved.from_records:
        raise InputError("This model was trained on one table, which has no patients to list. Use `readmit predict`.")
    # FastAPI's own pages of docs load their scripts from the internet.
    app = FastAPI(title="readmit", version=version("readmit"), docs_url=None, redoc_url=None, redirect_slashes=False)
    scorer = Scorer(saved, access, live, settings)
    app.include_router(health.routes(access.store, live))
    app.include_router(json_api.routes(scorer))
    app.include_router(fhir.routes(scorer))
    app.include_router(cds.routes(scorer, fhir_servers))
    app.include_router(sign_in.routes(access))
    if provider:
        app.include_router(oidc.routes(access, provider))
    if live:
        app.include_router(pages.routes(live))
        app.include_router(managers.routes(live))
    else:
        app.add_api_route("/", _page_without_records, include_in_schema=False)
    app.add_exception_handler(HTTPException, _http_error)
    app.add_middleware(Guard, access=access)
    if origins := access.address.cors_origins():
        # Without credentials, so that a page there can send a token or a JWT, and never the cookie of the worklist.
        app.add_middleware(CORSMiddleware, origins, ["GET", "POST"], ["Authorization", "Content-Type"])
    return app


def _page_without_records() -> Response:
    return message(200, "No records", "To see a worklist, start the server with its records.")


async def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    words = "Nothing is at this address." if error.status_code == 404 else error.detail
    return refusal(request, error.status_code, words, dict(error.headers or {}))


def _config(app: FastAPI, address: Address) -> uvicorn.Config:
    """Configure uvicorn. Its own access log would hold the ids in paths, so the guard logs routes instead."""
    return uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        server_header=False,
        proxy_headers=bool(address.proxies),
        forwarded_allow_ips=list(address.proxies),
        ws="none",
        limit_concurrency=500,
        ssl_certfile=address.certificate,
        ssl_keyfile=address.key,
    )
