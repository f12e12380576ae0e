"""The base class of layers and models."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

import gradsmith
from gradsmith import _C
from gradsmith._compat.absences import refuse_if_absent
from gradsmith._tensor import Tensor
from gradsmith.nn.modules._conversion import convert_in_place, converter, real_converter
from gradsmith.nn.modules._global_hooks import (
    EVERY_MODULE,
    ON_REGISTRATION,
    register_module_backward_hook,
    register_module_buffer_registration_hook,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
)
from gradsmith.nn.modules._hookable import _WrappedHook as _WrappedHook
from gradsmith.nn.modules._members import (
    BOOKKEEPING,
    TABLES,
    add_member,
    assign_member,
    distinct,
    join_path,
    table_of,
    upgrade,
)
from gradsmith.nn.modules._state_dict import EXTRA_STATE, IncompatibleKeys, Stateful
from gradsmith.nn.parameter import Parameter

__all__ = [
    "Module",
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

# Programs import these by PyTorch's names.
_IncompatibleKeys = IncompatibleKeys
_EXTRA_STATE_KEY_SUFFIX = EXTRA_STATE
_global_forward_pre_hooks = EVERY_MODULE._forward_pre_hooks
_global_forward_hooks = EVERY_MODULE._forward_hooks
_global_forward_hooks_with_kwargs = EVERY_MODULE._forward_hooks_with_kwargs
_global_forward_hooks_always_called = EVERY_MODULE._forward_hooks_always_called
_global_backward_pre_hooks = EVERY_MODULE._backward_pre_hooks
_global_backward_hooks = EVERY_MODULE._backward_hooks
_global_parameter_registration_hooks = ON_REGISTRATION["_parameters"]
_global_buffer_registration_hooks = ON_REGISTRATION["_buffers"]
_global_module_registration_hooks = ON_REGISTRATION["_modules"]


def _forward_unimplemented(self: Module, *args: Any, **kwargs: Any) -> Any:
    """Compute the output. Call the module rather than this method, so that hooks run."""
    raise NotImplementedError(f"{type(self).__name__} cannot be called, because it defines no forward method")


def _addindent(text: str, spaces: int) -> str:
    """Indents every line but the first."""
    return text.replace("\n", "\n" + " " * spaces)


class Module(Stateful):
    """A layer or a model. Subclass it, assign parameters and other modules to attributes, and define `forward`.

    A subclass with state other than tensors may define `get_extra_state()` and `set_extra_state(state)`, and
    `state_dict` will carry it.
    """

    training: bool
    _modules: dict[str, Module | None]

    call_super_init = False
    """Whether `__init__` passes its arguments on to the next base class."""

    dump_patches = False
    T_destination = TypeVar("T_destination", bound=dict[str, Any])
    _compiled_call_impl: Callable[..., Any] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__} passes arguments to Module.__init__, which takes none")
        vars(self).update({name: make() for name, make in BOOKKEEPING.items()}, training=True)
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    forward: Callable[..., Any] = _forward_unimplemented

    # Members

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, as for a bias that is switched off."""
        if isinstance(param, Parameter) and param.grad_fn is not None:
            raise ValueError(f"parameter {name!r} must be a leaf, but it was computed by {param.grad_fn.name()}")
        add_member(self, "_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that follows `to` but is not learned. Only a `persistent` one is in `state_dict`."""
        add_member(self, "_buffers", name, tensor, Tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        add_member(self, "_modules", name, module, Module)

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as `add_module`."""
        self.add_module(name, module)

    def __getattr__(self, name: str) -> Any:
        attributes = vars(self)
        if table := table_of(self, name):
            return attributes[table][name]
        if name in BOOKKEEPING and "_parameters" in attributes:
            upgrade(self)
            return attributes[name]
        # Some Pythons cannot find the signature of an object whose `__call__` is written in C.
        if (
            name == "__signature__"
            and type(self).__call__ is _C.ModuleBase.__call__
            and "__wrapped__" not in attributes
        ):
            import inspect  # slow to import, and whoever asks has done so already

            return inspect.signature(self._wrapped_call_impl)
        refuse_if_absent("torch.nn.Module", name, type(self))
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        if not assign_member(self, name, value, isinstance(value, Module)):
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        upgrade(self)
        table = table_of(self, name)
        if table is None:
            super().__delattr__(name)
        else:
            del vars(self)[table][name]
            self._non_persistent_buffers_set.discard(name)

    def __dir__(self) -> list[str]:
        members = (name for table in TABLES for name in vars(self).get(table, ()))
        return [name for name in {*super().__dir__(), *members} if not name[0].isdigit()]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        upgrade(self)

    def _replicate_for_data_parallel(self) -> Self:
        """A copy with no parameters, whose buffers and children can be replaced without changing this module."""
        replica = type(self).__new__(type(self))
        tables = {table: vars(self)[table].copy() for table in ("_buffers", "_modules")}
        vars(replica).update(Module.__getstate__(self), **tables, _parameters={}, _is_replica=True)
        return replica

    # Walking the tree

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, each with its dotted path. Those in `memo` are left out."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, join_path(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it, by default each once."""
        named = self.named_modules() if remove_duplicate else self.named_modules(remove_duplicate=False)
        return (module for _, module in named)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, each once, with their names."""
        return distinct((name, child) for name, child in self._modules.items() if child is not None)

    def children(self) -> Iterator[Module]:
        """The modules directly below this one, each once."""
        return (child for _, child in self.named_children())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Parameters with their dotted paths. A tied parameter comes once, under its first name."""
        return self._named_members(lambda owner: owner._parameters.items(), prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The tensors to learn, each once: what an optimizer takes."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Buffers with their dotted paths."""
        return self._named_members(lambda owner: owner._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        named = (
            (join_path(path, name), tensor)
            for path, owner in owners
            for name, tensor in get_members_fn(owner)
            if tensor is not None
        )
        return distinct(named) if remove_duplicate else named

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path such as "encoder.0"; this module for ""."""
        module = self
        for name in target.split(".") if target else ():
            module = getattr(module, name)
            if not isinstance(module, Module):
                raise AttributeError(f"{name!r} in {target!r} is not a Module")
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path. With `strict`, it must replace one."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"set_submodule takes a path and a Module, not {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        if hasattr(parent := self.get_submodule(path), name) or strict:
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        parameter = getattr(self.get_submodule(path), name, None)
        if not isinstance(parameter, Parameter):
            raise AttributeError(f"{type(self).__name__} has no parameter {target!r}")
        return parameter

    def get_buffer(self, target: str) -> Tensor | None:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"{type(self).__name__} has no buffer {target!r}")
        buffer: Tensor | None = getattr(owner, name)
        return buffer

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children before their parent."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and gradients

    def train(self, mode: bool = True) -> Self:
        """Set `training` on this module and all below it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train takes True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`. It does not switch gradients off; `no_grad` does."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif (gradient := parameter.grad) is not None:
                parameter.grad = (gradient.detach() if gradient.requires_grad else gradient).zero_()

    # Devices and dtypes

    def to(
        self,
        device: Any = None,
        dtype: Any = None,
        non_blocking: bool = False,
        *,
        memory_format: Any = None,
        tensor: Tensor | None = None,
    ) -> Self:
        """Convert parameters, gradients and buffers in place: `to(device, dtype)`, `to(dtype)` or `to(tensor)`.

        Integer and bool tensors keep their dtype. Parameters keep their identity, so optimizers go on working.
        """
        return self._apply(converter(device if tensor is None else tensor, dtype, non_blocking, memory_format))

    def to_empty(self, *, device: gradsmith.device | str | None, recurse: bool = True) -> Self:
        """Give every parameter and buffer new memory on a device, with no values in it: the way off `meta`."""
        return self._apply(lambda tensor: gradsmith.empty_like(tensor, device=device), recurse=recurse)

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self._apply(converter("cpu"))

    def cuda(self, device: int | str | gradsmith.device | None = None) -> Self:
        """Move to a GPU."""
        return self._apply(
            converter("cuda" if device is None else f"cuda:{device}" if isinstance(device, int) else device)
        )

    def float(self) -> Self:
        """Convert floating-point tensors to float32."""
        return self._apply(real_converter(gradsmith.float32))

    def double(self) -> Self:
        """Convert floating-point tensors to float64."""
        return self._apply(real_converter(gradsmith.float64))

    def half(self) -> Self:
        """Convert floating-point tensors to float16."""
        return self._apply(real_converter(gradsmith.float16))

    def bfloat16(self) -> Self:
        """Convert floating-point tensors to bfloat16."""
        return self._apply(real_converter(gradsmith.bfloat16))

    def type(self, dst_type: Any) -> Self:
        """Convert every tensor, integer ones too, as `Tensor.type` does."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def share_memory(self) -> Self:
        """Move parameters, their present gradients and buffers to memory that child processes share."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def compile(self, **options: Any) -> None:
        """Compiles this module's calls in place; see `gradsmith.compile`. A copy is not compiled."""
        vars(self)["_call_impl"] = gradsmith.compile(type(self)._call_impl.__get__(self), **options)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        upgrade(self)
        for child in self.children() if recurse else ():
            child._apply(fn)
        for parameter in self._parameters.values():
            if parameter is not None:
                convert_in_place(parameter, fn)
        self._buffers.update({name: fn(buffer) for name, buffer in self._buffers.items() if buffer is not None})
        return self

    # Printing

    def extra_repr(self) -> str:
        """The settings to show between the parentheses when the module is printed."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def _describe_children(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._describe_children()
        if not children and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = _addindent("\n".join([settings, *children] if settings else children), 2)
        return f"{self._get_name()}(\n  {body}\n)"


_C.join_modules(
    Module.__getattr__,
    Module._call_impl,
    tuple(getattr(EVERY_MODULE, f"_{when}_hooks") for when in ("forward", "forward_pre", "backward", "backward_pre")),
)
