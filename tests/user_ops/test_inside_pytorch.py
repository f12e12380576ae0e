"""The example ops as PyTorch operators."""

import inspect
import os
import pickle
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

import gradsmith

pytestmark = pytest.mark.xdist_group("example ops")

OP_FILE = Path(__file__).parents[2] / "examples" / "ops.yaml"
NAMES = [line.split()[2].partition("(")[0] for line in OP_FILE.read_text().splitlines() if line.startswith("- name")]


@pytest.fixture(scope="module")
def ops():
    return gradsmith.load_torch_ops(OP_FILE)


def inputs_for(op, dtype=torch.float64):
    torch.manual_seed(0)
    count = sum(parameter.default is parameter.empty for parameter in inspect.signature(op).parameters.values())
    return [(torch.rand(shape, dtype=dtype) * 0.8 + 0.1).requires_grad_() for shape in [(3, 4), (4,), (3, 4)][:count]]


def total(op):
    def loss(*inputs):
        results = op(*inputs)
        return sum(result.sin().sum() for result in (results if isinstance(results, tuple) else (results,)))

    return loss


@pytest.mark.parametrize("name", ["snake", "rotary", "add_rms_norm", "kl_rows", "round_through"])
def test_opcheck_passes_on_the_op_and_on_its_kernel(ops, name):
    op = getattr(ops, name)
    inputs = inputs_for(op, torch.float32)
    assert set(torch.library.opcheck(op, tuple(inputs)).values()) == {"SUCCESS"}
    defaults = [parameter.default for parameter in inspect.signature(op).parameters.values()][len(inputs) :]
    kernel = getattr(getattr(torch.ops, op._opoverload.namespace), f"fused_{name}")
    assert set(torch.library.opcheck(kernel, (*inputs, *defaults)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", NAMES)
def test_transforms_and_forward_mode_agree_with_the_kernels(ops, name):
    loss, (x, *rest) = total(getattr(ops, name)), inputs_for(getattr(ops, name))
    gradients = torch.autograd.grad(loss(x, *rest), (x, *rest))
    assert_close(torch.func.grad(loss, tuple(range(len(gradients))))(x, *rest), gradients)
    assert_close(torch.func.jacfwd(loss)(x, *rest), gradients[0])
    assert_close(torch.func.vmap(lambda x: loss(x, *rest))(torch.stack([x, x / 2]))[1], loss(x / 2, *rest))
    hessian = torch.autograd.functional.hessian(lambda x: loss(x, *rest), x, vectorize=True)
    assert_close(torch.func.jacfwd(torch.func.jacfwd(loss))(x, *rest), hessian)
    assert_close(torch.func.hessian(loss)(x, *rest), hessian)
    with forward_ad.dual_level():
        dual = loss(forward_ad.make_dual(x, torch.ones_like(x)), *rest)
        assert_close(forward_ad.unpack_dual(dual).tangent, gradients[0].sum())


@pytest.mark.parametrize("name", NAMES)
def test_other_dtypes_and_devices_run_op_by_op(ops, name):
    op = getattr(ops, name)
    halves = [x.detach().bfloat16().requires_grad_() for x in inputs_for(op)]
    found = total(op)(*halves)
    found.backward()
    assert found.dtype == halves[0].grad.dtype == torch.bfloat16
    assert_close(found.double(), total(op)(*(x.double() for x in halves)), rtol=0.05, atol=0.1)
    assert total(op)(*(x.to("meta") for x in halves)).device.type == "meta"


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_torch_compile_takes_them_whole(ops, backend, dynamic):
    def loss(x, weight):
        even, odd = ops.rotary(ops.snake(x.t(), 1.5, eps=0.1), ops.round_through(x.t()), weight)
        return ops.kl_rows(ops.add_rms_norm(even, odd, weight=weight), odd).sum()

    inputs = torch.randn(5, 3, requires_grad=True), torch.randn(5, requires_grad=True)
    compiled = torch.compile(loss, fullgraph=True, backend=backend, dynamic=dynamic)(*inputs)
    assert_close(compiled, loss(*inputs))
    assert_close(torch.autograd.grad(compiled, inputs), torch.autograd.grad(loss(*inputs), inputs))


def test_the_fused_form_is_one_node_that_saves_only_inputs_and_sees_changes_to_them(ops):
    gate, up = (torch.randn(4, requires_grad=True) * 1 for _ in range(2))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.data_ptr()) or x, lambda x: x):
        result = ops.swiglu(gate, up)  # in PyTorch 2.11, its node lives only as long as it does
    assert [node for node, _ in result.grad_fn.next_functions] == [gate.grad_fn, up.grad_fn]
    assert saved == [gate.data_ptr(), up.data_ptr()]
    result = ops.swiglu(gate, up)
    gate.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        result.sum().backward()


def test_large_ops_run_on_pytorchs_threads(ops):
    x = torch.randn(1 << 20, requires_grad=True)
    (x * 2).sum()
    threads = set(os.listdir("/proc/self/task"))
    gradsmith.set_num_threads(gradsmith.get_num_threads() + 3)
    try:
        ops.mish(x).sum().backward()
    finally:
        gradsmith.set_num_threads(gradsmith.get_num_threads() - 3)
    assert set(os.listdir("/proc/self/task")) <= threads


def test_a_file_can_be_loaded_twice_and_after_an_edit(op_file):
    path = op_file("- name: f(Tensor x) -> Tensor\n  forward: 3 * x\n")
    first, again = gradsmith.load_torch_ops(path), gradsmith.load_torch_ops(path)
    path.write_text(path.read_text().replace("3", "4"))
    assert [ops.f(torch.ones(1)).item() for ops in (first, again, gradsmith.load_torch_ops(path))] == [3, 3, 4]


def test_half_precision_is_computed_in_float32_and_rounded_once(ops):
    x = torch.tensor([300.0, 400.0], dtype=torch.float16, requires_grad=True)
    exact = x.detach().float().requires_grad_()
    found, expected = (ops.add_rms_norm(each, 0)[0] for each in (x, exact))
    assert_close(found, expected.half())
    assert_close(torch.autograd.grad(found, x)[0], torch.autograd.grad(expected, exact)[0].half())


def test_tensors_that_an_op_cannot_take_are_refused(ops):
    with pytest.raises(NotImplementedError, match="complex"):
        ops.mish(torch.ones(2, dtype=torch.complex64))
    with pytest.raises(TypeError, match="load_ops"):
        ops.mish(gradsmith.ones(2))


def test_an_op_can_be_pickled(ops):
    assert_close(pickle.loads(pickle.dumps(ops.mish))(torch.ones(2)), ops.mish(torch.ones(2)))


def test_a_gradient_that_pytorch_keeps_lazily_is_read_as_its_values(ops):
    x = torch.ones(1000, requires_grad=True)
    (slope,) = torch.autograd.grad(ops.mish(x).sum(), x)
    assert_close(torch.autograd.grad(ops.mish(x).sgn().sum(), x)[0], torch.zeros(1000))
    assert_close(torch.autograd.grad(ops.mish(x), x, torch._efficientzerotensor(1000))[0], torch.zeros(1000))
    assert_close(torch.autograd.grad(ops.mish(x), x, torch._neg_view(torch.ones(1000)))[0], -slope)
