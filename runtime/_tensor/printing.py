"""A tensor's `repr`, character for character as PyTorch lays it out."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from gradsmith import _ops
from gradsmith._C import batch_levels, get_default_dtype
from gradsmith._tensor import overriding

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor

_SELF_EVIDENT_DTYPES = ("torch.int64", "torch.bool")


class _Options(NamedTuple):
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {"default": _Options(), "short": _Options(precision=2, edgeitems=2), "full": _Options(threshold=math.inf)}
options = _PROFILES["default"]


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print. An option left as None keeps its value, except `sci_mode`.

    Args:
        precision: Digits after the decimal point.
        threshold: A tensor with more elements than this shows only its edges.
        edgeitems: How many entries to show at each end of a shortened dimension.
        linewidth: The column at which rows wrap.
        profile: "default", "short" or "full": a set of values that the other arguments then override.
        sci_mode: Force scientific notation on or off. With None, each tensor's values decide.
    """
    global options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"unknown print profile {profile!r}; choose 'default', 'short' or 'full'")
    base = options if profile is None else _PROFILES[profile]
    options = _Options(
        base.precision if precision is None else precision,
        base.threshold if threshold is None else threshold,
        base.edgeitems if edgeitems is None else edgeitems,
        base.linewidth if linewidth is None else linewidth,
        sci_mode,
    )


def format_tensor(tensor: "Tensor", prefix: str = "tensor(") -> str:
    """The text of `repr(tensor)`."""
    with overriding.with_flag(overriding.NOTHING):
        if levels := batch_levels(tensor):
            return f"BatchedTensor(levels={len(levels)}, value=\n{_format(_ops._all_samples(tensor), 'tensor(')})"
        return _format(tensor, prefix)


def _format(tensor: "Tensor", prefix: str) -> str:
    return add_notes(prefix + format_elements(tensor, len(prefix)), _notes(tensor), len(prefix))


def format_elements(tensor: "Tensor", indent: int) -> str:
    """The nested brackets, for text that starts in column `indent`."""
    if tensor.is_meta or not tensor.numel():
        return "..." if tensor.is_meta else "[]"
    data = tensor.detach()
    shown = _edges(data, options.edgeitems) if data.numel() > options.threshold else data.tolist()
    kind = _ComplexStyle if tensor.dtype.is_complex else _NumberStyle
    style = kind(list(_numbers(shown)), tensor.dtype._has_gradients, options)
    return _lay_out(shown, data.ndim, indent, style, options.linewidth)


def format_sparse(tensor: "Tensor", parts: dict[str, "Tensor"]) -> str:
    indent, lines = len("tensor("), []
    for name, part in parts.items():
        size = "" if part.numel() else f", size={tuple(part.shape)}"
        lines.append(f"{name}=tensor({format_elements(part, indent + len(f'{name}=tensor('))}{size})")
    usual = [note for note in _notes(tensor) if not note.startswith("size=")]
    before, after = ([note for note in usual if note.startswith(kind)] for kind in ("device", "dtype"))
    form = [f"size={tuple(tensor.shape)}", f"nnz={len(parts['values'])}", *after, f"layout={tensor.layout}"]
    notes = [*before, *form, *usual[len(before) + len(after) :]]
    return add_notes("tensor(" + f",\n{' ' * indent}".join(lines), notes, indent, tensor.is_sparse)


class _NumberStyle:
    """One notation and column width for all the numbers that are shown."""

    def __init__(self, numbers: list[Any], is_floating_point: bool, options: _Options) -> None:
        self._spec = ""
        if is_floating_point:
            # Zeros, infinities and NaNs have no say, in the notation or in the width.
            numbers = [number for number in numbers if number != 0 and math.isfinite(number)]
            self._spec = _float_spec(numbers, options)
        self.width = max((len(format(number, self._spec)) for number in numbers), default=1)

    def format(self, number: Any) -> str:
        return format(number, self._spec).rjust(self.width)


class _ComplexStyle(_NumberStyle):
    def __init__(self, numbers: list[Any], is_floating_point: bool, options: _Options) -> None:
        self._real = _NumberStyle([number.real for number in numbers], True, options)
        self._imaginary = _NumberStyle([number.imag for number in numbers], True, options)
        self.width = self._real.width + self._imaginary.width + len("j")

    def format(self, number: Any) -> str:
        imaginary = self._imaginary.format(number.imag).lstrip()
        return f"{self._real.format(number.real)}{'' if imaginary.startswith('-') else '+'}{imaginary}j"


def _float_spec(numbers: list[float], options: _Options) -> str:
    whole = "#.0f"  # "#" keeps the point, which tells 1. from an integer.
    if not numbers:
        return whole
    scientific = options.sci_mode
    if scientific is None:
        smallest, largest = min(map(abs, numbers)), max(map(abs, numbers))
        scientific = largest / smallest > 1000 or largest > 1e8 or smallest < 1e-4
    if scientific:
        return f".{options.precision}e"
    return whole if all(number.is_integer() for number in numbers) else f".{options.precision}f"


def _edges(tensor: "Tensor", keep: int) -> Any:
    """Like `tolist`, with an Ellipsis for the middle of each long dimension. Only what is kept is read."""
    if not tensor.shape:
        return tensor.tolist()
    length = tensor.shape[0]
    if length <= 2 * keep:
        return [_edges(tensor[index], keep) for index in range(length)]
    head = [_edges(tensor[index], keep) for index in range(keep)]
    tail = [_edges(tensor[index], keep) for index in range(length - keep, length)]
    return [*head, ..., *tail]


def _numbers(shown: Any) -> Iterator[Any]:
    if isinstance(shown, list):
        for entry in shown:
            yield from _numbers(entry)
    elif shown is not ...:
        yield shown


def _lay_out(shown: Any, rank: int, indent: int, style: _NumberStyle, linewidth: int) -> str:
    if rank == 0:
        return style.format(shown)
    if shown == [...]:
        return "[...]"
    if rank == 1:
        cells = [" ..." if entry is ... else style.format(entry) for entry in shown]
        per_line = max(1, int(linewidth - indent) // (style.width + len(", ")))
        parts = [", ".join(cells[start : start + per_line]) for start in range(0, len(cells), per_line)]
    else:
        parts = ["..." if entry is ... else _lay_out(entry, rank - 1, indent + 1, style, linewidth) for entry in shown]
    separator = "," + "\n" * max(1, rank - 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


def _notes(tensor: "Tensor") -> Iterator[str]:
    """What a reader could not tell from the numbers."""
    shape = tuple(tensor.shape)
    empty = 0 in shape
    if tensor.device.type != "cpu":
        yield f"device='{tensor.device}'"
    if tensor.is_meta or (empty and len(shape) != 1) or (not empty and options.edgeitems == 0):
        yield f"size={shape}"
    is_evident = str(tensor.dtype) in _SELF_EVIDENT_DTYPES or tensor.dtype is get_default_dtype().to_complex()
    if tensor.dtype != get_default_dtype() and (empty or tensor.is_meta or not is_evident):
        yield f"dtype={tensor.dtype}"
    try:
        node = tensor.grad_fn
    except RuntimeError:  # A Function's view, whose base has changed since.
        yield "grad_fn=<Invalid>"
        return
    if node is not None:
        yield f"grad_fn=<{type(node).__name__}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"


def add_notes(text: str, notes: Iterable[str], indent: int, force_newline: bool = False) -> str:
    """Appends the notes, and the closing bracket."""
    # PyTorch wraps two columns early on the line that holds the last numbers.
    column = options.linewidth if force_newline else len(text.rpartition("\n")[2]) + 2
    for note in notes:
        column += len(", ") + len(note)
        if column > options.linewidth:
            text += ",\n" + " " * indent + note
            column = indent + len(note)
        else:
            text += ", " + note
    return text + ")"
