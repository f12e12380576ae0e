"""Time a clean build and a one-op rebuild of the built-in ops, and weigh an install with its dependencies."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import format_seconds

ROOT = Path(__file__).resolve().parent.parent


def timed(*command: object, folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run([str(word) for word in command], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def made_by_builds(folder: str, names: list[str]) -> set[str]:
    """`compiler/build` is source, unlike the other folders of that name."""
    made = shutil.ignore_patterns(".*", "*.abi3.so", "__pycache__")(folder, names)
    return made if Path(folder) == ROOT / "compiler" else made | {"build"}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        checkout = Path(scratch, "checkout")
        # The bundled OpenBLAS is kept, because a build only copies it.
        shutil.copytree(ROOT, checkout, ignore=made_by_builds)
        build = (sys.executable, "-m", "compiler", "build")
        print(f"clean build: {format_seconds(timed(*build, folder=checkout))} (limit 180 s)")

        entries = checkout / "compiler" / "derivatives.yaml"
        entries.write_text(entries.read_text().replace("forward: -self\n", "forward: -1 * self\n", 1))
        print(f"one-op rebuild: {format_seconds(timed(*build, folder=checkout))} (limit 10 s)")

        installed = Path(scratch, "installed")
        timed(sys.executable, "-m", "pip", "install", "--target", installed, checkout, folder=Path(scratch))
        own, total = megabytes(installed / "gradsmith"), megabytes(installed)
        print(f"install: {own:.0f} MB, and {total:.0f} MB with its dependencies (limit 150 MB)")


if __name__ == "__main__":
    main()
