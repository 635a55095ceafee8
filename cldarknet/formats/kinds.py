"""What a file that was given as a model really is, told from its first bytes."""

import re

_KINDS = {
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the real file with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": "a web page. Download the file again",
    rb"(?s)PK\x03\x04.*data\.pkl|\x80[\x02-\x05]": "a PyTorch file",
    rb"PK\x03\x04|\x1f\x8b": "an archive. Unpack it first",
    rb"\x08[\x01-\x20][\x12\x1a\x28\x3a\x42]": "an ONNX file",
    rb"\x89HDF": "a Keras (HDF5) file",
    rb'(?s).{4}\0{4}\{"': "a safetensors file",
    rb"\xff\xd8\xff|\x89PNG": "a picture",
    rb"(?s)[^\0]*\[net(work)?\]": "a cfg file",
    rb"[^\0]{20}": "text, or some other kind of file",
}


def kind_of(start: bytes) -> str | None:
    return next((what for pattern, what in _KINDS.items() if re.match(pattern, start)), None)
