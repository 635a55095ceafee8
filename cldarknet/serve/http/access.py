"""Who may use the service.

A browser lends its place on this machine or network to every page that it shows. So a request that
another site's page made is refused, and so is a host name that such a site could have pointed here
(DNS rebinding). The token is never a cookie, so no browser sends it of its own accord.
"""

import hashlib
import hmac
import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

from aiohttp import web

from cldarknet.base.errors import CldarknetError
from cldarknet.serve.refusals import RequestError
from cldarknet.serve.sockets import address_of, is_loopback

# Browsers send Sec-Fetch-Site only to localhost and over HTTPS. Elsewhere, these keep a camera's
# picture out of a foreign page's <img> and frames.
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

# Names that nobody on the internet can own.
_THIS_MACHINE = re.compile(r"(.+\.)?localhost|host\.(docker|containers)\.internal")
_THIS_NETWORK = re.compile(r"[^.]+|.+\.(local|lan|internal|home\.arpa)")


@dataclass(frozen=True, kw_only=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    trusts_network: bool = False

    def address(self) -> str:
        """The one to listen on, if these settings allow it."""
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise CldarknetError(
                "a token is ASCII text without spaces, and is not empty. To make one: "
                'python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        address = address_of(self.host)
        if not (is_loopback(address) or self.token or self.trusts_network):
            raise CldarknetError(
                f"other machines could reach {self.host}, and use the service and see its cameras. "
                "Set CLDARKNET_TOKEN or --token, or else add --trust-network."
            )
        return address

    def check_caller(self, request: web.Request) -> None:
        if not self.token and not self._is_own(host := request.headers.get("Host", "localhost")):
            raise RequestError(
                HTTPStatus.FORBIDDEN,
                "without a token, the service answers only to its address and to local names. "
                f"Use its IP address, or set a token. This request was for {host!r}.",
            )
        if _is_foreign(request):
            raise RequestError(HTTPStatus.FORBIDDEN, "another site's page may not use the service.")

    def admits(self, request: web.Request, api_key: bytes = b"") -> bool:
        if self.token is None:
            return True
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        offered = bearer.strip().encode(errors="replace") if scheme.lower() == "bearer" else api_key
        # Of equal length, so that not even the token's length shows in the time.
        ours, theirs = (hashlib.sha256(one).digest() for one in (self.token.encode(), offered))
        return hmac.compare_digest(ours, theirs)

    def check_token(self, request: web.Request, api_key: bytes = b"") -> None:
        if not self.admits(request, api_key):
            raise RequestError(
                HTTPStatus.UNAUTHORIZED,
                "the token is missing or wrong. Send it as `Authorization: Bearer TOKEN`, or as "
                "the form's api_key.",
            )

    def _is_own(self, host: str) -> bool:
        name = re.sub(r":\d*$", "", host.lower()).removesuffix(".")
        with suppress(ValueError):
            return bool(ipaddress.ip_address(name.strip("[]")))
        is_local = self.trusts_network and _THIS_NETWORK.fullmatch(name)
        return bool(is_local or _THIS_MACHINE.fullmatch(name) or name == self.host.lower())


def _is_foreign(request: web.Request) -> bool:
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):  # it holds behind a proxy that changes Host
        opens_page = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
        return site not in ("same-origin", "none") and not opens_page
    came_from = headers.get("Origin") or (request.path != "/" and headers.get("Referer"))
    own = re.escape(headers.get("Host", ""))
    return bool(came_from) and not re.fullmatch(rf"https?://{own}(/.*)?", str(came_from), re.I)
