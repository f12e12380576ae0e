"""Autocast's state on each thread, and which ops it casts for. `core/transforms/autocast.c` does the casting."""

import contextlib
import functools
from _thread import _local
from collections.abc import Iterator
from typing import Any

from gradsmith import _C, _dtypes, _ops
from gradsmith._dtypes import dtype

_DEVICES = ("cpu", "cuda")
_DOWN, _UP = 1, 2
_PRODUCTS = """
    _attention _attention_weights _convolution _convolution_input _prelu addbmm addmm baddbmm bmm linear matmul mm
    _add_to_channels _dots_along
"""
# Recurrent cells mix the state's dtype with their products', so they stay wide.
_LOSSES_AND_FACTORS = """
    _bilinear _binary_cross_entropy _binary_cross_entropy_with_logits _cosine_embedding _gru_step _hinge_embedding
    _kl_div _lstm_step _margin_ranking _multi_margin _poisson_nll _recur _row_distance _smooth_l1 _soft_margin
    _triplet_margin cross_entropy_loss gru_cell l1_loss lstm_cell mse_loss nll_loss prod view_as_complex _polar
    _cholesky _cholesky_solve _eigh _least_squares_by_qr _pseudo_inverse _qr _solve _solve_triangular _svd
    _distances_by_product _pair_distances
"""
_WIDE_ON_CUDA = """
    _cosine_similarity _layer_norm _renorm _unit_length _vector_norm acos asin cosh cumprod cumsum dist erfinv exp expm1
    layer_norm log log10 log1p log2 log_softmax logsumexp pow reciprocal rsqrt sinh softmax softplus sum tan
"""
_POLICIES = {
    "cpu": {_DOWN: _PRODUCTS, _UP: _LOSSES_AND_FACTORS},
    "cuda": {_DOWN: f"{_PRODUCTS} addmv addr mv", _UP: _LOSSES_AND_FACTORS + _WIDE_ON_CUDA},
}
State = dict[str, tuple[bool, dtype]]


class _PerThread(_local):
    def __init__(self) -> None:
        self.state: State = {"cpu": (False, _dtypes.bfloat16), "cuda": (False, _dtypes.float16)}


_thread = _PerThread()


@functools.cache
def _set_policies() -> None:
    for device, policies in _POLICIES.items():
        for cast, names in policies.items():
            for name in names.split():
                _C.set_cast(getattr(_ops, name), _DEVICES.index(device), cast)


def state() -> State:
    """For each device, whether autocast is on, and its dtype."""
    return _thread.state


def restore(wanted: State) -> None:
    _thread.state = wanted
    for code, device in enumerate(_DEVICES):
        is_on, narrow = wanted[device]
        if is_on:
            _set_policies()
        _C.set_autocast(code, narrow if is_on else None)


@contextlib.contextmanager
def as_it_was(earlier: State) -> Iterator[None]:
    current = state()
    restore(earlier)
    try:
        yield
    finally:
        restore(current)


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside `autocast` for the device."""
    return device_type in state() and state()[device_type][0]


def widened(tensor: Any) -> Any:
    """The cast for a function in Python that `autocast` runs in float32."""
    is_narrow = tensor.dtype in (_dtypes.bfloat16, _dtypes.float16)
    return tensor.float() if is_narrow and is_autocast_enabled(tensor.device.type) else tensor


def get_autocast_dtype(device_type: str) -> dtype:
    """The dtype in which `autocast` runs products on the device."""
    return state().get(device_type, (False, _dtypes.float16))[1]


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Switches autocast for the device, outside any region. With only a flag, the device is CUDA."""
    device, flag = ("cuda", device_type) if enabled is None else (str(device_type), enabled)
    restore(state() | {device: (bool(flag), get_autocast_dtype(device))})


def set_autocast_dtype(device_type: str, dtype: dtype) -> None:
    """Sets the dtype that an `autocast` which names none will use."""
    restore(state() | {device_type: (is_autocast_enabled(device_type), dtype)})
