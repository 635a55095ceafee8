"""Ten times the usual job takes about ten times the processor's time and memory, or less."""

import pytest

from tests.support.isolated import printed_by

USUAL = {
    "images": 300,
    "frames": 900,
    "label_files": 400,
    "labels_in_a_file": 1000,
    "coco_pictures": 12_000,
    "candidates": 1000,
    "kept_boxes": 4000,
    "candidates_without_nms": 10_000,
    "tiles": 50,
    "tracks": 100,
    "layers": 400,
}
_MOST_SLOWING = 20  # squaring gives 100; missed caches add to 10
_SPARE_MEGABYTES = 20


@pytest.mark.soak
@pytest.mark.parametrize("job", USUAL)
def test_ten_times_the_job(tmp_path, job):
    def measured(count):
        (folder := tmp_path / str(count)).mkdir()
        code = "from tests.support.growth import measure\n"
        code += f"print(json.dumps(measure({job!r}, {count})))"
        seconds, before, peak = printed_by(code, folder, capped=False)
        print(f"{count:,} {job}: {seconds:.2f} s, from {before:.0f} MB to a peak of {peak:.0f} MB")
        return seconds, peak - before

    (seconds, added), (more_seconds, more_added) = map(measured, (USUAL[job], 10 * USUAL[job]))
    assert more_seconds < _MOST_SLOWING * seconds
    # Tiles double in steps. At worst there are three copies: one in colour, and two uploads.
    most = 3 * 10 * USUAL[job] * 256 * 128 * 3 / 1e6 if job == "tiles" else 10 * added
    if job == "coco_pictures":  # nearly all of it grows, and the smaller run reuses freed memory
        most = 11 * added
    assert more_added < most + _SPARE_MEGABYTES
