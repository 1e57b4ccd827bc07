"""How an HTTP client authenticates itself (credentials) and the server (CAs), on hosts and on the controller."""

import base64
import contextlib
import netrc
import os
import ssl
from typing import Optional
from urllib.parse import urlsplit

from .errors import InputError
from .secrets import split_userinfo

CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_VERIFY_X509_PARTIAL_CHAIN = 0x80000  # the ssl module names it from Python 3.10


def _get_netrc_credentials(url: str) -> str:
    """Return `user:password` for the host of `url` from $NETRC or ~/.netrc, or "" if there is no entry."""
    # Without an explicit path, the netrc module rejects a file that others can read. pip and curl accept it.
    path = os.path.expanduser(os.environ.get("NETRC", "~/.netrc"))
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if entry := netrc.netrc(path).authenticators(urlsplit(url).hostname or ""):
            return f"{entry[0]}:{entry[2] or ''}"
    return ""


def get_authorization(url: str) -> str:
    """Return the Authorization header for the credentials in `url` or else in netrc, or "" if there are none."""
    userinfo = split_userinfo(url)[1]
    if userinfo and ":" not in userinfo:
        userinfo += ":"
    credentials = userinfo or _get_netrc_credentials(url)
    return credentials and "Basic " + base64.b64encode(credentials.encode()).decode()


def get_redirect_authorization(old_url: str, new_url: str, authorization: Optional[str]) -> str:
    """Return the header for `new_url`. Keep `authorization` only within an origin, or from http to https."""
    old, new = urlsplit(old_url), urlsplit(new_url)
    old_port, new_port = (parts.port or {"http": 80, "https": 443}.get(parts.scheme) for parts in (old, new))
    same_endpoint = (old.scheme, old_port) == (new.scheme, new_port) or (old.scheme, new.scheme) == ("http", "https")
    return (
        authorization
        if authorization and old.hostname == new.hostname and same_endpoint
        else get_authorization(new_url)
    )


def list_ca_files() -> list[str]:
    """Return the existing files that CA_FILE_VARIABLES name, without duplicates."""
    return list(dict.fromkeys(filter(os.path.isfile, (os.environ.get(name, "") for name in CA_FILE_VARIABLES))))


def create_ssl_context() -> ssl.SSLContext:
    """Verify the chain and host name as pip and curl do.

    From Python 3.13, `ssl.create_default_context` also demands extensions that `openssl req -x509` does not add.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= _VERIFY_X509_PARTIAL_CHAIN
    context.load_default_certs()
    for path in list_ca_files():
        try:
            context.load_verify_locations(path)
        except OSError as error:
            next_step = f"Name a PEM file in {', '.join(CA_FILE_VARIABLES)}, or unset the variable."
            raise InputError(f"Cannot load the CA file {path}", str(error), next_step) from error
    return context
