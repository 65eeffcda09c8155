"""A template as a response."""

from typing import Any

from fastapi.responses import HTMLResponse

from readmit.report.templating import templates


def page(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(templates.get_template(f"serve/{template}.html").render(**context), status)


def message(status: int, title: str, words: str, **context: Any) -> HTMLResponse:
    return page("message", status, title=title, words=words, **context)
