"""What a cfg's numbers may be. Readers check a table of these before they use any."""

from collections.abc import Mapping

from cldarknet.base.limits import LARGEST_STRIDE, LARGEST_WINDOW
from cldarknet.formats.darknet.cfg import Section

Ranges = Mapping[str, tuple[float, float]]  # the least and the most, by option

WINDOW_RANGES: Ranges = {
    "size": (1, LARGEST_WINDOW),
    "padding": (0, LARGEST_WINDOW),
    **dict.fromkeys(("stride", "stride_x", "stride_y"), (1, LARGEST_STRIDE)),
}


def check_ranges(options: Section, ranges: Ranges) -> None:
    for key, (least, most) in ranges.items():
        if key in options and not least <= (value := options.real(key, 0)) <= most:
            problem = (
                f"small; the least is {least}" if value < least else f"large: the limit is {most}"
            )
            raise options.error(f"{key}={value:.10g} is too {problem}.", key)
