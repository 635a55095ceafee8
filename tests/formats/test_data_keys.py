"""A key of a data set's description that would change the result is obeyed or refused."""

import pytest

from cldarknet import CldarknetError
from cldarknet.formats.data import read_data


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.data", "train=t\ntpo=5", "line 2: there is no option 'tpo'. Did you mean 'top'"),
        ("a.data", "train=t\nresult=out", "Did you mean 'results'"),
        ("a.data", "train=t\nnames=n\nlables=l", "Did you mean 'labels'"),
        ("a.data", "train=t\ntree=9k.tree", "line 2: class trees are not supported"),
        ("a.yaml", "train: t\nvla: v", "Did you mean 'val'"),
    ],
)
def test_it_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(CldarknetError, match=message):
        read_data(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.data", "classes=2\ntrain=t\ntest=u\nmap=m\nleaves=l\nsavelast=50\neval=coco\ntop=2"),
        ("a.yaml", "train: t\nval: v\ntest: u\nnc: 2\ndownload: x\nroboflow:\n  version: 1"),
    ],
)
def test_keys_that_change_nothing_here_pass(tmp_path, caplog, name, text):
    (tmp_path / name).write_text(text)
    assert read_data(tmp_path / name).classes == 2
    assert not caplog.messages
