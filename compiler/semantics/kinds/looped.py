"""What the kinds share whose loops the compiler generates."""

from collections.abc import Iterator

from ...ir.signature import Signature, Type
from ..op import Kind


class Looped(Kind):
    parameter_types: tuple[Type, ...] = (Type.TENSOR, Type.STR)
    """What it can take beside numbers."""

    def signature_mistakes(self, signature: Signature) -> Iterator[str]:
        types = [parameter.type for parameter in signature.parameters]
        for each in types:
            if not (each.is_number or each in self.parameter_types):
                yield f"a {self.name} op cannot take a {each.value}; use 'kind: composite'"
        if Type.TENSOR not in types:
            yield f"a {self.name} op needs at least one Tensor argument"
        yield from self._results_that_are_not_tensors(signature)
