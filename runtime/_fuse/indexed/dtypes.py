"""Rules work with gradsmith's dtypes, whichever library the function is written for."""

from typing import Any

import gradsmith
from gradsmith._fuse.tracers import refusal


def dtype_name(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2]


def is_integer(dtype: Any) -> bool:
    return dtype in (gradsmith.int32, gradsmith.int64)


def is_mask(dtype: Any) -> bool:
    return dtype is gradsmith.bool


class Dtypes:
    """In a call that has a 16-bit tensor, float32 stands for its dtype, and is the only float."""

    def __init__(self, library: Any, half: Any) -> None:
        self._ours = {getattr(library, name): getattr(gradsmith, name) for name in ("int32", "int64", "bool")}
        if half is None:
            self._ours |= {library.float32: gradsmith.float32, library.float64: gradsmith.float64}
        else:
            self._ours[half] = gradsmith.float32
        self.theirs = {ours: theirs for theirs, ours in self._ours.items()}
        self.default = library.get_default_dtype()

    def ours(self, dtype: Any, what: str) -> Any:
        if dtype not in self._ours:
            taken = ", ".join(map(dtype_name, self._ours))
            raise refusal(f"{what} of dtype {dtype_name(dtype)}", f"this call can have only {taken}")
        return self._ours[dtype]
