"""Guarantees of the core that no op's values or gradients would show."""

import numpy as np
import pytest
from op_table import OPS, arguments_for, samples
from variations import in_dtype

import gradsmith
from gradsmith import _ops
from gradsmith.autograd import forward_ad


def test_a_gradient_is_added_to_a_grad_whose_elements_share_memory():
    x = gradsmith.zeros(3, requires_grad=True)
    x.grad = gradsmith.ones(1).expand(3)
    x.backward(gradsmith.tensor([1.0, 2.0, 3.0]))
    assert x.grad.tolist() == [2, 3, 4]


@pytest.mark.parametrize("changed", [0, 1, 2])
def test_a_change_to_any_tensor_of_a_saved_list_is_noticed(changed):
    x, indices = gradsmith.ones(2, 2, 2, requires_grad=True), [gradsmith.tensor([0]) for _ in range(3)]
    picked = x[tuple(indices)]
    indices[changed] += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        picked.backward()


def test_an_in_place_op_may_save_another_part_of_its_own_memory():
    x = gradsmith.tensor([2.0, 3.0, 5.0, 7.0], requires_grad=True)
    y = x.clone()
    y[:2].mul_(y[2:]).sum().backward()
    assert x.grad.tolist() == [5, 7, 2, 3]


@pytest.mark.parametrize("optimizer", [gradsmith.optim.SGD, gradsmith.optim.Adam])
def test_a_step_between_forward_and_backward_is_noticed(optimizer):
    weight = gradsmith.nn.Parameter(gradsmith.ones(2))
    loss, weight.grad = (weight * weight).sum(), gradsmith.ones(2)
    optimizer([weight]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_in_place_op_that_fails_on_a_late_element_changes_none():
    x, divisor = gradsmith.full((100_000,), 6), gradsmith.full((100_000,), 2)
    divisor[-1] = 0
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        x.floor_divide_(divisor)
    assert x.eq(6).all()


def test_a_custom_backward_may_write_to_the_gradient_of_a_sum():
    class Ramp(gradsmith.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: grad.mul_(gradsmith.arange(3)))

    x = gradsmith.zeros(3, requires_grad=True)
    Ramp.apply(x).sum().backward()
    assert x.grad.tolist() == [0, 1, 2]


def test_a_composite_with_a_node_saves_only_what_its_gradient_reads():
    x, saved = gradsmith.ones(2, 3, requires_grad=True), []
    with gradsmith.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.shape), lambda _: None):
        x.logsumexp(1)
    assert sorted(saved) == [(2,), (2, 3)]


def test_a_composite_that_returns_an_argument_does_not_give_it_a_history():
    x, value = gradsmith.ones(3, requires_grad=True), gradsmith.tensor(1.0)
    result = _ops._shared_among_equals(x, value)
    assert result.requires_grad
    assert not value.requires_grad
    assert result.data_ptr() != value.data_ptr()


def test_a_call_passes_from_a_threads_transforms_to_the_shared_ones():
    with forward_ad.dual_level():
        x = forward_ad.make_dual(gradsmith.ones(2, device="meta"), gradsmith.ones(2, device="meta"))
        assert all(each.is_meta for each in forward_ad.unpack_dual(x.sin()))
        with pytest.raises(RuntimeError, match="device"):
            x + gradsmith.ones(2)


def test_taking_a_transform_off_the_stack_leaves_those_below_it():
    with gradsmith.autograd.set_detect_anomaly(True):
        gradsmith.ones(2).sin()
    assert gradsmith.ones(2, device="meta").sin().is_meta


def test_out_does_not_write_to_memory_that_is_read_only():
    array = np.zeros(3, "float32")
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        gradsmith.neg(gradsmith.ones(3), out=gradsmith.from_numpy(array))
    assert not array.any()


@pytest.mark.parametrize("name", ["_solve", "_solve_triangular", "_cholesky", "_qr", "_eigh", "_svd", "_lu", "_mix"])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64"])
def test_a_kernel_for_floats_refuses_every_other_dtype(name, dtype):
    (op,) = (each for each in OPS if each.name == name)
    arguments = arguments_for(gradsmith, op, in_dtype(samples(op)[0], dtype))
    with pytest.raises(RuntimeError, match=f"{dtype}|floating point"):
        getattr(_ops, name)(*arguments.values())


def test_a_kernel_for_numbers_refuses_bools():
    with pytest.raises(NotImplementedError, match="bool"):
        _ops._cumsum(gradsmith.ones(3, dtype=gradsmith.bool), 0, False)
