"""Where a picture lies in the network's input. Each maker of models rounds in its own way."""

from typing import NamedTuple

from cldarknet.graph.model import Preprocess
from cldarknet.graph.tensors import Shape, divide_up
from cldarknet.media.images.reader import Pixels


class Placement(NamedTuple):
    """In pixels of the input. A cropped picture reaches beyond it."""

    left: int
    top: int
    width: int
    height: int
    # The same four as the maker takes them when it moves boxes back. Some leave them unrounded.
    frame: tuple[float, float, float, float]


def place_picture(size: tuple[int, int], shape: Shape, preprocess: Preprocess) -> Placement:
    maker, (width, height) = preprocess.placement, _fitted_size(size, shape, preprocess)
    spare_x, spare_y = (shape.width - width) / 2, (shape.height - height) / 2
    left, top = int(spare_x), int(spare_y)
    if maker == "darknet":
        return Placement(left, top, width, height, (spare_x, spare_y, width, height))
    if preprocess.fit == "crop":
        left, top = round(spare_x), round(spare_y)
    if maker == "ultralytics" or preprocess.fit != "letterbox":
        return Placement(left, top, width, height, (left, top, width, height))
    across, down = _scaled(size, shape)
    if maker == "yolox":
        return Placement(0, 0, width, height, (0, 0, across, down))
    frame = (shape.width - across) / 2, (shape.height - down) / 2, across, down
    return Placement(left, top, width, height, frame)


def least_input(size: tuple[int, int], shape: Shape, step: int, preprocess: Preprocess) -> Shape:
    """`shape` without the whole steps of margin that a picture of this size would leave."""
    width, height = _fitted_size(size, shape, preprocess)
    spare_x, spare_y = shape.width - width, shape.height - height
    return Shape(shape.channels, height + spare_y % step, width + spare_x % step)


def letterboxed_size(picture: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    """As Darknet rounds it."""
    (width, height), (most_width, most_height) = picture, room
    if most_width * height < most_height * width:
        return most_width, max(height * most_width // width, 1)
    return max(width * most_height // height, 1), most_height


def centre_square(pixels: Pixels) -> Pixels:
    """YOLOv5's classifiers cut it out before they resize."""
    height, width, _ = pixels.shape
    side = min(height, width)
    return pixels[(height - side) // 2 :, (width - side) // 2 :][:side, :side]


def _scaled(size: tuple[int, int], shape: Shape) -> tuple[float, float]:
    ratio = min(shape.width / size[0], shape.height / size[1])
    return size[0] * ratio, size[1] * ratio


def _fitted_size(size: tuple[int, int], shape: Shape, preprocess: Preprocess) -> tuple[int, int]:
    maker, (width, height) = preprocess.placement, size
    if preprocess.fit == "crop" and (maker == "darknet" or shape.width == shape.height):
        # The short side becomes the input's width. A tall input may need more.
        short = min(size)
        side = max(shape.width, divide_up(shape.height * short, height))
        return width * side // short, height * side // short
    if preprocess.fit != "letterbox":
        return shape.width, shape.height
    if maker == "darknet":
        return letterboxed_size(size, (shape.width, shape.height))
    across, down = (int(side) if maker == "yolox" else round(side) for side in _scaled(size, shape))
    return max(across, 1), max(down, 1)
