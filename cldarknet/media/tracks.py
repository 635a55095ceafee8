"""What a video holds beside its picture: sound and subtitles."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Track:
    """Tracks are equal if they have the same place, as in two connections to one stream."""

    kind: Literal["sound", "subtitle"]
    number: int  # among its kind, from 1
    tags: dict[str, str] = field(compare=False)  # its language and title
    disposition: int = field(compare=False)  # FFmpeg's flags, such as default and forced
    channels: int = field(compare=False)
    obstacle: str = field(compare=False)  # why it cannot be read, if it cannot

    def __str__(self) -> str:
        known = ", ".join(tag for tag in self.tags.values() if tag != "und")
        return f"{self.kind} track {self.number}" + (f" ({known})" if known else "")


@dataclass(frozen=True)
class Cue:
    """One subtitle."""

    text: bytes  # with ASS's marks for style
    length: float  # seconds
