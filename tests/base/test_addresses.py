"""Keys in addresses stay hidden, and cameras can still be told apart."""

import socket
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from cldarknet import CldarknetError, Detector
from cldarknet.base.addresses import without_secrets
from cldarknet.base.errors import harmless
from cldarknet.media.discovery import open_source
from tests.support.builders import ROOT
from tests.support.commands import MODEL, names_in, run
from tools.clips import numbered, write_clip

pytestmark = pytest.mark.usefixtures("workplace")

FORMS = """
    rtmp://host/live/KEY rtmps://host:443/KEY rtmp://host:1935/live/x@KEY rtmp://host/app?KEY
    rtsps://host:7441/KEY?enableSrtp rtsp://host/KEY/stream1 rtsp://me:pw@host/x@KEY
    http://host/hls/KEY.m3u8 http://host/KEY/index.m3u8 http://host/live.KEY http://host/KEY.mp4
    http://host/a?id=KEY http://host/a?stream=KEY http://host/a?KEY== http://host/a#KEY
    http://host/a;KEY http://host/exp=1~hmac=KEY/a.mpd http://host/sid=KEY/a.ts
    srt://host:9000?streamid=KEY srt://host:9000?streamid=#!::r=KEY,m=request
    https://KEY@host/a https://KEY:@host/a https://KEY:x-oauth-basic@host/a https://KEY/x@host/a
""".split()
# A server of one stream, which ends when its reader leaves.
RTMP_SERVER = """
import sys, time, av
from tools.clips import numbered
with av.open(sys.argv[1], "w", "flv", options={"listen": "1"}) as file:
    stream = file.add_stream("flv", 25, width=128, height=64)
    for number in range(5000):
        file.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number))))
        time.sleep(0.005)
"""


@pytest.mark.parametrize("key", ["Zq8RkT2mWx7LpB4nVc9D", "swordfish", "blue-horse", "qzk", "4821"])
def test_a_key_is_hidden_wherever_it_stands(key):
    for address in (form.replace("KEY", key) for form in FORMS):
        shown = without_secrets(address)
        assert key not in shown
        assert harmless(f"cannot read {address}: gone.") == f"cannot read {shown}: gone."
        assert without_secrets(shown) == shown
    assert key not in harmless(f"'rtmp://host/live playpath={key} live=1' is not a number")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "live.example.com"])
def test_an_address_without_its_scheme_is_not_reported_as_a_missing_file(host):
    result = run("faces", f"{host}/live/KEYabc123xyz", status=1)
    assert "KEYabc123xyz" not in result.output
    assert "no address such as" in result.output


def test_an_rtmp_key_is_hidden_however_plain():
    assert without_secrets("rtmp://host/live/frontdoor") == "rtmp://host/live/***"


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://door/stream1",
        "http://host/videos/clip.mp4",
        "rtsp://[::1]:554/Streaming/Channels/101",
        "rtsp://10.0.0.2/cam/realmonitor?channel=1&subtype=0",
        "rtsp://cam/h264Preview_01_main",
        "http://cam/axis-cgi/mjpg/video.cgi?resolution=640x480",
        "udp://@239.0.0.1:1234",
        "https://github.com/AlexeyAB/darknet/releases/download/yolov4/yolov7-tiny.weights",
        "http://mirror/models/yolov4-tiny.weights",
        "file:///home/someone/holiday.mp4",
    ],
)
def test_an_ordinary_address_stays_readable(address):
    assert harmless(f"cannot read {address}: gone.") == f"cannot read {address}: gone."


def test_names_tell_keys_apart_on_every_run_and_say_nothing_of_a_password(file_server):
    def names(login, folder):
        Path(folder).mkdir(exist_ok=True)
        write_clip(Path(folder, "clip.mkv"), [numbered(0)])
        source = open_source(f"{file_server.replace('//', f'//{login}')}/{folder}/clip.mkv")
        assert len(list(source.frames())) == 1
        return source.name, source.stem

    assert names("", "videos") == (f"{file_server}/videos/clip.mkv", "clip")
    assert names("", "apple") == names("", "apple")
    assert names("me:hunter2@", "apple") == names("me:hunter3@", "apple")
    four = names("", "apple"), names("", "pear"), names("apple@", "cam"), names("pear@", "cam")
    assert len({text for pair in four for text in pair}) == 8
    assert "apple" not in str(four)


def test_an_rtmp_key_is_neither_printed_nor_saved():
    key = "Zq8RkT2mWx7LpB4nVc9D"
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"rtmp://127.0.0.1:{free.getsockname()[1]}/live/{key}"
    command = sys.executable, "-c", RTMP_SERVER, address
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) as server:
        try:
            options = "--max-frames", "5", "--output", "out/", "--json", "log.json"
            output = run("detect", *MODEL, address, *options).output
        finally:
            server.kill()
    (saved,), log = names_in("out"), Path("log.json").read_text()
    assert log.count(address.replace(key, "***")) == 5
    assert key not in output + log + saved
    assert key.encode() not in Path("out", saved).read_bytes()


def test_no_exception_holds_a_key(detector):
    address = "nosuch://127.0.0.1/live/swordfish"  # FFmpeg knows no such protocol
    without_scheme = "127.0.0.1:7447/swordfish"
    for call, text in (
        (detector, address),
        (detector.stream, address),
        (detector.stream, without_scheme),
        (lambda name: Detector(cfg=name, weights=name), address),
    ):
        with pytest.raises(CldarknetError) as caught:
            call(text)
        error = caught.value
        shown = [repr(error), str(error.__context__), *traceback.format_exception(error)]
        assert "swordfish" not in "".join(shown)
