"""Holding back a fifth of a set, class by class, with the copies of a picture on one side."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from cldarknet.data.copies import originals
from cldarknet.data.dataset import SPLITS, Dataset, Example
from cldarknet.formats.labels import Problem

ONE_IN = 5


def split(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Train and valid. Every class keeps a picture to train on, even if none is then held back."""
    firsts = originals([e.image for e in examples], [e.boxes for e in examples])
    # If all are copies, they are parted after all, and the scan warns of it.
    held = _held_back(examples, firsts if any(firsts) else range(len(examples)))
    train = [example for index, example in enumerate(examples) if index not in held]
    return train, [examples[index] for index in sorted(held)]


def copies_across(dataset: Dataset) -> list[Problem]:
    """By their content, whatever the files are called."""
    places = [(name, example) for name in SPLITS for example in dataset.split(name)]
    if len({name for name, _ in places}) < 2:
        return []
    firsts = originals([e.image for _, e in places], [e.boxes for _, e in places])
    seen = defaultdict(list)
    for (name, example), first in zip(places, firsts, strict=True):
        if (earlier := places[first])[0] != name:
            seen[earlier[0], name].append((example.image, earlier[1].image))
    problems = []
    for (earlier_name, name), pairs in seen.items():
        image, twin = pairs[0]
        first_pair = image if image == twin else f"{image}, a copy or version of {twin}"
        some = "1 picture is" if len(pairs) == 1 else f"{len(pairs):,} pictures are"
        text = f"{some} in both {earlier_name} and {name}"
        problems.append(
            Problem(f"{text}, so scores will flatter. The first is {first_pair}.", False)
        )
    return problems


def pictures_per_class(examples: Sequence[Example]) -> Counter[int]:
    return Counter(k for example in examples for k in set(map(int, example.boxes[:, 0])))


def _held_back(examples: Sequence[Example], firsts: Sequence[int]) -> set[int]:
    members = defaultdict(list)
    for index, first in enumerate(firsts):
        members[first].append(index)
    groups = list(members.values())
    groups = [groups[k] for k in np.random.default_rng(0).permutation(len(groups))]
    counts = [pictures_per_class([examples[index] for index in group]) for group in groups]
    totals, wanted = pictures_per_class(examples), math.ceil(len(examples) / ONE_IN)
    showing = defaultdict(list)
    for number, own in enumerate(counts):
        for class_id in own:
            showing[class_id].append(number)
    held: set[int] = set()
    valid: Counter[int] = Counter()

    def hold(number: int, most: dict[int, int]) -> None:
        fits = all(valid[k] + count <= most[k] for k, count in counts[number].items())
        if fits and groups[number][0] not in held:
            held.update(groups[number])
            valid.update(counts[number])

    fair = {k: total // ONE_IN for k, total in totals.items()}
    all_but_one = {k: total - 1 for k, total in totals.items()}
    rarest_first = sorted(totals, key=totals.__getitem__)
    for class_id in filter(fair.__getitem__, rarest_first):
        for most in (fair, all_but_one):
            for number in showing[class_id]:
                if not valid[class_id]:
                    hold(number, most)
    rounded_up = {k: min(fair[k] + 1, all_but_one[k]) for k in totals}
    for most in (fair, rounded_up, all_but_one):
        for number in range(len(groups)):
            if len(held) < wanted:
                hold(number, most)
    return held
