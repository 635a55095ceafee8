"""What a whole picture shows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Classifications:
    """The likeliest classes of one picture, best first."""

    class_id: NDArray[np.int32]
    confidence: NDArray[np.float32]
    labels: list[str]

    def __len__(self) -> int:
        return len(self.labels)
