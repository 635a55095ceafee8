"""What a whole picture shows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.media.canvas import Canvas
from cldarknet.media.drawing import draw_caption
from cldarknet.media.images.origin import Origin
from cldarknet.media.images.reader import Pixels
from cldarknet.results.records import Record, picture_record
from cldarknet.results.result import Result, source_of, summary
from cldarknet.results.supervision import supervision_classifications


@dataclass(frozen=True, eq=False, repr=False)
class Classifications(Result):
    """The likeliest classes of one picture, best first."""

    class_id: NDArray[np.int32]
    confidence: NDArray[np.float32]
    labels: list[str]
    _: KW_ONLY
    size: tuple[int, int] | None = None  # the picture's width and height
    origin: Origin | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return summary("Classifications", source_of(self.origin), self.size, self._rows())

    def to_dict(self) -> Record:
        return picture_record(source_of(self.origin), self.size, self)

    def to_supervision(self) -> Any:
        """As a `supervision.Classifications`."""
        return supervision_classifications(self)

    def _rows(self) -> list[str]:
        return list(map("{} {:.0%}".format, self.labels, self.confidence.tolist()))

    def _drawn(self) -> Pixels | None:
        if self.origin is None:
            return None
        pixels = self.origin.pixels().copy()
        draw_caption(Canvas.of_rgb(pixels), ", ".join(self._rows()[:3]))
        return pixels
