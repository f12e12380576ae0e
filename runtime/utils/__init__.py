"""Tools around training."""

from gradsmith._absences import explain_absences

from . import checkpoint, dlpack

__all__ = ["checkpoint", "dlpack"]

explain_absences(__name__)
