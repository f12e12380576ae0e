"""Memory that is shared with NumPy, and copies by pickle and deepcopy."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
from agreement import DTYPES, difference

import gradsmith


@pytest.mark.parametrize("dtype", DTYPES)
def test_from_numpy_and_numpy_share_strided_memory(dtype):
    array = np.zeros((4, 6), dtype)[1:, ::2].T
    tensor = gradsmith.from_numpy(array)
    assert (tensor.dtype, tensor.stride()) == (getattr(gradsmith, dtype), (2, 6))
    tensor[0, 1] = 1
    array[2, 0] = 1
    assert array.sum() == tensor.sum().item() == 2
    assert tensor.numpy().__array_interface__ == array.__array_interface__


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(2)
    copied, shared = gradsmith.tensor(array), gradsmith.as_tensor(array)
    array += 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 1])
    assert gradsmith.tensor(np.arange(3)[::-1]).tolist() == [2, 1, 0]


def test_memory_lives_as_long_as_either_side_needs_it():
    array = np.arange(1000.0)
    owner, view = weakref.ref(array), gradsmith.from_numpy(array)[10:]
    del array
    assert owner() is not None
    del view
    gc.collect()
    assert owner() is None

    tensor = gradsmith.ones(1000)
    array = tensor.numpy()
    tensor.data = gradsmith.zeros(1000)
    del tensor
    gradsmith.full((1000,), 5.0)
    assert array.sum() == 1000


def test_a_read_only_array_is_never_written():
    array = np.frombuffer(bytes(16))
    tensor = gradsmith.from_numpy(array)
    for write in (tensor.zero_, tensor.data.exp_, tensor[1:].uniform_, lambda: tensor.__setitem__([0], 1)):
        with pytest.raises(RuntimeError, match="read-only"):
            write()
    assert not tensor.numpy().flags.writeable
    assert (tensor + 1).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("array", "error"),
    [
        ([1.0], TypeError),
        (np.ones(2, "longdouble"), TypeError),
        (np.ones(2, ">f4"), ValueError),
        (np.ones(2)[::-1], ValueError),
        (np.ones(2, "u1,f4")["f1"], ValueError),
    ],
)
def test_memory_that_cannot_be_shared_is_refused(array, error):
    with pytest.raises(error):
        gradsmith.from_numpy(array)


def test_a_bool_array_may_hold_any_nonzero_byte():
    flags = gradsmith.from_numpy(np.array([0, 2, 255], "uint8").view(bool))
    assert (flags.sum().item(), (~flags).tolist(), (flags == flags[1]).tolist()) == (2, [1, 0, 0], [0, 1, 1])


def test_numpy_refuses_a_tensor_that_requires_grad():
    x = gradsmith.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="detach"):
        x.numpy()
    assert x.numpy(force=True) == x.detach().numpy() == 1


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_copy_has_the_same_values_in_memory_of_its_own(duplicate, dtype):
    x = gradsmith.arange(12).to(getattr(gradsmith, dtype)).view(3, 4)
    for original in (x, x.t()[1:], x[1, 1], x[:0], x[0].expand(2, 4)):
        made = duplicate(original)
        assert difference(made, original, (0, 0)) is None
        assert not np.shares_memory(made.numpy(), x.numpy())
        made.zero_()


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy])
def test_a_copy_keeps_its_class_flag_and_attributes(duplicate):
    original = gradsmith.nn.Parameter(gradsmith.ones(2))
    original.note = "kept"
    made = duplicate(original)
    assert (type(made), made.requires_grad, made.is_leaf, made.note) == (type(original), True, True, "kept")
    assert duplicate(gradsmith.float32) is gradsmith.float32
    assert (duplicate(original.shape), duplicate(original.device)) == (original.shape, original.device)


def test_deepcopy_keeps_gradients_and_sharing_and_refuses_a_history():
    base, leaf = gradsmith.zeros(4), gradsmith.ones(2, requires_grad=True)
    (leaf * 3).sum().backward()
    new_base, new_view, new_leaf = copy.deepcopy([base, base[2:], leaf])
    new_view += 1
    assert (new_base.tolist(), base.tolist(), new_leaf.grad.tolist()) == ([0, 0, 1, 1], [0] * 4, [3, 3])
    with pytest.raises(RuntimeError, match="leaves"):
        copy.deepcopy(leaf * 2)


def test_from_numpy_reads_the_array_and_not_what_a_subclass_says_of_it():
    class Padded(np.ndarray):
        shape = (10**8,)

    assert gradsmith.from_numpy(np.ones(3).view(Padded)).tolist() == [1, 1, 1]


@pytest.mark.parametrize("use", [gradsmith.sin, gradsmith.ones(1).add, lambda x: gradsmith.tensor([x.sum()])])
def test_pytorchs_tensor_is_told_from_ours(use):
    with pytest.raises((TypeError, RuntimeError), match=r"PyTorch's Tensor.*load_torch_ops"):
        use(torch.ones(2))
