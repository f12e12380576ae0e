"""Modules that learn their sizes from their first input."""

from __future__ import annotations

from typing import Any, NoReturn

from gradsmith.nn.parameter import UninitializedParameter, is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin:
    """Runs `initialize_parameters` on the first call's arguments. The module then turns into a `cls_to_become`.

    Loading a state dict gives the parameters their shapes too.
    """

    cls_to_become: type[Any] | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(self._infer_parameters, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize every parameter and buffer that has no shape yet."""
        raise NotImplementedError(f"{type(self).__name__} defines no initialize_parameters method")

    def has_uninitialized_params(self: Any) -> bool:
        return any(map(is_lazy, (self._parameters | self._buffers).values()))

    def _defer_parameters(self: Any, device: Any, dtype: Any, **wanted: bool) -> None:
        for name in filter(wanted.get, wanted):
            setattr(self, name, UninitializedParameter(device=device, dtype=dtype))

    def _materialize(self, **shapes: tuple[int, ...]) -> None:
        for name, shape in shapes.items():
            if is_lazy(tensor := getattr(self, name)):
                tensor.materialize(shape)

    def _lazy_load_hook(self: Any, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, tensor in (self._parameters | self._buffers).items():
            if is_lazy(tensor) and not is_lazy(saved := state_dict.get(prefix + name, tensor)):
                tensor.materialize(saved.shape)

    def _infer_parameters(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> None:
        module.initialize_parameters(*args, **(kwargs or {}))
        if module.has_uninitialized_params():
            raise RuntimeError(f"initialize_parameters left some of {type(module).__name__} without a shape")
        for handle in ("_initialize_hook", "_load_hook"):
            vars(module).pop(handle).remove()
        if module.cls_to_become is not None:
            module.__class__ = module.cls_to_become

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise RuntimeError("a lazy module cannot be replicated; run it once first")
