"""Tools around training."""

from gradsmith._absences import explain_absences

from . import checkpoint, data, dlpack

__all__ = ["checkpoint", "data", "dlpack"]

explain_absences(__name__)
