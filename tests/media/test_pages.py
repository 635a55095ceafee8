"""Files that hold several pictures: pages, and the frames of an animation."""

from pathlib import Path

import av
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, TiffImagePlugin

from cldarknet import CldarknetError, darknet
from cldarknet.media.images.reader import as_pixels
from tests.support.builders import random_pixels
from tests.support.commands import MODEL, records, run
from tools.clips import number_of, numbered, write_clip

pytestmark = pytest.mark.usefixtures("workplace")

PICTURES = [Image.fromarray(numbered(number)) for number in (5, 6, 7)]


def write(name, pictures=PICTURES, **options):
    pillow_heif.register_heif_opener()
    first, *others = (picture.copy() for picture in pictures)  # each keeps its encoder's settings
    first.save(name, save_all=True, append_images=others, **options)
    return name


def write_tiff(*pages):
    """Each page is a picture and its NewSubfileType."""
    with TiffImagePlugin.AppendingTiffWriter("a.tif", new=True) as file:
        for picture, kind in pages:
            picture.save(file, "tiff", tiffinfo={ExifTags.Base.NewSubfileType: kind})
            file.newFrame()
    return "a.tif"


def seen(detector, name):
    return [(frame.index, frame.time, number_of(frame.image)) for frame in detector.stream(name)]


@pytest.mark.parametrize("name", ["a.tif", "a.heic", "a.mpo"])
def test_every_page_is_looked_at(detector, name):
    assert seen(detector, write(name)) == [(0, None, 5), (1, None, 6), (2, None, 7)]
    assert len(records(*MODEL, name, "--no-save")) == 3


@pytest.mark.parametrize("form", ["gif", "png", "webp", "avif"])
def test_an_animation_is_a_video_with_its_own_times(detector, form):
    name = write("misnamed.jpg", format=form, duration=[500, 40, 200])
    assert seen(detector, name) == [(0, 0, 5), (1, 0.5, 6), (2, 0.54, 7)]
    run("detect", *MODEL, name, "--thresh", "1", "--track", "--output", "out.mp4")
    with av.open("out.mp4") as file:
        saved = [(one.time, number_of(one.to_ndarray(format="rgb24"))) for one in file.decode()]
        assert (saved, file.duration) == ([(0, 5), (0.5, 6), (0.54, 7)], 740_000)


def test_a_gif_without_times_plays_as_in_a_browser(detector):
    assert [time for _, time, _ in seen(detector, write("a.gif"))] == [0, 0.1, 0.2]


def test_an_apngs_stand_in_is_no_frame(detector):
    name = write("a.png", default_image=True, duration=50)
    assert seen(detector, name) == [(0, 0, 6), (1, 0.05, 7)]


def test_a_heif_sequence_is_a_video(detector):
    write_clip(Path("a.mp4"), map(numbered, (5, 6, 7)), rate=10)
    video = Path("a.mp4").read_bytes()
    Path("a.heic").write_bytes(video.replace(b"isom", b"msf1", 2).replace(b"vide", b"pict", 1))
    assert seen(detector, "a.heic") == [(0, 0, 5), (1, 0.1, 6), (2, 0.2, 7)]
    with pytest.raises(CldarknetError, match="is a sequence"):
        detector("a.heic")


def test_a_heif_sequences_cover_does_not_hide_it(detector):
    with_cover = Path(write("a.avif", duration=100)).read_bytes()
    Path("b.heic").write_bytes(with_cover.replace(b"avis", b"msf1", 2))
    assert [frame.time for frame in detector.stream("b.heic")] == [0, 0.1, 0.2]


def test_pages_differ_in_size_depth_and_alpha(detector):
    pixels = random_pixels(24, 16)
    deep = Image.fromarray(pixels[:, :, 0].astype(np.uint16) * 16)
    name = write_tiff((Image.fromarray(pixels), 2), (deep, 2), (Image.new("RGBA", (9, 7)), 2))
    colour, grey, erased = (frame.image for frame in detector.stream(name))
    assert np.array_equal(colour, pixels)
    assert np.array_equal(grey[:, :, 1], pixels[:, :, 0])
    assert np.array_equal(erased, np.full((7, 9, 3), 255))


def test_previews_and_masks_are_no_pages(detector):
    small, mask = PICTURES[2].resize((32, 16)), Image.new("1", (128, 64))
    name = write_tiff((small, 1), (PICTURES[0], 0), (mask, 4), (small, 1))
    assert number_of(as_pixels(name)) == 5
    name = write_tiff((PICTURES[0], 0), (small, 1), (PICTURES[1], 0), (small, 1))
    assert seen(detector, name) == [(0, None, 5), (1, None, 6)]
    name = write("phone.jpg", [PICTURES[0], small], format="mpo")
    assert (seen(detector, name), number_of(as_pixels(name))) == ([(0, None, 5)], 5)


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png", "a.webp", "a.avif", "a.heic"])
def test_where_one_picture_is_taken_several_are_an_error(detector, name):
    for take in detector, darknet.load_image:
        with pytest.raises(CldarknetError, match=f"{name} has 3 .* after the first .*`stream`"):
            take(write(name))
    with Image.open(name) as image:
        image.seek(1)
        assert number_of(as_pixels(image)) == 6
    assert seen(detector, write(name, PICTURES[:1])) == [(0, None, 5)]


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png"])
def test_a_cut_off_file_gives_what_it_has_and_then_an_error(name):
    path = Path(write(name, [Image.fromarray(random_pixels(64, 64, seed)) for seed in range(3)]))
    whole = path.read_bytes()
    for share, count in (0.5, 1), (0.85, 2):
        path.write_bytes(whole[: int(len(whole) * share)])
        result = run("detect", *MODEL, name, "--no-save", "--json", "-", status=1)
        assert len(result.stdout.splitlines()) == count
        which = f"page {count + 1}" if name == "a.tif" else f"frame {count}"
        assert f"{which} of {name} is damaged" in result.stderr
