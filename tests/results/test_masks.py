"""Masks, keypoints and corners stay with their rows, and masks are made only when needed."""

import copy
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cldarknet.analytics.tracker import Tracker
from cldarknet.results.masks import Masks
from tests.support.findings import HEIGHT, WIDTH, block, boxes, segments

BLOCKS = block(10, 20, 30, 50), block(150, 60, 200, 100), block(70, 0, 70, 0)


def everything(made=None):
    keypoints, corners = np.arange(18.0).reshape(3, 2, 3), np.arange(24.0).reshape(3, 4, 2)
    return replace(segments(*BLOCKS, made=made), keypoints=keypoints, corners=corners)


def areas(found):
    return found.mask.sum(axis=(1, 2)).tolist()


def test_a_mask_has_the_size_of_the_picture():
    expected = np.zeros((3, HEIGHT, WIDTH), bool)
    expected[0, 20:50, 10:30] = expected[1, 60:, 150:] = True
    found = segments(*BLOCKS)
    assert found.mask.dtype == bool
    assert np.array_equal(found.mask, expected)
    assert found[:0].mask.shape == segments().mask.shape == (0, HEIGHT, WIDTH)


def test_plain_boxes_have_none():
    found = boxes([0, 0, 9, 9])[0]
    assert (found.mask, found.masks, found.keypoints, found.corners) == (None,) * 4


@pytest.mark.parametrize("which", [[1, 0, 1], -2, slice(1, None), [True, False, True]])
def test_picking_rows_carries_all_and_makes_nothing(which):
    found = everything(made := [])
    picked, rows = found[which], np.atleast_1d(np.arange(3)[which])
    assert np.array_equal(picked.keypoints, found.keypoints[rows])
    assert np.array_equal(picked.corners, found.corners[rows])
    assert "masks of 200 x 100" in repr(picked) + repr(picked.masks)
    assert made == []
    assert areas(picked) == [(600, 2000, 0)[row] for row in rows]
    assert areas(found) == [600, 2000, 0]
    assert [set(call) for call in made] == [set(rows), {0, 1, 2} - set(rows)]
    assert sum(map(len, made)) == 3


def test_threads_make_a_mask_once():
    made = []

    def make(patches):
        made.extend(patches)
        time.sleep(0.01)
        return list(patches)

    masks = Masks((WIDTH, HEIGHT), BLOCKS, make)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: masks[:].whole().sum(), range(3))) == [2600] * 3
    assert len(made) == 3


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_holds_only_the_patches(copied):
    found = everything()
    twin = copied(found)
    assert np.array_equal(twin.mask, found.mask)
    assert np.array_equal(twin.keypoints, found.keypoints)
    assert areas(twin[::-1]) == [0, 2000, 600]
    assert len(pickle.dumps(found)) < WIDTH * HEIGHT / 2


def test_tracking_keeps_each_shape_with_its_id():
    tracker, found = Tracker(0.6), everything(made := [])  # the last row is too weak
    assert [tracker.update(found).tracker_id.tolist() for _ in range(3)][-1] == [1, 2]
    later = tracker.update(found[::-1])
    assert made == []
    assert later.tracker_id.tolist() == [2, 1]
    assert areas(later) == [2000, 600]
    assert later.keypoints[:, 0, 0].tolist() == [6, 0]
    assert later.corners[:, 0, 0].tolist() == [8, 0]
