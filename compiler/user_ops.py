"""Builds a user's op file into a library of its own."""

from pathlib import Path

from .build import build_extension
from .generate import Generator
from .library import Library

# The runtime loads every user's library under this one name.
MODULE_NAME = "_gradsmith_ops"
_INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


def build_user_ops(data: bytes, path: str, directory: Path, instruction_set: str | None) -> Path:
    """With no instruction set, the library has the loops for all of them, as a wheel needs."""
    files = Generator(Library(data, path).analyse()).c_files()
    defines = [] if instruction_set is None else [f"GS_ONLY_ISA={_INSTRUCTION_SETS.index(instruction_set)}"]
    return build_extension(files, MODULE_NAME, directory, defines)
