"""Making OpenCL drivers visible, and telling users how to get one."""

import os
import platform
import sys
import tempfile
from contextlib import suppress
from importlib import metadata

import platformdirs

_INTEL_LIBRARIES = ("libintelocl.so", "intelocl64.dll")


def prepare_environment() -> None:
    _expose_cpu_extra()
    _avoid_unwritable_cache()
    if sys.platform == "linux":
        _avoid_full_temporary_folder()


def _expose_cpu_extra() -> None:
    """Name Intel's runtime to the loader: the .icd files in its wheel hold a wrong path."""
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return
    known = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
    found = [os.path.realpath(str(one.locate())) for one in files if one.name in _INTEL_LIBRARIES]
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(filter(None, dict.fromkeys(known + found)))


def _avoid_unwritable_cache() -> None:
    """With a read-only home, as services and containers have, PoCL cannot build."""
    try:
        cache = platformdirs.user_cache_dir("cldarknet", appauthor=False, ensure_exists=True)
        tempfile.TemporaryFile(dir=cache).close()
    except OSError:
        if "POCL_CACHE_DIR" not in os.environ:
            with suppress(OSError):  # other drivers need no folder at all
                os.environ["POCL_CACHE_DIR"] = tempfile.mkdtemp(prefix="cldarknet-")


def _avoid_full_temporary_folder() -> None:
    """NVIDIA's cache writes there at each build. Without room, the process ends without a word."""
    folder = os.environ.get("TMPDIR") or "/tmp"  # tempfile's own choice would pass over a full one
    with suppress(OSError), tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        try:
            file.write(bytes(4096))
        except OSError:
            os.environ.setdefault("CUDA_CACHE_DISABLE", "1")


def installation_advice(kind: str | None = None) -> str:
    """What to install on this system to get a working "cpu" or "gpu" device, or either."""
    system, x86 = platform.system(), platform.machine().lower() in ("x86_64", "amd64")
    extra = 'cldarknet\'s `cpu` extra (pip install ".[cpu]" in its folder)'
    if system == "Darwin":
        cpu = "PoCL and pyopencl from conda-forge"
        gpu = "macOS includes OpenCL for its GPUs, but not inside virtual machines or containers."
    elif system == "Windows":
        cpu = extra if x86 else "Microsoft's OpenCL compatibility pack"
        gpu = "For a GPU, install its maker's current graphics driver, which includes OpenCL."
    else:
        pocl = "PoCL (Debian, Ubuntu: apt install pocl-opencl-icd; Fedora: dnf install pocl)"
        cpu = f"{extra}, or {pocl}" if x86 else pocl
        gpu = (
            "For a GPU, install its OpenCL driver: intel-opencl-icd, rocm-opencl-runtime (AMD),\n"
            "NVIDIA's driver, or mesa-opencl-icd with RUSTICL_ENABLE=radeonsi, iris or panfrost.\n"
            "pyopencl has its own driver loader. If `clinfo` lists more devices than it does,\n"
            "set OCL_ICD_VENDORS to the folder that holds their .icd files."
        )
    advice = {"cpu": f"To use the CPU, install {cpu}.", "gpu": gpu}
    return advice[kind] if kind else "\n".join(advice.values())
