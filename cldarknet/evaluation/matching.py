"""Which of a data set's classes each of a model's classes is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.data.dataset import class_names
from cldarknet.evaluation.tables import NONE, Judged
from cldarknet.formats.classes import first_difference, numbered, partners
from cldarknet.formats.data import DataFile
from cldarknet.formats.names import read_names
from cldarknet.graph.model import Model
from cldarknet.models.catalogue import CatalogueEntry, find_model, model_with_weights

log = logger(__name__)

_MOST_LISTED = 20


@dataclass(frozen=True)
class Matching:
    names: list[str]  # the data set's
    pairs: Mapping[int, int]  # from the model's class to the set's

    def renumbered(self, pictures: Sequence[Judged]) -> list[Judged]:
        """Detections get the set's classes. Those of classes that it lacks are left out."""

        def renumber(picture: Judged) -> Judged:
            found = picture.found.copy()
            found[:, 0] = numbers[found[:, 0].astype(int).clip(max=len(numbers) - 1)]
            is_kept = found[:, 0] != NONE
            shapes = None if picture.shapes is None else picture.shapes[is_kept]
            return Judged(picture.example, found[is_kept], shapes)

        numbers = np.array([self.pairs.get(k, NONE) for k in range(max(self.pairs) + 2)])
        return list(map(renumber, pictures))


def for_model(data: DataFile, model: Model) -> Matching:
    if model.given_names is not None or model.given_weights is None:
        return by_name(data, model.labels, model.name)
    if model.names is None:
        return for_weights(data, model.classes, model.name, model.given_weights)
    return for_other_weights(data, find_model(model.name), model.given_weights)


def by_name(data: DataFile, names: Sequence[str], model: object) -> Matching:
    """A side whose names are only its classes' numbers, as `init` may write, has none."""
    own = data.names or []
    pairs = partners(names, own)
    if not pairs and any(list(side) == numbered(len(side)) for side in (names, own)):
        return _by_number(data, len(names), model)
    if not pairs:
        raise CldarknetError(
            f"no class of {data.path} is one of {model}'s, so there is nothing to score. The set "
            f"has {_listed(own)}. The model has {_listed(names)}. If these are other words for "
            "the same classes, give the model's classes in the set's words with --names."
        )
    found = set(pairs.values())
    if missing := [name for k, name in enumerate(own) if k not in found]:
        log.warning(f"these classes score 0, since {model} lacks them: {_listed(missing)}.")
    if unused := [name for k, name in enumerate(names) if k not in pairs]:
        log.info(f"The set lacks these of the model's classes: {_listed(unused)}.")
    return Matching(own, pairs)


def for_weights(data: DataFile, classes: int, cfg: StrPath, weights: StrPath) -> Matching:
    """Weights hold no names. They were trained on the set's, unless they are a known model's."""
    known = model_with_weights(weights)
    if known and data.names and len(names := read_names(known.names)) == classes:
        # Names that stand in their places, or match nothing, may be a translation.
        in_place = all(ours == theirs for ours, theirs in partners(names, data.names).items())
        if len(data.names) != classes or not in_place:
            return by_name(data, names, known.name)
    return _by_number(data, classes, cfg)


def for_other_weights(data: DataFile, model: CatalogueEntry, weights: StrPath) -> Matching:
    """Other `weights` in a named model's cfg may have learnt its classes, or the set's."""
    names, own = read_names(model.names), data.names or []
    could_be_the_sets = len(own) == len(names) and own != numbered(len(own))
    differs = could_be_the_sets and first_difference(names, own) is not None
    if differs and model_with_weights(weights) != model:
        raise CldarknetError(
            f"{data.path} and {model.name} list other classes, or in another order, and "
            f"{weights} could have learnt either. Say which with --names: the set's names "
            f"file, or {model.names}."
        )
    return by_name(data, names, model.name)


def _by_number(data: DataFile, classes: int, model: object) -> Matching:
    try:
        names = class_names(data, classes, model)
    except CldarknetError as error:
        advice = "`cldarknet map` matches classes by name if the set has names, and the model too"
        raise CldarknetError(f"{error} {advice}: give its own with --names.") from None
    return Matching(names, {k: k for k in range(classes)})


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
