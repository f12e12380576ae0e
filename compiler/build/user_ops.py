"""Builds a user's op file into a library of its own."""

from ..emit.generate import Generator
from ..semantics.library import Library
from .extensions import build_extension
from .kernels import INSTRUCTION_SETS
from .scratch import scratch_folder

# The runtime loads every user's library under this one name.
MODULE_NAME = "_gradsmith_ops"


def build_user_ops(data: bytes, path: str, instruction_set: str | None) -> bytes:
    """With no instruction set, the library has the loops for all of them, as a wheel needs."""
    files = Generator(Library(data, path).analyse()).c_files()
    defines = [] if instruction_set is None else [f"GS_ONLY_ISA={INSTRUCTION_SETS.index(instruction_set)}"]
    with scratch_folder() as scratch:
        return build_extension(files, MODULE_NAME, scratch, defines).read_bytes()
