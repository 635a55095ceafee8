"""From DATA, CFG and WEIGHTS to a predictor that is ready to run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cldarknet.base.errors import CldarknetError
from cldarknet.cli import console
from cldarknet.formats.data import DataFile
from cldarknet.media.window import Windows
from cldarknet.tasks.box_predictor import BoxPredictor
from cldarknet.tasks.classifier import Classifier, ClassPredictor
from cldarknet.tasks.detector import Detector


def load_detector(
    data: DataFile, cfg: str, weights: str, device: str | None, precision: str, letter_box: bool
) -> Detector:
    detector = Detector(
        cfg=cfg,
        weights=weights,
        names=data.place("labels", "names") or data.names,
        device=device,
        precision=precision,
        letterbox=letter_box or None,
    )
    mode = "letterboxed" if detector.letterbox else "stretched"
    width, height = detector.size
    console.note(f"Using {detector.device}. Pictures are {mode} to {width}x{height}.", "dim")
    return detector


def shown_predictor(
    data: DataFile, thresh: float, nms: float, skipclasses: Sequence[range], **model: Any
) -> BoxPredictor:
    """Darknet also hides the classes whose names start with dont_show."""
    detector = load_detector(data, **model)
    shown = [
        number
        for number, name in enumerate(detector.names)
        if not name.startswith("dont_show") and not any(number in span for span in skipclasses)
    ]
    predictor = detector.predictor(thresh, nms)
    settings = replace(predictor.settings, classes=tuple(shown))  # which may be none at all
    return replace(predictor, clips=False, settings=settings)


def load_classifier(
    data: DataFile,
    cfg: str,
    weights: str,
    device: str | None,
    precision: str,
    top: int | None = None,
) -> ClassPredictor:
    names = data.place("names") or data.names
    classifier = Classifier(
        cfg=cfg, weights=weights, names=names, device=device, precision=precision
    )
    console.note(f"Using {classifier.device}.", "dim")
    return classifier.predictor(min(top or data.count("top", 1), len(classifier.names)))


def windows_if_possible() -> Windows | None:
    try:
        return Windows()
    except CldarknetError:
        console.note("No window can be opened here, so this runs as with -dont_show.", "dim")
        return None
