"""Streams, events, pinned memory, copies that do not wait, and DLPack. The stand-in delays each stream's work."""

import gc

import pytest
from on_device import counter, is_stand_in

import gradsmith as torch
from gradsmith import cuda


def written_on_another_stream(waits):
    x, side = torch.zeros(100, device="cuda"), cuda.Stream()
    cuda.synchronize()
    with cuda.stream(side):
        assert cuda.current_stream() == side != cuda.default_stream()
        x += 1
    if waits:
        cuda.current_stream().wait_stream(side)
    return x.sum().item()


def test_a_stream_waits_for_another():
    assert written_on_another_stream(True) == 100 and cuda.current_stream() == cuda.default_stream()


def test_the_stand_in_shows_a_missing_wait():
    counter("launches")
    assert written_on_another_stream(False) == 0


def test_events_order_and_time_a_streams_work():
    start, end, side = cuda.Event(True), cuda.Event(True), cuda.Stream(priority=-1)
    assert start.query()
    with side:
        start.record()
        x = torch.ones(8, 8, device="cuda")
        y = x @ x
        end.record()
    assert not (is_stand_in() and end.query())
    end.synchronize()
    assert end.query() and side.query() and start.elapsed_time(end) >= 0 and y.sum().item() == 512
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(side.record_event())


@pytest.mark.parametrize("is_made_on_the_side", [False, True])
def test_memory_is_not_reused_while_another_stream_needs_it(is_made_on_the_side):
    maker, reader = (cuda.Stream(), cuda.default_stream())[:: 1 if is_made_on_the_side else -1]
    with maker:
        x = torch.ones(3000, device="cuda")
    reader.wait_stream(maker)
    with reader:
        total = x.sum()
    address = x.data_ptr()
    del x
    with maker:
        later = torch.zeros(3000, device="cuda")
    maker.synchronize()
    reader.synchronize()
    assert total.item() == 3000 and not later.any()
    with maker:
        assert address in [each.data_ptr() for each in (later, *[torch.empty_like(later) for _ in range(3)])]


def test_backward_follows_a_forward_pass_on_another_stream():
    x, side = torch.ones(50, device="cuda", requires_grad=True), cuda.Stream()
    side.wait_stream(cuda.current_stream())
    with side:
        loss = (x * 3).square().sum()
    loss.backward()
    assert x.grad.tolist() == [18] * 50


def test_pinned_memory_is_made_in_each_way():
    plain = torch.arange(6.0).view(2, 3).t()
    loader = torch.utils.data.DataLoader([{"x": plain}], pin_memory=True)
    made = [plain.pin_memory(), torch.tensor(plain.tolist(), pin_memory=True), next(iter(loader))["x"][0]]
    assert all(each.is_pinned() and each.pin_memory() is each and torch.equal(each, plain) for each in made)
    assert torch.zeros(3, pin_memory=True).is_pinned() and not plain.is_pinned() and not plain.cuda().is_pinned()


def test_copies_of_pinned_memory_do_not_wait_and_keep_their_memory():
    waits = counter("waits")
    far = torch.arange(500.0).pin_memory().to("cuda", non_blocking=True)
    torch.zeros(500).pin_memory()  # which would take the first block, if that were free
    near = (far * 2).to("cpu", non_blocking=True)
    assert counter("waits") == waits and near.is_pinned() and near[1] != 2
    cuda.synchronize()
    assert torch.equal(near, torch.arange(500.0) * 2)


def test_a_plain_copy_of_pinned_memory_has_happened_when_it_returns():
    near = torch.ones(500).pin_memory()
    far = near.cuda()
    near.zero_()
    assert near.copy_(far).sum() == 500


def test_a_copy_that_does_not_wait_converts_and_has_a_gradient():
    x = torch.arange(6.0, requires_grad=True)
    y = x.view(2, 3)[:, ::2].to("cuda", torch.float64, True).square().to("cpu", torch.float32, non_blocking=True)
    cuda.synchronize()
    assert y.tolist() == [[0, 4], [9, 25]] and torch.autograd.grad(y.sum(), x)[0].tolist() == [0, 0, 4, 6, 0, 10]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_dlpack_shares_the_cards_memory(dtype):
    x = torch.arange(12, device="cuda").to(dtype).view(3, 4)[1:].t()
    wanted, form = x.tolist(), (x.data_ptr(), x.stride(), x.dtype, x.device)
    shared = [torch.from_dlpack(x), torch.from_dlpack(torch.utils.dlpack.to_dlpack(x))]
    assert torch.from_dlpack(x, copy=True).data_ptr() != x.data_ptr() and torch.from_dlpack(x[:0]).shape == (0, 2)
    del x
    gc.collect()
    torch.zeros(12, dtype=dtype, device="cuda")
    assert all((y.data_ptr(), y.stride(), y.dtype, y.device) == form and y.tolist() == wanted for y in shared)


def test_a_dlpack_consumers_stream_waits_for_the_producers():
    x, side = torch.full((40,), 2.0, device="cuda"), cuda.Stream()
    capsule = x.__dlpack__(stream=side.cuda_stream)
    with side:
        assert torch.from_dlpack(capsule).sum().item() == 80


@pytest.mark.parametrize("waited_for", [lambda stream: stream, cuda.Stream.record_event], ids=["stream", "event"])
@pytest.mark.parametrize("make_stream", [cuda.default_stream, cuda.Stream])
def test_a_wait_for_a_stream_or_an_event_raises_what_a_kernel_found(make_stream, waited_for):
    with cuda.stream(stream := make_stream()):
        torch.ones(3, device="cuda")[torch.tensor([1, 7], device="cuda")].to("cpu", non_blocking=True)
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        waited_for(stream).synchronize()
    cuda.synchronize()


def test_looking_for_that_waits_for_no_later_work():
    if not is_stand_in():
        pytest.skip("a card may have finished the later work by itself")
    x = torch.ones(3, device="cuda")[torch.tensor([1, 2], device="cuda")]
    event = cuda.current_stream().record_event()
    x += 1
    later = cuda.current_stream().record_event()
    event.synchronize()
    assert not later.query()


def test_two_streams_that_pool_alike_need_not_wait_for_each_other():
    x, first, second = torch.randn(1, 11, 13, device="cuda"), cuda.Stream(), cuda.Stream()
    expected = torch.nn.functional.max_pool2d(x.cpu(), 3)
    with cuda.stream(first):
        torch.nn.functional.max_pool2d(x, 3)
    with cuda.stream(second):
        assert torch.equal(torch.nn.functional.max_pool2d(x, 3).cpu(), expected)
