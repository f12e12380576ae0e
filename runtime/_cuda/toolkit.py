"""Finds nvcc, and has the error for a full card."""

import os


class OutOfMemoryError(RuntimeError):
    """The card has no room, even with the cache emptied."""

    __module__ = "gradsmith.cuda"


def find_nvcc() -> str | None:
    import shutil

    homes = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")))
    return shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(f"{home}/bin" for home in homes))
