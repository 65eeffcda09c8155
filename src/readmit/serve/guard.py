"""What every request passes before it reaches a route. A route is private unless it is listed here."""

import ipaddress
import secrets
import time
from collections import Counter

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from readmit.care.store import StoreError, audit
from readmit.care.users import TOKEN, User
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.serve import fhir
from readmit.serve.access import COOKIE, Access, Caller, RefusedJwtError
from readmit.serve.bodies import NotJsonError, fields_of, message
from readmit.serve.sign_in import login_page

BY_ANY_NAME = {"/health", "/health/live"}  # A monitor may know only the server's address.
PUBLIC = {
    *BY_ANY_NAME,
    "/login",
    "/login/oidc",
    "/login/oidc/done",
    "/logout",
    "/docs",
    "/openapi.json",
    "/cds-services",
}
API = ("/api/", "/fhir/", "/cds-services")
MAX_BODY_BYTES, MAX_FORM_BYTES = 20 * 2**20, 2**16
REQUESTS_A_MINUTE, ANONYMOUS_REQUESTS_A_MINUTE = 12_000, 600  # For each address.
LONGEST_MESSAGE = 1000
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
ANOTHER_SITE = (
    "This form came from another site. Open the worklist, and try again there. If that is where you were, the server "
    "must be given that address as --name, since a proxy has changed the Host header."
)
TITLES = {403: "That was refused", 404: "There is no such page", 405: "There is no such page", 503: "Nothing was saved"}


class Guard:
    """Middleware that checks the host, credentials, rate and size of each request, and turns errors into answers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access
        self.minute, self.requests = 0, Counter[tuple[str, bool]]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, status = Request(scope, receive), 0
        request.state.own_origins = self.access.address.own_origins(request.headers.get("host", ""))
        request.state.address = _address_of(request)
        audit.ADDRESS.set(request.state.address or None)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            if refused := await self._refuse_or_admit(request):
                await refused(scope, receive, send_with_headers)
            else:
                await self.app(scope, _replaying(request.state.body, receive), send_with_headers)
        except ClientDisconnect:
            return None
        except Exception as error:
            if not status:
                await _failure(request, error)(scope, receive, send_with_headers)
        # The log gets the route's pattern, since a path may hold an id.
        log.info("%s %d", getattr(scope.get("route"), "path", "(no route)"), status)
        return None

    async def _refuse_or_admit(self, request: Request) -> Response | None:
        """Return a refusal, or None once the request has its `caller` and its `body` in its state."""
        path = request.scope["path"]
        if not request.state.own_origins and path not in BY_ANY_NAME:
            return refusal(request, 400, "This server does not go by the name in the Host header. Give it as --name.")
        is_api, jwt_problem = path.startswith(API), ""
        try:
            caller = self._caller(request, is_api)
        except RefusedJwtError as error:
            caller, jwt_problem = None, str(error)
        if self._is_too_frequent(request, has_credentials=caller is not None):
            return refusal(request, 429, "Too many requests. Wait a minute.", {"Retry-After": "60"})
        if jwt_problem:  # This comes after the limit, so that a stranger cannot fill the log with warnings.
            log.warning("A JWT was refused: %s", jwt_problem)
        if is_api and caller is None and path not in PUBLIC:
            return _no_token(request)

        limit = MAX_BODY_BYTES if is_api and caller else MAX_FORM_BYTES
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                return refusal(request, 413, f"The body is over the limit of {limit:,} bytes.")
        request.state.body, request.state.caller = bytes(body), caller
        return None if is_api else await run_in_threadpool(self._refusal_of_a_page, request, caller)

    def _caller(self, request: Request, is_api: bool) -> Caller | None:
        """Return whom the credentials name. A cookie never opens the API, so no other site can use it by a browser."""
        path, bearer = request.scope["path"], _bearer(request)
        if self.access.is_token(bearer):
            return Caller(TOKEN)
        if not is_api:
            session = self.access.sessions.resume(request.cookies.get(COOKIE, ""))
            return Caller(session.user, session) if session else None
        if bearer and path.startswith("/cds-services"):
            issuer = self.access.client_of(bearer, [origin + path for origin in request.state.own_origins])
            return Caller(User(f"({issuer})"))
        return None

    def _refusal_of_a_page(self, request: Request, caller: Caller | None) -> Response | None:
        if request.method != "GET" and _is_from_another_site(request):
            return refusal(request, 403, ANOTHER_SITE)
        if request.scope["path"] in PUBLIC:
            return None
        if caller is None or not self.access.still_admits(caller.user):
            self.access.sessions.end(request.cookies.get(COOKIE, ""))
            return login_page(self.access, unsaved=_unsaved(request)) if _wants_a_page(request) else _no_token(request)
        sent = fields_of(request.state.body)["csrf"].encode()
        if request.method != "GET" and caller.csrf and not secrets.compare_digest(sent, caller.csrf.encode()):
            return refusal(request, 403, "This form is from an earlier session. Open the page again.")
        return None

    def _is_too_frequent(self, request: Request, has_credentials: bool) -> bool:
        """Count the request. Those without credentials are counted apart, so they cannot lock the others out."""
        minute = int(time.monotonic() // 60)
        if minute != self.minute:
            self.minute, self.requests = minute, Counter()
        client = request.state.address, has_credentials
        self.requests[client] += 1
        return self.requests[client] > (REQUESTS_A_MINUTE if has_credentials else ANONYMOUS_REQUESTS_A_MINUTE)


def refusal(request: Request, status: int, words: str, headers: dict[str, str] | None = None) -> Response:
    """Return an error in the form that the caller reads. A page shows any note that was typed, so it is not lost."""
    if request.scope["path"].startswith("/fhir"):
        return JSONResponse(fhir.outcome(status, words), status, headers, fhir.MEDIA_TYPE)
    if not _wants_a_page(request):
        return JSONResponse({"detail": words}, status, headers)
    title = TITLES.get(status, "That did not work")
    if status == 503 and request.method == "GET":
        title = "The list cannot be shown"
    response = message(status, title, words, unsaved=_unsaved(request))
    response.headers.update(headers or {})
    return response


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, StoreError):
        log.error("%s", error)
        return refusal(request, 503, f"{error.problem} Try again in a moment, or tell whoever runs this server.")
    if isinstance(error, InputError):
        if isinstance(error, NotJsonError):
            status = 400
        elif request.scope["path"].startswith("/cds-services/"):
            status = 412  # CDS Hooks asks for this one.
        else:
            status = 422
        return refusal(request, status, error.problem[:LONGEST_MESSAGE])
    log.error("A request failed with %s", type(error).__name__)  # Its message and traceback could quote a record.
    return refusal(request, 500, "The request could not be handled.")


def _no_token(request: Request) -> Response:
    words = "Send the token as: Authorization: Bearer TOKEN. Once there are named users, it opens only the API."
    return refusal(request, 401, words, {"WWW-Authenticate": "Bearer"})


def _bearer(request: Request) -> str:
    scheme, _, credential = request.headers.get("authorization", "").partition(" ")
    return credential if scheme.lower() == "bearer" else ""


def _wants_a_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith(API)


def _is_from_another_site(request: Request) -> bool:
    origin = request.headers.get("origin")
    ours = [each.partition("://")[2] for each in request.state.own_origins]
    return origin is not None and origin.lower().partition("://")[2] not in ours


def _address_of(request: Request) -> str:
    """Return the client's address. Behind a named proxy it comes from X-Forwarded-For, which may hold any text."""
    host = request.client.host if request.client else ""
    try:
        return str(ipaddress.ip_address(host.partition("%")[0]))
    except ValueError:
        return ""


def _unsaved(request: Request) -> str:
    """Return the note in a form that was refused. One from another site is never shown."""
    if _is_from_another_site(request):
        return ""
    return fields_of(getattr(request.state, "body", b""))["note"]


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Return a `receive` that first gives the route the body which the guard has read."""
    pending = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay
