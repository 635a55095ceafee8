"""Every shape of the cascade kernels against OpenCV 4.14, hit for hit, on random cascades."""

from dataclasses import replace

import numpy as np
import pytest

from cldarknet import CldarknetError, FaceDetector
from cldarknet.formats.cascade import read_cascade
from cldarknet.kernels.cascade.program import CascadeProgram
from cldarknet.kernels.cascade.pyramid import Scales
from cldarknet.kernels.target import profile_for
from cldarknet.media.images.reader import Picture
from cldarknet.tasks.faces.predictor import CascadePredictor
from tests.support.cascades import blotches, opencv_boxes, write_cascade
from tests.support.profiles import PROFILES

GPU = PROFILES["gpu"]
SPILLED = replace(GPU, name="spilled", cascade_tiles=())


def predictor_for(path, device, profile, scale_factor):
    code, scales = CascadeProgram(read_cascade(path), device, profile), Scales(scale_factor)
    return CascadePredictor(
        device=device, batch=1, code=code, idle=[], names=["a"], scales=scales, min_neighbors=3
    )


def boxes(predictor, pixels, min_neighbors):
    finish = replace(predictor, min_neighbors=min_neighbors).submit([Picture(pixels)], ahead=False)
    return sorted(finish()[0].xyxy.tolist())


@pytest.fixture
def check(tmp_path, device):
    def check(profile, size=(93, 61), **cascade):
        path, pixels = write_cascade(tmp_path / "a.xml", **cascade), blotches(*size)
        predictor = predictor_for(path, device, profile, 1.3)
        for min_neighbors in (0, 1):
            expected = opencv_boxes(path, pixels, 1.3, min_neighbors)
            assert expected
            assert boxes(predictor, pixels, min_neighbors) == expected
        return predictor

    return check


@pytest.mark.parametrize("profile", [PROFILES["cpu8"], GPU], ids=lambda profile: profile.name)
@pytest.mark.parametrize("kind", ["stumps", "tilted", "trees", "lbp", "lbp trees", "old"])
def test_every_kind(check, request, device, kind, profile):
    if device.platform == "Oclgrind" and "lbp" in kind and profile.is_serial:
        reason = "Oclgrind gets 255 for a vector's `truth ? 1 : 0`; races and bounds still count"
        request.applymarker(pytest.mark.xfail(reason=reason))
    check(profile, kind=kind)


@pytest.mark.parametrize(
    "profile",
    [
        *(PROFILES[name] for name in ("cpu4", "cpu16")),
        *(replace(GPU, name=str(tile), cascade_tiles=(tile,)) for tile in GPU.cascade_tiles[1:]),
    ],
    ids=lambda profile: profile.name,
)
def test_every_tile(check, profile):
    check(profile, kind="old")


@pytest.mark.parametrize("profile", [PROFILES["cpu8"], SPILLED], ids=lambda profile: profile.name)
def test_the_largest_window(check, profile):
    check(profile, (230, 190), kind="tilted", window=(128, 128), stages=1)


@pytest.mark.parametrize("profile", [None, SPILLED], ids=["own", "spilled"])
def test_short_launches_and_little_room(check, device, profile):
    windows, pairs = (-(-count // device.compute_units) for count in (1024, 4096))
    limits = {"launch_windows": windows, "launch_pairs": pairs, "first_hits": 8}
    (used,) = check(replace(profile or profile_for(device), **limits)).idle
    for kernel in ("search", "link"):
        assert sum(kernel in launch.kernel for launch in used.plan.launches) > 2


def test_too_many_hits_are_an_error_that_passes(tmp_path, device):
    profile = replace(profile_for(device), most_hits=2500)
    predictor = predictor_for(write_cascade(tmp_path / "a.xml"), device, profile, 1.1)
    with pytest.raises(CldarknetError, match="accepts over 2,500 windows"):
        boxes(predictor, blotches(300, 200), 3)
    assert boxes(predictor, blotches(40, 40), 0)


def test_scales_and_sizes_are_opencvs_for_large_and_small(tmp_path):
    path, rng = write_cascade(tmp_path / "a.xml"), np.random.default_rng(0)
    detector = FaceDetector(path)
    for width, height in [(11, 9), (10, 40), (40, 8), (512, 12), *rng.integers(9, 130, (40, 2))]:
        pixels, factor = blotches(width, height), rng.choice([1.05, 1.1, 1.5, 2.0])
        least, most = (0, 0) if rng.random() < 0.5 else sorted(rng.integers(1, 70, 2).tolist())
        neighbors = rng.integers(4)
        found = detector(pixels, factor, neighbors, least, max_size=most)
        sizes = {"minSize": (least, least), "maxSize": (most, most)}
        assert sorted(found.xyxy.tolist()) == opencv_boxes(path, pixels, factor, neighbors, **sizes)
