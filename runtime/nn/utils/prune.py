"""Pruning. A pruned tensor NAME is the parameter NAME_orig times the buffer NAME_mask, renewed before each forward."""

from __future__ import annotations

import abc
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.nn.modules.module import Module

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]

_Layer = TypeVar("_Layer", bound=Module)


def _method_on(module: Module, name: str) -> tuple[int, BasePruningMethod] | tuple[None, None]:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key, hook
    return None, None


def _scores_for(tensor: Tensor, importance_scores: Tensor | None) -> Tensor:
    if importance_scores is not None and importance_scores.shape != tensor.shape:
        raise AssertionError(f"scores of shape {list(importance_scores.shape)} do not fit {list(tensor.shape)}")
    return tensor if importance_scores is None else importance_scores


class BasePruningMethod(abc.ABC):
    """A subclass defines `compute_mask`, and a `PRUNING_TYPE` of "unstructured", "structured" or "global"."""

    PRUNING_TYPE: str
    _tensor_name: str

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The mask for the scores `t`. What `default_mask` has pruned stays pruned."""

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def apply_mask(self, module: Module) -> Tensor:
        original: Tensor = getattr(module, f"{self._tensor_name}_orig")
        mask: Tensor = getattr(module, f"{self._tensor_name}_mask")
        return mask.to(original.dtype) * original

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prunes a tensor, further if it is pruned already. The module is changed only once the mask is known."""
        method, tensor, (key, earlier) = cls(*args, **kwargs), getattr(module, name), _method_on(module, name)
        method._tensor_name = name
        if earlier is not None:
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
        default = gradsmith.ones_like(tensor) if earlier is None else getattr(module, f"{name}_mask").detach().clone()
        mask = method.compute_mask(_scores_for(tensor, importance_scores), default)
        if key is None:
            module.register_parameter(f"{name}_orig", tensor)
            del module._parameters[name]
        else:
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        module.register_forward_pre_hook(method)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of a tensor."""
        default = gradsmith.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores_for(t, importance_scores), default)

    def remove(self, module: Module) -> None:
        """Makes the pruned values those of an ordinary parameter."""
        name = self._tensor_name
        original = getattr(module, f"{name}_orig")
        original.data = self.apply_mask(module).detach()
        for suffix in ("_orig", "_mask"):
            delattr(module, name + suffix)
        setattr(module, name, original)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order. The last chooses among what the others have left."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        if args and hasattr(args[0], "_tensor_name"):
            self._tensor_name = args[0]._tensor_name
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"{type(method).__name__} is not a BasePruningMethod")
        if method._tensor_name != self._tensor_name:
            raise ValueError(f"a method for {method._tensor_name!r} cannot join those for {self._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * range(t.ndim)[method.dim], _slices(mask, method.dim).any(1))
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"unknown PRUNING_TYPE {method.PRUNING_TYPE!r}")
        mask[left] = method.compute_mask(t[left], mask[left]).to(mask.dtype)
        return mask


def _slices(tensor: Tensor, dim: int) -> Tensor:
    if tensor.ndim < 2:
        raise ValueError(f"structured pruning needs at least 2 dimensions, but the shape is {list(tensor.shape)}")
    return tensor.movedim(dim, 0).flatten(1)


class _ByAmount(BasePruningMethod):
    """`amount` is a count if it is an int, and a share if it is a float."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"amount is an int or a float, not {type(amount).__name__}")
        if amount < 0 or (amount > 1 and not isinstance(amount, numbers.Integral)):
            raise ValueError(f"amount is a count of 0 or more, or a share from 0 to 1, not {amount}")
        self.amount: Any = amount

    def _count(self, size: int) -> int:
        count = int(self.amount if isinstance(self.amount, numbers.Integral) else round(self.amount * size))
        if count > size:
            raise ValueError(f"cannot prune {count} of {size}")
        return count


def _without(mask: Tensor, dim: int | None, chosen: Tensor) -> Tensor:
    return mask.flatten().index_fill(0, chosen, 0).view(mask.shape) if dim is None else mask.index_fill(dim, chosen, 0)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(_ByAmount):
    """Prunes elements at random."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        count = self._count(t.numel())
        return _without(default_mask, None, gradsmith.rand_like(t).flatten().topk(count)[1]) if count else default_mask


class L1Unstructured(_ByAmount):
    """Prunes the smallest elements."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without(default_mask, None, t.abs().flatten().topk(self._count(t.numel()), largest=False)[1])


class RandomStructured(_ByAmount):
    """Prunes slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if not (count := self._count(size := len(_slices(t, self.dim)))):
            return default_mask
        return _without(default_mask, self.dim, gradsmith.rand(size).topk(count, largest=False)[1].to(t.device))


class LnStructured(_ByAmount):
    """Prunes the slices along `dim` that have the smallest `n`-norms."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        count = self._count(len(_slices(t, self.dim)))
        norms = gradsmith.norm(t.movedim(self.dim, 0), self.n, list(range(1, t.ndim)))
        return _without(default_mask, self.dim, norms.topk(count, largest=False)[1])


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * _scores_for(default_mask, self.mask).to(default_mask.dtype)


def identity(module: _Layer, name: str) -> _Layer:
    """Gives the tensor a mask of ones."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: _Layer, name: str, amount: float) -> _Layer:
    """Applies `RandomUnstructured`."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: _Layer, name: str, amount: float, importance_scores: Tensor | None = None) -> _Layer:
    """Applies `L1Unstructured`."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: _Layer, name: str, amount: float, dim: int) -> _Layer:
    """Applies `RandomStructured`."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _Layer, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> _Layer:
    """Applies `LnStructured`."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: _Layer, name: str, mask: Tensor) -> _Layer:
    """Applies `CustomFromMask`."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes several tensors, each named by its module and its name, as if they were one vector."""
    method = pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global pruning takes an unstructured method, not {pruning_method.__name__}")
    method._tensor_name = "all"
    tensors = {(module, name): getattr(module, name) for module, name in parameters}
    scores = [(importance_scores or {}).get(key, tensor).flatten() for key, tensor in tensors.items()]
    masks = [getattr(owner, f"{name}_mask", gradsmith.ones_like(t)).flatten() for (owner, name), t in tensors.items()]
    whole = PruningContainer(method).compute_mask(gradsmith.cat(scores), gradsmith.cat(masks))
    for ((module, name), tensor), mask in zip(tensors.items(), whole.split(list(map(len, masks))), strict=True):
        custom_from_mask(module, name, mask.view(tensor.shape))


def remove(module: _Layer, name: str) -> _Layer:
    """Makes the pruning permanent: the tensor is an ordinary parameter again, with zeros in it."""
    key, method = _method_on(module, name)
    if key is None or method is None:
        raise ValueError(f"{name!r} of this {type(module).__name__} has not been pruned")
    method.remove(module)
    del module._forward_pre_hooks[key]
    return module


def is_pruned(module: Module) -> bool:
    """Whether any tensor in the module, or below it, is pruned."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
