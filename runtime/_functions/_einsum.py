"""Einstein summation, as a chain of batched matrix products."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from gradsmith._tensor import Tensor

# A label is a letter, or the position from the end of a dimension that an ellipsis stands for.
_Labels: TypeAlias = tuple[str | int, ...]
_Term: TypeAlias = tuple[Tensor, _Labels]
_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def _labels_of(term: str, hidden: int) -> _Labels:
    before, dots, after = term.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise RuntimeError(f"einsum(): {term!r} must be letters, with at most one ellipsis")
    return (*before, *range(-hidden if dots else 0, 0), *after)


@functools.lru_cache(256)
def _parse(equation: str, ndims: tuple[int, ...]) -> tuple[tuple[_Labels, ...], _Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ndims):
        raise RuntimeError(f"einsum(): the equation has {len(terms)} operands, but {len(ndims)} were given")
    hidden = [ndim - len(term.replace("...", "")) for term, ndim in zip(terms, ndims, strict=True)]
    inputs = tuple(map(_labels_of, terms, hidden))
    for term, labels, ndim in zip(terms, inputs, ndims, strict=True):
        if len(labels) != ndim:
            raise RuntimeError(f"einsum(): the subscripts {term!r} do not match an operand of {ndim} dimensions")
    right = right if arrow else "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    output = _labels_of(right, max(hidden))
    if len(set(output)) != len(output) or not set(output) <= {label for labels in inputs for label in labels}:
        raise RuntimeError(f"einsum(): each output subscript in {right!r} must appear once there, and in an input")
    return inputs, output


def _from_sublists(args: Sequence[Any]) -> tuple[str, Sequence[Tensor]]:
    def spell(labels: Sequence[Any]) -> str:
        if not all(label is ... or 0 <= label < len(_LETTERS) for label in labels):
            raise ValueError("einsum(): a subscript in a subscript list is not within the valid range [0, 52)")
        return "".join("..." if label is ... else _LETTERS[label] for label in labels)

    output = "->" + spell(args[-1]) if len(args) % 2 else ""
    return ",".join(map(spell, args[1::2])) + output, args[:-1:2]


def _simplified(tensor: Tensor, labels: _Labels, sizes: dict[str | int, int]) -> _Term:
    """With repeated labels made diagonals, and without the dimensions that are broadcast."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            if tensor.shape[first] != tensor.shape[second]:
                raise RuntimeError(f"einsum(): subscript {label} is repeated for an operand, but the sizes don't match")
            tensor = tensor.diagonal(0, first, second)
            labels = (*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label)
    ones = [dim for dim, label in enumerate(labels) if tensor.shape[dim] != sizes[label]]
    if not ones:
        return tensor, labels
    return tensor.squeeze(ones), tuple(label for dim, label in enumerate(labels) if dim not in ones)


def _summed(term: _Term, needed: set[str | int]) -> _Term:
    tensor, labels = term
    dims = [dim for dim, label in enumerate(labels) if label not in needed]
    return (tensor.sum(dims), tuple(label for label in labels if label in needed)) if dims else term


def _arranged(term: _Term, *groups: Sequence[str | int]) -> Tensor:
    return term[0].permute([term[1].index(label) for group in groups for label in group])


def _contract(left: _Term, right: _Term, needed: set[str | int], sizes: dict[str | int, int]) -> _Term:
    left, right = _summed(left, needed.union(right[1])), _summed(right, needed.union(left[1]))
    batch = [label for label in left[1] if label in right[1] and label in needed]
    depth = [label for label in left[1] if label in right[1] and label not in needed]
    rows = [label for label in left[1] if label not in right[1]]
    columns = [label for label in right[1] if label not in left[1]]
    a, b, labels = _arranged(left, batch, rows, depth), _arranged(right, batch, depth, columns), batch + rows + columns
    if not depth:
        return a[(..., *[None] * len(columns))] * b[(*[slice(None)] * len(batch), *[None] * len(rows))], tuple(labels)
    count, m, k, n = (math.prod(sizes[label] for label in group) for group in (batch, rows, depth, columns))
    product = a.reshape(count, m, k).bmm(b.reshape(count, k, n)) if batch else a.reshape(m, k) @ b.reshape(k, n)
    return product.view([sizes[label] for label in labels]), tuple(labels)


def einsum(*args: Any) -> Tensor:
    """Sums products of the operands' elements over the subscripts that the output lacks, from left to right."""
    if len(args) < 2:
        raise ValueError("einsum(): must specify the equation string and at least one operand")
    equation, operands = _from_sublists(args) if isinstance(args[0], Tensor) else (args[0], args[1:])
    if len(operands) == 1 and isinstance(operands[0], Sequence):
        operands = operands[0]
    if not all(isinstance(operand, Tensor) for operand in operands):
        raise TypeError("einsum(): the operands must be tensors")
    inputs, output = _parse(equation, tuple(operand.ndim for operand in operands))
    sizes: dict[str | int, int] = {}
    for operand, labels in zip(operands, inputs, strict=True):
        for label, size in zip(labels, operand.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise RuntimeError(f"einsum(): subscript {label} has sizes {sizes[label]} and {size}")
    result, *rest = (_simplified(operand, labels, sizes) for operand, labels in zip(operands, inputs, strict=True))
    for position, term in enumerate(rest, 1):
        result = _contract(result, term, set(output).union(*(later[1] for later in rest[position:])), sizes)
    return _arranged(_summed(result, set(output)), output)
