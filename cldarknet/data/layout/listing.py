"""The pictures that a description's `train`, `valid` or `test` gives."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cldarknet.base.errors import CldarknetError
from cldarknet.base.text import listed
from cldarknet.data.labels.finder import Finder
from cldarknet.data.layout.folders import contents
from cldarknet.formats.data import DataFile, is_coco
from cldarknet.formats.labels import Problem
from cldarknet.formats.lists import locate, read_list
from cldarknet.media.discovery import is_picture


@dataclass(frozen=True)
class Part:
    """Of a set."""

    pictures: list[Path]
    source: str  # what a message calls it
    problems: list[Problem] = field(default_factory=list)


def list_pictures(
    data: DataFile, places: Sequence[Path], finder: Finder | None = None, must_exist: bool = True
) -> Part:
    """Each place is a folder, a list, a COCO file or one picture."""
    pictures: list[Path] = []
    problems: list[Problem] = []
    for place in places:
        if os.path.isdir(place):  # noqa: PTH112
            below = contents(place, data.names or ())
            pictures += below.pictures
            problems += below.problems
        elif not os.path.lexists(place):
            advice = "Its paths can start from its own folder."
            raise CldarknetError(f"{data.name} names {place}, which is not there. {advice}")
        elif is_picture(place):
            pictures.append(place)
        elif is_coco(place):
            pictures += (finder or Finder()).add_coco(place)
        else:
            for number, line in read_list(place):
                image = locate(line, (place.parent, data.path.parent), data.working_directory_first)
                if must_exist and not os.path.isfile(image):  # noqa: PTH113
                    is_absolute = line[0] in "/\\" or ":" in line[:2]  # perhaps on another machine
                    advice = " A list's paths can start from its own folder." if is_absolute else ""
                    problems.append(Problem(f"{place}, line {number}: there is no {line}.{advice}"))
                else:
                    pictures.append(image)
    sources = [data.name] if any(map(is_picture, places)) or not places else places
    return Part(pictures, listed(sources), problems)
