"""Turns op files into C, CUDA, type stubs and docs. It imports nothing from the runtime, so it runs without one.

The road of one entry: reader -> declaration -> elaborate -> differentiate -> loops and op_by_op -> plan -> generate.
Only CompileError is public here; the ways in are the `gradsmith` command and `gradsmith.load_ops`.
"""

from .errors import CompileError

__all__ = ["CompileError"]
