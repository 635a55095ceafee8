"""Interlaced video as whole frames, one for each."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import TypeVar

import av
from av.filter import Graph

Note = TypeVar("Note")

_PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's number for an order of fields
_SMALLEST = 8  # pixels a side that the filter needs


def deinterlaced(
    frames: Iterable[tuple[av.VideoFrame, Note]], stated_order: int
) -> Iterator[tuple[av.VideoFrame, Note]]:
    """Each frame's note goes with it. Progressive frames are left as they are.

    The file's `stated_order` of fields counts where the codec has no flag of its own.
    """
    parity = _PARITIES.get(stated_order)
    for _, alike in groupby(frames, lambda pair: _form(pair[0])):
        for frame, note in alike:
            parity = None if frame.interlaced_frame else parity
            if (parity or frame.interlaced_frame) and min(frame.width, frame.height) >= _SMALLEST:
                rest = chain([(frame, note)], alike)  # noqa: B031
                yield from _filtered(_graph(frame, parity), rest)
            else:
                yield frame, note


def _filtered(
    graph: Graph, frames: Iterable[tuple[av.VideoFrame, Note]]
) -> Iterator[tuple[av.VideoFrame, Note]]:
    """The filter looks at the next frame too, so it is one behind."""
    notes = deque[Note]()
    for frame, note in frames:
        notes.append(note)
        yield from ((whole, notes.popleft()) for whole in _pushed(graph, frame))
    yield from ((whole, notes.popleft()) for whole in _pushed(graph, None))


def _pushed(graph: Graph, frame: av.VideoFrame | None) -> list[av.VideoFrame]:
    graph.vpush(frame)
    frames = []
    with suppress(av.BlockingIOError, av.EOFError):  # the graph has no more for now
        while True:
            frames.append(graph.vpull())
    return frames


def _form(frame: av.VideoFrame) -> str:
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:"
        f"colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    )


def _graph(frame: av.VideoFrame, parity: str | None) -> Graph:
    graph = Graph()
    graph.threads = 1  # a forked child would wait for them for ever
    which = f"parity={parity}" if parity else "deint=interlaced"
    graph.link_nodes(
        graph.add("buffer", f"{_form(frame)}:time_base=1"),
        graph.add("bwdif", f"mode=send_frame:{which}"),
        graph.add("buffersink"),
    ).configure()
    return graph
