"""`load_torch_ops` on PyTorch's CUDA tensors.

PyTorch cannot use the stand-in. There its tensors stay on the CPU, which rehearses these tests but not the card's path.
"""

import gc
import inspect

import pytest
import torch
from on_device import is_stand_in
from test_examples import EXAMPLES
from torch.testing import assert_close

import gradsmith
from gradsmith.compiler.semantics.library import load_library

# Running unfused would give the right values too.
pytestmark = [pytest.mark.xdist_group("example ops"), pytest.mark.filterwarnings("error:.*run unfused")]

OP_FILE = EXAMPLES / "ops.yaml"


@pytest.fixture(scope="module")
def ops():
    return gradsmith.load_torch_ops(OP_FILE)


@pytest.fixture
def card():
    if is_stand_in() or not torch.cuda.is_available():
        pytest.skip("PyTorch cannot use this card")
    return "cuda"


@pytest.fixture
def device(request):
    return "cpu" if is_stand_in() else request.getfixturevalue("card")


def results_and_gradients(op, inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    results = op(*inputs)
    results = list(results) if isinstance(results, tuple) else [results]
    loss = sum((result * result).sum() for result in results)
    return [*results, *torch.autograd.grad(loss, inputs, allow_unused=True, materialize_grads=True)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", [op.name for op in load_library(str(OP_FILE)).ops.values()])
def test_an_op_gives_what_it_gives_on_the_cpu(ops, name, dtype, device):
    op = getattr(ops, name)
    count = sum(parameter.default is parameter.empty for parameter in inspect.signature(op).parameters.values())
    # The card has its own maths functions and its own order of sums, and the squares double their errors.
    tolerance = {"rtol": 1e-5, "atol": 1e-5} if dtype == torch.float32 else {}
    torch.manual_seed(0)
    for rows, width in ((3, 4), (5, 1500), (0, 4)):
        whole = [torch.rand(shape, dtype=dtype) * 0.8 + 0.1 for shape in [(rows, width), (width + 1,), (width, rows)]]

        def inputs_on(device, x=whole[0], row=whole[1], transposed=whole[2]):
            return [x.to(device), row.to(device)[1:], transposed.to(device).t()][:count]

        found = results_and_gradients(op, inputs_on(device))
        assert {tensor.device.type for tensor in found} == {device}
        assert_close(found, results_and_gradients(op, inputs_on("cpu")), check_device=False, **tolerance)


def test_an_op_is_one_node_and_agrees_with_pytorchs_own_ops(ops, device):
    def by_pytorch(gate, up):
        return torch.nn.functional.silu(gate) * up

    gate, up = (torch.randn(300, 700, device=device, requires_grad=True) * 1 for _ in range(2))
    result = ops.swiglu(gate, up)
    assert [node for node, _ in result.grad_fn.next_functions] == [gate.grad_fn, up.grad_fn]
    gate, up = gate.double(), up.double()
    assert_close(results_and_gradients(ops.swiglu, (gate, up)), results_and_gradients(by_pytorch, (gate, up)))


def test_second_derivatives_and_opcheck_pass(ops, device):
    inputs = [(torch.rand(shape, dtype=torch.float64, device=device) + 0.5).requires_grad_() for shape in ((3, 4), 4)]
    assert torch.autograd.gradgradcheck(ops.snake, inputs)
    assert set(torch.library.opcheck(ops.snake, tuple(inputs)).values()) == {"SUCCESS"}


def test_an_op_waits_its_turn_on_pytorchs_stream(ops, card):
    x = torch.zeros(1 << 20, device=card)
    ops.mish(x)  # compiling it would outlast the delay
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        found = ops.mish(x.add_(1)).cpu()
    assert_close(found, torch.nn.functional.mish(torch.ones(1 << 20)))


def test_a_results_memory_is_pytorchs(ops, card):
    x = torch.ones(1 << 20, device=card)
    gc.collect()
    ours, theirs = gradsmith.cuda.memory_allocated(), torch.cuda.memory_allocated()
    result = ops.mish(x)
    assert gradsmith.cuda.memory_allocated() <= ours and torch.cuda.memory_allocated() >= theirs + x.nbytes
    del result
    assert torch.cuda.memory_allocated() <= theirs


def test_the_libraries_share_the_cards_memory_both_ways(card):
    theirs = torch.arange(6.0, device=card).view(2, 3).t()
    ours = gradsmith.as_tensor(theirs).neg_()
    gradsmith.cuda.synchronize()
    back = torch.as_tensor(ours, device=card)
    assert (back.data_ptr(), back.tolist()) == (theirs.data_ptr(), [[0, -3], [-1, -4], [-2, -5]])
