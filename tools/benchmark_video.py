"""Time the video pipeline against its own stages, and measure its memory and its live delay."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import click

from cldarknet import Detector
from cldarknet.base.errors import CldarknetError
from cldarknet.cli.run.outputs import hasher
from cldarknet.diagnostics.bench import sample_picture, time_calls
from cldarknet.formats.marks import Drawing
from cldarknet.media.video.file import Video
from cldarknet.results.detections import Detections
from cldarknet.stream.loop import Loop, Selection
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.recording import Destination, Recorder
from cldarknet.stream.stages import WORKERS, Stages
from tools.clips import LiveServer, number_of, numbered, repeat_clip, write_clip

_Item = TypeVar("_Item")

_MODEL, _SIZE, _LOOP = "yolov4-tiny", (1920, 1080), 100


def _raise(error: CldarknetError) -> None:
    raise error


def rate_of(frames: Iterable[object]) -> float:
    start = time.perf_counter()
    return sum(1 for _ in frames) / (time.perf_counter() - start)


def recorder_of(source: Video, output: Path | None) -> Recorder:
    drawing = Drawing(output, True, "", hasher(source)) if output else None
    return Recorder({source: Destination(hasher(source), drawing)}, _raise)


def whole_run(
    clip: Path, predictor: Predictor[Detections], output: Path | None
) -> Iterator[object]:
    source, loop = Video.of_file(clip), Loop(predictor, Selection(), _raise)
    recorder = recorder_of(source, output)
    with Stages() as stages:
        yield from recorder.start(loop.predict([source], stages), stages)
    recorder.close(None)


def stages_alone(
    clip: Path, predictor: Predictor[Detections], output: Path, frames: int
) -> dict[str, float]:
    """Each stage with the threads that it has in the pipeline, on frames that wait in memory."""

    def alone(work: Callable[[_Item], object], items: Iterable[_Item], workers: int = 1) -> float:
        with Stages() as stages:
            cycle = itertools.islice(itertools.cycle(items), frames)
            return rate_of(stages.map("", work, cycle, workers))

    source = Video.of_file(clip)
    rates = {"decoding": rate_of(source.frames())}
    waiting = list(itertools.islice(source.frames(), _LOOP))
    batch = [frame.image.picture() for frame in waiting[: predictor.batch]]
    rates["uploading"] = len(batch) / time_calls(lambda: predictor.submit(batch, True)).median
    rates["detecting"] = len(batch) / time_calls(predictor.submit(batch, True)).median
    with Stages() as stages:
        results = list(Loop(predictor, Selection(1, _LOOP), _raise).predict([source], stages))
    recorder = recorder_of(source, output)
    rates["drawing"] = alone(recorder.draw, results, WORKERS)
    drawn = list(map(recorder.draw, results))

    def encoded() -> Iterator[object]:
        for index, one in zip(range(frames), itertools.cycle(drawn)):
            yield recorder.encode(replace(one, frame=replace(one.frame, time=index / 30)))
        recorder.close(None)

    return rates | {"encoding": rate_of(encoded())}


def compare_with_stages(clip: Path, predictor: Predictor[Detections], frames: int) -> None:
    output, rounds = clip.with_name("drawn.mp4"), []
    for _ in range(3):
        rates = stages_alone(clip, predictor, output, frames)
        rates["whole run"] = rate_of(whole_run(clip, predictor, output))
        rates["whole run, not saved"] = rate_of(whole_run(clip, predictor, None))
        rounds.append(rates)
    rates = {name: statistics.median(rates[name] for rates in rounds) for name in rounds[0]}
    stages = list(rates.values())
    limits = {"whole run": min(stages[:5]), "whole run, not saved": min(stages[:3])}
    for name, rate in rates.items():
        share = f" ({rate / limits[name]:.0%} of its slowest stage)" if name in limits else ""
        print(f"  {rate:8.1f} frames/s  {name}{share}", flush=True)


def measure_memory(clip: Path, device: int, frames: int) -> None:
    outputs = "--output", str(clip.with_name("drawn.mp4")), "--json", "-"
    options = "--device", str(device), "--track", "--max-frames", str(frames), *outputs
    command = sys.executable, "-m", "cldarknet", "detect", _MODEL, str(clip), *options
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        sizes = [_resident(process.pid) for line, _ in enumerate(process.stdout) if line % 50 == 0]
    assert process.returncode == 0
    tenth = len(sizes) // 10
    early, late = (max(part) / 1e6 for part in (sizes[:tenth], sizes))
    print(
        f"  peak memory: {early:.0f} MB after {frames // 10:,} frames, {late:.0f} after {frames:,}"
    )


def _resident(process: int) -> int:
    pages = Path(f"/proc/{process}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


def measure_delay(detector: Detector) -> None:
    """From the server's sending a frame to its boxes. Tiles slow a fast device down enough."""
    rate, size = 60, (1280, 720)
    picture = numbered(0, size)
    tile = time_calls(lambda: detector(picture)).median < 2 / rate
    size = _SIZE if tile else (640, 360)
    with LiveServer(rate, size) as server:
        delays = []
        for frame in detector.stream(server.address, max_frames=200, batch=1, tile=tile):
            delays.append(time.perf_counter() - server.sent_at[number_of(frame.image[:8])])
    picture, delays = numbered(0, size), delays[10:]  # the first ones waited while it connected
    seconds = time_calls(lambda: detector.batch([picture], batch=1, tile=tile)).median
    median, worst = (1e3 * pick(delays) for pick in (statistics.median, max))
    print(f"  live at {rate} frames/s: detector {1e3 * seconds:.0f} ms, ", end="")
    print(f"delay {median:.0f} ms in the median and {worst:.0f} ms at worst")


@click.command(help=__doc__)
@click.option("--device", "spec")
@click.option("--frames", default=1000, help="For timing. Memory is watched over ten times more.")
@click.option("--only", type=click.Choice(["rate", "memory", "delay"]), multiple=True)
def main(spec: str | None, frames: int, only: tuple[str, ...]) -> None:
    detector = Detector(_MODEL, device=spec)
    print(f"{_MODEL} on {detector.device}, {os.cpu_count()} CPU cores, 1080p H.264")
    with TemporaryDirectory() as folder:
        loop, clip, long = (Path(folder, f"{name}.mp4") for name in ("loop", "clip", "long"))
        (width, height), photo = _SIZE, sample_picture((2400, 2400))
        write_clip(loop, (photo[i : i + height, 4 * i : 4 * i + width] for i in range(_LOOP)))
        repeat_clip(loop, clip, frames // _LOOP)
        repeat_clip(clip, long, 10)
        if not only or "rate" in only:
            compare_with_stages(clip, detector.predictor(0.25, 0.45), frames)
        if not only or "delay" in only:
            measure_delay(detector)
        if (not only or "memory" in only) and sys.platform == "linux":
            measure_memory(long, detector.device.index, 10 * frames)


if __name__ == "__main__":
    main()
