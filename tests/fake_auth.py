"""A token endpoint and a certificate authority for the FHIR server of the tests."""

import base64
import ipaddress
import ssl
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fake_fhir import Reply

CLIENT, SECRET = "client one", "s3cret:+/"


class Tokens:
    """Makes `server` ask for its tokens. With a `key` it takes signed assertions, else the secret at `secret_in`."""

    def __init__(self, server, key=None, secret_in="header", lifetime=300):
        self.url, self.key, self.secret_in, self.lifetime = f"{server.url}/token", key, secret_in, lifetime
        self.valid, self.issued, self.assertions = set(), 0, {}
        server.hooks.append(self._answer)

    def _answer(self, asked):
        if asked.path == ".well-known/smart-configuration":
            return Reply(body={"token_endpoint": self.url})
        if asked.path != "token":
            return None if asked.headers.get("Authorization") in self.valid else Reply(401)
        is_known = self._has_assertion(asked.form) if self.key else self._has_secret(asked)
        if not (is_known and asked.method == "POST" and asked.form["grant_type"] == "client_credentials"):
            return Reply(400, {"error": "invalid_client"})
        self.issued += 1
        self.valid.add(f"Bearer token{self.issued}")
        return Reply(body={"access_token": f"token{self.issued}", "expires_in": self.lifetime})

    def _has_secret(self, asked):
        if self.secret_in == "form":
            return (asked.form.get("client_id"), asked.form.get("client_secret")) == (CLIENT, SECRET)
        pair = base64.b64decode(asked.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        return [unquote(each) for each in pair.split(":")] == [CLIENT, SECRET]

    def _has_assertion(self, form):
        token = form["client_assertion"]
        claims = jwt.decode(token, self.key, ["RS384", "ES384"], audience=self.url, issuer=CLIENT, subject=CLIENT)
        is_fresh = claims["jti"] not in self.assertions and claims["exp"] <= time.time() + 300
        self.assertions[claims["jti"]] = jwt.get_unverified_header(token)
        return is_fresh and form["client_assertion_type"] == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


def pem(key, passphrase=None):
    cipher = serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, cipher).decode()


def write_certificates(folder):
    """ca, server and client, each as .pem and .key."""
    keys, now = (
        {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server", "client")},
        datetime.now(UTC),
    )
    for name, key in keys.items():
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=ca"),
            x509.Name.from_rfc4514_string(f"CN={name}"),
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),
            now + timedelta(days=1),
        )
        for extension, is_critical in (
            (x509.BasicConstraints(name == "ca", None), True),
            (x509.KeyUsage(True, False, False, False, False, name == "ca", False, False, False), True),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(keys["ca"].public_key()), False),
            (x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False),
        ):
            builder = builder.add_extension(extension, is_critical)
        certificate = builder.sign(keys["ca"], hashes.SHA256())
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        (folder / f"{name}.key").write_text(pem(key))


def server_tls(folder, clients=ssl.CERT_OPTIONAL):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    context.load_verify_locations(folder / "ca.pem")
    context.verify_mode = clients
    return context
