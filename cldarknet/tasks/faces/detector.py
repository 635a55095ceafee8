"""The cascade detector that users call."""

from collections.abc import Generator, Sequence

from cldarknet.analytics.tracker import Areas, Shapes
from cldarknet.base.arguments import Size, check_count, check_number, check_size
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.formats.cascade import read_cascade
from cldarknet.kernels.cascade.program import CascadeProgram
from cldarknet.kernels.cascade.pyramid import Scales
from cldarknet.kernels.cascade.scanner import Scanner
from cldarknet.kernels.target import profile_for
from cldarknet.media.discovery import AnySource
from cldarknet.media.images.origin import as_picture
from cldarknet.media.images.reader import AnyImage
from cldarknet.results.detections import Detections, Frame
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import DeviceSpec, select_device
from cldarknet.stream.loop import Selection, frames_of
from cldarknet.stream.zoning import Zoning
from cldarknet.tasks.faces.catalogue import find_cascade
from cldarknet.tasks.faces.predictor import CascadePredictor

LEAST_SCALE_FACTOR = 1.001


class FaceDetector:
    """Runs one of OpenCV's cascades, given as an XML file or a name such as "eye".

    Without one, it finds faces from the front. Threads may share it.
    """

    def __init__(self, cascade: StrPath | None = None, *, device: DeviceSpec = None) -> None:
        chosen = select_device(device)
        path, self._label = find_cascade(cascade)
        self._code = CascadeProgram(read_cascade(path), chosen, profile_for(chosen))
        self._idle: list[Scanner] = []

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the cascade's window, which is the least that it can find."""
        return self._code.cascade.width, self._code.cascade.height

    @property
    def device(self) -> Device:
        return self._code.device

    def __call__(
        self,
        image: AnyImage,
        scale_factor: float = 1.1,
        min_neighbors: int = 3,
        min_size: Size = None,
        *,
        max_size: Size = None,
        bgr: bool = False,
    ) -> Detections:
        """Detect in a file, a PIL image, or a uint8 array: grey, RGB, or BGR with `bgr`.

        The settings mean what they do in OpenCV's detectMultiScale. A size is N or (width, height).
        """
        predictor = self.predictor(scale_factor, min_neighbors, min_size, max_size, track=False)
        return predictor.submit([as_picture(image, bgr)], ahead=False)()[0]

    def stream(
        self,
        source: AnySource | Sequence[AnySource],
        scale_factor: float = 1.1,
        min_neighbors: int = 3,
        min_size: Size = None,
        *,
        max_size: Size = None,
        track: bool = False,
        lines: Shapes = None,
        zones: Shapes | StrPath = None,
        ignore: Areas = None,
        stride: int = 1,
        max_frames: int | None = None,
        reconnect: float = 30.0,
        every: float | None = None,
    ) -> Generator[Frame]:
        """Detect in a video, a camera or a stream, as Detector.stream does."""
        selection = Selection(stride, max_frames, reconnect, every)
        zoning = Zoning.of_arguments(lines, zones, ignore)
        track = track or zoning.counts
        predictor = self.predictor(scale_factor, min_neighbors, min_size, max_size, track)
        return frames_of(source, predictor, selection, zoning)

    def predictor(
        self, scale_factor: float, min_neighbors: int, min_size: Size, max_size: Size, track: bool
    ) -> CascadePredictor:
        """This detector with its settings fixed, as the loop over frames takes it."""
        check_number("scale_factor", scale_factor, LEAST_SCALE_FACTOR, 1000)
        least = check_size("min_size", 0 if min_size is None else min_size, least=0)
        most = check_size("max_size", 0 if max_size is None else max_size, least=0)
        if all(most) and (least[0] > most[0] or least[1] > most[1]):
            raise CldarknetError("the smallest size, {}x{}, exceeds the largest.".format(*least))
        return CascadePredictor(
            device=self.device,
            batch=1,
            track_above=0.0 if track else None,
            code=self._code,
            idle=self._idle,
            names=[self._label],
            scales=Scales(float(scale_factor), least, most),
            min_neighbors=check_count("min_neighbors", min_neighbors, least=0),
        )
