"""Comparisons for tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gradsmith
from gradsmith._compat.absences import explain_absences
from gradsmith._tensor import Tensor

__all__ = ["assert_close"]

# Relative and absolute. Other dtypes must be equal.
_TOLERANCES = {gradsmith.float32: (1.3e-6, 1e-5), gradsmith.float64: (1e-7, 1e-7)}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless `abs(actual - expected) <= atol + rtol * abs(expected)` everywhere.

    Both are tensors, arrays or numbers, or sequences or mappings of them. The default tolerances follow the dtype.
    `msg` replaces the message, or is a function that rewrites it.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("give both rtol and atol, or neither")
    checks = {"shape": True, "dtype": check_dtype, "device": check_device, "layout": check_layout}
    compared = [name for name, wanted in checks.items() if wanted]
    for path, left, right in _pairs(actual, expected, "", allow_subclasses):
        left, right = _as_tensor(left), _as_tensor(right)
        problem = _unlike_form(left, right, compared, check_stride) or _unlike_values(
            left, right, rtol, atol, equal_nan
        )
        if problem:
            problem += f"\n\nThe failure occurred for item {path}" if path else ""
            raise AssertionError(problem if msg is None else msg(problem) if callable(msg) else msg)


def _pairs(actual: Any, expected: Any, path: str, allow_subclasses: bool) -> Iterator[tuple[str, Any, Any]]:
    where = f" at {path}" if path else ""
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError(f"The keys{where} do not match: {list(actual)} != {list(expected)}")
        for key in actual:
            yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]", allow_subclasses)
    elif all(isinstance(side, Sequence) and not isinstance(side, str) for side in (actual, expected)):
        if len(actual) != len(expected):
            raise AssertionError(f"The lengths{where} do not match: {len(actual)} != {len(expected)}")
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            yield from _pairs(*pair, f"{path}[{position}]", allow_subclasses)
    elif actual is not None or expected is not None:
        numbers = isinstance(actual, int | float) and isinstance(expected, int | float)
        related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
        arrays = hasattr(actual, "__array__") and (related if allow_subclasses else type(actual) is type(expected))
        if not (numbers or arrays):
            raise TypeError(f"cannot compare {type(actual).__name__} with {type(expected).__name__}{where}")
        yield path, actual, expected


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach()
    return gradsmith.tensor(value, dtype=gradsmith.float64 if isinstance(value, float) else None)


def _unlike_form(actual: Tensor, expected: Tensor, attributes: list[str], check_stride: bool) -> str | None:
    forms = [(name, getattr(actual, name), getattr(expected, name)) for name in attributes]
    if check_stride:
        forms.append(("stride()", actual.stride(), expected.stride()))
    return next(
        (f"The values for attribute {name!r} do not match: {a} != {b}." for name, a, b in forms if a != b), None
    )


def _unlike_values(
    actual: Tensor, expected: Tensor, rtol: float | None, atol: float | None, equal_nan: bool
) -> str | None:
    if rtol is None or atol is None:
        rtol, atol = max(_TOLERANCES.get(side.dtype, (0.0, 0.0)) for side in (actual, expected))
    left, right = actual.cpu().to_dense().flatten(), expected.cpu().to_dense().flatten()
    wrong = left != right
    if equal_nan:
        wrong &= ~(left.isnan() & right.isnan())
    if rtol or atol:
        wrong &= ~gradsmith.isclose(left.double(), right.double(), rtol, atol)
    if not (count := int(wrong.sum())):
        return None
    errors = gradsmith.where(wrong, (left.double() - right.double()).abs(), 0.0)
    lines = [f"Mismatched elements: {count} / {len(wrong)} ({count / len(wrong):.1%})"]
    relative = gradsmith.where(wrong, errors / right.double().abs(), 0.0)
    for kind, sizes, allowed in (("absolute", errors, atol), ("relative", relative, rtol)):
        worst = int(sizes.argmax())
        index = _unravel(worst, actual.shape)
        lines.append(f"Greatest {kind} difference: {sizes[worst].item()} at index {index} (up to {allowed} allowed)")
    return "\n".join([f"Tensor-likes are not {'close' if rtol or atol else 'equal'}!\n", *lines])


def _unravel(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    index = []
    for size in reversed(shape):
        position, inner = divmod(position, size)
        index.append(inner)
    return tuple(reversed(index))


explain_absences(__name__)
