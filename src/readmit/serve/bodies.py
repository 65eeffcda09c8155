"""The bodies of requests and responses: forms and JSON in, and pages out.

JSON is read away from the event loop, and a refusal stays short however wrong the request is.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from readmit.core.errors import InputError
from readmit.report.templating import templates
from readmit.serve.access import Caller

Body = TypeVar("Body", bound=BaseModel)
MOST_FIELDS = 100


class NotJsonError(InputError):
    pass


async def _body(request: Request) -> bytes:
    return await request.body()


def fields_of(body: bytes) -> dict[str, str]:
    """Return a form's fields. A field that it lacks reads as empty."""
    return defaultdict(str, parse_qsl(body.decode(errors="replace")))


async def _form(request: Request) -> dict[str, str]:
    return fields_of(await request.body())


async def _caller(request: Request) -> Caller:
    return request.state.caller


Form = Annotated[dict[str, str], Depends(_form)]
CurrentCaller = Annotated[Caller, Depends(_caller)]


def json_body(body: Annotated[bytes, Depends(_body)]) -> Any:
    """Parse the body as JSON. This dependency is not async, so FastAPI runs it in a thread."""
    try:
        return from_json(body, allow_inf_nan=False) if body else None
    except ValueError:
        raise NotJsonError("The body is not JSON, or is nested over 200 deep.") from None


def body_as(model: type[Body]) -> Callable[..., Body]:
    """Return a dependency that gives the body as this model. A refusal names the place, and never quotes the value."""

    def validated(body: Annotated[Any, Depends(json_body)]) -> Body:
        if not isinstance(body, dict) or len(body) > MOST_FIELDS:
            raise InputError("The body must be a JSON object with the fields that /docs lists.")
        try:
            return model.model_validate(body)
        except ValidationError as error:
            first = error.errors(include_input=False, include_url=False)[0]
            place = ".".join(str(part)[:40] for part in first["loc"][:3])
            raise InputError(f"In the body, at {place}: {first['msg']}.") from None

    return validated


def described(model: type[BaseModel]) -> dict[str, Any]:
    """Describe a body for a route's `openapi_extra`, since FastAPI does not see one that a dependency reads."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})
    for name, field in schema["properties"].items():
        schema["properties"][name] = definitions[field["$ref"].split("/")[-1]] if "$ref" in field else field
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def page(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(templates.get_template(f"serve/{template}.html").render(**context), status)


def message(status: int, title: str, words: str, **context: Any) -> HTMLResponse:
    return page("message", status, title=title, words=words, **context)
