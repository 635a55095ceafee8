"""Tracks that begin in mid-file, in formats without a header. PyAV hides their packets."""

import re
from contextlib import suppress
from typing import Any, cast

import av

# FFmpeg reads the whole file for its streams. It keeps no packet, and seeks back to the start.
_SEARCH_ALL = {"fflags": "+nobuffer", "scan_all_pmts": "1"}
_SEARCH_ALL |= dict.fromkeys(("probesize", "analyzeduration"), str(2**62))
_KINDS = {"Video": "picture", "Audio": "sound", "Subtitle": "subtitle"}


def with_late_tracks(
    file: av.container.InputContainer, options: dict[str, Any]
) -> av.container.InputContainer:
    """The same file, opened again if that shows more streams. The others keep their indices."""
    is_on_disk = file.name.startswith("file:") and (file.size or 0) > 0
    if is_on_disk and file.format.name in ("mpegts", "mpeg"):  # only these seek back
        with suppress(av.FFmpegError):
            whole = av.open(file.name, "r", options=_SEARCH_ALL, **options)
            if len(whole.streams) > len(file.streams):
                return cast(av.container.InputContainer, whole)
            whole.close()
    return file


def hidden_kinds(file: av.container.InputContainer) -> set[str]:
    """Of the tracks that have begun since it was opened. Only FFmpeg's log tells of them."""
    level = av.logging.get_level()
    with av.logging.Capture(local=False):  # other threads' lines may hold passwords
        av.logging.set_level(av.logging.INFO)
        try:
            listing = file.dumps_format()  # type: ignore[attr-defined]
        finally:
            av.logging.set_level(level)
    found = re.findall(r"(?m)^ +Stream #0:(\d+)\S*: (Video|Audio|Subtitle)", listing)
    return {_KINDS[kind] for index, kind in found if int(index) >= len(file.streams)}
