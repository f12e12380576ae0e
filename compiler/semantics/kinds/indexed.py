"""An op whose formulas have named indices. Its passes are in `semantics/indexed`."""

from ...syntax.form import DTYPE_FIELDS, GENERAL_FIELDS
from .looped import Looped


class Indexed(Looped):
    name = "indexed"
    fields = (*GENERAL_FIELDS, *DTYPE_FIELDS, "roles", "sizes", "outside")
    why_not_derived = None
