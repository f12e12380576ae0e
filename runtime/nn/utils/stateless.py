"""Calls of a module with other tensors in the place of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from gradsmith._tensor import Tensor
from gradsmith.nn.modules.module import Module

__all__ = ["functional_call"]

_ABSENT = object()


def _merged(given: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    parts = [given] if isinstance(given, Mapping) else given
    if not isinstance(parts, Sequence) or not all(isinstance(part, Mapping) for part in parts):
        raise ValueError("Expected parameter_and_buffer_dicts to be a dict, or a list or tuple of dicts")
    merged: dict[str, Tensor] = {}
    for part in parts:
        if repeated := sorted(merged.keys() & part.keys()):
            raise ValueError(f"{repeated} appeared in multiple dictionaries, so the call is ambiguous")
        merged.update(part)
    for name, value in merged.items():
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"the value for {name!r} must be a Tensor, not {type(value).__name__}")
    return merged


def _tie(replacements: dict[str, Tensor], members: dict[str, Tensor]) -> None:
    """Gives every name of a tied tensor the replacement that one of them has."""
    chosen: dict[int, str] = {}
    for name in [name for name in replacements if name in members]:
        first = chosen.setdefault(id(members[name]), name)
        if replacements[first] is not replacements[name]:
            raise ValueError(
                f"functional_call got multiple values for keys {[first, name]}, which are tied. "
                "Consider using tie_weights=False"
            )
    replacements.update({name: replacements[chosen[id(old)]] for name, old in members.items() if id(old) in chosen})


def _table(module: Module, path: str) -> tuple[dict[str, Any], str]:
    prefix, _, name = path.rpartition(".")
    owner = module.get_submodule(prefix)
    if name in owner._modules:
        raise TypeError(f"{path!r} is a Module, not a Tensor")
    return owner._parameters if name in owner._parameters else owner._buffers if name in owner._buffers else vars(
        owner
    ), name


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module` with these tensors in the place of its own, which are put back afterwards."""
    given = parameter_and_buffer_dicts
    replacements = _merged(given)
    members = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    if tie_weights:
        _tie(replacements, members)
    if strict and replacements.keys() != members.keys():
        raise RuntimeError(
            f"Error(s) in reparametrizing {type(module).__name__}: "
            f"Unexpected key(s): {sorted(replacements.keys() - members.keys())}. "
            f"Missing key(s): {sorted(members.keys() - replacements.keys())}."
        )
    swapped = []
    try:
        for path, tensor in replacements.items():
            table, name = _table(module, path)
            swapped.append((path, table, name, table.get(name, _ABSENT)))
            table[name] = tensor
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        # A buffer that forward assigned to comes back through the caller's dict.
        for path, table, name, _ in swapped:
            if isinstance(given, dict) and path in given and name in table:
                given[path] = table[name]
        for _, table, name, original in reversed(swapped):
            if original is _ABSENT:
                table.pop(name, None)
            else:
                table[name] = original
