"""Scoring a network while it trains."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from cldarknet.base.ranks import Ranks
from cldarknet.data.dataset import Example
from cldarknet.evaluation import judging, metrics
from cldarknet.evaluation.tables import Tables
from cldarknet.graph.model import Model
from cldarknet.media.images.reader import Picture
from cldarknet.runtime.device import Device
from cldarknet.tasks.classifier import Classifier
from cldarknet.tasks.detector import Detector


@dataclass
class Validation:
    """The ranks share the pictures. All of them call `score` alike, and get the same answer."""

    valid: Sequence[Example]
    device: Device
    ranks: Ranks
    least_iou: float
    latest: Sequence[metrics.Ranking] = ()  # a detector's classes, on the first rank
    _decoded: list[Picture] = field(default_factory=list)  # the first of this rank's valid ones

    def lacks_a_class(self, classes: int) -> bool:
        return len({k for example in self.valid for k in example.boxes[:, 0].tolist()}) < classes

    def keep_decoded(self, until: ExitStack) -> None:
        """As many pictures as fit stay in memory from one score to the next."""
        self._decoded = judging.decode_first(self.ranks.share(self.valid), self.device)
        until.callback(self._decoded.clear)

    def score(self, model: Model, others: Sequence[Example] = ()) -> float:
        """mAP or top-1 accuracy, on the valid pictures or on `others`."""
        examples, decoded = (others, ()) if others else (self.valid, self._decoded)
        ranks, own = self.ranks, self.ranks.share(examples)
        if model.task == "classify":
            predictor = Classifier(model, device=self.device).predictor(top=1)
            right = sum(first for first, _ in judging.verdicts(predictor, own, decoded))
            return sum(ranks.gather(right)) / len(examples)
        judged = judging.judge(Detector(model, device=self.device), own, decoded)
        judged = [picture for share in ranks.gather_at_first(judged) for picture in share]
        tables = Tables(judged, model.classes)
        self.latest = metrics.rank(tables, metrics.match(tables, self.least_iou))
        return ranks.gather(metrics.mean_ap(self.latest))[0]
