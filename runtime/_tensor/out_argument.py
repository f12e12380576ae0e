"""`out=`: has a call's results made in the caller's tensors."""

import warnings
from collections.abc import Callable
from typing import Any

from gradsmith import _C
from gradsmith._tensor import Tensor
from gradsmith._tensor.restriding import resize_


def can_cast(from_: Any, to: Any) -> bool:
    """Whether a result may be written to a dtype: none of a lower kind, from complex down to bool."""
    kinds = [(each.is_complex, each._has_gradients, each._name != "bool") for each in (from_, to)]
    return kinds[0] <= kinds[1]


def deliver(name: str, compute: Callable[[], Any], out: Any) -> Any:
    """The core rehearses the call for its results' forms, and then has the last kernel write into `out` itself.

    A result is copied there only if that kernel cannot take `out`'s layout or dtype, if `out` is also an input of
    anything but a single pointwise op, or if the call needs values to find its way.
    """
    targets = tuple(out) if isinstance(out, tuple | list) else (out,)

    def fit(result: Any) -> tuple[Tensor, ...]:
        results = result if isinstance(result, tuple) else (result,)
        are_tensors = all(isinstance(each, Tensor) for each in (*results, *targets))
        if len(results) != len(targets) or isinstance(result, tuple) == isinstance(out, Tensor) or not are_tensors:
            raise TypeError(f"{name}(): 'out' must have a tensor for each tensor that the function returns")
        for value, target in zip(results, targets, strict=True):
            _check(name, value, target)
        return results

    def prepare(rehearsed: Any, is_an_input: bool) -> tuple[Tensor, ...]:
        results = fit(rehearsed)
        for form, target in zip(results, targets, strict=True):
            if not target.numel() and not is_an_input:  # whose growth would change what the call reads
                resize_(target, form.shape)
        return results

    can_rehearse = not _C.visible_levels() and all(isinstance(target, Tensor) for target in targets)
    result = _C.call_into(compute, targets, prepare) if can_rehearse else compute()
    for value, target in zip(fit(result), targets, strict=True):
        if value.device != target.device and value.ndim:
            raise RuntimeError(f"{name}(): the result is on {value.device}, and 'out' is on {target.device}")
        if target.shape != value.shape:
            if target.numel():
                warnings.warn(f"{name}(): 'out' was resized from {target.shape} to {value.shape}", stacklevel=3)
            resize_(target, value.shape)
        if (value._address(), value.stride(), value.dtype) != (target._address(), target.stride(), target.dtype):
            target.copy_(value)
    return getattr(type(result), "_make", tuple)(targets) if isinstance(result, tuple) else out


def _check(name: str, value: Tensor, target: Tensor) -> None:
    if _C.is_grad_enabled() and (value.requires_grad or target.requires_grad):
        raise RuntimeError(
            f"{name}(): functions with out=... arguments don't support automatic differentiation, "
            "but one of the arguments requires grad."
        )
    if not can_cast(value.dtype, target.dtype):
        raise RuntimeError(f"{name}(): result type {value.dtype} can't be cast to the output type {target.dtype}")
