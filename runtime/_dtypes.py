"""The dtypes, and the ranges of their values."""

import builtins
from typing import final

from . import _C

BY_NAME: dict[str, "dtype"] = {}


@final
class dtype:
    """The type of a tensor's elements."""

    __slots__ = ("_has_gradients", "_name", "is_complex", "is_floating_point", "is_signed", "itemsize")
    _name: str
    _has_gradients: bool
    itemsize: int
    is_floating_point: bool
    is_signed: bool
    is_complex: bool

    def __init__(self, *args: object) -> None:
        raise TypeError("cannot create dtypes; use gradsmith.float32 and its like")

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def to_real(self) -> "dtype":
        """That of a complex dtype's parts; any other itself."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> "dtype":
        if not self._has_gradients:
            raise RuntimeError(f"{self} has no complex counterpart")
        return complex128 if self.to_real() is float64 else complex64

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self._name,)


def _named(name: str) -> dtype:
    return BY_NAME[name]


def _define(name: str, itemsize: int) -> dtype:
    made = BY_NAME[name] = object.__new__(dtype)
    made._name, made.itemsize, made.is_complex = name, itemsize, "complex" in name
    made.is_floating_point, made.is_signed = "float" in name, not name.startswith(("bool", "uint"))
    made._has_gradients = made.is_floating_point or made.is_complex
    return made


# In the order of GsDtype, in gradsmith.h.
boolean: dtype = _define("bool", 1)
uint8: dtype = _define("uint8", 1)
int32: dtype = _define("int32", 4)
int64: dtype = _define("int64", 8)
float32: dtype = _define("float32", 4)
float64: dtype = _define("float64", 8)
float16: dtype = _define("float16", 2)
bfloat16: dtype = _define("bfloat16", 2)
int8: dtype = _define("int8", 1)
int16: dtype = _define("int16", 2)
uint16: dtype = _define("uint16", 2)
uint32: dtype = _define("uint32", 4)
uint64: dtype = _define("uint64", 8)
complex64: dtype = _define("complex64", 8)
complex128: dtype = _define("complex128", 16)

# All of the bits, those after the point, and the exponent's bias. No tensor can have 8, but libraries ask about them.
_FLOAT_FORMATS = {
    "float8_e4m3fn": (8, 3, 7),
    "float8_e5m2": (8, 2, 15),
    "float16": (16, 10, 15),
    "bfloat16": (16, 7, 127),
    "float32": (32, 23, 127),
    "float64": (64, 52, 1023),
}


class finfo:
    """The range and precision of a floating point dtype."""

    def __init__(self, type: dtype | builtins.type[float] | None = None) -> None:
        kind = _C.get_default_dtype() if type is None else float64 if type is float else type
        is_missing = hasattr(kind, "_complaint")
        self.dtype: str = kind.to_real()._name if isinstance(kind, dtype) else kind.__name__ if is_missing else ""
        if self.dtype not in _FLOAT_FORMATS:
            raise TypeError(f"finfo() requires a floating point input type, not {kind}; use iinfo() for integers")
        self.bits, fraction, exponent = _FLOAT_FORMATS[self.dtype]
        self.eps = 2.0**-fraction
        # With no infinities, the top exponent holds numbers too, all but its last.
        self.max = (2 - 2 * self.eps) * 2.0 ** (exponent + 1) if "fn" in self.dtype else (2 - self.eps) * 2.0**exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - exponent)
        self.resolution = 10.0 ** -int(fraction * 0.30103)

    def __repr__(self) -> str:
        fields = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        return f"finfo({''.join(f'{field}={getattr(self, field):g}, ' for field in fields)}dtype={self.dtype})"


class iinfo:
    """The range of an integer dtype."""

    def __init__(self, type: dtype | builtins.type[int]) -> None:
        type = int64 if type is int else type
        if not isinstance(type, dtype) or "int" not in type._name:
            raise TypeError(f"iinfo() requires an integer input type, not {type}; use finfo() for floats")
        self.dtype = type._name
        self.bits = 8 * type.itemsize
        self.max: int = 2 ** (self.bits - type.is_signed) - 1
        self.min = -self.max - 1 if type.is_signed else 0

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
