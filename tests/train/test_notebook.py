"""The example notebook, in a real kernel, on a made-up set with XML labels."""

from pathlib import Path

import pytest

from cldarknet import Detector, evaluate
from cldarknet.data.reader import read_dataset
from tests.support.builders import ROOT, write_model
from tests.support.exports import pascal_voc, photos_of
from tests.support.shapes import write_set

PARAMETERS = """
MODEL = ["--cfg", "shapes.cfg", "--weights", "start.weights"]
EPOCHS, BATCH, RATE = 100, 8, 0.01
"""


@pytest.mark.extended
@pytest.mark.usefixtures("workplace")
def test_it_goes_from_xml_to_a_report():
    import nbclient
    import nbformat

    write_set(16, 8)
    write_model(Path(), Path("shapes.cfg").read_text(), "start")
    photos = photos_of(read_dataset("set/shapes.data"))
    for photo in photos[-4:]:
        photo.part = "test"
    pascal_voc(Path("bccd"), photos, ["red", "blue"])
    notebook = nbformat.read(ROOT / "examples/train_on_xml.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    assert cells[0].metadata.tags == ["parameters"]
    cells[0].source += PARAMETERS

    nbclient.execute(notebook, timeout=300)
    outputs = [output for cell in cells for output in cell.outputs]
    printed = "".join(output.get("text", "") for output in outputs)
    assert "Step 200 of 200" in printed
    detector = Detector(cfg="run1/my.cfg", weights="run1/my_best.weights", names="run1/my.names")
    scores = evaluate(detector, "bccd", split="test")
    assert scores.pictures == 4
    assert scores.map50 > 0.5
    assert f"mAP@0.5 is {scores.map50:.3f}," in printed
    picture, report = (output.data for output in outputs if output.output_type == "execute_result")
    assert "image/jpeg" in picture
    for page in (report["text/html"], Path("run1/report.html").read_text("utf-8")):
        assert f"{scores.map50:.3f}" in page
