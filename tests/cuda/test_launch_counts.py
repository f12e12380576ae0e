"""How many calls, waits and bytes the card is asked for. The models have their real depths, and tiny widths."""

import contextlib
import gc
from types import SimpleNamespace

import pytest
from on_device import counter

import gradsmith as torch
import gradsmith.nn.functional as F
from gradsmith import nn


def calls_so_far():
    return counter("launches") + counter("products") + counter("convolutions", "libcudnn.so.9")


@contextlib.contextmanager
def cost():
    """Kernels and calls of cuBLAS and cuDNN, waits, and the most memory that was held beyond what there was."""
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    spent, calls, waits, held = SimpleNamespace(), calls_so_far(), counter("waits"), torch.cuda.memory_allocated()
    yield spent
    spent.calls, spent.waits = calls_so_far() - calls, counter("waits") - waits
    spent.bytes = torch.cuda.max_memory_allocated() - held


def convolution(inputs, outputs, size, stride):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs, 3, 1)
        self.skip = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return (self.second(self.first(x).relu_()) + self.skip(x)).relu_()


def resnet18():
    widths = [2, 2, 2, 4, 4, 8, 8, 16, 16]
    stem = convolution(3, 2, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    return nn.Sequential(*stem, *map(ResidualBlock, widths, widths[1:]), *head)


class DecoderLayer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(0.1))
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.perceptron = nn.Sequential(nn.LayerNorm(width), widen, nn.GELU("tanh"), narrow, nn.Dropout(0.1))

    def forward(self, x):
        heads = (each.unflatten(2, (2, -1)).transpose(1, 2) for each in self.project(x).chunk(3, 2))
        mixed = F.scaled_dot_product_attention(*heads, dropout_p=0.1, is_causal=True)
        x = x + self.merge(mixed.transpose(1, 2).flatten(2))
        return x + self.perceptron(x)


class GPT2(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.words, self.places = nn.Embedding(10, width), nn.Embedding(16, width)
        self.layers = nn.Sequential(nn.Dropout(0.1), *(DecoderLayer(width) for _ in range(12)), nn.LayerNorm(width))

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        return F.linear(self.layers(x), self.words.weight).flatten(0, 1)


MODELS = {
    "resnet18": (resnet18, lambda: torch.randn(2, 3, 64, 64), lambda p: torch.optim.SGD(p, 0.1, 0.9), 2, 400),
    "gpt2": (GPT2, lambda: torch.randint(10, (1, 16)), torch.optim.AdamW, 16, 800),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_training_step(name):
    make_model, make_batch, make_optimizer, rows, most = MODELS[name]
    model, batch, labels = make_model().cuda(), make_batch().cuda(), torch.randint(10, (rows,), device="cuda")
    optimizer = make_optimizer(model.parameters())
    for _ in range(2):
        with cost() as passes:
            optimizer.zero_grad()
            F.cross_entropy(model(batch), labels).backward()
        with cost() as update:
            optimizer.step()
    assert passes.calls + update.calls < most and update.calls == 1 and passes.waits == update.waits == 0


def test_attention_with_dropout_holds_no_scores():
    x = torch.randn(1, 1, 256, 4, device="cuda", requires_grad=True)
    query, key, value = (x.detach().requires_grad_() for _ in range(3))
    with cost() as spent:
        F.scaled_dot_product_attention(query, key, value, dropout_p=0.1, is_causal=True).backward(x)
    assert spent.calls == 4 and spent.bytes <= 6 * x.nbytes


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_step_is_one_kernel_each_way_beside_its_product(kind):
    layer, launches = kind(3, 4).cuda(), []
    for steps in (10, 30):
        x, before = torch.ones(steps, 2, 3, device="cuda"), counter("launches")
        layer.zero_grad()
        layer(x)[0].sum().backward()
        launches.append(counter("launches") - before)
    assert launches[1] - launches[0] == 2 * 20


ALONG_LINES = {
    "argmax": (lambda x: x.argmax(), 2, 0.1),
    "argmin_of_columns": (lambda x: x.view(-1, 8).argmin(0), 2, 0.1),
    "max_of_rows": (lambda x: x.view(8, -1).max(1), 1, 0.1),
    "cumsum": (lambda x: x.cumsum(0), 2, 1.1),
    "cumprod_of_rows": (lambda x: x.view(8, -1).cumprod(1), 1, 1),
    "max_pool": (lambda x: F.max_pool2d(x.view(-1, 16, 16), 3, 2, 1), 1, 0.5),
    "argsort_of_rows": (lambda x: x[:4096].view(-1, 64).argsort(), 1, 0.25),
    "topk": (lambda x: x[:4096].topk(5), 5, 0.1),
}


@pytest.mark.parametrize("name", ALONG_LINES)
def test_one_pass_or_two_with_no_large_temporary(name):
    function, calls, share_of_the_input = ALONG_LINES[name]
    x = torch.randn(1 << 15, device="cuda")
    for _ in range(2):  # pooling keeps its table of windows
        with cost() as spent:
            function(x)
    assert spent.calls <= calls and spent.bytes <= share_of_the_input * x.nbytes and not spent.waits


def test_unique_brings_only_its_count_to_the_host():
    x = torch.randint(50, (3000,), device="cuda")
    with cost() as counting:
        x.nonzero()
    with cost() as spent:
        x.unique(return_counts=True)
    assert spent.waits == counting.waits and spent.calls > counting.calls


@pytest.mark.parametrize("function", [torch.mul, lambda x, weight: F.layer_norm(x, [64], weight)], ids=["mul", "norm"])
def test_a_broadcast_gradient_is_never_written_whole(function):
    x, weight = torch.randn(256, 64, device="cuda"), torch.ones(64, device="cuda", requires_grad=True)
    result = function(x, weight)
    with cost() as spent:
        result.backward(x)
    assert spent.calls == 2 and spent.bytes <= x.nbytes / 7


def calls_of_a_step(name, compiled=False):
    make_model, make_batch, make_optimizer, rows, _ = MODELS[name]
    model, batch, labels = make_model().cuda(), make_batch().cuda(), torch.randint(10, (rows,), device="cuda")
    optimizer = make_optimizer(model.parameters())

    def step():
        optimizer.zero_grad()
        F.cross_entropy(model(batch), labels).backward()
        optimizer.step()

    run = torch.compile(step) if compiled else step
    for _ in range(3):
        with cost() as spent:
            run()
    return spent.calls


@pytest.mark.parametrize(("name", "most"), [("resnet18", 280), ("gpt2", 570)])
def test_a_compiled_training_step(name, most):
    assert calls_of_a_step(name, compiled=True) < most
