"""From a connection of the type `fhir` to a client that can prove who it is."""

import base64
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from detl.db.connections import Connection
from detl.errors import DetlError
from detl.sources.remote.http import Client, Credentials, Refusal, Transport, checked, json_of

KINDS = ("none", "basic", "bearer", "oauth", "smart")
_Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


def open_client(connection: Connection, home: Path, timeout: float) -> Client:
    base = base_url(connection)
    transport = Transport(timeout, *(_file(connection, home, n) for n in ("ca_file", "cert_file", "cert_key_file")))
    return Client(base, transport, _credentials(connection, home, base, transport))


def base_url(connection: Connection) -> str:
    """The host field holds all of it. One made from a URI has its scheme, port and path in fields of their own."""
    url, path = connection.host, connection.schema.strip("/")
    try:
        if "://" not in url:
            url = f"{connection.type if connection.type in ('http', 'https') else 'https'}://{url}"
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and not parts.username and not parts.query
        port = f":{connection.port}" if not parts.port and connection.port else ""
    except ValueError:
        is_valid = False
    if not is_valid:
        raise DetlError(
            f"{connection.name} needs the FHIR base URL, such as https://fhir.example.org/r4, without credentials."
        )
    return f"{parts.scheme}://{parts.netloc}{port}{parts.path.rstrip('/')}/{path}".rstrip("/")


def _file(connection: Connection, home: Path, name: str) -> str | None:
    if not (given := connection.extra.get(name)):
        return None
    if not (path := home / str(given)).is_file():
        raise DetlError(f"The {name} of {connection.name} is not a file on this machine.")
    return str(path)


def _credentials(connection: Connection, home: Path, base: str, transport: Transport) -> Credentials:
    kind = connection.extra.get("auth") or _implied_kind(connection)
    if kind not in KINDS:
        raise DetlError(f"The auth of {connection.name} must be one of {', '.join(KINDS)}.")
    if kind == "none":
        return Credentials()
    if kind == "basic":
        return Credentials(_basic(connection.login, connection.password))
    if kind == "bearer":
        return Credentials(f"Bearer {connection.password.strip()}")
    return _Tokens(connection, base, transport, _private_key(connection, home) if kind == "smart" else None)


def _implied_kind(connection: Connection) -> str:
    if connection.extra.get("private_key") or connection.extra.get("private_key_file"):
        return "smart"
    if connection.extra.get("token_url"):
        return "oauth"
    return "basic" if connection.login else "bearer" if connection.password else "none"


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _private_key(connection: Connection, home: Path) -> _Key:
    file = _file(connection, home, "private_key_file")
    pem = Path(file).read_bytes() if file else str(connection.extra.get("private_key", "")).encode()
    try:
        key = load_pem_private_key(pem, connection.password.encode() or None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    is_p384 = isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name == "secp384r1"
    if isinstance(key, rsa.RSAPrivateKey) or (is_p384 and isinstance(key, ec.EllipticCurvePrivateKey)):
        if connection.extra.get("key_id"):
            return key
        raise DetlError(f"{connection.name} needs the key_id under which the server knows its key.")
    raise DetlError(f"{connection.name} needs an RSA or P-384 private key as PEM, and its passphrase as the password.")


class _Tokens(Credentials):
    """OAuth's client credentials grant, with a secret or, for SMART backend services, a signed assertion."""

    def __init__(self, connection: Connection, base: str, transport: Transport, key: _Key | None) -> None:
        self._connection, self._base, self._transport, self._key = connection, base, transport, key
        self._url: str = connection.extra.get("token_url") or ""
        self._good_until = 0.0

    def headers(self) -> Mapping[str, str]:
        if time.monotonic() >= self._good_until:
            try:
                asked, answer = time.monotonic(), self._fetch()
            except Refusal as refusal:  # not to be taken for the answer to the request that needs the token
                raise DetlError(
                    f"No token was given: the server answered {refusal.status}. "
                    f"Check the token_url, client id, secret or key, and scope of {self._connection.name}."
                ) from None
            if not isinstance(answer.get("access_token"), str):
                raise DetlError("The token endpoint's answer has no access_token.")
            lifetime = str(answer.get("expires_in"))
            self.authorization = f"Bearer {answer['access_token']}"
            self._good_until = asked + 0.8 * (int(lifetime) if lifetime.isdigit() else 300)
        return super().headers()

    def renew(self) -> bool:
        self._good_until = 0
        return True

    def _fetch(self) -> dict[str, Any]:
        self._url = self._url or self._discover()
        connection, what = self._connection, "a token"
        form = {"grant_type": "client_credentials", "scope": connection.extra.get("scope") or None}
        headers = {"Accept": "application/json"}
        if self._key:
            form["scope"] = form["scope"] or "system/*.read"
            form["client_assertion_type"] = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
            form["client_assertion"] = self._assertion(self._key)
        else:
            headers["Authorization"] = _basic(quote(connection.login, safe=""), quote(connection.password, safe=""))
        response = self._transport.send("POST", self._url, what, is_trusted=True, data=form, headers=headers)
        if response.status_code in (400, 401):
            # Some servers take the secret in the form only, and a retried request has used up its assertion.
            secret = {"client_id": connection.login, "client_secret": connection.password}
            form |= {"client_assertion": self._assertion(self._key)} if self._key else secret
            response = self._transport.send("POST", self._url, what, is_trusted=True, data=form)
        return json_of(checked(response, what), what)

    def _discover(self) -> str:
        client = Client(self._base, self._transport, Credentials())
        found = client.get(
            ".well-known/smart-configuration", "its SMART configuration", None, {"Accept": "application/json"}
        )
        url = found.get("token_endpoint")
        if not isinstance(url, str) or (self._base.startswith("https:") and not url.startswith("https:")):
            raise DetlError(f"The server names no usable token endpoint. Give {self._connection.name} a token_url.")
        return url

    def _assertion(self, key: _Key) -> str:
        client = self._connection.login
        claims = {
            "iss": client,
            "sub": client,
            "aud": self._url,
            "exp": int(time.time()) + 240,
            "jti": uuid.uuid4().hex,
        }
        algorithm = "RS384" if isinstance(key, rsa.RSAPrivateKey) else "ES384"
        return jwt.encode(claims, key, algorithm, headers={"kid": str(self._connection.extra["key_id"])})
