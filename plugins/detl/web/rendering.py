"""Answers: pages, downloads and failures."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.sql import PostgresLexer

from detl.db.sql import fingerprint
from detl.errors import counted
from detl.orchestration.address import airflow_address, web_address
from detl.reports import summary
from detl.reports.page.rendering import environment
from detl.web.charts import axes

STATIC_FILES = {path.name: path for path in sorted(Path(__file__).with_name("static").iterdir())}

_VERSION = fingerprint([path.read_bytes() for path in STATIC_FILES.values()])[:8]
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def url(*parts: object, **query: object) -> str:
    address = web_address() + "/".join(quote(str(part), safe="") for part in parts)
    return f"{address}?{urlencode(query)}" if query else address


def page(template: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(f"{template}.html").render(values), status)


def download(name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
    return Response(content, media_type="text/csv", headers=headers)


def failure(request: Request, status: int, message: str) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return page("failure", status, status=status, message=message)
    return JSONResponse({"detail": message}, status)


def _ago(time: str | datetime) -> str:
    seconds = (datetime.now(UTC) - _instant(time)).total_seconds()
    for unit, length in _UNITS:
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def _instant(time: str | datetime) -> datetime:
    return (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone(UTC)


_templates = environment("detl.web")
_templates.globals.update(url=url, axes=axes, airflow=airflow_address(), version=_VERSION)
_templates.filters.update(
    counts=summary.counts,
    ago=_ago,
    time=lambda time: f"{_instant(time):%Y-%m-%d %H:%M} UTC",
    sql=lambda text: Markup(highlight(text, PostgresLexer(), HtmlFormatter(nowrap=True))),
)
