"""Copies OpenBLAS out of the scipy-openblas32 wheel, which only the build depends on.

That package is never imported: it would load its library globally, and SciPy would then bind to that copy.
"""

from importlib import metadata
from pathlib import Path

from ..errors import CompileError
from .atomic import mirror

LIBRARY_PATTERN = "libscipy_openblas*.so"


def bundle_openblas(destination: Path, earlier_copy: Path) -> None:
    """Fills `destination` with the library, the libraries that it finds beside itself, and their licence."""
    files = _installed_files()
    if not files:
        if any(destination.glob(LIBRARY_PATTERN)):
            return
        if not any(earlier_copy.glob(LIBRARY_PATTERN)):
            raise CompileError("OpenBLAS has not been bundled yet; run 'make build' or 'pip install -e .' to fetch it")
        files = list(earlier_copy.iterdir())
    mirror({path.name: path.read_bytes() for path in files}, destination)


def _installed_files() -> list[Path]:
    try:
        distribution = metadata.distribution("scipy-openblas32")
    except metadata.PackageNotFoundError:
        return []
    wanted = [file for file in distribution.files or () if ".so" in file.suffixes or file.name == "LICENSE.txt"]
    return [Path(file.locate()) for file in wanted]
