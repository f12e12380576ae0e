"""Tensors, modules and gradients between the host and the card."""

import copy
import pickle

import numpy as np
import pytest
from child_process import run_python
from numpy.testing import assert_allclose, assert_array_equal
from on_device import is_stand_in
from op_table import expanded, strided, transposed

import gradsmith as torch
from gradsmith import nn
from gradsmith.utils.checkpoint import checkpoint

CARD = torch.device("cuda:0")


def test_every_way_to_name_the_card():
    x = torch.ones(2)
    made = [x.cuda(), x.cuda(0), x.to("cuda"), x.to(CARD), x.to(0), x.to(x.cuda()), x.type_as(x.cuda())]
    made += [x.type("torch.cuda.FloatTensor"), torch.tensor([1.0, 1.0], device="cuda"), torch.ones(2, device=CARD)]
    made += [torch.as_tensor(np.ones(2, "float32"), device="cuda"), torch.ones_like(x, device="cuda")]
    made += [x.new_ones(2, device="cuda"), x.cuda().new_ones(2), x.cuda().new_tensor([1, 1])]
    for tensor in made:
        assert (tensor.device, tensor.is_cuda, tensor.get_device(), tensor.tolist()) == (CARD, True, 0, [1, 1])
    moved = made[0]
    assert moved.cuda() is moved and moved.to("cuda", torch.float32) is moved and moved.double().is_cuda
    assert torch.ones_like(moved, device="cpu").is_cpu and torch.zeros(1).is_cpu
    assert moved.type() == "torch.cuda.FloatTensor"
    assert repr(moved.long()) == "tensor([1, 1], device='cuda:0')"


@pytest.mark.parametrize("layout", [np.array, strided, transposed, expanded])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int16", "int32", "uint8", "bool"])
def test_copies_convert_and_broadcast_in_both_directions(layout, dtype):
    array = layout(np.arange(24.0).reshape(2, 3, 4))
    moved = torch.from_numpy(array).to("cuda", getattr(torch, dtype))
    assert_array_equal(moved.cpu().numpy(), array.astype(dtype))
    for source, device in ((moved, "cpu"), (moved.cpu(), "cuda")):
        target = torch.zeros(2, 4, 3, 2, 2, device=device)
        target.permute(4, 0, 3, 2, 1)[1].copy_(source)
        assert_array_equal(target.permute(4, 0, 3, 2, 1).numpy(force=True)[1, 1], array.astype(dtype))
        assert not target[..., 0].any()


def test_more_dimensions_than_a_launch_describes():
    x = torch.randint(-64, 64, [2] * 11).double() / 16  # these add up exactly in any order
    order = (3, 0, 7, 1, 9, 4, 10, 6, 2, 8, 5)

    def program(x):
        return (
            (x.permute(order) + x).permute(order).sum((0, 2, 4)),
            x.permute(order).softmax(3),
            x.permute(order).sum(0),
        )

    for ours, expected in zip(program(x.cuda()), program(x), strict=True):
        assert_allclose(ours.cpu(), expected, 1e-12)


def test_moves_are_differentiable_to_any_order_and_forwards():
    def function(x):
        return (x.cuda().sin().cpu() * x).to("cuda").exp()

    x = torch.randn(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, x)
    function(x).sum().backward()
    assert x.grad.is_cpu


def test_a_cpu_scalar_and_cpu_indices_go_along():
    scale = torch.tensor(2.0, requires_grad=True)
    x = torch.tensor([1.0, 2.0, 3.0], device="cuda", requires_grad=True)
    (scale * x[[0, 2]] * x[torch.tensor([1, 1])]).sum().backward()
    assert (scale.grad.device.type, scale.grad.item(), x.grad.tolist()) == ("cpu", 8, [4, 8, 4])


def test_writing_through_indices_masks_and_views():
    def program(device):
        x = torch.arange(12.0, device=device).view(3, 4).requires_grad_()
        y = x * 2
        y[y > 17] = -1
        y[0, ::2] = x[1, :2]
        y[[1, 2], [0, 0]] = 5
        y[:, 3].mul_(x[:, 1])
        y[x[:, 0] > 5] = torch.ones(4, device=device)
        return y, *torch.autograd.grad((y * y).sum() + x.as_strided((2, 2), (1, 1)).prod(), x)

    for ours, expected in zip(program("cuda"), program("cpu"), strict=True):
        assert ours.is_cuda and ours.tolist() == expected.tolist()


def test_nonzero_across_chunks():
    mask = torch.rand(7, 3, 401) < 0.3
    assert mask.cuda().nonzero().tolist() == mask.nonzero().tolist()


def test_products_of_any_layout():
    a, b = torch.randn(3, 6, 8, dtype=torch.float64), torch.randn(3, 8, 10, dtype=torch.float64)
    views = [lambda t: t, lambda t: t.mT.contiguous().mT, lambda t: t[:, ::2, ::2], lambda t: t[:1].expand(3, -1, -1)]
    views += [lambda t: t[:, 1:5, 1:5], lambda t: t[:, :1, :1], lambda t: t[0, :1].expand(8, -1)[:, :8]]
    for view in views:
        assert_allclose((view(a.cuda()) @ view(b.cuda())).cpu(), view(a) @ view(b), 1e-12)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_a_moved_module_trains_as_on_the_cpu(name):
    def train(device):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
        x, y = torch.randn(16, 4).to(device), torch.randint(3, (16,)).to(device)
        weight = model[0].weight
        assert model.to(device)[0].weight is weight and weight.device.type == device
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.01)
        for _ in range(5):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        return [parameter.detach() for parameter in model.cpu().parameters()]

    for ours, expected in zip(train("cuda"), train("cpu"), strict=True):
        assert_allclose(ours, expected, 1e-4, 1e-6)


def test_pickles_and_copies_stay_on_the_card():
    x = nn.Parameter(torch.arange(6.0, device="cuda").view(2, 3).t())
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert (type(twin), twin.device, twin.tolist()) == (nn.Parameter, CARD, x.tolist())
        assert twin.data_ptr() != x.data_ptr()


def test_a_custom_function_gets_zeros_on_the_card():
    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, first, second):
            return first * 2 + second * 3

    x = torch.ones(2, device="cuda", requires_grad=True)
    Pair.apply(x)[1].sum().backward()
    assert x.grad.tolist() == [3, 3]


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_replays_the_cards_random_numbers(reentrant):
    x = torch.ones(8, device="cuda", requires_grad=True)
    y = checkpoint(lambda x: x * torch.rand_like(x), x, use_reentrant=reentrant)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()


class Foreign:
    def __init__(self, tensor, **changes):
        self.tensor, self.__cuda_array_interface__ = tensor, tensor.__cuda_array_interface__ | changes


def test_the_cuda_array_interface_shares_memory_both_ways():
    x = torch.arange(6, device="cuda").view(2, 3)
    assert x.t().__cuda_array_interface__ == {
        "version": 3,
        "typestr": "<i8",
        "shape": (3, 2),
        "strides": (8, 24),
        "data": (x.data_ptr(), False),
        "stream": 1,
    }
    torch.as_tensor(Foreign(x.t()))[0] = -1
    torch.as_tensor(Foreign(x))[1, 2] = -2
    torch.tensor(Foreign(x)).zero_()
    assert x.tolist() == [[-1, 1, 2], [-1, 4, -2]]
    assert not hasattr(x.cpu(), "__cuda_array_interface__")
    with pytest.raises(RuntimeError, match="requires grad"):
        Foreign(x.float().requires_grad_())


@pytest.mark.parametrize("convert", [torch.as_tensor, torch.asarray, torch.tensor])
def test_a_cuda_array_that_is_not_on_a_card_is_refused(convert):
    x, near = torch.ones(4, device="cuda"), torch.ones(4)
    for changes in ({"data": (near.data_ptr(), False)}, {"strides": (2**56,)}):
        with pytest.raises(ValueError, match="not memory that a card can use"):
            convert(Foreign(x, **changes))
    for changes in ({"shape": (-4,)}, {"strides": (4, 4)}):
        with pytest.raises(ValueError, match="do not describe an array"):
            convert(Foreign(x, **changes))
    assert convert(Foreign(x[:0])).shape == (0,) and convert(Foreign(x)).sum().item() == 4


def test_a_cuda_array_on_another_card_is_refused():
    if not is_stand_in() and torch.cuda.device_count() < 2:
        pytest.skip("there is one card")
    program = """
import types, gradsmith as torch, pycuda.driver
torch.cuda.init()
context = pycuda.driver.Device(1).retain_primary_context()
context.push()
block = pycuda.driver.mem_alloc(8)
interface = {"version": 3, "typestr": "<f4", "shape": (2,), "data": (int(block), False)}
try:
    torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__=interface))
except RuntimeError as error:
    print(error)
block.free()
context.pop()
"""
    assert "is on cuda:1, but this process uses cuda:0" in run_python(program, STAND_IN_CARDS="2")


def test_copy_decides_whether_an_array_may_change_device():
    near, far = np.ones(2, "float32"), torch.ones(2, device="cuda")
    assert torch.asarray(Foreign(far), copy=False).data_ptr() == far.data_ptr()
    assert torch.asarray(Foreign(far), copy=True).data_ptr() != far.data_ptr()
    for move in (
        lambda copy: torch.asarray(near, device="cuda", copy=copy).cpu(),
        lambda copy: torch.asarray(Foreign(far), device="cpu", copy=copy),
        lambda copy: torch.from_dlpack(near, device="cuda", copy=copy).cpu(),
        lambda copy: np.from_dlpack(far, device="cpu", copy=copy),
    ):
        assert move(None).tolist() == move(True).tolist() == [1, 1]
        with pytest.raises(ValueError, match="copy=False"):
            move(False)
    with pytest.raises(BufferError, match="other than 0"):
        far.__dlpack__(stream=0)
