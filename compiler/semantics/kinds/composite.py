"""An op whose formula calls other ops on whole tensors."""

from ...ir.expr import Expr
from ..op import Kind, Op, Shapes


class Composite(Kind):
    name = "composite"
    is_transparent = True
    why_not_derived = "once one is written, a composite needs all"

    def body(self, op: Op) -> Expr:
        return op.composite_body

    def sample_shapes(self, op: Op, rows: int, width: int) -> list[Shapes]:
        """Square ones fit any product."""
        return [] if op.built_in else [([rows, rows], [rows, rows])]
