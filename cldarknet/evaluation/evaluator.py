"""`cldarknet.evaluate`, in the two steps that the `map` command takes apart."""

import os
from pathlib import Path

from cldarknet.base.arguments import check_number
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.data.dataset import SPLITS, Split
from cldarknet.data.labels.names import names_beside
from cldarknet.data.reader import read_dataset
from cldarknet.evaluation import matching
from cldarknet.evaluation.analysis import Analysis
from cldarknet.evaluation.judging import judge
from cldarknet.evaluation.result import Evaluation, summarise
from cldarknet.evaluation.tables import Tables
from cldarknet.formats.classes import Classes, class_ids
from cldarknet.graph.model import Model
from cldarknet.tasks.detector import Detector


def evaluate(
    detector: Detector,
    data: StrPath,
    *,
    split: Split = "valid",
    classes: Classes = None,
    thresh: float = 0.25,
) -> Evaluation:
    """Score a detector on a labelled set, as `cldarknet map` does.

    `data` is a folder, a COCO file, a .data file or a data.yaml. `classes` are the set's names or
    numbers of those that count. Precision, recall and the errors are for scores above `thresh`.
    """
    if not isinstance(detector, Detector) or not isinstance(data, str | os.PathLike):
        raise CldarknetError('give a Detector and a path, as in evaluate(Detector(), "my-set").')
    if split not in SPLITS:
        raise CldarknetError(f"split is one of {', '.join(SPLITS)}, not {split!r}.")
    check_number("thresh", thresh, 0, 1)
    return Evaluator(detector.model, data, split, classes).run(detector, float(thresh))


class Evaluator:
    """It reads the set and matches its classes, and so finds mistakes before any slow work."""

    def __init__(self, model: Model, data: StrPath, split: Split, classes: Classes) -> None:
        head, names = model.graph.head if model.task == "pose" else None, model.given_names
        if model.names is None:
            names = names_beside(model.file)
        self.dataset = read_dataset(
            data,
            [split],
            task=model.task,
            keypoints=head.keypoints if head else 0,
            classes=model.classes,
            model_names=names if isinstance(names, str | os.PathLike) else None,
            cfg=model.file if model.names is None else None,
        )
        self._matching = matching.for_model(self.dataset.description, model)
        self.dataset.stop_at_errors()
        own = model.file, model.given_weights, names
        self.inputs = [*self.dataset.files, *(Path(f) for f in own if isinstance(f, str | Path))]
        self.examples = self.dataset.split(split)
        self._split = split if self.dataset.split_source else None
        known = self._matching.names
        self._chosen = class_ids(classes, known, str(data)) or range(len(known))

    def run(self, detector: Detector, thresh: float) -> Evaluation:
        judged = self._matching.renumbered(judge(detector, self.examples))
        analysis = Analysis(
            model=str(detector.model.given_weights or detector.model.name),
            task=detector.task,
            usual_nms=detector.model.postprocess.nms,
            dataset=self.dataset,
            split=self._split,
            matching=self._matching,
            chosen=self._chosen,
            tables=Tables(judged, len(self._matching.names)),
            thresh=thresh,
            inputs=self.inputs,
        )
        return summarise(analysis)
