"""Making tensors, the spellings that calls take, and Python's protocols. Each line runs in both libraries."""

import copy
import math
import pickle

import numpy as np
import pytest
from agreement import assert_agree

import gradsmith

CREATION = """
T.tensor([1, 2.5, True])
T.tensor([[True], [False]])
T.tensor([2**63, 1.0])
T.tensor([[], []])
T.tensor(range(4))
T.tensor([[1], [2, 3]])
T.tensor([[1], 2])
T.tensor([1, [2]])
T.tensor("a")
T.tensor(["a"])
T.tensor(b"ab")
T.tensor(None)
T.tensor({1, 2})
T.tensor(np.float64(2))
T.tensor([np.float32(1), 2])
T.tensor([np.int32(1), np.int32(2)])
T.tensor([np.ones(1), np.zeros(1)])
T.tensor(np.ones((2, 3)).T).stride()
T.tensor(np.arange(4, dtype="int16"), dtype=T.float32)
T.tensor(np.array(["a"]))
T.tensor([T.ones(1), T.zeros(1)])
T.tensor([T.ones(2), T.zeros(2)])
T.tensor([0.1, T.tensor(1.0, dtype=T.float64)])
T.tensor([1.7, -1.7], dtype=T.int64)
T.tensor([256], dtype=T.uint8)
T.tensor([math.nan], dtype=T.int64)
T.tensor([1e300])
T.tensor([2**24 + 1], dtype=float)
T.tensor([1], dtype="float32")
T.tensor([1], requires_grad=True)
T.tensor([1.0], requires_grad=1)
T.Tensor()
T.Tensor([1, 2])
T.Tensor(2, 3).shape
T.Tensor(T.Size([2, 3])).shape
T.Tensor(2.0)
T.Tensor([[T.tensor(3)]])
T.Tensor(T.arange(2))
T.FloatTensor(T.arange(2))
T.LongTensor([1.5])
T.LongTensor(np.int64(3)).shape
isinstance(T.arange(2), T.LongTensor), isinstance(T.arange(2), T.FloatTensor)
T.as_tensor(np.ones(2), dtype=T.float32)
T.zeros(np.int64(2), T.tensor(3))
T.zeros(size=(2, 3), dtype=int, device="cpu")
T.zeros(2.0)
T.zeros(True)
T.full(3, 1)
T.randint(3, 7)
T.full((3,), T.tensor(2.0))
T.arange(0, 1, 0.1)
T.arange(0, 3, 0.5, dtype=T.int64)
T.arange(-0.5, 3.6, dtype=T.int64)
T.arange(2**62, 2**62 + 3)
T.arange(-1)
T.linspace(-10, 3, 7, dtype=T.int32)
T.ones(3).new_tensor([1, 2])
T.ones(3).new_zeros(2, 3)
"""

SPELLINGS = """
x.sum(axis=1, keepdims=True)
x.std(unbiased=False, keepdim=True)
x.std(1, True, True)
x.max(1).indices
x.view(size=(3, -1))
x.view(-1, -1)
x.view(1, 6, 1).squeeze(0, 2)
x.T, x.mT
T.split(x, split_size_or_sections=1)
x[0, 0].chunk(1)
x[0, 0].split(1)
x[0, 0].narrow(0, 0, 1)
x[:, :0].unflatten(0, [3, 2])
T.cat([])
T.stack([])
T.cat(x)
x.type(), x.type(T.LongTensor), x.type("torch.DoubleTensor")
x.to(T.arange(1)), x.to("cpu", T.float64, True), x.to(float)
x.to(x.device) is x, x.float() is x, x.contiguous() is x, x.cpu() is x, x.to(copy=True) is x
x.to("nowhere")
x * np.ones(3)
x[:1].expand(2, 3).add_(1)
x[:1].expand(2, 3).zero_()
"""

PROTOCOLS = """
len(x), x.numel(), x.dim(), x.size(-1), x.stride(0), x.element_size(), x.tolist()
len(x[0, 0])
list(x), list(reversed(x[0]))
list(x[0, 0])
2 in x, 9 in x
"a" in x
x == None, x != None
x + "a"
bool(x)
bool(x[0, 0]), int(x[1, 1] / 3), float(x[:1, 1:2]), x[0, 1].item()
float(x)
x.item()
int(x[0, 0] / 0)
"abc"[T.tensor(1)], [1, 2] * T.tensor(2)
"abc"[x[0, 0]]
f"{x[1, 1]:.2f}"
f"{x:.2f}"
{x: 1}[x], len({x, x.clone()})
np.exp(x.double()), np.asarray(x, dtype="int64").tolist()
[type(size).__name__ for size in (x.shape[::-1], x.shape[:1] + (-1, 2), (1,) + x.shape)], x.shape.numel()
pickle.loads(pickle.dumps(x.max(1))).values, copy.deepcopy(x.min(1)).indices
str(T.device("cuda", 1)), repr(T.device("cuda:0")), T.device("cpu") == x.device, x.is_cuda
T.device("cuda:-1")
T.finfo(float).eps, T.iinfo(int).max
"""


@pytest.mark.parametrize("line", [line for line in (CREATION + SPELLINGS + PROTOCOLS).splitlines() if line])
def test_agrees_with_pytorch(line):
    names = {"np": np, "math": math, "pickle": pickle, "copy": copy}
    assert_agree(lambda library: eval(line, names | {"T": library, "x": library.arange(6.0).view(2, 3)}))


def test_a_device_that_is_not_there_is_refused_wherever_it_can_be_named():
    x = gradsmith.ones(1)
    for attempt in (
        lambda: x.cuda(99),
        lambda: x.to("cuda:99"),
        lambda: x.new_ones(1, device="mps"),
        lambda: gradsmith.tensor(1, device=99),
    ):
        with pytest.raises(RuntimeError, match="cannot use 'cuda'|cannot put tensors on 'mps'|no cuda:99"):
            attempt()
