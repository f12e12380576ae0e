"""Tools around training."""

from gradsmith._compat.absences import explain_absences

from . import checkpoint, data, dlpack, hooks

__all__ = ["checkpoint", "data", "dlpack", "hooks"]

explain_absences(
    __name__, {name: name for name in ("_pytree", "flop_counter", "model_zoo", "weak")} | {"swap_tensors": "_swapping"}
)
