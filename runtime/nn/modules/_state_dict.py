"""Saving a module's state under flat names, and loading it back all or nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.nn.parameter import Parameter

if TYPE_CHECKING:
    from gradsmith.nn.modules.module import Module

_EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """The keys that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"
        return "<All keys matched successfully>"


class _Slot(NamedTuple):
    """Where one key loads. `tensor` is None for a module's extra state."""

    owner: Module
    name: str
    tensor: Tensor | None


class _Attempt(dict[str, Any]):
    """The metadata of one `load_state_dict`. It notes what overriding modules load early, so that it can be undone."""

    def __init__(self, assign: bool) -> None:
        super().__init__(assign_to_params_buffers=assign)
        self.replaced: dict[str, tuple[_Slot, Tensor]] = {}


def own_state(module: Module, keep_vars: bool) -> Iterator[tuple[str, Any]]:
    """The entries of `module` itself, without those of its children."""
    for name, tensor in _persistent_tensors(module):
        yield name, tensor if keep_vars else tensor.detach()
    if hasattr(module, "get_extra_state"):
        yield _EXTRA_STATE, module.get_extra_state()


def load_state(module: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict takes a mapping from names to tensors, not {type(state).__name__}")
    state, reported = dict(state), IncompatibleKeys([], [])
    problems: list[str] = []
    attempt = _Attempt(assign)
    try:
        for path, part in module.named_modules(remove_duplicate=False):
            if not getattr(part._load_from_state_dict, "is_default", False):
                part._load_from_state_dict(state, f"{path}." if path else "", attempt, strict, *reported, problems)
        keys, matched = _checked(module, state, strict, assign, reported, problems)
    except BaseException:
        for slot, old in reversed(attempt.replaced.values()):
            _store(slot, old, assign)
        raise
    for key, slot in matched.items():
        if key not in attempt.replaced:
            _store(slot, state[key], assign)
    return keys


def load_own_state(
    module: Module,
    state_dict: Mapping[str, Any],
    prefix: str,
    local_metadata: Mapping[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Load the entries of this module alone. A subclass may edit the dict before it, and read what was loaded after."""
    assign = local_metadata.get("assign_to_params_buffers", False)
    slots = dict(_own_slots(module, prefix))
    misfits = {key: _misfit(key, slot, state_dict[key], assign) for key, slot in slots.items() if key in state_dict}
    fitting = {key: slots[key] for key, misfit in misfits.items() if not misfit}
    if isinstance(local_metadata, _Attempt):
        # `load_state` reports on every key, and sets extra state once nothing can fail.
        for key, slot in fitting.items():
            if slot.tensor is not None:
                local_metadata.replaced.setdefault(key, (slot, slot.tensor if assign else slot.tensor.detach().clone()))
                _store(slot, state_dict[key], assign)
        return
    for key, slot in fitting.items():
        _store(slot, state_dict[key], assign)
    error_msgs += filter(None, misfits.values())
    if strict:
        missing_keys += (key for key in slots if key not in state_dict)
        children = tuple(f"{prefix}{name}." for name in module._modules)
        others = (key for key in state_dict if key.startswith(prefix) and key not in slots)
        unexpected_keys += (key for key in others if not key.startswith(children))


vars(load_own_state)["is_default"] = True


def _checked(
    module: Module, state: dict[str, Any], strict: bool, assign: bool, reported: IncompatibleKeys, problems: list[str]
) -> tuple[IncompatibleKeys, dict[str, _Slot]]:
    slots = dict(_slots(module))
    keys = IncompatibleKeys([key for key in slots if key not in state], [key for key in state if key not in slots])
    matched = {key: slot for key, slot in slots.items() if key in state}

    for found, more in zip(keys, reported, strict=True):
        found += more
    if strict and keys.missing_keys:
        problems.append(f"Missing keys: {', '.join(map(repr, keys.missing_keys))}")
    if strict and keys.unexpected_keys:
        problems.append(f"Unexpected keys: {', '.join(map(repr, keys.unexpected_keys))}")
    problems += [problem for key, slot in matched.items() if (problem := _misfit(key, slot, state[key], assign))]
    if problems:
        heading = f"the state dict does not fit this {type(module).__name__}, so nothing was loaded:"
        raise RuntimeError("\n  ".join([heading, *problems]))
    return keys, matched


def _persistent_tensors(module: Module) -> Iterator[tuple[str, Tensor]]:
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


def _slots(root: Module) -> Iterator[tuple[str, _Slot]]:
    for path, module in root.named_modules(remove_duplicate=False):
        yield from _own_slots(module, f"{path}." if path else "")


def _own_slots(module: Module, prefix: str) -> Iterator[tuple[str, _Slot]]:
    for name, tensor in _persistent_tensors(module):
        yield prefix + name, _Slot(module, name, tensor)
    if hasattr(module, "set_extra_state"):
        yield prefix + _EXTRA_STATE, _Slot(module, _EXTRA_STATE, None)


def _misfit(key: str, slot: _Slot, value: Any, assign: bool) -> str | None:
    """Why `value` cannot go into `slot`, if it cannot."""
    if slot.tensor is None:
        return None
    if not isinstance(value, Tensor):
        return f"{key!r} holds {type(value).__name__}, not a Tensor"
    given, needed = list(value.shape), list(slot.tensor.shape)
    # Old checkpoints store a scalar as a vector of one element.
    if given != needed and (given, needed) != ([1], []):
        return f"size mismatch for {key}: the state dict has shape {given}, the module has {needed}"
    if assign and slot.tensor.requires_grad and not value.dtype.is_floating_point:
        return f"{key!r} is {value.dtype}, which cannot replace a tensor that requires grad"
    return None


@no_grad()
def _store(slot: _Slot, value: Any, assign: bool) -> None:
    if slot.tensor is None:
        slot.owner.set_extra_state(value)
        return
    if value.shape != slot.tensor.shape:
        value = value[0]
    if not assign:
        slot.tensor.copy_(value)
        return
    if isinstance(slot.tensor, Parameter):
        if not isinstance(value, Parameter):
            value = Parameter(value, requires_grad=False)
        value.requires_grad = slot.tensor.requires_grad
    setattr(slot.owner, slot.name, value)
