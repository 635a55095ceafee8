"""The page's jobs, in Chromium."""

import base64
import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from cldarknet.formats.zone_file import read_zones
from cldarknet.serve.http.access import Access
from cldarknet.serve.watching import WatchSettings
from cldarknet.stream.zoning import Zoning
from tests.support.builders import random_pixels
from tests.support.serving import (
    camera,
    encoded,
    serving,
    square_finder,
    squares,
    wait_for,
    write_walk,
)

pytestmark = pytest.mark.extended

MARKUP = "<img src=x onerror=alert(1)>"
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
DROP = """([data, name]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(data), (one) => one.charCodeAt(0))], name));
  const event = new DragEvent("drop", {dataTransfer, bubbles: true});
  document.querySelector("#drop").dispatchEvent(event);
}"""
BRIGHTNESS = """(image, [x, y]) => {
  const canvas = new OffscreenCanvas(256, 128).getContext("2d");
  canvas.drawImage(image, 0, 0);
  return canvas.getImageData(x, y, 1, 1).data[1];
}"""


@contextmanager
def opened(browser, url, screen=DESKTOP):
    """No script may fail, and nothing may come from elsewhere."""
    faults, asked = [], []
    with browser.new_context(**screen) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        yield page
    assert faults == []
    assert [one for one in asked if not one.removeprefix("blob:").startswith(url)] == []


def drop(page, data):
    page.wait_for_selector("#choose")
    page.evaluate(DROP, [base64.b64encode(data).decode(), "photo.png"])


def wait_for_text(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def fits_its_width(page, screen):
    return page.evaluate("document.documentElement.scrollWidth") <= screen["viewport"]["width"]


def test_a_dropped_photo_with_its_slider_and_json(browser, client):
    picture = encoded(random_pixels(96, 64))
    with opened(browser, client.url) as page:
        drop(page, b"words")
        wait_for_text(page, "#photo-error", "not a picture")
        drop(page, picture)
        page.wait_for_selector("#found .name")
        assert not page.is_visible("#photo-error")
        counts = []
        for thresh in ("0.25", "0.35", "0.21"):
            page.fill("#thresh", thresh)
            expected = client.ask(f"/detect?thresh={thresh}", picture).json
            assert json.loads(page.inner_text("#json")) == expected
            counts.append(len(expected["detections"]))
            assert page.locator("#photo .outline").count() == counts[-1]
            assert page.locator("#found .name").count() == counts[-1]
        assert 0 < counts[1] < counts[0] < counts[2]


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_drawing_counts_and_is_kept(browser, workplace, screen):
    write_walk("walk.mp4")
    finder, zoning = square_finder(), Zoning(path="zones.yaml", may_be_new=True)
    with (
        serving(finder, "walk.mp4", settings=WatchSettings(zoning=zoning)) as client,
        opened(browser, client.url, screen) as page,
    ):

        def mark(tool, *points):
            page.click(f"text={tool}")
            box = page.locator("#editor svg").bounding_box()
            for x, y in points:
                press = page.touchscreen.tap if screen is PHONE else page.mouse.click
                press(box["x"] + x * box["width"], box["y"] + y * box["height"])

        client.ended()
        page.click(".edit")
        mark("Add line", (0.5, 0.1), (0.5, 0.9))
        page.fill("#shapes input", "door")
        mark("Add zone", (0.1, 0.2), (0.4, 0.2), (0.4, 0.9), (0.1, 0.9), (0.1, 0.2))
        mark("Ignore area", (0.7, 0.1), (0.9, 0.1), (0.9, 0.4))
        page.click("#finish")
        page.locator("#shapes input").last.fill("door")
        page.click("#save")
        wait_for_text(page, "#editor-error", "a name of its own")
        page.locator("#shapes input").last.fill("yard")
        page.click("#save")
        page.click(".replay")
        wait_for_text(page, ".events li", "entered yard")
        rows = [" ".join(row.split()) for row in page.locator(".counts li").all_inner_texts()]
        assert rows == ["door 1 in 0 out", "yard 1 inside 1 entered"]
        assert "square #1 went in at door" in page.inner_text(".events")
        assert fits_its_width(page, screen)

        kept = read_zones("zones.yaml")["walk.mp4"].as_data()
        assert kept["lines"]["door"] == pytest.approx([0.5, 0.1, 0.5, 0.9], abs=0.01)
        assert len(kept["zones"]["yard"]) == 8
        assert kept["ignore"] == [pytest.approx([0.7, 0.1, 0.9, 0.1, 0.9, 0.4], abs=0.01)]

        page.reload()
        page.click(".edit")
        page.click("text=Flip")
        page.locator("#shapes li", has_text="Ignored area").get_by_text("Remove").click()
        page.click("#save")
        page.wait_for_selector("#editor", state="hidden")
    flipped = kept["lines"]["door"][2:] + kept["lines"]["door"][:2]
    expected = kept | {"lines": {"door": flipped}, "ignore": []}
    assert read_zones("zones.yaml")["walk.mp4"].as_data() == expected


def test_a_camera_is_live_behind_the_token(browser, workplace):
    with (
        camera(squares()) as server,
        serving(square_finder(), server.address, access=Access(token="secret")) as client,
        opened(browser, client.url) as page,
    ):
        page.fill("#token", "wrong")
        page.press("#token", "Enter")
        wait_for_text(page, "#sign-in-error", "did not accept")
        assert not page.is_visible("main")
        page.fill("#token", "secret")
        page.press("#token", "Enter")
        wait_for_text(page, ".source .state", "Live")
        page.wait_for_selector(".source img")
        assert page.eval_on_selector(".source img", BRIGHTNESS, [48, 68]) < 30
        server.picture = encoded(squares((40, 56)))
        wait_for(lambda: page.eval_on_selector(".source img", BRIGHTNESS, [48, 68]) > 150)
        assert page.context.cookies() == []
        page.click("#sign-out")
        page.wait_for_selector("#sign-in")


def test_names_stay_text_and_long_ones_fit_a_phone(browser, workplace):
    name = MARKUP + "w" * 60
    write_walk(f"{name}.mp4")
    with serving(square_finder(name), f"{name}.mp4") as client:
        client.ended()
        client.put_shapes(lines={name: [0.5, 0, 0.5, 1], "__proto__": [0.3, 0, 0.3, 1]})
        with opened(browser, client.url, PHONE) as page:
            page.click(".replay")
            drop(page, encoded(squares((40, 56))))
            places = ".source h2", ".counts li", ".events li", ".source text", "#found li", "#json"
            for place in places:
                wait_for_text(page, place, name)
            assert fits_its_width(page, PHONE)
            page.click(".edit")
            assert page.locator("#shapes input").first.input_value() == name
            assert page.locator("img[src=x]").count() == 0
            page.click("#save")
            page.wait_for_selector("#editor", state="hidden")
        assert list(client.source()["shapes"]["lines"]) == [name, "__proto__"]


def test_a_foreign_page_can_neither_call_it_nor_see_a_camera(browser, workplace, file_server):
    Path("index.html").write_text("<!doctype html><title>Another site</title>")
    Path("still.png").write_bytes(encoded(squares((40, 56))))
    tries = """async ([service, frame]) => {
      const outcome = (promise) => promise.then(() => "got", () => "refused");
      const image = (src) => Object.assign(new Image(), {src, referrerPolicy: "no-referrer"});
      const body = await (await fetch("still.png")).blob();
      await outcome(fetch(`${service}/detect`, {method: "POST", mode: "no-cors", body}));
      const pictures = ["still.png", frame].map((src) => image(src).decode());
      return Promise.all([...pictures, fetch(`${service}/sources`)].map(outcome));
    }"""
    with serving(square_finder(), "still.png") as client:
        client.ended()
        with browser.new_page() as page:
            page.goto(f"{file_server}/index.html")
            outcomes = page.evaluate(tries, [client.url, f"{client.url}/sources/0/frame.jpg"])
        assert outcomes == ["got", "refused", "refused"]
        assert client.metric("cldarknet_requests_total", status="403") == 3
