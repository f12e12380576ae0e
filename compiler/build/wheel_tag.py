"""Names a wheel for the oldest glibc that its libraries load on, so that pip refuses it on an older system."""

import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_PART_OF_GLIBC = re.compile(r"(lib(c|m|mvec|dl|pthread|rt)|ld-linux[\w-]*|ld64)\.so\.\d+")
# On most processors, pip knows no tag for an earlier one.
_OLDEST_MINOR = 17


def platform_tag(libraries: Sequence[Path]) -> str | None:
    """None if they need more of the system than a numbered glibc, because a manylinux tag would then be untrue."""
    command = ["readelf", "--dynamic", "--version-info", "--wide", *map(str, libraries)]
    listing = subprocess.check_output(command, env=os.environ | {"LC_ALL": "C"}, errors="replace")
    needed = set(re.findall(r"\(NEEDED\).*\[(.+)\]", listing)) - {library.name for library in libraries}
    versions = re.findall(r"Name: GLIBC_(\S+)", listing)
    if not all(map(_PART_OF_GLIBC.fullmatch, needed)) or not all(version.startswith("2.") for version in versions):
        return None
    minor = max([_OLDEST_MINOR, *(int(version.split(".")[1]) for version in versions)])
    return f"manylinux_2_{minor}_{platform.machine()}"


def tag_wheel(build_ext: Any) -> None:
    """Tags the wheel that a finished `build_ext` command is part of, if there is one and nobody chose its platform."""
    wheel = build_ext.distribution.get_command_obj("bdist_wheel", create=False)
    if wheel is None or build_ext.inplace or wheel.plat_name_supplied or platform.libc_ver()[0] != "glibc":
        return
    libraries = [path for path in Path(build_ext.build_lib).rglob("*") if _is_elf(path)]
    if libraries and (tag := platform_tag(libraries)):
        wheel.plat_name, wheel.plat_name_supplied = tag, True


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
