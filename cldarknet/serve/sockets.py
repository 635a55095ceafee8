"""What every server here needs before it starts."""

import ipaddress
import logging
import socket
from contextlib import ExitStack

from cldarknet.base.errors import CldarknetError, file_errors

SILENT = logging.Logger(__name__, logging.CRITICAL)  # or aiohttp prints each bad request's trace


def bind_http(host: str, port: int) -> tuple[socket.socket, str]:
    """A socket that does not listen yet, and its URL."""
    family, place = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with file_errors("serve at", f"{place}:{port}"), ExitStack() as on_failure:
        bound = on_failure.enter_context(socket.socket(family))
        if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # Windows would share the port
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((host, port))
        on_failure.pop_all()
    return bound, f"http://{place}:{bound.getsockname()[1]}"


def address_of(host: str) -> str:
    """A name is looked up once, so that the address that is checked is the one that is bound."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return str(socket.getaddrinfo(host.strip("[]"), None, family)[0][4][0])
    except (OSError, UnicodeError):
        raise CldarknetError(
            f"{host!r} is not an address to listen on. Give one without a port, such as 0.0.0.0."
        ) from None


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
