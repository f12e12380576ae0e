"""`capture` on the card gives what the plain function does, and launches its stretches as graphs."""

import contextlib

import pytest
from on_device import counter

import gradsmith as torch
from gradsmith import nn


def training(model):
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    def step(x, y):
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(x), y) * torch.tensor(0.5)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        scheduler.step()
        return loss.detach()

    return step


MODELS = {
    "dense": lambda: nn.Sequential(nn.Flatten(), nn.Linear(32, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 3)),
    "dropout": lambda: nn.Sequential(nn.Flatten(), nn.Linear(32, 8), nn.Dropout(), nn.Tanh(), nn.Linear(8, 3)),
    "convolution": lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.MaxPool2d(2), nn.Flatten()),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("trouble", ["none", "emptied", "another stream", "new addresses"])
def test_a_captured_step_trains_as_the_plain_one_does(name, trouble):
    runs = []
    for wrap in (lambda step: step, torch.capture):
        torch.manual_seed(0)
        step, losses, batches = wrap(training(model := MODELS[name]().cuda())), [], []
        x, y = torch.empty(6, 2, 4, 4, device="cuda"), torch.randint(3, (6,), device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.Stream() if trouble == "another stream" else contextlib.nullcontext():
            for number in range(12):
                batches.append(x.normal_().clone())
                losses.append(step(batches[-1] if trouble == "new addresses" else x, y).item())
                if trouble == "emptied" and number == 8:
                    torch.cuda.empty_cache()
        runs.append([losses, *(value.tolist() for value in model.state_dict().values())])
    assert all(
        torch.allclose(torch.tensor(a).double(), torch.tensor(b).double(), 1e-4, 1e-5)
        for a, b in zip(*runs, strict=True)
    )


def test_a_replay_is_one_graph_and_its_results_stay_valid():
    weight, x = torch.eye(4, device="cuda") * 2, torch.zeros(4, 4, device="cuda")
    function = torch.capture(lambda x: ((x @ weight).relu() + 1).square().sum(0))
    for _ in range(6):
        function(x)
    before = counter("launches"), counter("products"), counter("graph_launches") + 1
    first = function(x)
    assert (counter("launches"), counter("products"), counter("graph_launches")) == before
    later = [function(x.add_(1)) for _ in range(3)]
    assert [each[0].item() for each in (first, *later)] == [4, 36, 100, 196]


def test_a_graph_still_reports_an_index_out_of_range():
    table, index = torch.ones(5, device="cuda"), torch.zeros(3, dtype=torch.int64, device="cuda")
    function = torch.capture(lambda index: table.index_select(0, index).neg().exp().sum())
    for _ in range(8):
        function(index).item()
    with pytest.raises(IndexError, match="out of bounds"):
        function(index.fill_(9)).item()


def test_steps_that_need_the_host_run_between_the_graphs():
    def function(x, shift):
        square = (x @ x.mT).mul(2).add(torch.eye(3, device="cuda"))
        return (torch.linalg.inv_ex(square)[0].neg().exp() * shift).cpu()

    captured, x, shift = torch.capture(function), torch.empty(3, 3, device="cuda"), torch.tensor(0.0)
    for _ in range(8):
        assert torch.equal(captured(x.normal_(), shift.add_(1)), function(x, shift))


def test_a_call_on_another_device_records_again():
    function = torch.capture(torch.neg)
    for device in ["cuda"] * 4 + ["cpu"] * 4:
        assert ((result := function(torch.ones(2, device=device))).device.type, result.tolist()) == (device, [-1, -1])


@contextlib.contextmanager
def switched(set_switch):
    set_switch(True)
    try:
        yield
    finally:
        set_switch(False)


SWITCHES = {
    "products": (lambda on: setattr(torch.backends.cuda.matmul, "allow_tf32", on), lambda x: x @ x),
    "convolutions": (lambda on: setattr(torch.backends.cudnn, "allow_tf32", on), lambda x: nn.functional.conv2d(x, x)),
    "determinism": (
        lambda on: torch.use_deterministic_algorithms(on),
        lambda x: x.new_zeros(1).index_add(0, x.new_zeros(x.numel(), dtype=torch.int64), x.flatten()),
    ),
}


@pytest.mark.parametrize("wrap", [torch.capture, torch.compile])
@pytest.mark.parametrize("name", SWITCHES)
def test_a_launch_that_runs_later_keeps_the_switches_that_it_was_made_under(name, wrap):
    set_switch, op = SWITCHES[name]

    def step(x):
        return -(op(x * 2) + 1)

    def switching_step(x):
        with switched(set_switch):
            return step(x)

    x, plain, switching = torch.randn(4, 4, 16, 16, device="cuda"), wrap(step), wrap(switching_step)
    expected = switching_step(x)
    assert all(torch.equal(switching(x), expected) for _ in range(8))
    for _ in range(8):
        plain(x)
    with switched(set_switch):
        assert all(torch.equal(plain(x), expected) for _ in range(8))


WAITS = {
    "wait_stream": lambda side: torch.cuda.current_stream().wait_stream(side),
    "synchronize": lambda side: torch.cuda.synchronize(),
    "stream": lambda side: torch.cuda.stream(side).__enter__(),
    "event": lambda side: side.record_event(),
}


@pytest.mark.parametrize("name", WAITS)
def test_capture_refuses_an_order_between_streams_that_a_replay_would_drop(name):
    with pytest.raises(RuntimeError, match="capture cannot replay"):
        torch.capture(WAITS[name])(torch.cuda.Stream())
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


def test_an_event_may_be_freed_during_a_recording():
    events = [torch.cuda.current_stream().record_event()]
    assert torch.capture(lambda x: events.clear() or x + 1)(torch.ones(1, device="cuda")).item() == 2
