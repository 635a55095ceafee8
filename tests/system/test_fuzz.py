"""Mutated files give a result or a CldarknetError: no other error, hang or huge allocation."""

import pytest

from tests.support.isolated import printed_by

COUNTS = {
    "cfg": 500,
    "weights": 300,
    "data": 500,
    "labels": 1000,
    "annotations": 300,
    "cascade": 500,
    "resume": 500,
    "tuning": 500,
    "onnx": 100,
}


@pytest.mark.parametrize("times", [1, pytest.param(40, marks=pytest.mark.soak)])
@pytest.mark.parametrize("kind", COUNTS)
def test_mutated_files(tmp_path, kind, times):
    count = times * COUNTS[kind]
    code = f"from tests.support.fuzzing import fuzz; print(json.dumps(fuzz({kind!r}, {count})))"
    print(outcome := printed_by(code, tmp_path))
    assert not outcome["faults"], f"the files are in {tmp_path}"
    assert outcome["accepted"] + outcome["refused"] == count
    assert min(outcome["accepted"], outcome["refused"]) > count / 50  # both paths are tried
