"""The report, as text and in a browser."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import lxml.html
import pytest

from cldarknet import evaluate
from cldarknet.base.errors import printable
from cldarknet.evaluation.report import advice
from cldarknet.evaluation.result import summarise
from cldarknet.evaluation.tables import Tables
from tests.support.scoring import judged, label_with_own_boxes

pytestmark = pytest.mark.usefixtures("workplace")

MARKUP = [
    '</title></svg><script>document.title="ran"</script>',
    '"><img src=x onerror=document.title=1>&amp; {{ 7*7 }} $a$',
    "\u202e'猫 " + "long" * 40,
]
FOLDER = "set" if sys.platform == "win32" else os.fsdecode(b'<b class="x">\xff')


def with_errors(detector, names, folder):
    """One picture's labels have each other's classes, and another's are gone."""
    data = label_with_own_boxes(detector, names, folder=folder)
    lines = Path(folder, "0.txt").read_text().splitlines(keepends=True)
    Path(folder, "0.txt").write_text("".join(f"{(int(s[0]) + 1) % 3}{s[1:]}" for s in lines))
    Path(folder, "1.txt").write_text("")
    return evaluate(detector, data, thresh=0.05)


def structure(page):
    return [(element.tag, element.keys()) for element in page.iter()]


def test_names_stay_text(detector):
    plain, odd = with_errors(detector, "abc", "plain"), with_errors(detector, MARKUP, FOLDER)
    assert odd.likely_mistakes
    for render in (lambda result: result.save().read_text("utf-8"), type(odd)._repr_html_):
        expected, page = (lxml.html.fromstring(render(result)) for result in (plain, odd))
        assert structure(page) == structure(expected)
        assert {printable(name) for name in MARKUP} <= set(page.xpath("//th/bdi/text()"))
        assert "\u202e" not in page.text_content()


def test_it_needs_no_other_file_and_names_no_folder_of_the_machine(detector, tmp_path):
    result = with_errors(detector, "abc", str(tmp_path / "set"))
    text = result.save().read_text()
    page = lxml.html.fromstring(text)
    links = [link for _, _, link, _ in page.iterlinks()]
    assert len(links) > 6
    assert all(link.startswith("data:") for link in links)
    assert tmp_path.name not in text
    assert page.xpath("//h3/bdi/text()")[0] in {"0.png", "1.png", "2.png"}
    assert [span.text_content()[0] for span in page.xpath("(//figcaption)[2]/span")] == list("abc")


def test_the_advice_names_the_commonest_error_and_its_class(detector):
    result = with_errors(detector, ["ant", "bee", "cat"], "set")
    kind = max(result.errors, key=result.errors.get)
    worst = max(result.classes, key=lambda one: one.errors[kind])
    (_, text), *_, (_, last) = advice.findings(result)
    assert f"{result.errors[kind]:,} of its {sum(result.errors.values()):,} errors" in text
    assert f"most is {worst.label}," in text
    assert last.endswith("largely chance: ant, bee and cat.")


@pytest.mark.parametrize(("scale", "is_told"), [(1, True), (0.45, False)])
def test_many_sure_detections_without_labels_are_told(detector, scale, is_told):
    box = [0.5, 0.5, 0.2, 0.2]
    hits = [judged([[0, scale * score, *box]], [[0, *box]]) for score in [0.7, 1, 1] * 20]
    tables = Tables(hits + [judged([[0, scale * 0.8, *box]], [])] * 12, 3)
    analysis = replace(with_errors(detector, "abc", "set").analysis, tables=tables)
    assert any("a (12)" in text for _, text in advice.findings(summarise(analysis))) == is_told


@pytest.mark.extended
@pytest.mark.parametrize("width", [360, 1280])
def test_a_browser_shows_it_whole_and_runs_nothing(detector, browser, width):
    address = with_errors(detector, MARKUP, FOLDER).save().resolve().as_uri()
    page, requests, complaints = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", complaints.append)
    page.goto(address)
    assert ([url for url in requests if not url.startswith("data:")], complaints) == ([address], [])
    assert page.title() == "net.weights on set.data"
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert MARKUP[0] in page.inner_text("body")
    page.close()
