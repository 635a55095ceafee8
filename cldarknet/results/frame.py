"""What `stream` gives for each frame."""

from dataclasses import dataclass
from datetime import datetime

from cldarknet.media.images.reader import Pixels
from cldarknet.results.detections import Detections


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a source, and what was found in it."""

    source: str
    index: int  # counts from 0, frames that were passed over included
    time: float | None  # seconds into the source; None for a still
    image: Pixels  # upright RGB
    detections: Detections
    timestamp: datetime | None = None  # for a live source, when the frame came, by the host's clock
