"""gradsmith with its tensors on the card, in the form in which the op tests take a library."""

import contextlib
import ctypes
import functools
import gc
from types import SimpleNamespace

import pytest
from agreement import outcome
from op_table import api, arguments_for, call, contiguous

import gradsmith


class OnDevice:
    def __getattr__(self, name):
        return getattr(gradsmith, name)

    def from_numpy(self, array):
        """With the array's strides. One with gaps also starts where no vector load could."""
        tensor = gradsmith.from_numpy(array)
        if tensor.is_contiguous():
            return tensor.cuda()
        storage = tensor._whole_storage()
        offset = int(len(storage) > tensor.numel())
        moved = gradsmith.cat([storage[:offset], storage]).cuda()
        return moved.as_strided(tensor.shape, tensor.stride(), offset).detach()


CUDA = OnDevice()


def settled(function, *args, **keywords):
    """The outcome, counting what a kernel reports late."""
    result, late = outcome(function, *args, **keywords), outcome(gradsmith.cuda.synchronize)
    return late if isinstance(late, Exception) and not isinstance(result, Exception) else result


def run_on_device(op, sample, layout=contiguous):
    function = getattr(gradsmith._ops, op.name)
    function = functools.partial(function, device="cuda") if "factory" in api(op) else function
    return settled(call, CUDA, op, arguments_for(CUDA, op, sample, layout), function)


def is_stand_in():
    return gradsmith.cuda.get_device_name().startswith("stand-in")


def counter(name, library="libcuda.so.1"):
    """What the stand-in has counted so far. A real driver keeps no such figures."""
    if not is_stand_in():
        pytest.skip("only the stand-in counts the driver's calls")
    return ctypes.c_uint64.in_dll(ctypes.CDLL(library), f"stand_in_{name}").value


def calls_so_far():
    return counter("launches") + counter("products") + counter("convolutions", "libcudnn.so.9")


@contextlib.contextmanager
def cost():
    """Kernels and calls of cuBLAS and cuDNN, waits, and the most memory that was held beyond what there was."""
    gc.collect()
    gradsmith.cuda.reset_peak_memory_stats()
    spent, calls, waits, held = SimpleNamespace(), calls_so_far(), counter("waits"), gradsmith.cuda.memory_allocated()
    yield spent
    spent.calls, spent.waits = calls_so_far() - calls, counter("waits") - waits
    spent.bytes = gradsmith.cuda.max_memory_allocated() - held
