"""What every request passes before it reaches a route. A route is private unless it is listed here."""

import time
from collections import Counter

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.serve import fhir, pages
from readmit.serve.access import Access
from readmit.serve.requests import NotJsonError

PUBLIC = {"/login", "/health", "/docs", "/openapi.json", "/cds-services"}
MAX_BODY_BYTES, MAX_PUBLIC_BODY_BYTES = 20 * 2**20, 2**12
REQUESTS_A_MINUTE = {True: 12_000, False: 600}  # For each address, with and without credentials.
LONGEST_MESSAGE = 1000
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access, names: set[str]) -> None:
        self.app, self.access, self.names = app, access, names
        self.minute, self.requests = 0, Counter[tuple[str, bool]]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, status = Request(scope, receive), 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            admitted = await self._admit(request)
            if isinstance(admitted, Response):
                await admitted(scope, receive, sending)
            else:
                pending = [{"type": "http.request", "body": admitted}]

                async def replay() -> Message:
                    return pending.pop() if pending else await receive()

                await self.app(scope, replay, sending)
        except ClientDisconnect:
            return None
        except InputError as error:
            wrong = (
                400 if isinstance(error, NotJsonError) else 412 if scope["path"].startswith("/cds-services/") else 422
            )
            await _refusal(request, wrong, error.problem[:LONGEST_MESSAGE])(scope, receive, sending)
        except Exception as error:  # Its message and traceback could quote a patient's record.
            log.error("A request failed with %s", type(error).__name__)
            if not status:
                await _refusal(request, 500, "The request could not be handled.")(scope, receive, sending)
        # The route's pattern, never the path.
        log.info("%s %d", getattr(scope.get("route"), "path", "(no route)"), status)
        return None

    async def _admit(self, request: Request) -> Response | bytes:
        """The body, or a refusal."""
        path, host = request.scope["path"], request.headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self.names:
            return _refusal(request, 400, "This server does not go by that name. Start it with --name.")
        known = self._known(request, host)
        if (minute := int(time.monotonic() // 60)) != self.minute:
            self.minute, self.requests = minute, Counter()
        self.requests[caller := (request.client.host if request.client else "", known)] += 1
        if self.requests[caller] > REQUESTS_A_MINUTE[known]:
            return _refusal(request, 429, "Too many requests. Wait a minute.", {"Retry-After": "60"})
        if not known and path not in PUBLIC:
            if "text/html" in request.headers.get("accept", ""):
                return pages.login_page()
            return _refusal(
                request, 401, "Send the token as: Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
            )

        limit, body = MAX_BODY_BYTES if known else MAX_PUBLIC_BODY_BYTES, bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                return _refusal(request, 413, f"The body is over the limit of {limit:,} bytes.")
        return bytes(body)

    def _known(self, request: Request, host: str) -> bool:
        path, (scheme, _, credential) = request.scope["path"], request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            audience = f"{'https' if self.access.secure else 'http'}://{host}{path}"
            return self.access.is_token(credential) or (
                path.startswith("/cds-services") and self.access.is_client(credential, audience)
            )
        # A cookie only reads pages, so another site cannot make a browser do anything with it.
        return (request.method == "GET" or path == "/logout") and self.access.is_session(
            request.cookies.get(pages.COOKIE, "")
        )


def _refusal(request: Request, status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    if request.scope["path"].startswith("/fhir"):
        return JSONResponse(fhir.outcome(status, message), status, headers, fhir.MEDIA_TYPE)
    return JSONResponse({"detail": message}, status, headers)
