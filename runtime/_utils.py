"""PyTorch's plain pickles of tensors name these, and under `gradsmith run` they are looked up here."""

from .serialization._vocabulary import (
    rebuild_parameter,
    rebuild_parameter_with_state,
    rebuild_sparse_tensor,
    rebuild_tensor,
)

_rebuild_tensor = _rebuild_tensor_v2 = rebuild_tensor
_rebuild_sparse_tensor = rebuild_sparse_tensor
_rebuild_parameter, _rebuild_parameter_with_state = rebuild_parameter, rebuild_parameter_with_state
