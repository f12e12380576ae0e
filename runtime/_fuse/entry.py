"""Calls a function with tracers, and writes what it did as an entry of an op file."""

import inspect
import json
import keyword
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gradsmith._op_files.loading import module_from

from .tracers import Extent, Recording, Tracer, refusal


@dataclass(frozen=True)
class Entry:
    name: str
    text: str
    passed: list[int]
    """Which of the call's values the op takes."""
    tensors: list[int]
    kept: list[bool]
    """For each result, whether the function kept the dimension that the op drops."""
    container: Callable[[list[Any]], Any] | None
    partial: list[tuple[list[int], slice]]
    """Values that come from only some inputs: those inputs, and the dimensions that each must fill."""
    pauses_grad: bool
    """Whether some of it runs under `no_grad` or in an autograd.Function, which the entry's gradient ignores."""


def _is_plain_name(name: str) -> bool:
    reserved = r"(t[0-9]+|a[0-9]+|width|pi|inf|nan|name|kind|let|forward|roles|__.*)"
    return (
        name.isascii()
        and name.isidentifier()
        and len(name) < 80
        and not keyword.iskeyword(name)
        and not re.fullmatch(reserved, name)
    )


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "")
    return name if _is_plain_name(name) else "fused"


def compiled(text: str, name: str, for_pytorch: bool) -> Callable[..., Any]:
    module, details = module_from(text.encode(), f"<fuse {name}>")
    if for_pytorch:
        from gradsmith._op_files.pytorch.module import torch_module

        module = torch_module(module, details)
    op: Callable[..., Any] = getattr(module, name)
    return op


def _parameter_names(function: Callable[..., Any], places: Sequence[int | str]) -> list[str]:
    try:
        parameters = [
            p.name for p in inspect.signature(function).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
    except (TypeError, ValueError):
        parameters = []
    names = [
        place if isinstance(place, str) else parameters[place] if place < len(parameters) else "" for place in places
    ]
    return [name if _is_plain_name(name) else f"a{index}" for index, name in enumerate(names)]


def _would_round(plain: str, with_roles: str, all_int64: bool) -> bool:
    """Whether a function of integers alone would run in a loop of floats, and keeps its dtypes if they are indices."""
    from ..compiler.semantics.library import Library

    before, after = (next(iter(Library(text.encode(), "<fuse>").ops.values())) for text in (plain, with_roles))
    kept = ("float", "bool", *["index"] * all_int64)
    return before.needs_float and all(after.result_rule(index) in kept for index in range(len(after.results)))


def trace(function: Callable[..., Any], places: Sequence[int | str], kinds: Sequence[tuple[Any, ...]]) -> Entry:
    """A kind is (library, ndim, dtype) for a tensor, ("int",) or ("float",), or ("constant", text, value)."""
    dtypes = {index: kind[2] for index, kind in enumerate(kinds) if kind[0] in ("gradsmith", "torch")}
    masks = [index for index, dtype in dtypes.items() if str(dtype).endswith(".bool")]
    others = list({dtype for index, dtype in dtypes.items() if index not in masks})
    library = sys.modules["torch" if any(kind[0] == "torch" for kind in kinds) else "gradsmith"]
    recording = Recording(others[0] if len(others) == 1 and others[0].is_floating_point else None, library)
    names = _parameter_names(function, places)
    given, types = [], {index: "Tensor" if index in dtypes else kind[0] for index, kind in enumerate(kinds)}
    for index, kind in enumerate(kinds):
        if index in dtypes:
            given.append(recording.input(index, names[index], Extent.ELEMENTS, kind[1], index in masks))
        elif kind[0] == "constant":
            given.append(kind[2])
        else:
            given.append(recording.input(index, names[index], Extent.NUMBER, 0))
            given[-1].shown_as = int if kind[0] == "int" else float
    count = sum(isinstance(place, int) for place in places)
    with library.enable_grad():
        returned = function(*given[:count], **dict(zip(map(str, places[count:]), given[count:], strict=True)))

    results = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not results or not all(isinstance(result, Tracer) and result.extent is not Extent.NUMBER for result in results):
        raise refusal(
            f"a result of type {type(returned).__name__}",
            "return a tensor, or a tuple of tensors, computed from the arguments",
        )
    passed = sorted({index for result in results for index in result.inputs})
    tensors = [index for index in passed if types[index] == "Tensor"]
    needs = [(result.inputs, slice(None)) for result in results]
    needs += [(inputs, slice(-1, None)) for _, inputs in recording.rows if inputs <= set(passed)]

    name = name_of(function)
    returns = "Tensor" if len(results) == 1 else f"({', '.join(['Tensor'] * len(results))})"
    lines = [f"- name: {name}({', '.join(f'{types[index]} {names[index]}' for index in passed)}) -> {returns}"]
    lines += ["  kind: rowwise"] * bool(recording.rows)
    lets = recording.lets_behind(results)
    lines += ["  let:"] * bool(lets) + [f"    {let}: {json.dumps(formula)}" for let, formula in lets.items()]
    lines += ["  forward:", *(f"    - {json.dumps(result.text)}" for result in results)]
    text = "\n".join(lines) + "\n"
    integers = [index for index in tensors if index not in masks and not dtypes[index].is_floating_point]
    with_roles = f"{text}  roles: {{{', '.join(f'{names[index]}: index' for index in integers)}}}\n"
    has_floats = any(dtypes[index].is_floating_point for index in tensors)
    all_int64 = all(str(dtypes[index]).endswith(".int64") for index in integers)
    exact = integers and (has_floats or _would_round(text, with_roles, all_int64))
    return Entry(
        name=name,
        text=with_roles if exact else text,
        passed=passed,
        pauses_grad=recording.pauses_grad,
        tensors=tensors,
        kept=[result.extent is Extent.KEPT for result in results],
        container=getattr(returned, "_make", type(returned)) if isinstance(returned, tuple | list) else None,
        partial=[(sorted(inputs & set(tensors)), dims) for inputs, dims in needs if not inputs.issuperset(tensors)],
    )
