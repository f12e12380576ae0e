"""Turns op files into C, CUDA, type stubs and docs. It imports nothing from the runtime, so it runs without one.

An entry passes through `syntax`, `semantics`, `lowering`, `emit` and `build`, and its formulas are graphs of `ir`.
Only CompileError is public here; the ways in are the `gradsmith` command and `gradsmith.load_ops`.
"""

from .errors import CompileError

__all__ = ["CompileError"]
