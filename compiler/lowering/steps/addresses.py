"""Where an element lies in its slot's memory: a sum of multiples of loop indices, counted in elements."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

MOST_ELEMENTS = 1 << 30
"""Kernels hold addresses, and the distances between them, in 32 bits."""


@dataclass(frozen=True, eq=False)
class Index:
    extent: int


@dataclass(frozen=True)
class Affine:
    terms: frozenset[tuple[Index, int]] = frozenset()
    constant: int = 0

    @cached_property
    def strides(self) -> dict[Index, int]:
        return dict(self.terms)

    def stride(self, index: Index | None) -> int:
        return self.strides.get(index, 0) if index else 0

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """Its least and its greatest value."""
        reaches = [stride * (index.extent - 1) for index, stride in self.terms]
        return self.constant + sum(min(r, 0) for r in reaches), self.constant + sum(max(r, 0) for r in reaches)

    def shifted(self, amount: int) -> "Affine":
        return Affine(self.terms, self.constant + amount)

    def substitute(self, values: Mapping[Index, "Affine"]) -> "Affine":
        terms, constant = [], self.constant
        for index, stride in self.terms:
            if (value := values.get(index)) is None:
                terms.append((index, stride))
            else:
                terms += [(other, stride * factor) for other, factor in value.terms]
                constant += stride * value.constant
        return affine(terms, constant)


def affine(terms: Iterable[tuple[Index, int]], constant: int = 0) -> Affine:
    strides: dict[Index, int] = {}
    for index, stride in terms:
        strides[index] = strides.get(index, 0) + stride
    return Affine(frozenset(term for term in strides.items() if term[1] and term[0].extent > 1), constant)


def size_of(indices: Iterable[Index]) -> int:
    return math.prod(index.extent for index in indices)


def row_major(indices: Sequence[Index], constant: int = 0) -> Affine:
    return affine([(index, size_of(indices[at + 1 :])) for at, index in enumerate(indices)], constant)


def is_one_to_one(address: Affine, indices: Iterable[Index]) -> bool:
    reach = 0
    for index in sorted((index for index in indices if index.extent > 1), key=address.stride):
        if address.stride(index) <= reach:
            return False
        reach += address.stride(index) * (index.extent - 1)
    return True


def locate(written: Affine, read: Affine) -> dict[Index, Affine] | None:
    """The indices at which `written` equals `read`. Where one is outside its extent, it never does.

    An index of extent 1 stands for the gaps between the written elements. None if the answer is not affine.
    """
    digits = sorted(written.terms, key=lambda term: term[1])
    if not digits or digits[0][1] != 1:
        digits.insert(0, (Index(1), 1))
    found, terms, rest = {}, read.strides, read.constant - written.constant
    for (index, stride), (_, above) in zip(digits, [*digits[1:], (None, 0)], strict=True):
        if stride <= 0 or above % stride or 0 < above < stride * index.extent:
            return None
        own = affine((each, step // stride) for each, step in terms.items() if not above or step % above)
        terms = {each: step for each, step in terms.items() if each not in own.strides}
        digit = rest // stride
        if above:
            radix, (low, high) = above // stride, own.bounds
            least = index.extent - radix - low
            digit = least + (digit - least) % radix
            if digit + high >= radix:
                return None
        found[index] = own.shifted(digit)
        rest -= digit * stride
    return found


def is_always_within(position: Affine, extent: int) -> bool:
    return position.bounds[0] >= 0 and position.bounds[1] < extent


def is_never_within(position: Affine, extent: int) -> bool:
    return position.bounds[1] < 0 or position.bounds[0] >= extent


def coarsest(position: Affine, extent: int) -> Affine:
    """Without the indices that can never carry it into or out of the extent."""
    terms = sorted(position.terms, key=lambda term: -abs(term[1]))
    for count in range(1, len(terms)):
        unit = math.gcd(extent, *(stride for _, stride in terms[:count]))
        low, high = affine(terms[count:], position.constant).bounds
        if low // unit == high // unit:
            return affine(terms[:count], low // unit * unit)
    return position


def covers(written: Affine, other: Affine) -> bool:
    found = locate(written, other)
    return found is not None and all(is_always_within(at, index.extent) for index, at in found.items())


def may_meet(first: Affine, second: Affine) -> bool:
    if first.bounds[1] < second.bounds[0] or second.bounds[1] < first.bounds[0]:
        return False
    if first.constant == second.constant:
        return True
    if (first.constant - second.constant) % math.gcd(*first.strides.values(), *second.strides.values()):
        return False
    found = locate(first, second)
    return found is None or not any(is_never_within(at, index.extent) for index, at in found.items())


def coalesce(indices: Sequence[Index], addresses: Iterable[Affine]) -> tuple[tuple[Index, ...], dict[Index, Affine]]:
    """Joins neighbouring indices through which every address runs evenly. Gives them, and what to substitute."""
    addresses = set(addresses)
    runs: list[list[Index]] = []
    for index in (index for index in indices if index.extent > 1):
        if runs and all(each.stride(runs[-1][-1]) == each.stride(index) * index.extent for each in addresses):
            runs[-1].append(index)
        else:
            runs.append([index])
    joined = tuple(Index(size_of(run)) if run[1:] else run[0] for run in runs)
    values: dict[Index, Affine] = {}
    for run, index in zip(runs, joined, strict=True):
        if run[1:]:
            values |= dict.fromkeys(run[:-1], Affine()) | {run[-1]: affine([(index, 1)])}
    return joined, values


def refine(first: Sequence[Index], second: Sequence[Index]) -> tuple[tuple[Index, ...], dict[Index, Affine]] | None:
    """Splits the indices of two nests of one size, so that both run through the same ones. Those of `first` that need
    no splitting are kept."""
    spans = {index: size_of(nest[at + 1 :]) for nest in (first, second) for at, index in enumerate(nest)}
    cuts = sorted({*spans.values(), size_of(first), 1}, reverse=True)
    if any(above % below for above, below in itertools.pairwise(cuts)):
        return None
    kept = {(spans[index] * index.extent, spans[index]): index for index in first}
    pieces = {below: kept.get((above, below)) or Index(above // below) for above, below in itertools.pairwise(cuts)}
    values = {
        index: row_major([piece for below, piece in pieces.items() if span <= below < span * index.extent])
        for index, span in spans.items()
        if pieces[span] is not index
    }
    return tuple(pieces.values()), values
