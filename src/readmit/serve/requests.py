"""Reading a request's body: away from the event loop, and with an answer that stays short however wrong it is."""

from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from readmit.core.errors import InputError
from readmit.serve.access import Caller

Body = TypeVar("Body", bound=BaseModel)
MOST_FIELDS = 100


class NotJsonError(InputError):
    pass


async def _body(request: Request) -> bytes:
    return await request.body()


def fields_of(body: bytes) -> dict[str, str]:
    """A form's fields. One that it lacks is empty."""
    return defaultdict(str, parse_qsl(body.decode(errors="replace")))


async def _form(request: Request) -> dict[str, str]:
    return fields_of(await request.body())


async def _caller(request: Request) -> Caller:
    return request.state.caller


Form = Annotated[dict[str, str], Depends(_form)]
Calling = Annotated[Caller, Depends(_caller)]


def json_body(body: Annotated[bytes, Depends(_body)]) -> Any:
    """A dependency. FastAPI runs it in a thread, as it is not async."""
    try:
        return from_json(body, allow_inf_nan=False) if body else None
    except ValueError:
        raise NotJsonError("The body is not JSON, or is nested over 200 deep.") from None


def body_as(model: type[Body]) -> Callable[..., Body]:
    """A dependency that gives the body as this model. A refusal names the place, and never quotes the value."""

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
    """For a route's `openapi_extra`, since FastAPI does not see a body that a dependency reads."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})
    for name, field in schema["properties"].items():
        schema["properties"][name] = definitions[field["$ref"].split("/")[-1]] if "$ref" in field else field
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
