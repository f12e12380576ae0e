"""What all optimizers share: parameter groups, per-parameter state, and saving both."""

from __future__ import annotations

import copy
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, TypeAlias

from gradsmith._compat.absences import mark_absences
from gradsmith._deferral.witness import stays_python
from gradsmith._hooks import RemovableHandle, add_hook
from gradsmith._tensor import Tensor
from gradsmith.optim._foreach import _default_to_fused_or_foreach as _default_to_fused_or_foreach
from gradsmith.optim._foreach import _get_capturable_supported_devices as _get_capturable_supported_devices
from gradsmith.optim._foreach import _group_tensors_by_device_and_dtype
from gradsmith.optim._foreach import _use_grad_for_differentiable as _use_grad_for_differentiable
from gradsmith.optim._step_hooks import (
    AFTER_EVERY_STEP,
    BEFORE_EVERY_STEP,
    Hooks,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
    with_hooks,
)

__all__ = ["Optimizer", "ParamsT", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

ParamsT: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]

# A hand-written optimizer's default for an option that every group must set.
required: Any = object()

# Programs import these by PyTorch's names.
StateDict: TypeAlias = dict[str, Any]
_global_optimizer_pre_hooks, _global_optimizer_post_hooks = BEFORE_EVERY_STEP, AFTER_EVERY_STEP
_HOOK_TABLES = [
    f"_optimizer_{event}_{when}_hooks"
    for event in ("step", "state_dict", "load_state_dict")
    for when in ("pre", "post")
]


class Optimizer:
    """The base class. A subclass passes its options as `defaults` and defines `step`.

    Args:
        params: Tensors, (name, tensor) pairs, or groups: dicts with "params" and any options that differ for them.
        defaults: The options of every group that does not set its own.
    """

    OptimizerPreHook: TypeAlias = Callable[..., tuple[tuple[Any, ...], dict[str, Any]] | None]
    OptimizerPostHook: TypeAlias = Callable[..., None]

    _optimizer_step_pre_hooks: Hooks
    _optimizer_step_post_hooks: Hooks
    _optimizer_state_dict_pre_hooks: Hooks
    _optimizer_state_dict_post_hooks: Hooks
    _optimizer_load_state_dict_pre_hooks: Hooks
    _optimizer_load_state_dict_post_hooks: Hooks

    profile_hook_step = staticmethod(with_hooks)
    _group_tensors_by_device_and_dtype = staticmethod(_group_tensors_by_device_and_dtype)

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or of groups; put a single tensor in a list")
        self.defaults = defaults
        self._patch_step_function()
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        entries: list[Any] = list(params)
        if not entries:
            raise ValueError("the optimizer got an empty parameter list")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(step := vars(cls).get("step"), FunctionType):
            cls.step = stays_python(with_hooks(step))  # type: ignore[method-assign]

    def _patch_step_function(self) -> None:
        """Readies the hooks, also for a `step` that comes from a mixin or was assigned to the class."""
        for table in _HOOK_TABLES:
            vars(self).setdefault(table, OrderedDict())
        if not getattr(step := type(self).step, "hooked", False):
            type(self).step = stays_python(with_hooks(step))  # type: ignore[method-assign]

    def register_step_pre_hook(self, hook: OptimizerPreHook) -> RemovableHandle:
        """Run `hook(optimizer, args, kwargs)` before each step. A result is a new pair `(args, kwargs)`."""
        return add_hook(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: OptimizerPostHook) -> RemovableHandle:
        """Run `hook(optimizer, args, kwargs)` after each step."""
        return add_hook(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Run `hook(optimizer)` at the start of `state_dict`."""
        return add_hook(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Run `hook(optimizer, state_dict)` at its end. A result other than None replaces the dict."""
        return add_hook(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Run `hook(optimizer, state_dict)` before loading. A result other than None is loaded instead."""
        return add_hook(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Run `hook(optimizer)` after loading."""
        return add_hook(self._optimizer_load_state_dict_post_hooks, hook, prepend)

    def _hooks_at(self, event: str) -> list[Callable[..., Any]]:
        return list(getattr(self, f"_optimizer_{event}_hooks", {}).values())

    def _edited_at(self, event: str, state_dict: StateDict) -> StateDict:
        for hook in self._hooks_at(event):
            if (replacement := hook(self, state_dict)) is not None:
                state_dict = replacement
        return state_dict

    def _optimizer_step_code(self) -> None:
        """Marks the end of a step for PyTorch's profiler. A `step` that is modelled on PyTorch's calls it."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. A `closure` recomputes the loss first, and it is returned."""
        raise NotImplementedError(f"{type(self).__name__} defines no step method")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter.grad = None
                elif (gradient := parameter.grad) is not None:
                    parameter.grad = (gradient.detach() if gradient.requires_grad else gradient).zero_()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Start optimizing more parameters. The dict is kept, with the options that it lacks filled in."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group is a dict, not {type(param_group).__name__}")
        parameters, names = _read_parameters(param_group["params"])
        if names:
            param_group["param_names"] = names
        if self.param_groups and ("param_names" in param_group) != ("param_names" in self.param_groups[0]):
            raise ValueError("either every group has named parameters, or none has")
        identities = set(map(id, parameters))
        if any(id(parameter) in identities for group in self.param_groups for parameter in group["params"]):
            raise ValueError("a parameter cannot be in more than one parameter group")
        if len(identities) < len(parameters):
            warnings.warn("a group holds a duplicate parameter, which each step will update twice", stacklevel=3)
        param_group["params"] = parameters
        for option, default in self.defaults.items():
            if param_group.setdefault(option, default) is required:
                raise ValueError(f"a parameter group does not set the required option {option!r}")
        self._check_group(param_group)
        self.param_groups.append(param_group)

    def _check_group(self, group: Mapping[str, Any]) -> None:
        """Raise if the subclass cannot honour this group's options."""

    def _accelerator_graph_capture_health_check(self) -> None:
        """A `step` that is modelled on PyTorch's begins with this. No CUDA graph is ever being captured here."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with each parameter replaced by its position. State tensors are not copied."""
        for hook in self._hooks_at("state_dict_pre"):
            hook(self)
        positions: dict[int, int] = {}
        for position, parameter in enumerate(_all_parameters(self.param_groups)):
            positions.setdefault(id(parameter), position)
        state = {positions[id(key)] if isinstance(key, Tensor) else key: value for key, value in self.state.items()}
        groups = [
            {
                **{option: value for option, value in group.items() if option != "params"},
                "params": [positions[id(parameter)] for parameter in group["params"]],
            }
            for group in self.param_groups
        ]
        return self._edited_at("state_dict_post", {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over the state and options of a `state_dict`. Parameters are matched by position."""
        state_dict = self._edited_at("load_state_dict_pre", dict(state_dict))
        groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes, sizes = ([len(group["params"]) for group in side] for side in (groups, self.param_groups))
        if saved_sizes != sizes:
            raise ValueError(f"the state dict has groups of {saved_sizes} parameters, but the optimizer has {sizes}")
        parameters = dict(zip(_all_parameters(groups), _all_parameters(self.param_groups), strict=True))

        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            if key in parameters:
                state[parameters[key]] = _convert_state(value, parameters[key])
            else:
                state[key] = value
        for group, current in zip(groups, self.param_groups, strict=True):
            group["params"] = current["params"]
            if "param_names" in current:
                group.setdefault("param_names", current["param_names"])
            self._check_group(self.defaults | group)
        self.__setstate__({"state": state, "param_groups": groups})
        # A checkpoint may be older than some of the options. A subclass has had its say about those.
        for group in self.param_groups:
            group.update(self.defaults | group)
        for hook in self._hooks_at("load_state_dict_post"):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        """Hooks are the program's code, and are not copied."""
        return {name: value for name, value in vars(self).items() if name not in _HOOK_TABLES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Runs on unpickling and on `load_state_dict`, so a subclass can bring old state up to date here."""
        vars(self).update(state)
        self._patch_step_function()

    def __repr__(self) -> str:
        blocks = [
            f"\nParameter Group {position}\n"
            + "".join(f"    {option}: {group[option]}\n" for option in sorted(group) if option != "params")
            for position, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(blocks)})"


def _all_parameters(groups: list[dict[str, Any]]) -> list[Any]:
    return [parameter for group in groups for parameter in group["params"]]


def _read_parameters(params: Any) -> tuple[list[Tensor], list[str]]:
    """A group's tensors, and their names if it has any."""
    if isinstance(params, set | frozenset):
        raise TypeError("parameters must come in a fixed order, because saved state is matched by position; use a list")
    entries = [params] if isinstance(params, Tensor) else list(params)
    names = [entry[0] for entry in entries if isinstance(entry, tuple)]
    if names and len(names) != len(entries):
        raise ValueError("either every parameter in a group has a name, or none has")
    parameters = [entry[1] for entry in entries] if names else entries
    for parameter in parameters:
        if not isinstance(parameter, Tensor):
            raise TypeError(f"an optimizer updates tensors, not {type(parameter).__name__}")
        if not parameter.is_leaf and not parameter.retains_grad:
            raise ValueError("cannot optimize a non-leaf tensor; use tensor.detach().requires_grad_()")
    return parameters, names


def _convert_state(value: Any, parameter: Tensor) -> Any:
    """Saved state, on the device and in the dtype of its parameter. Step counts stay as they are."""
    if isinstance(value, Tensor):
        return value.to(device=parameter.device, dtype=parameter.dtype if parameter.dtype.is_floating_point else None)
    if isinstance(value, dict):
        return {key: entry if key == "step" else _convert_state(entry, parameter) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_convert_state(entry, parameter) for entry in value)
    return value


mark_absences(Optimizer, "torch.optim.Optimizer")
