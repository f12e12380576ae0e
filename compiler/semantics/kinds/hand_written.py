"""The ops whose forward is a C function in the core."""

from ...ir.expr import Expr, walk
from ...syntax.form import FIELDS_WITHOUT_FORWARD
from ..op import Kind, Op


class HandWritten(Kind):
    fields = (*FIELDS_WITHOUT_FORWARD, "kernel")
    required_fields = ()
    is_built_in_only = True

    def describe_forward(self, op: Op) -> dict[str, str]:
        return {"kernel": f"gs_kernel_{op.declaration.kernel}"}


class View(HandWritten):
    name = "view"


class Kernel(HandWritten):
    name = "kernel"
    fields = (*HandWritten.fields, "cuda", "sizes_from_values")
    answers_queries = True

    def body(self, op: Op) -> Expr | None:
        return op.cuda_body

    def carries_gradient(self, op: Op, result: int) -> bool:
        """Of several results, one whose gradient no formula reads is there only to be saved."""
        return len(op.results) == 1 or op.grads[result] in walk(op.written_gradients.values())

    def describe_forward(self, op: Op) -> dict[str, str]:
        texts = super().describe_forward(op)
        if op.declaration.cuda in ("host", "formula"):
            texts["on CUDA"] = ", ".join(map(str, op.declaration.cuda_formulas)) or "goes through the host"
        return texts
