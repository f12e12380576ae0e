"""What an entry of one kind may say. Each kind, in `semantics/kinds`, fills this in."""

from collections.abc import Iterator

from ..ir.signature import Signature, Type

RESERVED_FIELDS = ("name", "kind", "let", "forward", "result", "surrogate", "doc", "domain")
"""An input may share its name with any field but these, so that a new field never breaks a file."""
GENERAL_FIELDS = (*RESERVED_FIELDS, "samples", "require", "choices")
FIELDS_WITHOUT_FORWARD = tuple(name for name in GENERAL_FIELDS if name != "forward")
DTYPE_FIELDS = ("accepts", "result_dtype")
STEP_FIELDS = ("identity", "map", "combine", "finish")


class Form:
    name: str
    """The word after `kind:`."""
    fields: tuple[str, ...] = GENERAL_FIELDS
    required_fields: tuple[str, ...] = ("forward",)
    is_built_in_only = False

    def signature_mistakes(self, signature: Signature) -> Iterator[str]:
        """The first is the one that is reported."""
        if len(signature.results) > 1:
            yield from self._results_that_are_not_tensors(signature)

    def _results_that_are_not_tensors(self, signature: Signature) -> Iterator[str]:
        if any(result.type is not Type.TENSOR for result in signature.results):
            yield f"each result of '{signature.full_name}' must be a Tensor"
