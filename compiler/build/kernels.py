"""Builds the kernels of an indexed op: one when it is first needed, or the general ones for a wheel."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from ..emit.generate import Generator
from ..emit.indexed import shape_rule
from ..semantics.indexed.entry import IndexedOp
from ..semantics.library import Library
from .extensions import INCLUDE_DIR
from .scratch import scratch_folder
from .toolchain import Toolchain, Unit

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


@functools.lru_cache(maxsize=32)
def generator_of(text: str, path: str) -> Generator:
    return Generator(Library(text.encode(), path))


@functools.lru_cache(maxsize=256)
def _shape_rule(text: str, path: str, name: str) -> Mapping[str, Any]:
    op = generator_of(text, path).library.ops[name]
    assert isinstance(op, IndexedOp)
    return shape_rule(op)


def has_shape_rule(text: str, path: str, name: str, rule: Mapping[str, Any]) -> bool:
    own = _shape_rule(text, path, name)
    return all(own[key] == rule[key] for key in ("extents", "sizes", "inputs", "results", "whole_results"))


def build_kernels(generator: Generator, requests: Sequence[Mapping[str, Any]]) -> list[bytes]:
    """A shared library for each request, which `_op_files/indexed/kernels.py` describes."""
    toolchain = Toolchain.find()
    with scratch_folder() as scratch:
        objects = {}
        for number, request in enumerate(requests):
            path = scratch / f"kernel_{number}.c"
            path.write_text(generator.kernel_source(request))
            flags = (f"-DGS_ONLY_ISA={INSTRUCTION_SETS.index(request['instruction_set'])}",)
            objects[Unit(f"a kernel of {request['op']}", path, (INCLUDE_DIR,), flags)] = path.with_suffix(".o")
        toolchain.compile(objects)
        for path in objects.values():
            toolchain.link([path], path.with_suffix(".so"))
        return [path.with_suffix(".so").read_bytes() for path in objects.values()]
