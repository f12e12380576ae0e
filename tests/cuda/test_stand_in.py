"""The stand-in shows the faults that it is there to show."""

import ctypes

import pytest
from on_device import counter

import gradsmith as torch
from gradsmith._cuda import card

KERNEL = 'extern "C" __global__ void run(int *out) {{ __shared__ int seen[64]; {} }}'


def run(body, blocks=1):
    import pycuda.driver

    counter("launches")
    out = torch.zeros(64, dtype=torch.int32, device="cuda")
    (function,) = card.start(None).kernels.find_in(KERNEL.format(body), "test", ["run"])
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address := ctypes.c_void_p(out.data_ptr())))
    (context := pycuda.driver.Device(0).retain_primary_context()).push()
    try:
        launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
        assert launch(ctypes.c_void_p(function), blocks, 1, 1, 64, 1, 1, 0, None, arguments, None) == 0 and address
    finally:
        context.pop()
    return out.tolist()


@pytest.mark.parametrize("step", [1, 63])
def test_a_missing_barrier_shows_whichever_neighbour_is_read(step):
    write, read = "seen[threadIdx.x] = 1;", f"out[threadIdx.x] = seen[(threadIdx.x + {step}) % 64];"
    assert run(f"{write} __syncthreads(); {read}") == [1] * 64
    assert 16 < run(f"{write} {read}").count(0) < 48


def test_blocks_run_in_no_fixed_order():
    body = "if (!threadIdx.x) out[1 + atomicAdd(out, 1)] = blockIdx.x;"
    first, second = run(body, 63)[1:], run(body, 63)[1:]
    assert sorted(first) == sorted(second) == list(range(63)) and first != second


def test_new_memory_holds_no_numbers():
    counter("launches")
    torch.cuda.empty_cache()
    assert torch.empty(1000, device="cuda").isnan().all()
