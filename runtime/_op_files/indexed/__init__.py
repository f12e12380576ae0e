"""Calls of indexed ops: their shapes, the kernels that fit them, and their Nodes."""
