"""Which of a data set's classes each of a model's classes is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.base.text import listed
from cldarknet.data.dataset import class_names
from cldarknet.data.labels.names import names_of_cfg
from cldarknet.evaluation.tables import NONE, Judged
from cldarknet.formats.classes import first_difference, numbered, partners
from cldarknet.formats.data import DataFile
from cldarknet.formats.names import read_names
from cldarknet.graph.model import Model
from cldarknet.models.catalogue import CatalogueEntry, find_model, model_with_weights

log = logger(__name__)

_MOST = 20  # names in a message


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
        names = names_of_cfg(model.file, model.classes)
        return for_weights(data, model.classes, model.name, model.given_weights, names)
    return for_other_weights(data, find_model(model.name), model.given_weights)


def by_name(data: DataFile, names: Sequence[str], model: object) -> Matching:
    """A side whose names are only its classes' numbers, as `init` may write, has none."""
    own = data.names or []
    pairs = partners(names, own)
    if not pairs and any(list(side) == numbered(len(side)) for side in (names, own)):
        return _by_number(data, len(names), model)
    if not pairs:
        raise CldarknetError(
            f"no class of {data.name} is one of {model}'s, so there is nothing to score. The set "
            f"has {listed(own, _MOST)}. The model has {listed(names, _MOST)}. If these are other "
            "words for the same classes, give the model's classes in the set's words with --names."
        )
    found = set(pairs.values())
    if missing := [name for k, name in enumerate(own) if k not in found]:
        log.warning(f"these classes score 0, since {model} lacks them: {listed(missing, _MOST)}.")
    if unused := [name for k, name in enumerate(names) if k not in pairs]:
        log.info(f"The set lacks these of the model's classes: {listed(unused, _MOST)}.")
    return Matching(own, pairs)


def for_weights(
    data: DataFile, classes: int, cfg: StrPath, weights: StrPath, names: Sequence[str] | None = None
) -> Matching:
    """Weights hold no names. They learnt a known model's, the cfg's `names`, or else the set's."""
    known, owner = model_with_weights(weights), cfg
    if known and len(published := read_names(known.names)) == classes:
        names, owner = published, known.name
    if names and data.names:
        # Names that stand in their places, or match nothing, may be a translation.
        in_place = all(ours == theirs for ours, theirs in partners(names, data.names).items())
        if len(data.names) != classes or not in_place:
            return by_name(data, names, owner)
    return _by_number(data, classes, cfg)


def for_other_weights(data: DataFile, model: CatalogueEntry, weights: StrPath) -> Matching:
    """Other `weights` in a named model's cfg may have learnt its classes, or the set's."""
    names, own = read_names(model.names), data.names or []
    could_be_the_sets = len(own) == len(names) and own != numbered(len(own))
    differs = could_be_the_sets and first_difference(names, own) is not None
    if differs and model_with_weights(weights) != model:
        raise CldarknetError(
            f"{data.name} and {model.name} list other classes, or in another order, and "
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
