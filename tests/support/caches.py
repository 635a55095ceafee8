"""A cache folder for the tests that shares with the user's only what is slow to make again."""

from contextlib import suppress

import platformdirs

_SHARED = "cldarknet/programs", "pocl", "mesa_shader_cache", "fontconfig", "matplotlib", "pip", "uv"


def use_cache_in(folder, monkeypatch):
    """Return cldarknet's part of it, which is where tuning results then go."""
    usual, ours = platformdirs.user_cache_path(), folder / "cldarknet"
    ours.mkdir(parents=True, exist_ok=True)
    for name in _SHARED:
        with suppress(OSError):  # with a read-only home, the programs are compiled anew
            (usual / name).mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to((usual / name).resolve())
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    assert platformdirs.user_cache_path() == folder, "this system ignores XDG_CACHE_HOME"
    return ours
