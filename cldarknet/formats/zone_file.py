"""The file of `--zones`, in YAML or JSON. docs/counting.md shows it."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean, file_errors
from cldarknet.base.output import Output, as_it_is
from cldarknet.base.text import read_text
from cldarknet.formats.regions import Regions
from cldarknet.formats.yaml import load_yaml

_VERSION = 1
_SHAPES = "lines", "zones", "ignore"
_NOTHING = None, "", "null", "~"


def read_zones(path: StrPath) -> dict[str | None, Regions]:
    """Each source's regions, by the name that the file gives it. None's are for all others."""
    content = _fields(load_yaml(path), (*_SHAPES, "version", "sources"), str(path))
    if (version := content.pop("version", str(_VERSION))) not in (str(_VERSION), f"{_VERSION}.0"):
        stated = version[:20] if isinstance(version, str) else "?"
        raise CldarknetError(f"{path} has version {stated}, but this cldarknet reads {_VERSION}.")
    if not isinstance(sources := content.pop("sources", {}), dict):
        raise CldarknetError(f"{path}: each entry of sources is a source's name and its shapes.")
    own = {name: _regions(entry, f"{path}, source {name}") for name, entry in sources.items()}
    return {None: _regions(content, str(path)), **own}


def write_zones(path: Path, source: str, regions: Regions) -> None:
    """Replace one source's entry, or add it. The rest stays as it is, comments included."""
    from ruamel import yaml  # slow to import, and seldom needed

    output = Output(path, False, "Try again.", as_it_is(path))
    editor, is_json = yaml.YAML(pure=True), path.suffix.lower() == ".json"
    editor.default_flow_style, editor.preserve_quotes, editor.width = None, True, 100
    with file_errors("read", path):
        text = read_text(path) if path.exists() and read_zones(path) else ""
    try:
        content = editor.load(text)
    except yaml.error.YAMLError as error:
        raise CldarknetError(f"{path} cannot be added to: {error}") from None
    kept = "" if content or is_json else text + "\n" * bool(text)  # comments alone
    content = content or {}
    fields = {key.lower(): key for key in content}
    content.setdefault(fields.get("version", "version"), _VERSION)
    own_key = fields.get("sources", "sources")
    sources = content[own_key] = content.get(own_key) or {}
    entry = {kind: shapes for kind, shapes in regions.as_data().items() if shapes}
    sources[next((name for name in sources if str(name) == source), source)] = entry
    if is_json:
        output.write(json.dumps(content, indent=2, ensure_ascii=False) + "\n")
    else:
        editor.dump(content, stream := io.StringIO())
        output.write(kept + stream.getvalue())


def _regions(entry: Any, where: str) -> Regions:
    shapes = _fields(entry, _SHAPES, where)
    try:
        return Regions.of(**shapes)
    except CldarknetError as error:
        raise CldarknetError(f"{where}: {error}") from None


def _fields(entry: Any, known: tuple[str, ...], where: str) -> dict[str, Any]:
    if entry in _NOTHING:
        return {}
    if not isinstance(entry, Mapping):
        raise CldarknetError(f"{where} must hold `lines: ...`, `zones: ...` or `ignore: ...`.")
    for key in entry:
        if key.lower() not in known:
            hint = did_you_mean(key.lower(), known, 0.7) or f" It can have {', '.join(known)}."
            raise CldarknetError(f"{where} has the unknown key {key[:60]!r}.{hint}")
    return {key.lower(): value for key, value in entry.items() if value not in _NOTHING}
