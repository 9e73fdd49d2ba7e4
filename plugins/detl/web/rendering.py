"""Answers: pages, downloads and failures."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.sql import PostgresLexer

from detl.db.sql import fingerprint
from detl.errors import counted
from detl.orchestration.address import PREFIX, airflow_address, web_address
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


def download(name: str, content: bytes, media_type: str = "text/csv") -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
    return Response(content, media_type=media_type, headers=headers)


def sign_in(request: Request) -> Response:
    """A browser is sent to Airflow's login, which leads back here."""
    if request.method != "GET" or not _wants_page(request):
        return JSONResponse({"detail": "Sign in to Airflow to see this."}, 401)
    here = web_address() + quote(request.url.path.partition(f"{PREFIX}/")[2])
    back = f"{here}?{request.url.query}" if request.url.query else here
    return RedirectResponse(f"{airflow_address()}/api/v2/auth/login?{urlencode({'next': back})}")


def _wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def failure(request: Request, status: int, message: str) -> Response:
    if _wants_page(request):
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
    with_code=lambda text: Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(text)))),
    time=lambda time: f"{_instant(time):%Y-%m-%d %H:%M} UTC",
    sql=lambda text: Markup(highlight(text, PostgresLexer(), HtmlFormatter(nowrap=True))),
)
