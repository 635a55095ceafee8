"""How masks, skeletons and rotated boxes look."""

from dataclasses import replace

import numpy as np
import pytest

from cldarknet.media.canvas import Canvas
from cldarknet.media.drawing import class_colour, draw_marks
from cldarknet.results.detections import marks_of
from cldarknet.results.masks import Patch
from tests.support.findings import HEIGHT, WIDTH, block, pose, rotated, segments

BLACK = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
COLOUR = class_colour(0)
DIAMOND = (100, 30), (130, 60), (100, 90), (70, 60)


@pytest.mark.parametrize("bgr", [False, True])
def test_a_mask_is_a_tint_with_a_solid_outline(bgr):
    pixels = np.zeros((70, 100), bool)
    pixels[10:60, 20:80], pixels[30:40, 40:60] = True, False
    drawn = segments(Patch(50, 25, pixels)).draw(BLACK + 50, bgr=bgr)[..., :: -1 if bgr else 1]
    tint = np.round(50 + (np.array(COLOUR) - 50) * 100 / 255).tolist()
    outside, edge, inside = [[50] * 3], [list(COLOUR)], [tint]
    side = edge + inside * 18 + edge
    assert drawn[60, 69:131].tolist() == outside + side + outside * 20 + side + outside


def test_masks_that_are_empty_or_outside_a_smaller_picture_do_no_harm():
    found = segments(block(0, 0, 0, 0), block(150, 60, 200, 100), block(20, 30, 120, 90))
    assert found.draw(BLACK[:71, :81])[50:, 40:].any(axis=2).all()


@pytest.mark.parametrize("count", [17, 18])
def test_only_cocos_points_get_limbs_and_faint_ones_are_left_out(count):
    points = np.zeros((count, 3))
    points[[5, 7, 9]] = (30.5, 50.5, 0.9), (90.5, 50.5, 0.25), (150.5, 50.5, 0.24)
    points[[6, 8]] = (40.5, 60.5, 1), (40.5, 90.5, 1)
    drawn = pose(points).draw(BLACK)
    assert tuple(drawn[50, 30]) == tuple(drawn[50, 90]) == COLOUR
    assert not drawn[40:60, 95:180].any()
    limbs = drawn[50, 60].tolist(), drawn[75, 40].tolist()
    assert limbs == (([46, 230, 140], [255, 92, 138]) if count == 17 else ([0] * 3, [0] * 3))


def test_a_rotated_box_is_its_outline_with_the_label_at_its_top():
    drawn = rotated(DIAMOND).draw(BLACK)
    y, x = np.indices((HEIGHT, WIDTH)) + 0.5
    distance = np.abs(np.abs(x - 100) + np.abs(y - 60) - 30) / np.sqrt(2)
    assert (drawn[distance < 0.1] == COLOUR).all()
    assert not drawn[30:][distance[30:] > 1.5].any()
    label = np.flatnonzero(drawn[20].any(axis=1))
    assert abs(label.mean() - 100) <= 1


def test_a_videos_planes_get_the_same_lines():
    found = rotated(DIAMOND)
    planes = [np.full((HEIGHT, WIDTH), 16, np.uint8), *np.full((2, 50, 100), 128, np.uint8)]
    draw_marks(Canvas(planes, is_yuv=True), marks_of(found, {}))
    assert np.abs(planes[0] - (16 + found.draw(BLACK) @ (0.1826, 0.6142, 0.062))).max() < 1.5
    assert [plane[22, 57] for plane in planes[1:]] == [184, 75]  # on the upper right side
    assert [plane[30, 50] for plane in planes[1:]] == [128, 128]


@pytest.mark.parametrize("far", [1e4, 3e38])
def test_a_side_that_leaves_the_picture_keeps_its_course(far):
    drawn = rotated([(20, 50.5), (far, 50.5), (far, far), (20, far)]).draw(BLACK)
    assert (drawn[50, 100:] == COLOUR).all()
    assert not drawn[53:, 23:].any()


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 3e38, -3e38])
def test_wild_coordinates_draw_nothing(wild):
    found = rotated(np.full((4, 2), wild))
    found = replace(
        found, keypoints=np.float32([[[wild, 50, 1], [50, wild, 1], *[[wild] * 3] * 15]])
    )
    assert not found.draw(BLACK)[20:80].any()
