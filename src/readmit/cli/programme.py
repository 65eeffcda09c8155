"""The commands that make and serve the list of whom to call, and report on the calls."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from readmit.cli.common import (
    DAY,
    Data,
    OutFile,
    OutFolder,
    Overrides,
    RunFolder,
    StoreUrl,
    day_of,
    settings_of,
    show_table,
)
from readmit.core.errors import InputError

ALARM = 3
"""The exit status with which `monitor` says that the model has failed."""


def worklist(
    run: RunFolder,
    data: Data,
    out: Annotated[Path, Option(help="The file to write: .csv, .xlsx or .html.")],
    as_of: Annotated[datetime | None, Option(formats=DAY, help="[default: the last day in the records]")] = None,
    top: Annotated[int | None, Option(help="How many patients.  [default: 50]", min=1)] = None,
    store: StoreUrl = None,
    no_store: Annotated[
        bool, Option("--no-store", help="Read and record nothing: a list that is not for calling.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """List whom to call: the patients at home whose risk in the coming days is highest."""
    from readmit import api

    listed = api.worklist(run, data, out, day_of(as_of), top, settings_of(overrides), store, no_store=no_store)
    count = listed.table.height
    print(f"As of {listed.as_of}, the top {listed.written:,} of {count:,} recently discharged patients: {out}")


def serve(
    run: RunFolder,
    data: Annotated[str | None, Argument(help="Records for the worklist's pages.", metavar="[DATA]")] = None,
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    host: Annotated[str, Option(help="The address to listen on. One beyond loopback needs TLS.")] = "127.0.0.1",
    name: Annotated[list[str] | None, Option(help="A host name that users type, with any unusual port.")] = None,
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate.", exists=True)] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.", exists=True)] = None,
    behind_tls_proxy: Annotated[bool, Option("--behind-tls-proxy", help="A proxy in front provides TLS.")] = False,
    proxy: Annotated[
        list[str] | None, Option(help="A proxy's address or network, whose X-Forwarded-For counts.", metavar="ADDRESS")
    ] = None,
    cds_client: Annotated[list[str] | None, Option(help="ISSUER=FILE: a CDS client and its JWK Set.")] = None,
    fhir_server: Annotated[
        list[str] | None, Option(help="A FHIR server that may be asked for what a hook lacks.", metavar="URL")
    ] = None,
    cors_origin: Annotated[list[str] | None, Option(help="A site whose pages may call the API from a browser.")] = None,
    store: StoreUrl = None,
    oidc_issuer: Annotated[str | None, Option(help="The hospital's OpenID Connect provider.", metavar="URL")] = None,
    oidc_client: Annotated[str | None, Option(help="This server's client id there.", metavar="ID")] = None,
    oidc_trust_email: Annotated[
        bool, Option("--oidc-trust-email", help="Only administrators set addresses there, so all count as verified.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Serve the worklist's pages, a JSON API, FHIR and CDS Hooks."""
    for pool in ("OMP_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(pool, "1")  # For one patient, waking more threads costs more than it saves.
    try:
        from readmit import serve as server
    except ModuleNotFoundError:
        raise InputError('Serving needs an extra. In the project\'s folder: pip install ".[serve]"') from None

    address = server.Address(
        host,
        port,
        names=name or (),
        certificate=tls_cert,
        key=tls_key,
        behind_tls_proxy=behind_tls_proxy,
        proxies=proxy or (),
        origins=cors_origin or (),
    )
    has_provider = oidc_issuer or oidc_client or oidc_trust_email
    provider = server.Provider(oidc_issuer or "", oidc_client or "", oidc_trust_email) if has_provider else None
    server.serve(run, data, address, cds_client or (), settings_of(overrides), store, provider, fhir_server or ())


def impact(
    run: RunFolder,
    data: Data,
    out: OutFolder,
    store: StoreUrl = None,
    overrides: Overrides = None,
) -> None:
    """Say whom the calls reach and whether they help, from the lists that were recorded in the store."""
    from readmit import api

    table = api.impact(run, data, out, store, settings_of(overrides))
    show_table(table.columns, table.rows())
    print(f"Report: {out / 'report.html'}")


def monitor(
    run: RunFolder,
    data: Data,
    out: OutFolder,
    store: StoreUrl = None,
    overrides: Overrides = None,
) -> None:
    """Say whether the model still holds, from the scores that the store recorded. An alarm gives the status 3."""
    from readmit import api

    result = api.monitor(run, data, out, store, settings_of(overrides))
    print(f"Report: {out / 'report.html'}")
    if result.finding.is_alarm:
        raise typer.Exit(ALARM)


def returns(
    data: Data,
    out: OutFile,
    since: Annotated[datetime | None, Option(formats=DAY, help="Only returns from this day on.")] = None,
    store: StoreUrl = None,
    overrides: Overrides = None,
) -> None:
    """List each return to hospital with the stay before it, for review."""
    from readmit import api

    table = api.returns(data, out, day_of(since), store, settings_of(overrides))
    print(f"{table.height:,} returns: {out}")
