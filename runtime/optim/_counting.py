"""The loop that the adaptive optimizers share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import gradsmith
from gradsmith._C import cuda_bundle_updates
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import enable_grad
from gradsmith.optim._options import check_implementation_flags
from gradsmith.optim.optimizer import Optimizer

State: TypeAlias = dict[str, Any]


class CountingOptimizer(Optimizer):
    """Keeps, for each parameter, a count of its own steps and some running moments that start at zero."""

    def _moments(self, group: State) -> tuple[str, ...]:
        raise NotImplementedError

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        raise NotImplementedError

    def _initial_state(self, parameter: Tensor, group: State) -> State:
        # The count is on the CPU whatever the parameter's device, because each step reads it.
        step = gradsmith.tensor(0.0, dtype=gradsmith.float32, device="cpu")
        return {"step": step, **{name: gradsmith.zeros_like(parameter) for name in self._moments(group)}}

    def _check_group(self, group: Mapping[str, Any]) -> None:
        check_implementation_flags(group)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        # Old checkpoints count steps in a Python number.
        for key, moments in self.state.items():
            if isinstance(key, Tensor) and "step" in moments and not isinstance(moments["step"], Tensor):
                moments["step"] = gradsmith.tensor(float(moments["step"]), dtype=gradsmith.float32, device="cpu")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        update, states = self._update, self.state
        cuda_bundle_updates(True)
        try:
            for group in self.param_groups:
                for parameter in group["params"]:
                    gradient = parameter.grad
                    if gradient is None:
                        continue
                    state = states[parameter]
                    if not state:
                        state.update(self._initial_state(parameter, group))
                    # A subclass that shares its state between processes may have set the count up as a plain number.
                    state["step"] += 1
                    update(parameter, gradient, state, group, float(state["step"]))
        finally:
            cuda_bundle_updates(False)
        return loss
