"""Writes the arrays behind a function's results as an indexed entry, in whose text no size appears."""

import ast
import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gradsmith
from gradsmith._fuse.tracers import refusal

from .dtypes import is_mask
from .values import ONE, TOKEN, Array, Value

_MOST_PARAMETERS, _MOST_RESULTS = 32, 8


@dataclass(frozen=True)
class IndexedEntry:
    text: str
    inputs: list[Array]
    outputs: list[Array]
    numbers: list[float]
    """The arguments that follow the tensors."""
    dtype: Any
    """The widest floating dtype among its values, if any."""


def write(name: str, results: Sequence[Value]) -> IndexedEntry:
    """A result that is a reshape is left for the caller to reshape."""
    outputs: list[Array] = []
    for value in (each.unshaped or each for each in results):
        array = value.stored()
        is_free = array.position < 0 and array not in outputs
        outputs.append(array if is_free else value.view(value.dims, lambda at: at).stored())
    arrays = _behind(outputs)
    inputs = sorted((array for array in arrays if array.position >= 0), key=lambda array: array.position)
    if not inputs:
        raise refusal("results that depend on no tensor's elements", "make them outside")
    if len(inputs) > _MOST_PARAMETERS or len(outputs) > _MOST_RESULTS:
        what = f"{len(inputs)} tensors into {len(outputs)} results"
        raise refusal(what, f"an op takes at most {_MOST_PARAMETERS} and gives at most {_MOST_RESULTS}")

    lets = [array for array in arrays if array.position < 0]
    names = _Names(inputs, lets)
    lines = ["  let:", *(f"    {names.definition(array)}" for array in lets)]
    lines += [f"  forward: [{', '.join(names.arrays[array.serial] for array in outputs)}]"]
    if sizes := names.sizes():
        lines += [f"  sizes: {json.dumps(sizes)}"]
    if roles := [f"{names.arrays[x.serial]}: {_role(x.dtype)}" for x in inputs if not x.dtype.is_floating_point]:
        lines += [f"  roles: {{{', '.join(roles)}}}"]
    parameters = [f"Tensor {names.arrays[array.serial]}" for array in inputs]
    parameters += [f"{type(value).__name__} {each}" for each, value in names.numbers.values()]
    returns = "Tensor" if len(outputs) == 1 else f"({', '.join(['Tensor'] * len(outputs))})"
    floats = [array.dtype for array in arrays if array.dtype.is_floating_point]
    return IndexedEntry(
        text="\n".join([f"- name: {name}({', '.join(parameters)}) -> {returns}", *lines, ""]),
        inputs=inputs,
        outputs=outputs,
        numbers=[value for _, value in names.numbers.values()],
        dtype=functools.reduce(gradsmith.promote_types, floats) if floats else None,
    )


def _role(dtype: Any) -> str:
    return "bool" if is_mask(dtype) else "index"


def _behind(outputs: Sequence[Array]) -> list[Array]:
    """Each array comes after those that it reads."""
    found: dict[Array, None] = {}
    pending = [(array, False) for array in reversed(outputs)]
    while pending:
        array, is_ready = pending.pop()
        if is_ready:
            found[array] = None
        elif array not in found:
            pending += [(array, True), *((read, False) for read in reversed(array.reads))]
    return list(found)


class _Names:
    """Extents that must be equal share their indices, which lets the compiler drop checks and merge loops."""

    def __init__(self, inputs: Sequence[Array], lets: Sequence[Array]) -> None:
        self.arrays = {
            x.serial: f"{word}{k}" for word, each in (("x", inputs), ("t", lets)) for k, x in enumerate(each)
        }
        self.numbers: dict[str, tuple[str, float]] = {}
        self._room = _MOST_PARAMETERS - len(inputs)
        self._parents: dict[int, int] = {}
        for array in lets:
            for pair in re.findall(r"@i:[0-9]+:([0-9]+),[0-9]+;@s:([0-9]+):", array.formula):
                if ONE.serial not in (serials := [int(each) for each in pair]):
                    self._parents[self._root(serials[0])] = self._root(serials[1])
        self._sources = {
            self._root(dim.serial): f"{self.arrays[array.serial]}.size({axis})"
            for array in reversed(inputs)
            for axis, dim in enumerate(array.dims, -len(array.dims))
        }
        self._sources[ONE.serial] = "1"
        self._indices: dict[tuple[int, int], str] = {}
        """By extent, and by depth among a formula's loops."""
        self._firsts: dict[int, tuple[str, str]] = {}
        """Each extent's first index, and its size."""
        for array in lets:
            self._name_indices(array)

    def _root(self, serial: int) -> int:
        while self._parents.get(serial, serial) != serial:
            serial = self._parents[serial]
        return serial

    def _name_indices(self, array: Array) -> dict[str, str]:
        names: dict[str, str] = {}
        for kind, serial, detail in TOKEN.findall("".join(array.key) + array.formula):
            if kind == "i" and serial not in names:
                extent, size = detail.split(",")
                root = self._root(int(extent))
                names[serial] = self._indices.setdefault((root, len(names)), f"i{len(self._indices)}")
                self._firsts.setdefault(root, (names[serial], size))
        return names

    def _number(self, key: str, text: str) -> str:
        if key not in self.numbers and len(self.numbers) < self._room:
            self.numbers[key] = f"n{len(self.numbers)}", ast.literal_eval(text)
        return self.numbers[key][0] if key in self.numbers else f"({text})"

    def _extent(self, root: int, size: str) -> str:
        return self._sources.get(root) or self._number(f"extent {root}", size)

    def definition(self, array: Array) -> str:
        indices = self._name_indices(array)

        def spell(match: re.Match[str]) -> str:
            kind, serial, detail = match.groups()
            if kind == "e":
                root = self._root(int(serial))
                return f"size({self._firsts[root][0]})" if root in self._firsts else self._extent(root, detail)
            if kind == "n":
                return self._number(serial, detail)
            return self.arrays[int(serial)] if kind == "a" else indices[serial] if kind == "i" else ""

        key = self.arrays[array.serial] + f"[{', '.join(array.key)}]" * bool(array.key)
        return f"{TOKEN.sub(spell, key)}: {json.dumps(TOKEN.sub(spell, array.formula))}"

    def sizes(self) -> dict[str, str]:
        others = {name: f"size({self._firsts[root][0]})" for (root, _), name in self._indices.items()}
        return others | {name: self._extent(root, size) for root, (name, size) in self._firsts.items()}
