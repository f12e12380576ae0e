"""Training steps of ResNet-18 and GPT-2, at their published sizes or in miniature, and what one costs."""

import json
from types import SimpleNamespace

from child_process import run_python
from on_device import cost

import gradsmith as torch
import gradsmith.nn.functional as F
from gradsmith import nn

ONLY_COUNTING = {"STAND_IN_ONLY_COUNTS": "1", "STAND_IN_MEGABYTES": "80000"}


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


def resnet18(width, classes):
    widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    stem = convolution(3, width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, classes)
    return nn.Sequential(*stem, *map(ResidualBlock, widths, widths[1:]), *head)


class DecoderLayer(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(0.1))
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.perceptron = nn.Sequential(nn.LayerNorm(width), widen, nn.GELU("tanh"), narrow, nn.Dropout(0.1))

    def forward(self, x):
        heads = (each.unflatten(2, (self.heads, -1)).transpose(1, 2) for each in self.project(x).chunk(3, 2))
        mixed = F.scaled_dot_product_attention(*heads, dropout_p=0.1, is_causal=True)
        x = x + self.merge(mixed.transpose(1, 2).flatten(2))
        return x + self.perceptron(x)


class GPT2(nn.Module):
    def __init__(self, width, heads, words, places):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(places, width)
        layers = (DecoderLayer(width, heads) for _ in range(12))
        self.layers = nn.Sequential(nn.Dropout(0.1), *layers, nn.LayerNorm(width))

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        return F.linear(self.layers(x), self.words.weight).flatten(0, 1)


def resnet18_parts(is_small):
    width, classes, batch, side = (2, 10, 4, 64) if is_small else (64, 1000, 32, 224)
    model, images = resnet18(width, classes), torch.randn(batch, 3, side, side)
    return model, torch.optim.SGD(model.parameters(), 0.01, 0.9), images, torch.randint(classes, (batch,))


def gpt2_parts(is_small):
    width, heads, words, places, batch = (8, 2, 10, 16, 1) if is_small else (768, 12, 50257, 1024, 8)
    model, tokens = GPT2(width, heads, words, places), torch.randint(words, (batch, places))
    return model, torch.optim.AdamW(model.parameters()), tokens, torch.randint(words, (batch * places,))


MODELS = {"ResNet-18": resnet18_parts, "GPT-2": gpt2_parts}


def parts_of(name, is_small):
    """The model, its optimizer, and a function that leaves a batch's gradients in it."""
    with torch.device("cuda"):
        model, optimizer, batch, labels = MODELS[name](is_small)

    def passes():
        optimizer.zero_grad()
        F.cross_entropy(model(batch), labels).backward()

    return model, optimizer, passes


def measure(name):
    _, optimizer, passes = parts_of(name, is_small=False)

    def step():
        passes()
        optimizer.step()

    found = {}
    for part, run in (("plain", step), ("update", optimizer.step), ("compiled", torch.compile(step))):
        for _ in range(3):
            optimizer.zero_grad(set_to_none=part != "update")
            with cost() as spent:
                run()
        found[part] = vars(spent)
    with torch.profiler.profile() as profile:
        step()
    outermost = [event for event in profile.events() if event.cpu_parent is None]
    return found | {"moved": sum(event.bytes_read + event.bytes_written for event in outermost)}


def costs_of(name):
    """At the model's published size, in a process whose stand-in counts the work and leaves it undone."""
    program = "import json, sys, whole_steps; print(json.dumps(whole_steps.measure(sys.argv[1])))"
    printed = run_python(program, name, **ONLY_COUNTING)
    return json.loads(printed, object_hook=lambda fields: SimpleNamespace(**fields))
