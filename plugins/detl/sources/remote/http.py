"""Requests to a FHIR server. Errors name what was asked for but never the URL, whose ids may be record numbers."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, product
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from detl.errors import DetlError, PassingError
from detl.fhir.json_text import NOT_JSON, NotJson, decode
from detl.files import limits

for _name in ("urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry"):  # they log URLs
    logging.getLogger(_name).addFilter(lambda _: False)


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """A malformed one counts as none."""
        try:
            return super().parse_retry_after(retry_after)
        except InvalidHeader:
            return 0


RETRY = _Retry(
    total=5,
    backoff_factor=0.5,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
    other=0,
    retry_after_max=900,
)
_REDIRECTS = 5
_BROKEN_BODY = (requests.exceptions.ChunkedEncodingError, requests.exceptions.ContentDecodingError)

_CHUNK = 2**18


class Unwelcome(DetlError):
    """An answer whose status is no success."""

    def __init__(self, message: str, response: requests.Response) -> None:
        super().__init__(message)
        self.status, self.origin = response.status_code, origin(response.url)


class Refusal(Unwelcome):
    """The server understood and said no."""

    def advised(self, advice: str) -> "Refusal":
        self.args = (f"{self} {advice}",)
        return self


class WantsOwnCredentials(Unwelcome):
    """Said by another origin than the configured one."""


class Overloaded(Unwelcome, PassingError):
    pass


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    """Like suppress(), for a refusal with one of these."""
    try:
        yield
    except Refusal as refusal:
        if refusal.status not in statuses:
            raise


class Transport:
    """Timeouts, retries with backoff, and Retry-After."""

    def __init__(
        self, timeout: float, ca: str | None = None, certificate: str | None = None, key: str | None = None
    ) -> None:
        self._timeout, self._ca = timeout, ca
        self._certificate = (certificate, key) if certificate and key else certificate
        # A connection that showed the client certificate must not be reused without it, nor a cookie.
        self._sessions = {is_trusted: requests.Session() for is_trusted in (True, False)}
        for session, scheme in product(self._sessions.values(), ("http://", "https://")):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))

    def send(self, method: str, url: str, what: str, *, is_trusted: bool, **options: Any) -> requests.Response:
        request = partial(
            self._sessions[is_trusted].request,
            method,
            url,
            timeout=(min(self._timeout, 30), self._timeout),
            allow_redirects=False,
            verify=self._ca or True,
            cert=self._certificate if is_trusted else None,
            auth=lambda request: request,  # keeps ~/.netrc out
            hooks={"response": partial(_fetch, what)},
            **options,
        )
        with failures(what):
            with suppress(*_BROKEN_BODY):  # Retry covers a reply only up to its headers
                return request()
            return request()


def _fetch(what: str, response: requests.Response, *, stream: bool, **_: Any) -> None:
    """Reads a reply as requests would, but not without end."""
    if stream and not response.is_redirect:
        return
    body = bytearray()
    for chunk in response.iter_content(_CHUNK):
        body += chunk
        if len(body) > limits.LARGEST_REPLY:
            response.close()
            most = limits.LARGEST_REPLY // 2**20
            raise DetlError(f"The server's answer is larger than {most} MB ({what}). Lower `source.page_size`.")
    response._content = bytes(body)


def lines(response: requests.Response, what: str) -> Iterator[bytes]:
    """Those of a streamed reply that are not blank."""
    line, size = bytearray(), 0
    for chunk in chain(response.iter_content(_CHUNK), [b"\n"]):
        limits.check_size(what.capitalize(), response.raw.tell() or size, size := size + len(chunk))
        first, *others = chunk.replace(b"\r", b"\n").split(b"\n")
        line += first
        if len(line) > limits.LONGEST_RESOURCE:
            raise DetlError(f"A line is longer than {limits.LONGEST_RESOURCE:,} characters ({what}).")
        if others:
            yield from filter(bytes.strip, [bytes(line), *others[:-1]])
            line = bytearray(others[-1])


@contextmanager
def failures(what: str) -> Iterator[None]:
    try:
        yield
    except requests.exceptions.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise DetlError(
                f"The server's certificate is not trusted ({what}). Give the connection a CA file."
            ) from None
        if "EOF" in str(error):
            raise PassingError(
                f"The server closed the TLS connection ({what}). Does it want a client certificate?"
            ) from None
        raise DetlError(f"TLS failed ({what}). Check the address, and the connection's client certificate.") from None
    except requests.exceptions.InvalidHeader:
        raise DetlError(f"A header is malformed ({what}). Check the connection's token for stray characters.") from None
    except ValueError:
        raise DetlError(f"An address is not a valid http or https URL ({what}).") from None
    except requests.RequestException:
        raise PassingError(f"The server did not answer in time, or the connection broke ({what}).") from None


def checked(response: requests.Response, what: str) -> requests.Response:
    status = response.status_code
    if status < 300:
        return response
    response.close()
    if status in (408, 429) or (status >= 500 and status != 501):
        raise Overloaded(f"The server keeps answering {status} ({what}).", response)
    hint = " Check the connection's credentials and their scopes." if status in (401, 403) else ""
    raise Refusal(f"The server answered {status} ({what}).{hint}", response)


def json_of(response: requests.Response, what: str) -> dict[str, Any]:
    try:
        found = decode(response.content.decode("utf-8-sig"))
    except (NotJson, UnicodeError) as error:
        if isinstance(error, NotJson) and error.reason != NOT_JSON:
            raise DetlError(f"The server's answer is refused: {error.reason} ({what}).") from None
        found = None
    if type(found) is not dict:
        kind = PassingError if response.content.lstrip().startswith(b"{") else DetlError
        raise kind(f"The server's answer is not a JSON object ({what}). Is the address a FHIR base URL?")
    return found


def origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)


@dataclass
class Credentials:
    """A fixed header, or none at all. `fhir_auth` has those that expire."""

    authorization: str = field(default="", repr=False)

    def headers(self) -> Mapping[str, str]:
        return {"Authorization": self.authorization} if self.authorization else {}

    def renew(self) -> bool:
        """Whether trying again could help, after a 401."""
        return False


class Client:
    """Credentials and the client certificate go to the base URL's origin and nowhere else."""

    def __init__(self, base: str, transport: Transport, credentials: Credentials) -> None:
        self.base, self._transport, self._credentials = base.rstrip("/"), transport, credentials

    def get(self, url: str, what: str, params: Any = None, headers: Mapping[str, str] | None = None) -> dict[str, Any]:
        return json_of(self.request("GET", url, what, params=params, headers=headers), what)

    def request(
        self,
        method: str,
        url: str,
        what: str,
        *,
        headers: Mapping[str, str] | None = None,
        authorize: bool = True,
        **options: Any,
    ) -> requests.Response:
        wanted = {"Accept": "application/fhir+json", "Cache-Control": "no-cache", **(headers or {})}
        with failures(what):
            url = urljoin(f"{self.base}/", url)
            for _ in range(_REDIRECTS):
                response = self._send(method, url, what, wanted, authorize, options)
                if not response.is_redirect:
                    return checked(response, what)
                response.close()
                authorize = authorize and origin(url) == origin(self.base)
                url, options = urljoin(response.url, response.headers["Location"]), {**options, "params": None}
        raise DetlError(f"The server redirects more than {_REDIRECTS} times ({what}).")

    def _send(
        self, method: str, url: str, what: str, headers: Mapping[str, str], authorize: bool, options: Mapping[str, Any]
    ) -> requests.Response:
        is_trusted = origin(url) == origin(self.base)
        for may_renew in (True, False):
            proof = self._credentials.headers() if is_trusted and authorize else {}
            response = self._transport.send(
                method, url, what, is_trusted=is_trusted, headers={**headers, **proof}, **options
            )
            if response.status_code in (401, 403) and not is_trusted:
                raise WantsOwnCredentials(
                    f"The server points to another origin, which wants credentials ({what}). They are sent to the "
                    "configured one only: have the server use its public address in links.",
                    response,
                )
            if not (response.status_code == 401 and proof and may_renew and self._credentials.renew()):
                break
        return response


def wait(response: requests.Response, default: float) -> None:
    """As long as the server asks, in seconds or until a date."""
    time.sleep(max(RETRY.parse_retry_after(response.headers.get("Retry-After", "")) or default, 0.2))
