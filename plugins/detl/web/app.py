"""The web application, with what holds for every route: a login, a known origin for writes, and errors in words."""

import logging
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from airflow.api_fastapi.core_api.security import bearer_scheme, get_user
from airflow.configuration import conf
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from detl.errors import DetlError, EditedMeanwhile, PassingError, UsageError, without_values
from detl.web import codes, cohorts, data, editor, links, partners, rules, sources
from detl.web.rendering import STATIC_FILES, failure, sign_in

log = logging.getLogger("detl")

LARGEST_BODY = 20_000_000

_HEADERS = {
    # The charts and the grid have style attributes.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATUSES = ((EditedMeanwhile, 409), (UsageError, 404), (PassingError, 503), (DetlError, 422))

app = FastAPI(openapi_url=None)
for module in (partners, sources, rules, editor, codes, data, cohorts, links):
    app.include_router(module.router)


@app.get("/static/{name}")
def static_file(name: str) -> Response:
    """An address has the file's version in its query, so a browser may keep it."""
    if name not in STATIC_FILES:
        raise HTTPException(404, "There is no such file.")
    return FileResponse(STATIC_FILES[name], headers={"Cache-Control": "private, max-age=86400"})


@app.middleware("http")
async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """Before a route is chosen or a body read."""
    try:
        request.state.visitor = await get_user(request, None, await bearer_scheme(request))
    except HTTPException:
        response = sign_in(request)
    else:
        try:
            _check_write(request)
            response = await answer(request)
        except Exception as error:
            response = _explained(request, error)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _check_write(request: Request) -> None:
    """Airflow's login is a cookie, which a browser also sends for another site's page."""
    if request.method in ("GET", "HEAD"):
        return
    hosts = {request.headers.get("host"), urlsplit(conf.get("api", "base_url", fallback="") or "").netloc} - {"", None}
    if request.headers.get("origin", "").partition("://")[2] not in hosts:
        raise HTTPException(403, "This request does not come from Airflow's own pages.")
    if int(request.headers.get("content-length", LARGEST_BODY + 1)) > LARGEST_BODY:
        raise HTTPException(413, f"A request needs a stated length of at most {LARGEST_BODY:,} bytes.")


@app.exception_handler(HTTPException)
@app.exception_handler(RequestValidationError)
def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(request, error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in error.errors()[:3])
        return failure(request, 400, f"The request is malformed. {'; '.join(faults)}.")
    if status := next((status for kind, status in _STATUSES if isinstance(error, kind)), None):
        return failure(request, status, str(error))
    if isinstance(error, OSError):
        return failure(request, 500, f"The web server cannot use a file of the project: {error.strerror}.")
    log.error("%s", without_values(error))
    return failure(request, 500, "A fault in detl. The API server's log has the details.")
