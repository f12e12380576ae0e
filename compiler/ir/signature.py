"""The types of values, and the signatures made of them."""

import enum
from dataclasses import dataclass
from typing import TypeAlias


class Type(enum.Enum):
    """The value is the spelling in a signature."""

    TENSOR = "Tensor"
    TENSORS = "Tensor[]"
    SCALAR = "Scalar"
    FLOAT = "float"
    INT = "int"
    INTS = "int[]"
    BOOL = "bool"
    STR = "str"
    DTYPE = "ScalarType"
    GENERATOR = "Generator"
    NONE = "None"

    @property
    def is_number(self) -> bool:
        return self in (Type.SCALAR, Type.FLOAT, Type.INT, Type.BOOL)

    @property
    def holds_tensors(self) -> bool:
        return self in (Type.TENSOR, Type.TENSORS)


DTYPES: tuple[str, ...] = (
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
)
DTYPES += ("complex64", "complex128")
Constant: TypeAlias = bool | int | float | str | tuple[int, ...] | None


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    optional: bool = False
    keyword_only: bool = False
    has_default: bool = False
    default: Constant = None
    alias: str = ""
    """The annotation in `Tensor(a!)`."""

    @property
    def written(self) -> bool:
        return self.alias.endswith("!")


@dataclass(frozen=True)
class Result:
    type: Type
    name: str = ""
    alias: str = ""


@dataclass(frozen=True)
class Signature:
    name: str
    overload: str
    parameters: tuple[Parameter, ...]
    results: tuple[Result, ...]
    text: str

    @property
    def full_name(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name

    def index(self, name: str) -> int | None:
        return next((i for i, parameter in enumerate(self.parameters) if parameter.name == name), None)
