"""Tools around training."""

from gradsmith._compat.absences import explain_absences

from . import checkpoint, data, dlpack, hooks

__all__ = ["checkpoint", "data", "dlpack", "hooks"]

explain_absences(__name__)
