"""What gradsmith asks of the driver: few waits, few allocations, the right stream, and only the card's pointers."""

import gc
import threading

import pytest
from on_device import counter

import gradsmith as torch
from gradsmith import _C, nn


def test_a_training_step_neither_waits_nor_allocates():
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    x, y = torch.randn(16, 4, device="cuda"), torch.randint(3, (16,), device="cuda")

    def step():
        optimizer.zero_grad()
        batch = torch.randint(16, (8,), device="cuda")
        logits = model(x[batch] + torch.randn(8, 4, device="cuda"))
        logits[logits > 5] = 5
        (nn.functional.cross_entropy(logits, y[batch]) + logits.max(1).values.mean() * torch.tensor(0.1)).backward()
        optimizer.step()

    step(), step()
    waits, allocations, launches = map(counter, ("waits", "allocations", "launches"))
    step()
    assert (counter("waits"), counter("allocations")) == (waits, allocations) and counter("launches") > launches


def test_memory_is_counted_cached_and_given_back():
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    x = torch.empty(1000, device="cuda")
    assert torch.cuda.memory_allocated() == allocated + 4096
    del x
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (allocated, allocated + 4096)
    assert torch.cuda.memory_reserved() == reserved + 4096
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == reserved


def test_the_stand_in_refuses_a_host_pointer(capfd):
    counter("launches")
    near = torch.ones(4)
    with pytest.raises(RuntimeError, match="CUDA error 700"):
        _C.wrap_memory(near, near.data_ptr(), near.dtype, (4,), (1,), False, True).neg()
    assert "host pointer" in capfd.readouterr().err


def test_a_guest_works_on_its_hosts_stream_and_memory():
    """This is what `load_torch_ops` does with PyTorch's stream and allocator."""
    import pycuda.driver

    torch.cuda.init()
    context = pycuda.driver.Device(0).retain_primary_context()
    context.push()
    try:
        stream, blocks = pycuda.driver.Stream(), []

        def allocate(size):
            blocks.append(pycuda.driver.mem_alloc(size))
            return blocks[-1], int(blocks[-1])

        x = torch.tensor([1.0, 2.0], device="cuda")
        torch.cuda.synchronize()
        y = _C.cuda_on_stream(stream.handle, allocate, torch.neg, (x,))
        stream.synchronize()
        assert y.data_ptr() == int(blocks[0]) and y.tolist() == [-1, -2]
        with pytest.raises(IndexError, match="out of bounds"):
            _C.cuda_on_stream(stream.handle, allocate, x.__getitem__, (x.long(),))
        assert counter("last_stream") == stream.handle
    finally:
        context.pop()


def test_threads_share_the_card():
    results = {}

    def work(scale):
        x = torch.full((50,), float(scale), device="cuda", requires_grad=True)
        for _ in range(20):
            (x * x).sum().backward()
        results[scale] = (x.grad[0].item(), torch.zeros(1).device.type)

    threads = [threading.Thread(target=work, args=(scale,)) for scale in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {scale: (40 * scale, "cpu") for scale in range(4)}


COLLIDING = {
    "index": lambda x, index: x[index],
    "gather": lambda x, index: x.gather(0, index),
    "index_add": lambda x, index: x.index_add(0, index, x),
    "scatter": lambda x, index: x.scatter(0, index, x),
    "windows": lambda x, index: x.as_strided((3, 2), (1, 1)),
}


@pytest.mark.parametrize("function", COLLIDING.values(), ids=COLLIDING)
def test_deterministic_algorithms_leave_colliding_writes_to_the_host(function):
    def run(device):
        x = torch.tensor([0.1, 0.2, 0.3, 0.4], device=device, requires_grad=True)
        y = function(x, torch.tensor([1, 1, 3, 1], device=device))
        y.backward(y.detach())
        return y, x.grad

    torch.use_deterministic_algorithms(True)
    try:
        found = run("cuda")
        assert all(each.is_cuda for each in found)
        assert [each.tolist() for each in found] == [each.tolist() for each in run("cpu")]
        before = counter("waits")
        run("cuda")
        through_host = counter("waits")
    finally:
        torch.use_deterministic_algorithms(False)
    run("cuda")
    assert before < through_host == counter("waits")
