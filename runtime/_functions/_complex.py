"""Complex tensors from their parts, and their parts from them."""

from gradsmith import _dtypes, _ops
from gradsmith._autocast import widened
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op


def _check_parts(name: str, first: Tensor, second: Tensor) -> None:
    if first.dtype is not second.dtype or first.dtype not in (_dtypes.float32, _dtypes.float64):
        raise RuntimeError(f"{name}: both must be float32 or both float64, but got {first.dtype} and {second.dtype}")


@like_an_op
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """`real + imag * 1j`"""
    _check_parts("complex", real, imag)
    return _ops._of(real, imag)


@like_an_op
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """The complex numbers with these sizes and angles."""
    abs, angle = widened(abs), widened(angle)
    _check_parts("polar", abs, angle)
    return _ops._polar(abs, angle)


def real(input: Tensor) -> Tensor:
    """A view of the real parts. A real tensor is its own."""
    return input.real


def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts of a complex tensor."""
    return input.imag


def conj(input: Tensor) -> Tensor:
    """The conjugate. That of a complex tensor is a copy, and a real tensor is its own."""
    return _ops._conjugate(input)


def resolve_conj(input: Tensor) -> Tensor:
    """The input itself, since no conjugate or sign is ever left pending."""
    return input


def is_conj(input: Tensor) -> bool:
    """False, since no conjugate or sign is ever left pending."""
    return False


def isreal(input: Tensor) -> Tensor:
    """Whether the imaginary part is zero."""
    return _ops._imaginary(input) == 0


@like_an_op
def angle(input: Tensor) -> Tensor:
    """The angle from the positive real axis: pi for a negative number."""
    return _ops._angle(input)


conj_physical, resolve_neg, is_neg = like_an_op(conj), resolve_conj, is_conj
