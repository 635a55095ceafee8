"""Addresses of streams, and how they are shown without their secrets.

A key can look like any name, so all is hidden but the host and what is known to be harmless.
"""

import hashlib
import re
from functools import lru_cache
from urllib.parse import unquote

SCHEME = re.compile(r"\s*[a-z][a-z0-9+]+:/+", re.IGNORECASE)  # pathlib leaves only one slash
HIDDEN = "***"

_IN_TEXT = re.compile(
    r"(?i)\b(?!file:)[a-z][a-z0-9+]{1,15}:/+"
    r"(?:[^\s/:@]*:(?!\d+/)(?:(?!://)[^\n]){0,200}@)?"  # a password may have spaces and slashes
    r"""\S*(?: \w+=\S*)*[^\s:.,'")]"""  # and RTMP's options follow spaces
)
_HOST = re.compile(r"(\[[\w:.%]+\]|[\w.-]*)(:\d+)?(?=[/?#]|$)")

# What cameras and servers call their streams, and people their cameras and clips.
_WORDS = (
    "admin api app audio av axis back bin broadcast cam camera cgi ch channel chunklist clip dash "
    "data date default demo door download east entrance example feed file footage front garage "
    "garden gate guest h264 h265 hd hevc high hls image img index isapi left live lobby low main "
    "manifest master me media mjpeg mjpg model motion movie mpeg4 north office onvif parking play "
    "playlist preview profile public realmonitor rear record recording right road room root rtsp "
    "sample sd side snapshot south static stream streaming street sub test track traffic unicast "
    "upload user video view viewer watch webcam west yard"
).split()
_WORD = re.compile(rf"(?i)({'|'.join(sorted(_WORDS, key=len, reverse=True))})s?|%20|[-_.=@]")
_SUFFIX = re.compile(
    r"(?i)\.(amp|asf|avi|cgi|flv|gif|h264|jpe?g|m3u8|m4v|mjpe?g|mkv|mov|mp4|mpd|mpe?g|php|png|sdp"
    r"|smp|ts|txt|webm|wmv)$"
)
_HARMLESS_OPTIONS = "action camera channel fps id profile resolution stream subtype".split()
_PASSWORDS = "loginpas p pass passphrase passwd password pwd".split()
_OTHER_OPTIONS = "auth expires key mode sig signature src streamid token u user username".split()
_PASSWORD_OPTION = re.compile(rf"(?i)(?<=[?&;/_])({'|'.join(_PASSWORDS)})=[^&;/_]*")

# Models are downloaded by these names, and from these hosts without a key.
_MODEL_FILE = re.compile(r"[\w.-]+\.(weights|xml)")
_PUBLIC_HOSTS = re.compile(r"github\.com|raw\.githubusercontent\.com|(data\.)?pjreddie\.com")


def is_address(text: str) -> bool:
    return bool(SCHEME.match(text))


def without_secrets(address: str) -> str:
    """The address as it may be printed and saved."""
    scheme, login, place = _split(address)
    user, colon, password = (login or "").partition(":")
    shown_user = f"{user}:" if password and _is_harmless(user) else ""  # it may be a token
    if (host := _HOST.match(place)) is None or _has_two_readings(login, place):
        return scheme + HIDDEN
    path, *options = re.split(r"([?&;#])", place[host.end() :])
    options[1::2] = map(_shown_option, options[1::2])
    shown_login = "" if login is None else f"{shown_user}{HIDDEN}@" if user or colon else "@"
    return "".join([scheme, shown_login, host[0], _shown_path(scheme, host[0], path), *options])


@lru_cache(64)
def fingerprint(address: str) -> str:
    """Six digits that tell apart addresses whose keys are hidden; nothing if there is no key.

    Passwords have no part in it. It is short and slow to compute, to be little help in guessing.
    """
    scheme, login, place = _split(address)
    if login and not _has_two_readings(login, place):
        user = login.partition(":")[0]
        login = None if _is_harmless(user) else user
    plain = scheme + (f"{login}@" if login else "") + _PASSWORD_OPTION.sub(rf"\1={HIDDEN}", place)
    if without_secrets(plain) == plain:
        return ""
    return hashlib.pbkdf2_hmac("sha256", ascii(plain).encode(), b"cldarknet", 50_000, 3).hex()


def source_name(address: str) -> str:
    mark = fingerprint(address)
    return without_secrets(address) + (f" ({mark})" if mark else "")


def without_login(address: str) -> tuple[str, tuple[str, str] | None]:
    """The address to ask for, and the user and password that were in it."""
    scheme, login, place = _split(address)
    if not login or _has_two_readings(login, place):
        return address.strip(), None
    user, _, password = login.partition(":")
    return scheme + place, (unquote(user), unquote(password))


def hide_secrets_in(text: str) -> str:
    return _IN_TEXT.sub(lambda match: without_secrets(match[0]), text)


def _split(address: str) -> tuple[str, str | None, str]:
    """The scheme, the login and the rest. People do not escape the @, / or ? in a password."""
    address = address.strip()
    start = scheme.end() if (scheme := SCHEME.match(address)) else 0
    login = re.match(r"(?s)((?:[^/?:@]*:|[^/?]*(?=@)|[\w+/=-]*[\w+=](?=@)).*)@", address[start:])
    if login is None:
        return address[:start], None, address[start:]
    return address[:start], login[1], address[start + login.end() :]


def _has_two_readings(login: str | None, place: str) -> bool:
    """Whether the last @ could as well be part of a key, so that what follows it is no host."""
    parts = re.split(r"[/?#]", login or "", maxsplit=1)
    has_port = re.match(r"[\w.-]+:\d+(/|$)", place)
    return len(parts) > 1 and bool(_HOST.match(parts[0].rpartition("@")[2])) and not has_port


def _shown_path(scheme: str, host: str, path: str) -> str:
    names = path.split("/")
    shown = [*map(_shown_name, names)]
    if scheme.lower().startswith("rtmp"):  # after the application comes the key, however plain
        shown[2:] = [name and HIDDEN for name in names[2:]]
    elif _MODEL_FILE.fullmatch(names[-1]):
        shown = names if _PUBLIC_HOSTS.fullmatch(host) else [*shown[:-1], names[-1]]
    return "/".join(shown)


def _shown_name(name: str) -> str:
    stem = _SUFFIX.sub("", name)
    if _is_harmless(stem) and not stem.lower().startswith("user="):
        return name
    return _shown_option(name) if "=" in name else HIDDEN + name[len(stem) :]


def _shown_option(option: str) -> str:
    name, equals, value = option.partition("=")
    is_size = re.fullmatch(r"\d{2,4}x\d{2,4}", value)
    if name.lower() in _HARMLESS_OPTIONS and (is_size or _is_harmless(_SUFFIX.sub("", value))):
        return option
    if equals and name.lower() in (*_HARMLESS_OPTIONS, *_PASSWORDS, *_OTHER_OPTIONS):
        return f"{name}={HIDDEN}"
    return option and HIDDEN


def _is_harmless(name: str) -> bool:
    """Known words, with at most a small number or a letter among them."""
    return bool(re.fullmatch(r"(?i)\d{0,3}|[a-z]\d?", _WORD.sub("", name)))
