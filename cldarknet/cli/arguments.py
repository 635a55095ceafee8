"""Telling model files from sources by their kind, so that their order does not matter."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from cldarknet import models
from cldarknet.base.addresses import is_address
from cldarknet.base.arguments import Size
from cldarknet.base.errors import CldarknetError, logger
from cldarknet.base.text import read_lines
from cldarknet.cli import console
from cldarknet.formats.kinds import refuse_other_formats, refuse_pytorch
from cldarknet.formats.lists import LIST_SUFFIXES, read_list
from cldarknet.formats.yaml import is_yaml
from cldarknet.graph.model import Model, Task
from cldarknet.graph.tensors import divide_up
from cldarknet.media.discovery import is_picture, is_video
from cldarknet.models.catalogue import COCO_CLASSES, COCO_NAMES, MODELS, PUBLISHED_ONNX

log = logger(__name__)

# These count as weights, so that the built-in model does not run in their place.
OTHER_FRAMEWORKS = ".h5", ".safetensors", ".engine", ".tflite", ".torchscript"
_WEIGHTS = re.compile(r".*\.(weights?|backup|bin|conv\.\d+)")
_LIKE_A_MODEL = re.compile(r"(yolo|resnet)[\w-]*")
_NO_SOURCE = "name a picture, a video, a camera or another SOURCE."
_NOUNS = {
    "cfg": "a cfg",
    "weights": "weights",
    "names": "class names",
    "picture": "a picture",
    "data": "a data set's description",
}


@dataclass(frozen=True, kw_only=True)
class Arguments:
    sources: Sequence[str] = ()
    model: str | None = None
    cfg: str | None = None
    weights: str | None = None
    names: str | None = None

    @property
    def is_default(self) -> bool:
        """No model is named, so the built-in one is meant."""
        return self.model is None and self.cfg is None and self.weights is None

    @property
    def is_onnx(self) -> bool:
        model = self.model or ""
        return model.strip().lower() in PUBLISHED_ONNX or models.is_whole_model(model)

    @property
    def lacks_a_file(self) -> bool:
        return self.model is None and (self.cfg is None) != (self.weights is None)

    def load(
        self,
        task: Task | None = None,
        size: Size = None,
        letterbox: bool | None = None,
        random: bool = False,
    ) -> Model:
        files = self.model, self.cfg, self.weights, self.names
        return models.load(*files, task=task, size=size, letterbox=letterbox, random=random)

    def check_sources(self) -> None:
        if not self.sources:
            hint = f" {self.names} is taken as class names." if self.names else ""
            raise click.UsageError(_NO_SOURCE + hint)


def note_missing_names(model: Model) -> None:
    """For a kind of file that could have held them."""
    if model.names is None and models.is_whole_model(model.file):
        hint = f" COCO's are in {COCO_NAMES}" if model.classes == COCO_CLASSES else ""
        console.note(f"{model.name} has no class names, so give them with --names.{hint}", "dim")


def note_smaller_inputs(model: Model) -> None:
    """`bench` and `tune` work on one input, but such a model has one for each shape of picture."""
    width, step = model.input.width, model.size_step
    wide = divide_up(width * 9, 16 * step) * step
    if model.graph_for and wide < model.input.height:
        console.note(
            f"This is for pictures that fill {width}x{model.input.height}. {model.name} takes "
            f"others in a smaller input: for 16:9 video, give --size {width}x{wide}.",
            "dim",
        )


def sort_arguments(positional: Sequence[str], **options: str | None) -> Arguments:
    """`options` are the values of --model, --cfg, --weights and --names."""
    files = {kind: value for kind, value in options.items() if value is not None}
    if models.is_whole_model(files.get("weights", "")):  # as Ultralytics' users give it
        _set_once(files, "model", files.pop("weights"))
    refuse_pytorch(files.get("model"))
    for kind, value in files.items():
        if kind != "model":
            check_kind(value, kind, f"--{kind}")
    sources, guessed_names = [], []
    for argument in _without_labels(positional):
        kind = _kind_by_name(argument) or _kind_by_content(argument)
        if kind == "data":
            raise click.UsageError(f"{argument} describes a data set. Give the names file in it.")
        if kind in ("picture", "source"):
            sources.append(argument)
        elif kind == "text":
            guessed_names.append(argument)
        else:
            _set_once(files, kind, argument)
    if files.keys() >= {"model", "cfg"}:
        raise click.UsageError(f"give {files['model']} or a cfg, but not both.")
    takes_names = "cfg" in files or models.is_whole_model(files.get("model", ""))
    for text in guessed_names:
        if len(guessed_names) == 1 and takes_names and "names" not in files:
            files["names"] = text
            console.note(f"Taking {text} as the class names.", "dim")
        else:
            log.warning(f"{text} lists no pictures, and is passed over. Names go after --names.")
    return Arguments(sources=sources, **files)


def further_models(positional: Sequence[str], has_one: bool) -> list[str]:
    """The named and ONNX models after the first. A cfg is the first wherever it stands."""
    kinds = [_kind_by_name(argument) for argument in positional]
    named = [argument for argument, kind in zip(positional, kinds, strict=True) if kind == "model"]
    return list(dict.fromkeys(named))[0 if has_one or "cfg" in kinds else 1 :]


def check_kind(argument: str, kind: str, place: str) -> None:
    """Refuse a file whose name says that it is of another kind."""
    if kind != "names":
        refuse_other_formats(argument)
    found = "data" if kind == "data" and is_yaml(argument) else _kind_by_name(argument)
    if found in _NOUNS and found != kind:
        raise click.UsageError(f"{place} takes {_NOUNS[kind]}, but {argument} is {_NOUNS[found]}.")


def cascade_and_sources(
    positional: Sequence[str], cascade: str | None
) -> tuple[str | None, list[str]]:
    """`cascade` is the value of --cascade. An .xml file among the sources means the same."""
    arguments = _without_labels(positional)
    files = [one for one in arguments if one.lower().endswith(".xml") and not is_address(one)]
    cascades = files if cascade is None else [cascade, *files]
    if len(cascades) > 1:
        raise click.UsageError(f"both {cascades[0]} and {cascades[1]} are given as the cascade.")
    if len(files) == len(arguments):
        raise click.UsageError(_NO_SOURCE)
    return cascades[0] if cascades else None, [one for one in arguments if one not in files]


def model_alone(positional: Sequence[str]) -> Arguments:
    """For commands that take a cfg, a model's name or an ONNX file, and perhaps weights."""
    weights = [argument for argument in positional if _kind_by_name(argument) == "weights"]
    others = [argument for argument in positional if argument not in weights]
    if len(others) != 1 or len(weights) > 1:
        raise click.UsageError(
            "give one cfg, model's name or .onnx file, and at most one .weights file."
        )
    is_name = not Path(others[0]).suffix and not os.path.isfile(others[0])  # noqa: PTH113
    is_model = is_name or models.is_whole_model(others[0])
    model, cfg = (others[0], None) if is_model else (None, others[0])
    return Arguments(model=model, cfg=cfg, weights=weights[0] if weights else None)


def data_and_model(positional: Sequence[str], model: str | None = None) -> tuple[str, Arguments]:
    """For commands that take a data set, and perhaps model files."""
    kinds = [(_kind_by_name(argument), argument) for argument in positional]
    files = {kind: argument for kind, argument in kinds if kind in ("model", "cfg", "weights")}
    others = [argument for _, argument in kinds if argument not in files.values()]
    if len(others) == 2 and "cfg" not in files and _kind_by_content(others[1]) == "cfg":
        files["cfg"] = others.pop()
    if len(others) != 1 or len(kinds) != len(files) + 1:
        raise click.UsageError(
            "give one folder, COCO file, .data or data.yaml file, and at most one model, "
            "or one .cfg and one .weights file."
        )
    if model:
        _set_once(files, "model", model)
    if files.keys() >= {"model", "cfg"}:
        raise click.UsageError(f"give {files['model']} or a cfg, but not both.")
    return others[0], Arguments(**files)


def _set_once(files: dict[str, str], kind: str, argument: str) -> None:
    if files.setdefault(kind, argument) != argument:
        raise click.UsageError(f"both {files[kind]} and {argument} are given as the {kind}.")


def _without_labels(positional: Sequence[str]) -> list[str]:
    """A shell expands photos/* to the pictures' label files too."""
    pictures = filter(is_picture, map(Path, positional))
    labels = {picture.with_suffix(kind) for picture in pictures for kind in (".txt", ".xml")}
    return [argument for argument in positional if Path(argument) not in labels]


def _kind_by_name(argument: str) -> str | None:
    path = Path(argument.lower())
    # pathlib's is_dir raises for names that are too long.
    if is_address(argument) or os.path.isdir(argument):  # noqa: PTH112
        return "source"
    refuse_pytorch(argument)
    if path.suffix in (".cfg", ".names", ".data"):
        return path.suffix[1:]
    if is_yaml(path):
        return "names"
    if str(path) in MODELS or models.is_whole_model(path):
        return "model"
    if _WEIGHTS.fullmatch(path.name) or path.suffix in OTHER_FRAMEWORKS:
        return "weights"
    if _LIKE_A_MODEL.fullmatch(str(path)) and not os.path.exists(argument):  # noqa: PTH110
        return "model"  # mistyped, so the built-in one must not run in its place
    return "picture" if is_picture(path) else None


def _kind_by_content(argument: str) -> str:
    """A .txt file can be a list of pictures, class names, or a cfg that an editor renamed."""
    path = Path(argument)
    if path.suffix.lower() not in LIST_SUFFIXES:
        return "source"
    with suppress(CldarknetError):  # a list may be larger than any cfg
        if any(re.match(r"(?i)\[net(work)?\]", line) for _, line in read_lines(path, "replace")):
            return "cfg"
    try:
        entries = [entry for _, entry in read_list(path)]
    except CldarknetError:
        return "source"  # which is then reported as unreadable
    is_list = any(is_picture(Path(e)) or is_video(Path(e)) or is_address(e) for e in entries)
    return "source" if is_list or not entries else "text"
