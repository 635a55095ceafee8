"""What is drawn on a frame: its objects, and its lines and zones with their counts."""

from cldarknet.media.canvas import Canvas
from cldarknet.media.drawing import Outline, draw_marks, draw_outlines
from cldarknet.results.detections import clipped, marks_of
from cldarknet.stream.sinks import Found

_LINE, _ZONE, _IGNORED = (255, 214, 51), (46, 230, 140), (150, 150, 150)


def paint(canvas: Canvas, found: Found, boxes: bool = True) -> None:
    """A blurred frame goes without `boxes`."""
    if boxes:
        draw_marks(canvas, marks_of(clipped(found.result, found.picture.size), found.trails))
    if regions := found.regions:
        outlines = [Outline(shape, ("ignored",), _IGNORED) for shape in regions.ignore]
        for shapes, colour in ((regions.zones, _ZONE), (regions.lines, _LINE)):
            outlines += [Outline(shapes[name], _words(name, found), colour) for name in shapes]
        draw_outlines(canvas, outlines)


def _words(name: str, found: Found) -> tuple[str, ...]:
    counts = found.counts.get(name, {})
    totals = ", ".join(f"{number} {kind}" for kind, number in counts.items() if kind != "left")
    return f"{name}:", *totals.split()
