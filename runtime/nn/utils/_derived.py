"""Weights that a hook computes from other parameters before each forward."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.nn.parameter import Parameter

if TYPE_CHECKING:
    from gradsmith.nn.modules.module import Module


class DerivedWeight:
    name: str

    def compute_weight(self, module: Module, advance: bool = False) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))

    @classmethod
    def _find(cls, module: Module, name: str) -> tuple[int, Self] | None:
        hooks = module._forward_pre_hooks.items()
        return next(((key, hook) for key, hook in hooks if isinstance(hook, cls) and hook.name == name), None)

    def _original(self, module: Module) -> Parameter:
        if self._find(module, self.name) is not None:
            raise RuntimeError(f"{type(self).__name__} has already been applied to {self.name!r}")
        if not isinstance(weight := getattr(module, self.name), Parameter):
            raise ValueError(f"{self.name!r} is not a parameter of this {type(module).__name__}")
        return weight

    @classmethod
    def _remove(cls, module: Module, name: str, *suffixes: str) -> None:
        if (found := cls._find(module, name)) is None:
            raise ValueError(f"{cls.__name__} has not been applied to {name!r} of this {type(module).__name__}")
        with no_grad():
            weight = found[1].compute_weight(module)
        for suffix in ("", *suffixes):
            delattr(module, name + suffix)
        del module._forward_pre_hooks[found[0]]
        module.register_parameter(name, Parameter(weight))
