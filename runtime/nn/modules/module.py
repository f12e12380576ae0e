"""The base class of layers and models."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import gradsmith
from gradsmith._absences import mark_absences
from gradsmith._hooks import RemovableHandle
from gradsmith._tensor import Tensor
from gradsmith.nn.modules._assignment import TABLES, assign_member, check_member, table_of
from gradsmith.nn.modules._conversion import convert_in_place, converter
from gradsmith.nn.modules._forward_hooks import Hook, add_hook, call_with_hooks
from gradsmith.nn.modules._members import Members, distinct, join_path
from gradsmith.nn.modules._state_dict import IncompatibleKeys, load_own_state, load_state, own_state
from gradsmith.nn.parameter import Parameter

__all__ = ["Module"]


class Module:
    """A layer or a model. Subclass it, assign parameters and other modules to attributes, and define `forward`.

    A subclass with state other than tensors may define `get_extra_state()` and `set_extra_state(state)`, and
    `state_dict` will carry it.
    """

    training: bool
    _parameters: Members[Parameter | None]
    _buffers: Members[Tensor | None]
    _modules: Members[Module | None]
    _non_persistent_buffers_set: set[str]
    _forward_hooks: OrderedDict[int, Hook]
    _forward_pre_hooks: OrderedDict[int, Hook]
    _backward_hooks: OrderedDict[int, Hook]
    _backward_pre_hooks: OrderedDict[int, Hook]

    # True while calling the module is the same as calling its `forward`: it has never had a hook, and its class has no
    # `__call__` of its own. One flag is cheaper to test than each of those.
    _calls_forward_only = True

    def __init__(self) -> None:
        vars(self).update(
            {table: Members(self) for table in TABLES},
            training=True,
            _non_persistent_buffers_set=set(),
            _forward_hooks=OrderedDict(),
            _forward_pre_hooks=OrderedDict(),
            _backward_hooks=OrderedDict(),
            _backward_pre_hooks=OrderedDict(),
        )

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._calls_forward_only = cls.__call__ is Module.__call__

    # Calling

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._calls_forward_only:
            return self.forward(*args, **kwargs) if kwargs else self.forward(*args)
        return call_with_hooks(self, args, kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module rather than this method, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} cannot be called, because it defines no forward method")

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Run `hook(module, args)` before each `forward`. A result other than None replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and a result is a pair `(args, kwargs)`.
        """
        self._calls_forward_only = False
        return add_hook(self._forward_pre_hooks, Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Run `hook(module, args, output)` after each `forward`. A result other than None replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs after an error too.
        """
        self._calls_forward_only = False
        return add_hook(self._forward_hooks, Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Run `hook(module, grad_output)` when backward reaches the outputs. A result replaces that tuple."""
        self._calls_forward_only = False
        return add_hook(self._backward_pre_hooks, Hook(hook, False), prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Run `hook(module, grad_input, grad_output)` once the positional inputs' gradients are known.

        A result replaces `grad_input`. The module's inputs and outputs can then no longer be changed in place.
        """
        self._calls_forward_only = False
        return add_hook(self._backward_hooks, Hook(hook, False), prepend)

    # Members

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, as for a bias that is switched off."""
        check_member(self, "_parameters", name, param, Parameter)
        if param is not None and param.grad_fn is not None:
            raise ValueError(f"parameter {name!r} must be a leaf, but it was computed by {param.grad_fn.name()}")
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that follows `to` but is not learned. Only a `persistent` one is in `state_dict`."""
        check_member(self, "_buffers", name, tensor, Tensor)
        self._buffers[name] = tensor
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        check_member(self, "_modules", name, module, Module)
        self._modules[name] = module

    register_module = add_module

    def __setattr__(self, name: str, value: Any) -> None:
        if not assign_member(self, name, value, isinstance(value, Module)):
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        table = table_of(self, name)
        if table is None:
            super().__delattr__(name)
        else:
            del vars(self)[table][name]
            self._non_persistent_buffers_set.discard(name)

    if TYPE_CHECKING:
        # Members are named at run time. See `Members` for why this method does not really exist.
        def __getattr__(self, name: str) -> Any: ...

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name[0].isdigit()]

    def __getstate__(self) -> dict[str, Any]:
        """Members are stored in plain tables only, as PyTorch expects of a module that it opens."""
        attributes = ((name, value) for name, value in vars(self).items() if table_of(self, name) is None)
        return {name: dict(value) if name in TABLES else value for name, value in attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for table in TABLES:
            if table in state:
                vars(self)[table] = Members(self, state[table])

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

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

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
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The tensors to learn, each once: what an optimizer takes."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Buffers with their dotted paths."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _named_tensors(
        self, table: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        named = (
            (join_path(path, name), tensor)
            for path, owner in owners
            for name, tensor in getattr(owner, table).items()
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
        parameter = self.get_submodule(path)._parameters.get(name)
        if parameter is None:
            raise AttributeError(f"{type(self).__name__} has no parameter {target!r}")
        return parameter

    def get_buffer(self, target: str) -> Tensor | None:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        buffers = self.get_submodule(path)._buffers
        if name not in buffers:
            raise AttributeError(f"{type(self).__name__} has no buffer {target!r}")
        return buffers[name]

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
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        # A plain walk: building the paths, as `parameters` does, would cost more than a small model's whole step.
        pending, seen = [self], {id(self)}
        for module in pending:
            for parameter in module._parameters.values():
                if parameter is None:
                    continue
                if set_to_none:
                    parameter.grad = None
                elif (gradient := parameter.grad) is not None:
                    parameter.grad = (gradient.detach() if gradient.requires_grad else gradient).zero_()
            for child in module._modules.values():
                if child is not None and id(child) not in seen:
                    seen.add(id(child))
                    pending.append(child)

    # Devices and dtypes

    def to(
        self, device: Any = None, dtype: Any = None, non_blocking: bool = False, *, memory_format: Any = None
    ) -> Self:
        """Convert parameters, gradients and buffers in place: `to(device, dtype)`, `to(dtype)` or `to(tensor)`.

        Only floating-point tensors change dtype. Parameters keep their identity, so optimizers go on working.
        """
        return self._apply(converter(device, dtype, non_blocking, memory_format))

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    def cuda(self, device: int | str | gradsmith.device | None = None) -> Self:
        """Move to a GPU."""
        return self.to("cuda" if device is None else f"cuda:{device}" if isinstance(device, int) else device)

    def float(self) -> Self:
        """Convert floating-point tensors to float32."""
        return self.to(gradsmith.float32)

    def double(self) -> Self:
        """Convert floating-point tensors to float64."""
        return self.to(gradsmith.float64)

    def half(self) -> Self:
        """Convert floating-point tensors to float16, which raises until there are such tensors."""
        return self.to(gradsmith.float16)

    def bfloat16(self) -> Self:
        """Convert floating-point tensors to bfloat16, which raises until there are such tensors."""
        return self.to(gradsmith.bfloat16)

    def type(self, dst_type: Any) -> Self:
        """Convert every tensor, integer ones too, as `Tensor.type` does."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def share_memory(self) -> Self:
        """Move parameters, their present gradients and buffers to memory that child processes share."""
        gradients = (parameter.grad for parameter in self.parameters() if parameter.grad is not None)
        for tensor in (*self.parameters(), *gradients, *self.buffers()):
            tensor.share_memory_()
        return self

    def compile(self, **options: Any) -> None:
        """See `gradsmith.compile`: the module goes on running eagerly."""
        gradsmith.compile(self, **options)

    def _apply(self, convert: Callable[[Tensor], Tensor]) -> Self:
        for child in self.children():
            child._apply(convert)
        for parameter in self.parameters(recurse=False):
            convert_in_place(parameter, convert)
        self._buffers.update({name: convert(buffer) for name, buffer in self._buffers.items() if buffer is not None})
        return self

    # Saving and loading

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted path. The values are detached, but share the module's storage."""
        state: dict[str, Any] = OrderedDict() if destination is None else destination
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy a `state_dict` into this module's tensors or, with `assign`, adopt its tensors.

        Every key is checked first: one RuntimeError lists all that do not fit, and the module is left as it was.
        Without `strict`, missing and unexpected keys are returned instead, but a wrong shape is still an error.
        """
        return load_state(self, state_dict, strict, assign)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, value in own_state(self, keep_vars):
            destination[prefix + name] = value

    _load_from_state_dict: Callable[..., None] = load_own_state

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
        body = "\n".join([settings, *children] if settings else children).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"


mark_absences(Module, "torch.nn.Module")
