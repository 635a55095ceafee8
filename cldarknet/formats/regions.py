"""Lines, zones and ignored areas, as people give them: in options, in Python or in a file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cldarknet.base.errors import CldarknetError, printable

Shape = tuple[tuple[float, float], ...]  # x and y of each point, from the picture's top left

MOST_SHAPES, MOST_POINTS, LONGEST_NAME = 100, 500, 100
_FARTHEST = 10**6  # pixels


@dataclass(frozen=True)
class Regions:
    """One source's. A shape is in fractions of the picture if none of its values exceeds 1."""

    lines: Mapping[str, Shape] = field(default_factory=dict)
    zones: Mapping[str, Shape] = field(default_factory=dict)
    ignore: tuple[Shape, ...] = ()

    def __post_init__(self) -> None:
        for name in self.lines.keys() & self.zones.keys():
            raise CldarknetError(f"{name!r} names both a line and a zone.")

    @classmethod
    def of(cls, lines: Any = None, zones: Any = None, ignore: Any = None) -> "Regions":
        """Check what a user gave. Each shape is its numbers, its points, or "x,y,x,y"."""
        areas = () if ignore is None else ignore
        if isinstance(areas, str | Mapping) or not isinstance(areas, Iterable):
            raise CldarknetError("ignore is a list of areas, such as [[0, 0, 50, 0, 50, 50]].")
        areas = _few(list(areas), "ignored areas")
        return cls(
            {name: _line(shape, f"the line {name!r}") for name, shape in _named(lines, "lines")},
            {name: _area(shape, f"the zone {name!r}") for name, shape in _named(zones, "zones")},
            tuple(_area(shape, f"ignored area {k}") for k, shape in enumerate(areas, 1)),
        )

    @property
    def counts(self) -> bool:
        """Whether anything is to be counted, which takes tracking."""
        return bool(self.lines or self.zones)

    def __bool__(self) -> bool:
        return self.counts or bool(self.ignore)

    def __or__(self, other: "Regions") -> "Regions":
        """Where a name is in both, `other` decides."""
        taken = {*other.lines, *other.zones}
        lines, zones = (
            {name: shape for name, shape in own.items() if name not in taken}
            for own in (self.lines, self.zones)
        )
        ignore = tuple(dict.fromkeys(self.ignore + other.ignore))
        return Regions({**lines, **other.lines}, {**zones, **other.zones}, ignore)

    def in_pixels(self, size: tuple[int, int] | None) -> "Regions":
        def scaled(shape: Shape) -> Shape:
            if np.max(shape) > 1:
                return shape
            if size is None:
                raise CldarknetError("a shape in fractions needs the picture, for its size.")
            return tuple((x * size[0], y * size[1]) for x, y in shape)

        return Regions(
            {name: scaled(shape) for name, shape in self.lines.items()},
            {name: scaled(shape) for name, shape in self.zones.items()},
            tuple(map(scaled, self.ignore)),
        )

    def as_data(self) -> dict[str, Any]:
        """What `of` takes, as plain lists of numbers."""
        return {
            "lines": {name: _flat(shape) for name, shape in self.lines.items()},
            "zones": {name: _flat(shape) for name, shape in self.zones.items()},
            "ignore": list(map(_flat, self.ignore)),
        }


def _flat(shape: Shape) -> list[float]:
    return [int(value) if value == int(value) else value for point in shape for value in point]


def _few(shapes: list[Any], kind: str) -> list[Any]:
    if len(shapes) > MOST_SHAPES:
        raise CldarknetError(f"there are {len(shapes):,} {kind}, and the limit is {MOST_SHAPES}.")
    return shapes


def _named(shapes: Any, kind: str) -> list[tuple[str, Any]]:
    if shapes is None:
        return []
    if not isinstance(shapes, Mapping):
        raise CldarknetError(f'each of the {kind} needs a name, as in {{"door": [x, y, ...]}}.')
    for name in shapes:
        is_text = isinstance(name, str) and name.strip() and printable(name) == name
        if not is_text or len(name) > LONGEST_NAME:
            rule = f"a name is one line of text, with at most {LONGEST_NAME} characters"
            raise CldarknetError(f"{rule}, and {str(name)[:LONGEST_NAME]!r} in the {kind} is not.")
    return _few(list(shapes.items()), kind)


def _line(given: Any, what: str) -> Shape:
    if len(points := _points(given, what)) != 2:
        raise CldarknetError(f"{what} needs two points, x1,y1,x2,y2, but has {len(points)}.")
    if points[0] == points[1]:
        raise CldarknetError(f"{what} ends where it starts.")
    return points


def _area(given: Any, what: str) -> Shape:
    if len(points := _points(given, what)) < 3:
        raise CldarknetError(
            f"{what} needs at least three points, x,y,x,y,x,y, but has {len(points)}. "
            "For a rectangle, give all four corners."
        )
    if np.linalg.matrix_rank(np.subtract(points, points[0]), 1e-9) < 2:
        raise CldarknetError(f"{what} has no area: its points lie on one line.")
    return points


def _points(given: Any, what: str) -> Shape:
    values = given.replace(",", " ").split() if isinstance(given, str) else given
    try:
        if len(values) > 2 * MOST_POINTS:
            raise CldarknetError(f"{what} has too many points: the limit is {MOST_POINTS}.")
        # Point by point, since YAML's aliases can make a vast array of a short text.
        flat = [one for value in values for one in (value if _is_pair(value) else [value])]
        numbers = np.array(list(map(float, flat)))
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([np.nan])
    if not (np.abs(numbers) <= _FARTHEST).all():
        raise CldarknetError(f"{what} must be numbers with commas between them: x,y,x,y and so on.")
    if len(numbers) % 2:
        raise CldarknetError(f"{what} has {len(numbers)} numbers, but each point is an x and a y.")
    largest, has_fraction = numbers.max(initial=0), ((numbers > 0) & (numbers < 1)).any()
    if 1 < largest < 2 or (largest > 1 and has_fraction):
        raise CldarknetError(
            f"{what} mixes pixels with fractions of the picture. Give it all in pixels, or all "
            "from 0 to 1."
        )
    return tuple((x, y) for x, y in numbers.reshape(-1, 2).tolist())


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and len(value) == 2
