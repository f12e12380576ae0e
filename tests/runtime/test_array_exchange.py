"""Each way to and from another library's array copies when it is told to, and otherwise shares or says why not."""

import array

import numpy as np
import pytest
import torch
from agreement import assert_agree, outcome

import gradsmith

COPY = pytest.mark.parametrize("copy", [None, True, False])


class Image(np.ndarray):
    pass


def mapped(path, mode="r+"):
    np.arange(6.0).tofile(path)
    return np.memmap(path, "float64", mode, shape=(2, 3))


def is_on(tensor, memory):
    return np.shares_memory(tensor.detach().numpy(), np.asarray(memory))


def method(x, dtype, copy):
    return x.__array__(dtype, copy=copy)


@COPY
@pytest.mark.parametrize("dtype", [None, "float32", np.float32, "float64", "int64", ">f4"])
@pytest.mark.parametrize("convert", [np.asarray, np.array, np.asanyarray, method])
def test_a_tensor_becomes_an_array_as_an_array_does(convert, dtype, copy):
    def converted(wrap):
        memory = np.arange(6, dtype="float32").reshape(2, 3).T
        result = outcome(convert, wrap(memory), dtype=dtype, copy=copy)
        if isinstance(result, Exception):
            return type(result)
        return type(result), result.dtype, result.tolist(), np.shares_memory(result, memory)

    assert converted(gradsmith.from_numpy) == converted(np.asarray)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", ["as_tensor", "asarray", "from_numpy", "from_dlpack"])
@pytest.mark.parametrize("kind", [np.memmap, np.matrix, np.ma.MaskedArray, np.recarray, Image])
def test_an_array_of_any_class_is_shared(kind, name, tmp_path):
    memory = mapped(tmp_path / "file").view(kind).T
    ours, theirs = (getattr(library, name)(memory) for library in (gradsmith, torch))
    assert (ours.data_ptr(), ours.stride(), ours.tolist()) == (theirs.data_ptr(), theirs.stride(), theirs.tolist())
    ours[0, 1] = -1
    assert np.fromfile(tmp_path / "file")[3] == -1
    assert not is_on(gradsmith.tensor(memory), memory)


def test_a_read_only_memmap_is_shared_and_never_written(tmp_path):
    tensor = gradsmith.as_tensor(memory := mapped(tmp_path / "file", "r"))
    assert is_on(tensor, memory)
    with pytest.raises(RuntimeError, match="read-only"):
        tensor.add_(1)


def test_as_tensor_is_not_misled_by_the_name_of_a_class():
    assert gradsmith.as_tensor(type("ndarray", (list,), {})([1, 2])).tolist() == [1, 2]


UNSHAREABLE = {
    "reversed": lambda: np.arange(6.0)[::-1],
    "one dimension reversed": lambda: np.arange(6).reshape(2, 3)[:, ::-1],
    "reversed bools": lambda: np.array([True, False, False])[::-1],
    "unaligned": lambda: np.frombuffer(bytearray(b"\0" + np.arange(3.0).tobytes()), offset=1),
    "a record's field": lambda: np.array([(1, 2.0), (3, 4.0)], "u1, f8")["f1"],
}


@pytest.mark.parametrize("make", UNSHAREABLE.values(), ids=UNSHAREABLE)
@pytest.mark.parametrize("kind", [np.ndarray, Image])
def test_a_layout_that_cannot_be_shared_is_copied_where_that_is_allowed(make, kind):
    memory = make().view(kind)
    copies = [gradsmith.from_dlpack(memory, copy=True), gradsmith.as_tensor(memory), gradsmith.asarray(memory)]
    for tensor in [*copies, gradsmith.asarray(memory, copy=True)]:
        assert tensor.tolist() == memory.tolist() and tensor.numpy().dtype == memory.dtype
        assert not is_on(tensor.zero_(), memory)
    for copy in (None, False):
        with pytest.raises((ValueError, BufferError), match="strides"):
            gradsmith.from_dlpack(memory, copy=copy)
    with pytest.raises(ValueError, match="copy=False"):
        gradsmith.asarray(memory, copy=False)


class OldProducer:
    """It knows no keyword, so it cannot be asked for a copy."""

    def __init__(self, memory):
        self.__dlpack__ = lambda stream=None: memory.__dlpack__()
        self.__dlpack_device__ = memory.__dlpack_device__


@COPY
@pytest.mark.parametrize(
    "wrap", [np.asarray, torch.from_numpy, gradsmith.from_numpy, OldProducer, np.ndarray.__dlpack__]
)
@pytest.mark.parametrize("device", [None, "cpu"])
def test_from_dlpack_copies_only_when_told_to(wrap, device, copy):
    for memory in (np.arange(6.0).reshape(2, 3).T, np.array(2.0)):
        tensor = gradsmith.from_dlpack(wrap(memory), device=device, copy=copy)
        assert tensor.tolist() == memory.tolist() and is_on(tensor, memory) == (not copy)


@pytest.mark.parametrize("wrap", [OldProducer, np.ndarray.__dlpack__])
def test_negative_strides_are_copied_for_a_producer_that_will_not(wrap):
    assert gradsmith.from_dlpack(wrap(np.arange(3)[::-1]), copy=True).tolist() == [2, 1, 0]


def test_a_copy_of_read_only_or_repeated_memory_can_be_written():
    memory = np.broadcast_to(np.ones(2), (2, 2))
    for tensor in (gradsmith.from_dlpack(memory, copy=True), gradsmith.asarray(memory, copy=True)):
        tensor[0] = 5
        assert tensor.tolist() == [[5, 5], [1, 1]]
    for consumer in (np, torch):
        exported = consumer.from_dlpack(gradsmith.from_numpy(memory), copy=True)
        exported[0] = 5
        assert exported.tolist() == [[5, 5], [1, 1]]


@COPY
@pytest.mark.parametrize("max_version", [None, (1, 0)])
@pytest.mark.parametrize("dl_device", [None, (1, 0), (7, 0)])
def test_a_tensor_exports_as_pytorchs_does(max_version, dl_device, copy):
    def program(library):
        source = library.arange(6.0).view(2, 3).t()
        result = torch.from_dlpack(source.__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy))
        return result, result.data_ptr() == source.data_ptr()

    assert_agree(program)


def test_a_tensor_does_not_move_to_the_card_for_export():
    assert_agree(lambda library: library.ones(2).__dlpack__(dl_device=(2, 0), copy=False))
    with pytest.raises(BufferError, match="cannot be exported"):
        gradsmith.ones(2).__dlpack__(dl_device=(2, 0))


SOURCES = {
    "array": lambda library, memory: memory,
    "subclass": lambda library, memory: memory.view(Image),
    "tensor": lambda library, memory: library.from_numpy(memory),
    "capsule": lambda library, memory: memory.__dlpack__(),
    "buffer": lambda library, memory: memory.data,
    "typed buffer": lambda library, memory: array.array("f", memory),
    "number": lambda library, memory: 2,
    "list": lambda library, memory: memory.tolist(),
}


@COPY
@pytest.mark.parametrize("dtype", [None, "float32", "float64"])
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_asarray_shares_copies_and_refuses_as_pytorchs_does(source, dtype, copy):
    def program(library):
        memory = np.arange(4, dtype="float32")
        result = library.asarray(source(library, memory), dtype=dtype and getattr(library, dtype), copy=copy)
        return result, is_on(result, memory)

    assert_agree(program)


def test_asarray_copies_a_numpy_scalar():
    assert_agree(lambda library: library.asarray(np.float32(2), copy=False))
    assert_agree(lambda library: [library.asarray(np.float64(2), copy=copy) for copy in (None, True)])
    # PyTorch refuses this one, although it asks for the copy that the conversion needs.
    converted = gradsmith.asarray(np.float32(2), dtype=gradsmith.float64, copy=True)
    assert (converted.dtype, converted.tolist()) == (gradsmith.float64, 2)


@COPY
@pytest.mark.parametrize("requires_grad", [None, True, False])
@pytest.mark.parametrize("has_history", [False, True])
def test_asarray_keeps_or_drops_history_as_pytorchs_does(has_history, requires_grad, copy):
    def program(library):
        source = library.ones(2, requires_grad=has_history) * 2
        result = library.asarray(source, copy=copy, requires_grad=requires_grad)
        return result, result.requires_grad, result.is_leaf, result.data_ptr() == source.data_ptr()

    assert_agree(program)


@pytest.mark.parametrize("name", ["copy", "requires_grad"])
def test_asarray_takes_only_bools_as_flags(name):
    with pytest.raises(TypeError, match=f"'{name}' must be a bool"):
        gradsmith.asarray([1.0], **{name: "no"})
