"""What the ordinary functions and methods do with sparse tensors. Any other raises."""

from collections.abc import Callable, Sequence
from typing import Any

import gradsmith
from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith.sparse import _entries, _products
from gradsmith.sparse._tensor import RULES, SparseTensor, make

# These are zero at zero, so they need only the stored values. The first kind is linear, so it can take a place twice.
_LINEAR = "conj detach neg negative"
_ZERO_AT_ZERO = """
    abs asin asinh atan atanh ceil deg2rad erf erfinv expm1 floor frac isinf isnan log1p nan_to_num rad2deg relu round
    sgn sign sin sinh sqrt square tan tanh trunc
"""
_CONVERSIONS = "bfloat16 bool byte cdouble cfloat char cpu cuda double float half int long short to type type_as"


def _once_each(input: SparseTensor) -> SparseTensor:
    return input._summed() if input.is_sparse else input


def _on_values(name: str, is_linear: bool) -> Callable[..., SparseTensor]:
    def rule(input: SparseTensor, *args: Any, **keywords: Any) -> SparseTensor:
        input = input if is_linear else _once_each(input)
        return input._with(getattr(input._numbers, name)(*args, **keywords))

    return rule


def _converter(name: str) -> Callable[..., Any]:
    def rule(input: Any, *args: Any, **keywords: Any) -> Any:
        args = tuple(each._numbers if isinstance(each, SparseTensor) else each for each in args)
        if not isinstance(input, SparseTensor):
            return getattr(input, name)(*args, **keywords)
        values = getattr(input._numbers, name)(*args, **keywords)
        if isinstance(values, str):
            return ".sparse.".join(values.rsplit(".", 1))
        if values is input._numbers:
            return input
        converted = input._with(values)
        converted._places = input._places.to(values.device)
        return converted

    return rule


def _dim(input: Tensor, dim: int, added: int = 0) -> int:
    count = input.ndim + added
    if not -count <= dim < count:
        raise IndexError(f"Dimension out of range for a tensor of {count} dimensions: {dim}")
    return dim % count


def _check_same_shape(name: str, input: Tensor, other: Tensor) -> None:
    if input.shape != other.shape:
        raise RuntimeError(
            f"{name} of sparse tensors needs one shape, but got {list(input.shape)} and {list(other.shape)}"
        )


def _add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    if not isinstance(input, Tensor) or not isinstance(other, Tensor):
        raise RuntimeError("a number cannot be added to a sparse tensor; call to_dense() first")
    if not (isinstance(input, SparseTensor) and isinstance(other, SparseTensor)):
        return _ops.add(input.to_dense(), other.to_dense(), alpha=alpha)
    _check_same_shape("add", input, other)
    values = _ops.cat([input._numbers, other._numbers if alpha == 1 else other._numbers * alpha])
    both = make(_ops.cat([input._places, other._places], 1), values, input.shape)
    return both._summed().to_sparse(layout=input.layout)


def _mul(input: Any, other: Any) -> SparseTensor:
    input, other = (input, other) if isinstance(input, SparseTensor) else (other, input)
    if isinstance(other, SparseTensor):
        _check_same_shape("mul", input, other)
        left, right = input._summed(), other._summed()
        keys = [_entries.ranks(each._places, each.shape) for each in (left, right)]
        first, second = (gradsmith.isin(keys[0], keys[1]), gradsmith.isin(keys[1], keys[0]))
        values = left._numbers[first] * right._numbers[second]
        return make(left._places[:, first], values, input.shape, is_coalesced=True).to_sparse(layout=input.layout)
    if isinstance(other, Tensor) and other.ndim:
        other = input._read(other.expand(input.shape))
    return input._with(input._numbers * other)  # type: ignore[no-any-return]


def _div(input: Any, other: Any) -> Any:
    if not isinstance(input, SparseTensor) or (isinstance(other, Tensor) and other.ndim):
        raise RuntimeError("a sparse tensor can be divided only by a number")
    return input._with(input._numbers / other)


def _pow(input: Any, exponent: Any) -> Any:
    if isinstance(exponent, Tensor) or exponent == 0:
        raise RuntimeError("a sparse tensor can be raised only to a number that is not zero")
    return _on_values("pow", False)(input, exponent)


def _in_place(name: str, compute: Callable[..., Any]) -> Callable[..., Tensor]:
    def rule(input: Tensor, *args: Any, **keywords: Any) -> Tensor:
        result = compute(input, *args, **keywords)
        if not isinstance(input, SparseTensor):
            return input.copy_(result.to_dense())
        needs_gradient = gradsmith.is_grad_enabled() and (result.requires_grad or input.requires_grad)
        if needs_gradient or (result.layout, result.dtype) != (input.layout, input.dtype):
            raise NotImplementedError("in place, a sparse tensor must keep its layout and dtype, and need no gradient")
        # Which of these a view of the values sees is as in PyTorch.
        if result._places is input._places and (name in ("div", "neg") or not input.is_sparse):
            input._values().copy_(result._values())
        else:
            input.data = result
        if input._gradient_of is not None:
            input._gradient_of.grad = input
        return input

    return rule


def _clone(input: SparseTensor, *, memory_format: Any = None) -> SparseTensor:
    if memory_format not in (None, gradsmith.preserve_format):
        raise RuntimeError(f"a sparse tensor cannot have the memory format {memory_format}")
    cloned = input._with(input._numbers.clone())
    cloned._places = input._places.clone()
    return cloned


def _backward(
    input: Tensor, gradient: Any = None, retain_graph: Any = None, create_graph: bool = False, inputs: Any = None
) -> None:
    gradsmith.autograd.backward(input, (gradient,), retain_graph, create_graph, inputs=inputs)


def _copy(input: Tensor, src: Any, non_blocking: bool = False) -> Any:
    _check_same_shape("copy_", input, src)
    return src.clone().to(input.device, input.dtype)


def _permute(input: SparseTensor, *dims: Any) -> SparseTensor:
    order = [_dim(input, dim) for dim in (dims[0] if isinstance(dims[0], Sequence) else dims)]
    count = input.sparse_dim()
    if sorted(order) != list(range(input.ndim)) or max(order[:count]) >= count:
        raise RuntimeError(f"{order} is no order of the dimensions that keeps the {count} sparse ones first")
    if order == sorted(order) or (not input.is_sparse and order[2:] == sorted(order[2:])):
        return input if order[0] == 0 else input._flipped()
    values = input._numbers.permute(0, *(dim - count + 1 for dim in order[count:]))
    return make(input._places[order[:count]], values, [input.shape[dim] for dim in order])


def _transpose(input: SparseTensor, dim0: int, dim1: int) -> SparseTensor:
    order = list(range(input.ndim))
    order[_dim(input, dim0)], order[_dim(input, dim1)] = dim1, dim0
    return _permute(input, order)


def sum(input: Any, dim: int | Sequence[int] | None = None, dtype: _dtypes.dtype | None = None) -> Any:
    """The sum over some dimensions, or over all. It is dense if no sparse dimension is left."""
    if dim is None:
        return input._numbers.sum(dtype=dtype)
    dims, count = {_dim(input, each) for each in (dim if isinstance(dim, Sequence) else (dim,))}, input.sparse_dim()
    inner = [each - count + 2 for each in dims if each >= count]
    values = input._numbers[None].sum([0, *inner], dtype=dtype)
    if not (kept := [each for each in range(count) if each not in dims]):
        return values.sum(0)
    return make(input._places[kept], values, [size for at, size in enumerate(input.shape) if at not in dims])._summed()


def _sum(input: SparseTensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    result = sum(input, dim, dtype)
    if dim is None:
        return result
    result = result.to_sparse()
    for each in sorted(_dim(input, each) for each in (dim if isinstance(dim, Sequence) else (dim,)) if keepdim):
        result = _unsqueeze(result, each)
    return result.to_sparse(layout=input.layout) if keepdim else result


def _unsqueeze(input: SparseTensor, dim: int) -> SparseTensor:
    at, places, values = _dim(input, dim, 1), input._places, input._numbers
    if at <= input.sparse_dim():
        places = _ops.cat([places[:at], places.new_zeros((1, len(values))), places[at:]])
    else:
        values = values.unsqueeze(at - input.sparse_dim() + 1)
    is_coalesced = input.is_sparse and input._is_coalesced
    return make(places, values, (*input.shape[:at], 1, *input.shape[at:]), is_coalesced=is_coalesced)


def _index_select(input: SparseTensor, dim: int, index: Tensor) -> SparseTensor:
    dim = _dim(input, dim)
    shape = (*input.shape[:dim], len(index), *input.shape[dim + 1 :])
    if dim >= input.sparse_dim():
        return make(input._places, input._numbers.index_select(dim - input.sparse_dim() + 1, index), shape)
    rows, order = input._places[dim].sort()
    position, found = _entries.matches(
        _ops.where(index < 0, index + input.shape[dim], index).long(), rows, input.shape[dim]
    )
    places = input._places[:, order[found]]
    places[dim] = position
    return make(places, input._numbers[order[found]], shape)


def _select(input: SparseTensor, dim: int, index: int) -> Any:
    return sum(_index_select(input, dim, input._places.new_tensor([index])), dim)


def _item(input: SparseTensor, index: Any) -> Any:
    result: Any = input
    for each in index if isinstance(index, tuple) else (index,):
        if not isinstance(each, int):
            raise NotImplementedError("a sparse tensor can be indexed only by numbers; use index_select")
        result = result.select(0, each)
    return result


def _cat(tensors: Sequence[Any], dim: int = 0) -> SparseTensor:
    first, dim = tensors[0], _dim(tensors[0], dim)
    others = {(each.is_sparse, *each.shape[:dim], *each.shape[dim + 1 :]) for each in tensors}
    if len(others) > 1 or not first.is_sparse or dim >= first.sparse_dim():
        raise RuntimeError("cat joins COO tensors along a sparse dimension, and their other sizes must agree")
    places, length = [], 0
    for each in tensors:
        places.append(each._places.clone())
        places[-1][dim] += length
        length += each.shape[dim]
    shape = (*first.shape[:dim], length, *first.shape[dim + 1 :])
    return make(_ops.cat(places, 1), _ops.cat([each._numbers for each in tensors]), shape)


def _mask(input: Tensor, mask: SparseTensor) -> SparseTensor:
    _check_same_shape("sparse_mask", input, mask)
    if isinstance(input, SparseTensor):
        mask = _once_each(mask)
        return _mul(input, mask._with(_ops.ones_like(mask._values(), dtype=input.dtype)))
    return mask._with(mask._read(input))


def _zeros_like(input: SparseTensor, *, dtype: _dtypes.dtype | None = None) -> SparseTensor:
    return make(input._places[:, :0], input._values()[:0].to(dtype), input.shape, input.layout)


RULES.update({name: _on_values(name, True) for name in _LINEAR.split()})
RULES.update({name: _on_values(name, False) for name in _ZERO_AT_ZERO.split()})
RULES.update({name: _converter(name) for name in _CONVERSIONS.split()})
RULES.update(
    __getitem__=_item,
    add=_add,
    addmm=_products.addmm,
    backward=_backward,
    bmm=_products.bmm,
    cat=_cat,
    clone=_clone,
    div=_div,
    empty_like=_zeros_like,
    index_select=_index_select,
    linear=lambda input, weight, bias=None: _products.matmul(input, weight.t()) + (0 if bias is None else bias),
    matmul=_products.matmul,
    mm=lambda input, mat2: _products.mm(input, mat2),
    mul=_mul,
    mv=_products.matmul,
    permute=_permute,
    pow=_pow,
    select=_select,
    sparse_mask=_mask,
    stack=lambda tensors, dim=0: _cat([each.unsqueeze(dim) for each in tensors], dim),
    sub=lambda input, other, *, alpha=1: _add(input, other, alpha=-alpha),
    sum=_sum,
    t=lambda input: _permute(input, [1, 0] if input.ndim > 1 else [0]),
    transpose=_transpose,
    unsqueeze=_unsqueeze,
    zeros_like=_zeros_like,
)
RULES.update({f"{name}_": _in_place(name, RULES[name]) for name in ("add", "div", "mul", "neg", "sub")})
RULES.update(copy_=_in_place("copy", _copy), zero_=_in_place("zero", _zeros_like))
