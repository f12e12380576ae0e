"""The part of a module that saves its state under flat names, and loads it back."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.nn.modules._hookable import Hookable
from gradsmith.nn.parameter import Parameter, is_lazy

EXTRA_STATE = "_extra_state"
_Method = TypeVar("_Method", bound=Callable[..., None])
_plain_loaders: set[object] = set()


class IncompatibleKeys(NamedTuple):
    """The keys that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"
        return "<All keys matched successfully>"


class _Transaction(NamedTuple):
    """Makes one `load_state_dict` all or nothing.

    If no code of the program's takes part, nothing can tell when the stores happen, so `steps` holds them until every
    key has been checked. Otherwise they happen at once, and `steps` undoes them, at the cost of a copy of each tensor.
    """

    defers: bool
    steps: list[Callable[[], object]]


_transaction: contextvars.ContextVar[_Transaction | None] = contextvars.ContextVar("transaction", default=None)


def only_edits_the_dict(method: _Method) -> _Method:
    """Marks a `_load_from_state_dict` that reads no loaded value, so that the stores can wait."""
    _plain_loaders.add(method)
    return method


class Stateful(Hookable):
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    _version = 1
    """Saved in a state dict's `_metadata`, so that `_load_from_state_dict` can convert an older layout."""

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to put anything that pickles into the state dict."""
        raise RuntimeError(f"{type(self).__name__} defines no get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Takes back what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} defines no set_extra_state")

    def state_dict(
        self, *args: Any, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted path. The values are detached, but share the module's storage."""
        if args:
            warnings.warn("pass the arguments of state_dict by keyword", FutureWarning, stacklevel=2)
            destination, prefix, keep_vars = args + (destination, prefix, keep_vars)[len(args) :]
        state: Any = destination
        if state is None:
            state = OrderedDict()
            state._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(state, "_metadata"):
            state._metadata[prefix[:-1]] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in _children(self):
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            if (replacement := hook(self, state, prefix, metadata)) is not None:
                if getattr(hook, "_from_public_api", False):
                    raise RuntimeError("a state_dict post-hook edits the dict in place, and must return None")
                state = replacement
        return state  # type: ignore[no-any-return]

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in _persistent_tensors(self).items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if _overrides(self, "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy a `state_dict` into this module's tensors or, with `assign`, adopt its tensors.

        One RuntimeError lists all the keys that do not fit, and the module's state is left as it was. Without
        `strict`, missing and unexpected keys are returned instead, but a wrong shape is still an error.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict takes a mapping from names to tensors, not {type(state_dict).__name__}")
        keys, state = IncompatibleKeys([], []), OrderedDict(state_dict)
        problems: list[str] = []
        if versions := getattr(state_dict, "_metadata", None) or {}:
            vars(state)["_metadata"] = versions

        def load(module: Stateful, entries: dict[str, Any], prefix: str) -> None:
            metadata = dict(versions.get(prefix[:-1], {})) | ({"assign_to_params_buffers": True} if assign else {})
            module._load_from_state_dict(entries, prefix, metadata, True, *keys, problems)
            for name, child in _children(module):
                below = f"{prefix}{name}."
                load(child, {key: value for key, value in entries.items() if key.startswith(below)}, below)
            for hook in list(module._load_state_dict_post_hooks.values()):
                if hook(module, keys) is not None:
                    raise AssertionError("a load_state_dict post-hook edits the keys in place, and must return None")

        with _all_or_nothing(defers=_is_plain(self)):
            load(self, state, "")
            odd = zip(("Missing", "Unexpected"), keys, strict=True) if strict else ()
            problems[:0] = (f"{kind} keys: {', '.join(map(repr, names))}" for kind, names in odd if names)
            if problems:
                heading = f"the state dict does not fit this {type(self).__name__}, so nothing was loaded:"
                raise RuntimeError("\n  ".join([heading, *problems]))
        return keys

    @only_edits_the_dict
    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load the entries of this module alone, and add to the lists what does not fit."""
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        assign, tensors = local_metadata.get("assign_to_params_buffers", False), _persistent_tensors(self)
        names = [*tensors, EXTRA_STATE] if _overrides(self, "set_extra_state") else tensors
        for name in names:
            if (key := prefix + name) not in state_dict:
                missing_keys += [key] if strict else []
            elif name not in tensors:
                _load_extra_state(self, state_dict[key])
            elif is_lazy(tensors[name]) and is_lazy(state_dict[key]):
                continue
            elif problem := _misfit(key, tensors[name], state_dict[key], assign):
                error_msgs.append(problem)
            else:
                _load_tensor(self, name, tensors[name], state_dict[key], assign)
        for key in state_dict if strict else ():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if key.startswith(prefix) and name not in (self._modules if dot else names):
                unexpected_keys.append(key)


def _children(module: Stateful) -> Iterator[tuple[str, Stateful]]:
    return ((name, child) for name, child in module._modules.items() if child is not None)


def _persistent_tensors(module: Stateful) -> dict[str, Tensor]:
    buffers = (entry for entry in module._buffers.items() if entry[0] not in module._non_persistent_buffers_set)
    return {name: tensor for name, tensor in (*module._parameters.items(), *buffers) if tensor is not None}


def _overrides(module: Stateful, method: str) -> bool:
    return getattr(type(module), method) is not getattr(Stateful, method)


def _is_plain(module: Stateful) -> bool:
    return (
        getattr(module._load_from_state_dict, "__func__", None) in _plain_loaders
        and not (module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks)
        and not _overrides(module, "set_extra_state")
        and all(_is_plain(child) for _, child in _children(module))
    )


@contextlib.contextmanager
def _all_or_nothing(defers: bool) -> Iterator[None]:
    """A load inside another's hook joins that one, so that the outer one's failure undoes both."""
    outer = _transaction.get()
    transaction = _Transaction(defers and outer is None, [])
    token = _transaction.set(transaction)
    try:
        yield
    except BaseException:
        for undo in () if transaction.defers else reversed(transaction.steps):
            undo()
        raise
    finally:
        _transaction.reset(token)
    if outer is not None:
        outer.steps.extend(transaction.steps)
    for store in transaction.steps if transaction.defers else ():
        store()


def _misfit(key: str, tensor: Tensor, value: Any, assign: bool) -> str | None:
    """Why `value` cannot be loaded into `tensor`, if it cannot."""
    if not isinstance(value, Tensor):
        return f"{key!r} holds {type(value).__name__}, not a Tensor"
    if is_lazy(tensor) or is_lazy(value):
        return f"{key!r} has no shape yet in the {'module' if is_lazy(tensor) else 'state dict'}"
    given, needed = list(value.shape), list(tensor.shape)
    # Old checkpoints store a scalar as a vector of one element.
    if given != needed and (given, needed) != ([1], []):
        return f"size mismatch for {key}: the state dict has shape {given}, the module has {needed}"
    if assign and tensor.requires_grad and not value.dtype._has_gradients:
        return f"{key!r} is {value.dtype}, which cannot replace a tensor that requires grad"
    if value.is_meta and not (assign or tensor.is_meta):
        return f"{key!r} is a meta tensor, which has no values to copy"
    if tensor.is_meta and not (assign or value.is_meta):
        warnings.warn(f"copying {key!r} into a meta tensor is a no-op; did you mean assign=True?", stacklevel=2)
    return None


def _load_extra_state(module: Stateful, state: Any) -> None:
    if (transaction := _transaction.get()) is not None:
        with contextlib.suppress(Exception):  # a module may have none to give until it has been loaded
            transaction.steps.append(functools.partial(module.set_extra_state, module.get_extra_state()))
    module.set_extra_state(state)


def _load_tensor(module: Stateful, name: str, tensor: Tensor, value: Tensor, assign: bool) -> None:
    store, transaction = functools.partial(_store, module, name, tensor, assign), _transaction.get()
    if transaction is not None and transaction.defers:
        transaction.steps.append(functools.partial(store, value))
        return
    old = tensor if assign or transaction is None else tensor.detach().clone()
    store(value)
    if transaction is not None:
        transaction.steps.append(functools.partial(store, old))


@no_grad()
def _store(module: Stateful, name: str, tensor: Tensor, assign: bool, value: Tensor) -> None:
    if value.ndim > tensor.ndim:
        value = value[0]
    if not assign:
        tensor.copy_(value)
        return
    if isinstance(tensor, Parameter):
        if not isinstance(value, Parameter):
            value = Parameter(value, requires_grad=False)
        value.requires_grad = tensor.requires_grad
    setattr(module, name, value)
