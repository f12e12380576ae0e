"""Says what a launch does as loop nests that store one value each. A launch that has no such form runs as it is."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...ir.expr import COUNT, Expr
from ...semantics.op import Op
from . import values
from .addresses import Affine, Index, affine, is_one_to_one, size_of
from .formulas import ADD, MULTIPLY, TRUTH, Formula, formula_of, lowered
from .launches import ITEM_BYTES, Launch, Number, Tensor
from .values import TOTAL, ZERO, Fold, Place, Read, Store, Value, Window, apply, const, make

TINY = 4
"""A loop that is no longer than this is written out."""
_MOST_PIECES = 8
_BITS = {"float32": 32, "float64": 64}
_SUM = Fold(ADD, ZERO)


@dataclass(frozen=True)
class Nest:
    indices: tuple[Index, ...]
    """Outermost first."""
    store: Store
    bits: int
    """Of the floats that it computes in. Truths are zeros and ones."""


class _NoForm(Exception):
    pass


def nests_of(launch: Launch) -> list[Nest] | None:
    """In the order in which they write."""
    op = launch.op
    builder = _BUILDERS.get(f"{op.full_name}()" if op and launch.kind == "native" else launch.kind)
    if builder is None or not launch.is_sure or (op is None and launch.kind not in ("copy", "fill")):
        return None
    try:
        nests = [_settled(nest) for nest in builder(launch)]
    except _NoForm:
        return None
    # On the card, only an op's own kernel can report an index that is out of range.
    return None if launch.is_on_card and any(_has_picks(nest.store) for nest in nests) else nests


def _has_picks(store: Store) -> bool:
    return bool(store.picks) or any(read.place.picked for read in values.reads_in(store.roots))


def _require(condition: object) -> None:
    if not condition:
        raise _NoForm


def _settled(nest: Nest) -> Nest:
    """Orders its loops as memory is, and writes a tiny fold out."""
    store, indices = nest.store, [index for index in nest.indices if index.extent > 1]
    folded = [index for index in indices if index not in store.kept]
    _require(store.place.dtype == "bool" or _BITS.get(store.place.dtype) == nest.bits)
    _require(is_one_to_one(store.place.reach, store.place.reach.strides) and (store.fold or not folded))
    if store.fold and not store.fold.adds_on and size_of(folded) <= TINY:
        terms = [store.value]
        for index in folded:
            terms = [_at(term, index, at) for term in terms for at in range(index.extent)]
        total = functools.reduce(store.fold.join, terms)
        finished = values.rewrite([store.fold.finish], lambda value, _: total if value is TOTAL else None)
        store, indices = Store(store.place, finished[store.fold.finish]), [i for i in indices if i not in folded]
    whole = [each for each in values.addresses_in([store]) if len(each.terms) == len(indices)]
    if whole and indices and not store.picks:
        indices.sort(key=lambda index: -abs(whole[0].stride(index)))
        # The core moves a large transposed operand in blocks, which is faster than loads lane by lane.
        crosses = any(abs(each.stride(indices[-1])) > 8 and 1 in each.strides.values() for each in whole)
        _require(not crosses or size_of(indices) < 4096 or indices[-1].extent < 16)
    return Nest(tuple(indices), store, nest.bits)


def _at(value: Value, index: Index, position: int) -> Value:
    return values.substitute([value], {index: Affine(constant=position)})[value]


def _indices(sizes: Sequence[int]) -> tuple[Index, ...]:
    return tuple(map(Index, sizes))


def _place(tensor: Tensor, indices: Sequence[Index]) -> Place:
    """The tensor, broadcast."""
    dims = zip(reversed(indices), reversed(tensor.sizes), reversed(tensor.strides), strict=False)
    return Place(tensor.slot, tensor.dtype, affine([(i, stride) for i, size, stride in dims if size > 1], tensor.first))


def _operand(given: Any, indices: Sequence[Index] = ()) -> Value:
    if isinstance(given, Tensor):
        return make("load", Read(_place(given, indices)))
    return make("number", given.position) if isinstance(given, Number) else const(0 if given is None else given)


def _output(launch: Launch) -> Tensor:
    assert launch.outputs[0]
    return launch.outputs[0]


# Generated ops


def _formula(launch: Launch, part: str | int, absent: int, compute: str) -> Formula:
    op = launch.op
    assert op
    constants = [(at, each) for at, each in enumerate(launch.inputs) if isinstance(each, int | float) and each == each]
    formula = formula_of(op, part, absent, tuple(constants))
    _require(formula)
    assert formula
    if compute not in _BITS:
        are_truths = all(each.dtype == "bool" for each in launch.tensors()) and formula.suits_truths
        read = [launch.inputs[_slot(op, each)] for each in formula.symbols if each and each.value.role != "local"]
        _require(are_truths and all(isinstance(each, Tensor) or each in (None, 0, 1) for each in read))
    return formula


def _slot(op: Op, symbol: Expr) -> int:
    return lowered(op).slots.of(symbol)


def _arguments(launch: Launch, symbols: Sequence[Expr | None], indices: Sequence[Index], count: int = 0) -> list[Value]:
    assert launch.op
    return [
        ZERO
        if each is None
        else const(count)
        if each.value == COUNT.value
        else _operand(launch.inputs[_slot(launch.op, each)], indices)
        for each in symbols
    ]


def _loop(launch: Launch) -> list[Nest]:
    op, (compute, is_backward, absent, shape) = launch.op, launch.facts
    assert op
    _require(op.kind.is_elementwise)
    nests = []
    for at, output in enumerate(launch.outputs):
        if output:
            indices = _indices(shape)
            formula = _formula(launch, at + len(op.forward) * is_backward, absent, compute)
            value = apply(formula, *_arguments(launch, formula.symbols, indices))
            if output.dtype == "bool" and not formula.gives_truth:
                value = apply(TRUTH, value)
            fold = _SUM if is_backward and output.numel < size_of(indices) else None
            nests.append(Nest(indices, Store(_place(output, indices), value, fold=fold), _BITS.get(compute, 32)))
    return nests


def _reduction(launch: Launch) -> list[Nest]:
    (compute, promoted, reduced), source, output = launch.facts, launch.inputs[0], _output(launch)
    _require(promoted in (source.dtype, compute))
    indices = _indices(source.sizes)
    kept = [index for index, is_reduced in zip(indices, reduced, strict=True) if not is_reduced]
    count = source.numel // size_of(kept)
    absent = sum(1 << at for at, each in enumerate(launch.inputs) if each is None)

    def step(name: str, *given: Value) -> Value:
        formula = _formula(launch, name, absent, compute)
        return apply(formula, *given, *_arguments(launch, formula.symbols[len(given) :], (), count))

    combine, finish = step("combine", ZERO, ZERO), step("finish", TOTAL)
    finish = apply(TRUTH, finish) if output.dtype == "bool" else finish
    fold = Fold(combine.data, step("identity"), finish, combine.args[2:])
    place = _place(output, indices if len(output.sizes) == len(indices) else kept)
    return [Nest(indices, Store(place, step("map", _operand(source, indices)), fold=fold), _BITS.get(compute, 32))]


# Hand-written ops


def _copied(source: Any, target: Tensor) -> Nest:
    indices, dtype = _indices(target.sizes), source.dtype if isinstance(source, Tensor) else "float64"
    copied = _operand(source, indices)
    if target.dtype == "bool" and copied.op == "const":
        copied, dtype = const(copied.data != 0), "bool"
    elif target.dtype == "bool" and dtype != "bool":
        copied = apply(TRUTH, copied)
    return Nest(indices, Store(_place(target, indices), copied), _BITS.get(target.dtype) or _BITS.get(dtype, 32))


def _copy_of(position: int) -> Callable[[Launch], list[Nest]]:
    return lambda launch: [_copied(launch.inputs[position], _output(launch))]


def _narrowed(tensor: Tensor, dim: int, start: int, length: int, step: int = 1) -> Tensor:
    sizes, strides = list(tensor.sizes), list(tensor.strides)
    offset = tensor.offset + start * strides[dim] * ITEM_BYTES[tensor.dtype]
    sizes[dim], strides[dim] = length, strides[dim] * step
    return replace(tensor, offset=offset, sizes=tuple(sizes), strides=tuple(strides))


def _unslice(launch: Launch) -> list[Nest]:
    (source, _, dim, start, end, step), output = launch.inputs, _output(launch)
    taken = range(output.sizes[dim])[start:end:step]
    _require(taken)
    return [_copied(0, output), _copied(source, _narrowed(output, dim, taken.start, len(taken), step))]


def _pad(launch: Launch) -> list[Nest]:
    (source, last, amounts, filling, undoes), output = launch.inputs, _output(launch)
    inner, amounts = output, [-amount if undoes else amount for amount in amounts]
    for back, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        dim = last % len(source.sizes) - back
        length = source.sizes[dim] + min(before, 0) + min(after, 0)
        _require(length > 0)
        source, inner = _narrowed(source, dim, max(-before, 0), length), _narrowed(inner, dim, max(before, 0), length)
    return [_copied(filling, output)] * (inner != output) + [_copied(source, inner)]


def _join(launch: Launch, stacks: bool) -> list[Nest]:
    (pieces, dim), output = launch.inputs, _output(launch)
    _require(len(pieces) <= _MOST_PIECES)
    dim, placed, start = dim % len(output.sizes), [], 0
    for piece in pieces:
        if stacks:
            sizes, strides = ((*each[:dim], 1, *each[dim:]) for each in (piece.sizes, piece.strides))
            piece = replace(piece, sizes=sizes, strides=strides)
        placed.append((piece, start))
        start += piece.sizes[dim]
    if launch.is_on_card and all(piece.dtype == output.dtype for piece in pieces):
        whole = _chosen(placed, dim, output)
        if not values.strays_too_far(whole.store.value):
            return [whole]
    return [_copied(piece, _narrowed(output, dim, start, piece.sizes[dim])) for piece, start in placed]


def _chosen(placed: Sequence[tuple[Tensor, int]], dim: int, output: Tensor) -> Nest:
    """A join as one nest, and so one launch, in which each element chooses its piece."""
    indices, value = _indices(output.sizes), ZERO
    for piece, start in placed:
        own, position = Index(piece.sizes[dim]), affine([(indices[dim], 1)], -start)
        place = _place(piece, [*indices[:dim], own, *indices[dim + 1 :]])
        place = replace(place.substitute({own: position}), window=Window(place.address, own, position))
        value = values.choose(position, own.extent, make("load", Read(place)), value)
    return Nest(indices, Store(_place(output, indices), value), _BITS.get(output.dtype, 32))


def _reverse(launch: Launch) -> list[Nest]:
    source, dim = launch.inputs
    _require(source.sizes)
    return [_copied(_narrowed(source, dim, source.sizes[dim] - 1, source.sizes[dim], -1), _output(launch))]


def _picked(
    table: Tensor, picks: dict[int, Tensor], others: Sequence[Index], spread: Sequence[Index], wraps: bool
) -> tuple[Place, tuple[Value, ...]]:
    """`picks` subscript some dimensions, and are broadcast over `spread`. `others` subscript the rest."""
    strides = [stride for dim, stride in enumerate(table.strides) if dim not in picks]
    address = affine(zip(others, strides, strict=True), table.first)
    place = Place(table.slot, table.dtype, address, tuple((table.strides[dim], table.sizes[dim]) for dim in picks))
    return place, tuple(make("pick", (Read(_place(p, spread)), table.sizes[dim] * wraps)) for dim, p in picks.items())


def _along_one_dim(launch: Launch, indices: Sequence[Index]) -> tuple[Place, tuple[Value, ...]]:
    table, dim, index = launch.inputs[:3]
    _require(table.sizes and len(index.sizes) == len(table.sizes))
    dim %= len(table.sizes)
    return _picked(table, {dim: index}, [*indices[:dim], *indices[dim + 1 :]], indices, False)


def _subscripted(launch: Launch) -> tuple[tuple[Index, ...], Place, tuple[Value, ...]]:
    """The picks stay where their dimensions were if those are neighbours, and otherwise go first."""
    table, picks = launch.inputs[0], {dim: each for dim, each in enumerate(launch.inputs[1]) if each}
    _require(picks)
    most = max(len(each.sizes) for each in picks.values())
    spread = _indices(
        [max((1, *each.sizes)[max(d, -len(each.sizes) - 1)] for each in picks.values()) for d in range(-most, 0)]
    )
    others = _indices([size for dim, size in enumerate(table.sizes) if dim not in picks])
    first = min(picks) if max(picks) - min(picks) < len(picks) else 0
    return (*others[:first], *spread, *others[first:]), *_picked(table, picks, others, spread, True)


def _gathered(launch: Launch, indices: tuple[Index, ...], place: Place, picks: tuple[Value, ...]) -> list[Nest]:
    store = Store(_place(_output(launch), indices), make("load", Read(place), picks))
    return [Nest(indices, store, _BITS.get(place.dtype, 32))]


def _gather(launch: Launch) -> list[Nest]:
    indices = _indices(_output(launch).sizes)
    return _gathered(launch, indices, *_along_one_dim(launch, indices))


def _scattered(source: Tensor, indices: tuple[Index, ...], place: Place, picks: tuple[Value, ...]) -> list[Nest]:
    _require(source.dtype == place.dtype and source.dtype in _BITS)
    store = Store(place, _operand(source, indices), picks, replace(_SUM, adds_on=True))
    return [Nest(indices, store, _BITS[source.dtype])]


def _scatter(launch: Launch) -> list[Nest]:
    _, _, index, source, how, _ = launch.inputs
    _require(how == 1 and len(source.sizes) == len(index.sizes))  # a sum
    indices = _indices(index.sizes)
    return _scattered(source, indices, *_along_one_dim(launch, indices))


def _index_put(launch: Launch) -> list[Nest]:
    _require(launch.inputs[3])  # it accumulates
    return _scattered(launch.inputs[2], *_subscripted(launch))


def _thin_product(launch: Launch) -> list[Nest]:
    """With so few terms, a product is a broadcast."""
    (*added, left, right), output = launch.inputs, _output(launch)
    _require(left.sizes[-1] <= TINY and output.dtype in _BITS)
    indices = _indices(output.sizes)
    terms = [_operand(each, indices) for each in added]
    for at in range(left.sizes[-1]):
        factors = (_operand(_narrowed(each, dim, at, 1), indices) for each, dim in ((left, -1), (right, -2)))
        terms.append(apply(MULTIPLY, *factors))
    return [Nest(indices, Store(_place(output, indices), functools.reduce(_SUM.join, terms)), _BITS[output.dtype])]


_BUILDERS: dict[str, Callable[[Launch], list[Nest]]] = {
    "loop": _loop,
    "reduction": _reduction,
    **dict.fromkeys(("copy", "fill", "clone()", "_pack()", "_to_copy()"), _copy_of(0)),
    **dict.fromkeys(("copy_()", "fill_.Scalar()", "full()"), _copy_of(1)),
    **dict.fromkeys(("mm()", "bmm()", "_add_product()"), _thin_product),
    "_unslice()": _unslice,
    "_pad()": _pad,
    "cat()": functools.partial(_join, stacks=False),
    "stack()": functools.partial(_join, stacks=True),
    "_reverse()": _reverse,
    "_gather()": _gather,
    "_index()": lambda launch: _gathered(launch, *_subscripted(launch)),
    "_scatter_()": _scatter,
    "_index_put_()": _index_put,
}
