"""Checks derivatives against finite differences."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gradsmith._tree import as_tuple

from .. import _dtypes, _ops
from .._tensor import Tensor
from ..random import Generator
from ._passes import grad
from .forward_ad import dual_level, make_dual, unpack_dual
from .function import Function
from .grad_mode import enable_grad

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]

# For each output, for each input: a row for each of the output's elements, and a column for each of the input's.
_Jacobians = list[list[Tensor]]


class GradcheckError(RuntimeError):
    """A derivative is wrong."""


def _is_floating(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype.is_floating_point


def _positions(tensor: Tensor) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, tensor.shape))


def _is_complex(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_complex()


class _Problem:
    """A complex input or output is checked as its pairs of real numbers."""

    def __init__(self, func: Callable[..., Any], inputs: Any) -> None:
        self.func, self._are_pairs = func, [_is_complex(x) and x.requires_grad for x in as_tuple(inputs)]
        self.arguments = tuple(
            _ops.view_as_real(x) if is_pairs else x
            for x, is_pairs in zip(as_tuple(inputs), self._are_pairs, strict=True)
        )
        self.places = [i for i, value in enumerate(self.arguments) if isinstance(value, Tensor) and value.requires_grad]
        self.inputs: list[Tensor] = [self.arguments[place] for place in self.places]
        if not self.inputs:
            raise ValueError("gradcheck expects at least one input tensor to require gradient, but none of them does")
        for place, tensor in zip(self.places, self.inputs, strict=True):
            if tensor.dtype is not _dtypes.float64:
                warnings.warn(
                    f"Input #{place} requires gradient and is not double precision, so this check will likely fail.",
                    stacklevel=4,
                )
            if any(size > 1 and stride == 0 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)):
                raise RuntimeError(f"input {place} is expanded, so its elements cannot be changed one at a time")
        self.outputs = self.evaluate(self.arguments)
        # As in PyTorch, an output that does not require grad is taken to be marked so, unless none does.
        self.checked = [i for i, output in enumerate(self.outputs) if _is_floating(output) and output.requires_grad]
        self.checked = self.checked or [i for i, output in enumerate(self.outputs) if _is_floating(output)]

    def evaluate(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        given = [
            _ops.view_as_complex(x) if is_pairs else x for x, is_pairs in zip(arguments, self._are_pairs, strict=True)
        ]
        return tuple(_ops.view_as_real(y) if _is_complex(y) else y for y in as_tuple(self.func(*given)))

    def blank_jacobians(self) -> _Jacobians:
        return [
            [_ops.zeros(self.outputs[i].numel(), x.numel(), dtype=_dtypes.float64) for x in self.inputs]
            for i in self.checked
        ]

    def _values(self) -> list[Tensor]:
        outputs = self.evaluate(self.arguments)
        return [outputs[i].detach().to(_dtypes.float64, copy=True).reshape(-1) for i in self.checked]

    def numerical(self, eps: float) -> _Jacobians:
        """Inputs are changed where they lie, because `func` may reach them other than through its arguments."""
        jacobians = self.blank_jacobians()
        for k, tensor in enumerate(self.inputs):
            data = tensor.data
            for column, position in enumerate(_positions(tensor)):
                original = data[position].item()
                try:
                    data[position] = original + eps
                    above = self._values()
                    data[position] = original - eps
                    below = self._values()
                finally:
                    data[position] = original
                for row, high, low in zip(jacobians, above, below, strict=True):
                    row[k][:, column] = (high - low) / (2 * eps)
        return jacobians

    def backward_mode(self) -> _Jacobians:
        jacobians = self.blank_jacobians()
        for blocks, output in zip(jacobians, (self.outputs[i] for i in self.checked), strict=True):
            for row, position in enumerate(_positions(output) if output.requires_grad else ()):
                seed = output.new_zeros(output.shape)
                seed[position] = 1
                grads = grad(output, self.inputs, seed, retain_graph=True, allow_unused=True)
                for block, gradient in zip(blocks, grads, strict=True):
                    if gradient is not None:
                        block[row] = gradient.reshape(-1)
        return jacobians

    def forward_mode(self) -> _Jacobians:
        jacobians = self.blank_jacobians()
        for k, (place, tensor) in enumerate(zip(self.places, self.inputs, strict=True)):
            for column, position in enumerate(_positions(tensor)):
                direction = tensor.new_zeros(tensor.shape)
                direction[position] = 1
                with dual_level():
                    arguments = list(self.arguments)
                    arguments[place] = make_dual(tensor, direction)
                    outputs = self.evaluate(arguments)
                    tangents = [unpack_dual(outputs[i]).tangent for i in self.checked]
                for blocks, tangent in zip(jacobians, tangents, strict=True):
                    if tangent is not None:
                        blocks[k][:, column] = tangent.detach().reshape(-1)
        return jacobians

    def compare(self, numerical: _Jacobians, analytical: _Jacobians, rtol: float, atol: float, mode: str) -> None:
        for i, expected_blocks, blocks in zip(self.checked, numerical, analytical, strict=True):
            for place, expected, block in zip(self.places, expected_blocks, blocks, strict=True):
                if not _ops.allclose(block, expected, rtol, atol):
                    raise GradcheckError(
                        f"Jacobian {mode}mismatch for output {i} with respect to input {place},\n"
                        f"numerical:{expected.t()}\nanalytical:{block.t()}\n"
                    )

    def check_repeatable(self, first: _Jacobians, tolerance: float) -> None:
        for one, other in zip(itertools.chain(*first), itertools.chain(*self.backward_mode()), strict=True):
            if ((one - other).abs() > tolerance).any():
                raise GradcheckError(
                    "Backward is not reentrant: the same inputs and gradients gave different results, by more than "
                    f"nondet_tol={tolerance}"
                )

    def check_nothing_gives_nothing(self, undefined: bool) -> None:
        outputs = [self.outputs[i] for i in self.checked if self.outputs[i].requires_grad]
        if not outputs:
            return
        seeds = [_ops.zeros_like(output) for output in outputs]
        roots = [_NoGradient.apply(output) for output in outputs] if undefined else outputs
        try:
            grads = grad(roots, self.inputs, seeds, retain_graph=True, allow_unused=True)
        except Exception as error:
            if not undefined:
                raise
            raise GradcheckError("Expected backward function to handle undefined output grads") from error
        if any(gradient is not None and gradient.ne(0).any() for gradient in grads):
            raise GradcheckError("backward not multiplied by grad_output: a gradient of zero gave a nonzero result")


class _NoGradient(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> None:
        return None


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Whether the gradients of `func(*inputs)` match central differences. The inputs should be float64.

    The whole Jacobian is compared, which covers all that `fast_mode` would. The engine itself gives each gradient its
    input's dtype, so `check_grad_dtypes` always holds.
    """
    if check_batched_grad or check_batched_forward_grad or masked:
        raise NotImplementedError("gradcheck has no batched or masked checks, since there is no vmap or sparse tensor")
    if not (check_forward_ad or check_backward_ad):
        raise AssertionError("Expected at least one of check_forward_ad or check_backward_ad to be True")
    try:
        with enable_grad():
            problem = _Problem(func, inputs)
            numerical = problem.numerical(eps)
            if check_backward_ad:
                analytical = problem.backward_mode()
                problem.compare(numerical, analytical, rtol, atol, "")
                problem.check_repeatable(analytical, nondet_tol)
                problem.check_nothing_gives_nothing(undefined=False)
            if check_backward_ad and check_undefined_grad:
                problem.check_nothing_gives_nothing(undefined=True)
            if check_forward_ad:
                problem.compare(numerical, problem.forward_mode(), rtol, atol, "computed with forward mode ")
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def _random_gradient(output: Tensor, generator: Generator, strided: bool) -> Tensor:
    shape = (*output.shape, 2) if strided else output.shape
    values = _ops.empty(shape, dtype=output.dtype).uniform_(-1, 1, generator=generator).to(output.device)
    return (values[..., 0] if strided else values).detach().requires_grad_()


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """`gradcheck` of the gradient of `func`, with respect to both `inputs` and `grad_outputs`."""
    arguments = as_tuple(inputs)
    places = [i for i, value in enumerate(arguments) if isinstance(value, Tensor) and value.requires_grad]

    def differentiable_outputs(values: Sequence[Any]) -> list[Tensor]:
        return [output for output in as_tuple(func(*values)) if isinstance(output, Tensor) and output.requires_grad]

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        given, seeds = values[: len(arguments)], values[len(arguments) :]
        grads = grad(
            differentiable_outputs(given), [given[i] for i in places], seeds, create_graph=True, allow_unused=True
        )
        return tuple(gradient for gradient in grads if gradient is not None)

    if grad_outputs is None:
        generator = Generator()
        with enable_grad():
            outputs = differentiable_outputs(arguments)
        grad_outputs = [_random_gradient(output, generator, gen_non_contig_grad_outputs) for output in outputs]
    return gradcheck(
        gradients,
        (*arguments, *as_tuple(grad_outputs)),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        nondet_tol=nondet_tol,
        check_undefined_grad=check_undefined_grad,
        check_grad_dtypes=check_grad_dtypes,
        check_batched_grad=check_batched_grad,
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        fast_mode=fast_mode,
        masked=masked,
    )
