"""Published files, which are downloaded once and checked at every use."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from cldarknet.base.errors import CldarknetError, StrPath, file_errors
from cldarknet.base.output import prepare_folder

_PASSWORD = re.compile(r"//[^/\s]*@")
_BARE_PATH = re.compile(r" with url: \S+")  # a key in it would not be seen as an address's


def model_folder() -> Path:
    default = platformdirs.user_cache_path("cldarknet", appauthor=False) / "models"
    return Path(os.environ.get("CLDARKNET_MODELS") or default).expanduser()


def checksum(path: StrPath) -> str:
    digest = hashlib.sha256()
    with file_errors("read", path), Path(path).open("rb") as file:
        while piece := file.read(2**18):  # which stays in the processor's cache
            digest.update(piece)
    return digest.hexdigest()


def fetch(name: str, sha256: str, folders: Sequence[str], option: str) -> Path:
    """`folders` are addresses that hold the file, to be tried in order."""
    path = model_folder() / name
    with file_errors("read", path):
        if not path.exists():
            _download(name, sha256, folders)
        elif checksum(path) != sha256:
            raise CldarknetError(
                f"{path} is not the published file: its checksum differs. Remove it to download it "
                f"again, or name it with {option}."
            )
    return path


def _download(name: str, sha256: str, folders: Sequence[str]) -> None:
    import pooch  # both are slow to import, and seldom needed

    from cldarknet.base.terminal import DownloadBar

    prepare_folder(model_folder())
    pooch.get_logger().setLevel("WARNING")
    mirror = os.environ.get("CLDARKNET_MIRROR", "").strip().rstrip("/")
    failures = []
    for folder in [mirror] if mirror else folders:
        bar = DownloadBar(f"Downloading {name}")
        try:
            with bar.display:
                downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16, timeout=30)
                pooch.retrieve(
                    f"{folder}/{name}", sha256, name, model_folder(), downloader=downloader
                )
        except (OSError, ValueError) as error:  # the network's errors, and a wrong checksum
            reason = _BARE_PATH.sub("", str(error))
            failures.append(_PASSWORD.sub("//", f"  {folder}/{name}: {reason}"))
        else:
            (model_folder() / name).chmod(0o644)  # pooch's temporary file is its owner's alone
            return
    advice = f"Put the file in {model_folder()}, or set CLDARKNET_MIRROR to an address with it."
    raise CldarknetError("\n".join([f"could not download {name}.", *failures, advice]))
