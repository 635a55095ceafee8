"""What every kind of result can do: give its JSON, and show itself."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from PIL import Image

from cldarknet.base.errors import CldarknetError, printable
from cldarknet.media.images.origin import FileOrigin, Origin
from cldarknet.media.images.reader import Pixels

_LONGEST_SHOWN = 1280  # pixels, since a notebook's file holds every picture that it shows
_MOST_LISTED = 8


class Result(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes for this picture, as plain data."""

    def to_json(self) -> str:
        """The same as one line of text."""
        return json.dumps(self.to_dict())

    @abstractmethod
    def _drawn(self) -> Pixels | None: ...

    def _repr_jpeg_(self) -> bytes | None:
        """A notebook shows this, or the `repr` if the picture cannot be had again."""
        try:
            if (pixels := self._drawn()) is None:
                return None
        except CldarknetError:
            return None
        image = Image.fromarray(pixels)
        image.thumbnail((_LONGEST_SHOWN,) * 2)
        image.save(file := io.BytesIO(), "JPEG", quality=90, subsampling=0)
        return file.getvalue()


def source_of(origin: Origin | None) -> str | None:
    return origin.name if isinstance(origin, FileOrigin) else None


def summary(
    kind: str, source: str | None, size: tuple[int, int] | None, rows: Sequence[str]
) -> str:
    """Such as `<Detections of dog.jpg, 768x576: dog 87%, truck 81%>`."""
    picture = ", ".join(filter(None, (source, size and "{}x{}".format(*size))))
    more = [f"and {len(rows) - _MOST_LISTED:,} more"] if len(rows) > _MOST_LISTED else []
    listed = ", ".join([*rows[:_MOST_LISTED], *more]) or "nothing"
    return printable(f"<{kind}{picture and ' of '}{picture}: {listed}>")
