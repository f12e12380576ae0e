"""Every built-in op, as a function. `_startup` fills this module, and the generated `_ops.pyi` describes it."""
