"""The parts of a tensor's `repr` with which libraries print their own subclasses."""

from gradsmith._tensor import printing
from gradsmith._tensor.printing import add_notes as _add_suffixes
from gradsmith._tensor.printing import format_elements as _tensor_str

__all__ = ["PRINT_OPTS", "_add_suffixes", "_tensor_str"]


class _CurrentOptions:
    __slots__ = ()

    def __getattr__(self, name: str) -> object:
        return getattr(printing.options, name)


PRINT_OPTS = _CurrentOptions()
