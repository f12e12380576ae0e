"""Architectures written as their authors publish them, with the plain layers and arithmetic that they use."""

import functools
from collections.abc import Sequence
from typing import Any

from steps import classifier_step, training_step
from timing import Setting, Step, Workload


def residual(nn: Any, body: Any, shortcut: Any = None, after: Any = None) -> Any:
    class Residual(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body, self.shortcut, self.after = body, shortcut or nn.Identity(), after or nn.Identity()

        def forward(self, x: Any) -> Any:
            return self.after(self.body(x) + self.shortcut(x))

    return Residual()


def normed_convolution(nn: Any, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[Any]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


def image_step(on: Setting, layers: Sequence[Any], width: int, batch: int, side: int, channels_last: bool) -> Step:
    torch, nn = on.torch, on.torch.nn
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 100))
    model = model.to(on.device).to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 1e-6, momentum=0.9, weight_decay=1e-4)
    images = on.randn(batch, 3, side, side).contiguous(memory_format=layout)
    return classifier_step(on, model, optimizer, images, on.labels(100, batch))


def resnet18(on: Setting, channels_last: bool = False) -> Step:
    nn = on.torch.nn
    layers, before = [*normed_convolution(nn, 3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // before
        body = [*normed_convolution(nn, before, width, 3, stride), nn.ReLU(True)]
        body += normed_convolution(nn, width, width, 3)
        shortcut = nn.Sequential(*normed_convolution(nn, before, width, 1, 2)) if stride > 1 else None
        layers.append(residual(nn, nn.Sequential(*body), shortcut, nn.ReLU(True)))
        before = width
    return image_step(on, layers, 512, 8, 112, channels_last)


def mobilenet(on: Setting) -> Step:
    """MobileNetV2's inverted residual blocks."""
    nn = on.torch.nn
    layers, before = [*normed_convolution(nn, 3, 16, 3, 2), nn.ReLU6(True)], 16
    for width, stride in ((24, 2), (24, 1), (32, 2), (32, 1), (32, 1), (64, 2), (64, 1), (96, 1), (96, 1)):
        wide = 6 * before
        body = nn.Sequential(
            *normed_convolution(nn, before, wide, 1),
            nn.ReLU6(True),
            *normed_convolution(nn, wide, wide, 3, stride, wide),
            nn.ReLU6(True),
            *normed_convolution(nn, wide, width, 1),
        )
        layers.append(residual(nn, body) if width == before else body)
        before = width
    return image_step(on, layers, before, 8, 128, False)


def unet(on: Setting) -> Step:
    torch, nn = on.torch, on.torch.nn

    def block(inputs: int, outputs: int) -> Any:
        parts = [(nn.Conv2d(n, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()) for n in (inputs, outputs)]
        return nn.Sequential(*parts[0], *parts[1])

    class Level(nn.Module):
        def __init__(self, inputs: int, width: int, depth: int) -> None:
            super().__init__()
            inner = Level(width, 2 * width, depth - 1) if depth else block(width, 2 * width)
            self.down, self.up = block(inputs, width), block(2 * width, width)
            self.inner = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * width, width, 2, 2))

        def forward(self, x: Any) -> Any:
            skipped = self.down(x)
            return self.up(torch.cat([skipped, self.inner(skipped)], 1))

    model = nn.Sequential(Level(3, 32, 2), nn.Conv2d(32, 3, 1)).to(on.device)
    images, targets, forward = on.randn(4, 3, 64, 64), on.randn(4, 3, 64, 64), on.compile(model)
    optimizer = torch.optim.Adam(model.parameters(), 1e-6)
    return training_step(optimizer, lambda: nn.functional.mse_loss(forward(images), targets))


def llama(on: Setting, width: int, heads: int, key_heads: int, layers: int, tokens: int) -> Any:
    """Its forward takes the first token's position, and a pair of caches for each layer or None."""
    torch, nn, functional = on.torch, on.torch.nn, on.torch.nn.functional
    head, hidden = width // heads, width * 8 // 3
    angles = torch.outer(torch.arange(8192.0), 0.5 ** torch.arange(head // 2)).repeat(1, 2).to(on.device)
    cos, sin = angles.cos(), angles.sin()

    def rotate(x: Any, start: int) -> Any:
        first, second = x.chunk(2, -1)
        end = start + x.shape[2]
        return x * cos[start:end] + torch.cat((-second, first), -1) * sin[start:end]

    class Norm(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.weight = nn.Parameter(torch.ones(width))

        def forward(self, x: Any) -> Any:
            return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            linear = functools.partial(nn.Linear, bias=False)
            self.first, self.second, self.q, self.o = Norm(), Norm(), linear(width, width), linear(width, width)
            self.k, self.v = linear(width, key_heads * head), linear(width, key_heads * head)
            self.gate, self.up, self.down = linear(width, hidden), linear(width, hidden), linear(hidden, width)

        def forward(self, x: Any, start: int, cache: Any) -> Any:
            normed = self.first(x)
            q, k, v = (each(normed).unflatten(2, (-1, head)).transpose(1, 2) for each in (self.q, self.k, self.v))
            q, k = rotate(q, start), rotate(k, start)
            if cache is not None:
                cache[0][:, :, start:], cache[1][:, :, start:] = k, v
                k, v = cache
            seen = functional.scaled_dot_product_attention(q, k, v, is_causal=cache is None, enable_gqa=True)
            x = x + self.o(seen.transpose(1, 2).reshape(x.shape))
            normed = self.second(x)
            return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed, self.blocks = nn.Embedding(tokens, width), nn.ModuleList(Block() for _ in range(layers))
            self.norm, self.head = Norm(), nn.Linear(width, tokens, bias=False)

        def forward(self, text: Any, start: int = 0, caches: Any = None) -> Any:
            x = self.embed(text)
            for index, block in enumerate(self.blocks):
                x = block(x, start, caches and caches[index])
            return self.head(self.norm(x)).flatten(0, 1)

    return Model().to(on.device)


def llama_training(on: Setting) -> Step:
    model = llama(on, 384, 6, 6, 4, 2048)
    optimizer = on.torch.optim.AdamW(model.parameters(), 1e-5)
    return classifier_step(on, model, optimizer, on.labels(2048, 4, 128), on.labels(2048, 512))


def decoding(key_heads: int, keys: int, on: Setting) -> Step:
    model, token = on.compile(llama(on, 768, 12, key_heads, 4, 4096)), on.labels(4096, 1, 1)
    caches = [(on.randn(1, key_heads, keys, 64), on.randn(1, key_heads, keys, 64)) for _ in range(4)]

    def step() -> Sequence[Any]:
        with on.torch.no_grad():
            return [model(token, keys - 1, caches)]

    return step


def vision_transformer(on: Setting) -> Step:
    """ViT-Tiny's width, on 64 patches and a class token."""
    torch, nn = on.torch, on.torch.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.patches, self.token = nn.Conv2d(3, 192, 8, 8), nn.Parameter(torch.randn(1, 1, 192))
            self.positions, self.head = nn.Parameter(torch.randn(65, 192)), nn.Linear(192, 100)
            layers = (nn.TransformerEncoderLayer(192, 3, 768, 0.0, "gelu", 1e-6, True, True) for _ in range(6))
            self.body = nn.Sequential(*layers, nn.LayerNorm(192))

        def forward(self, images: Any) -> Any:
            x = self.patches(images).flatten(2).transpose(1, 2)
            x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.positions
            return self.head(self.body(x)[:, 0])

    model = Model().to(on.device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    return classifier_step(on, model, optimizer, on.randn(16, 3, 64, 64), on.labels(100, 16))


def wavenet(on: Setting) -> Step:
    """Gated, dilated, causal convolutions over sound."""
    torch, nn = on.torch, on.torch.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.start, self.end = nn.Conv1d(1, 64, 1), nn.Sequential(nn.ReLU(), nn.Conv1d(64, 256, 1))
            self.dilated = nn.ModuleList(nn.Conv1d(64, 128, 3, dilation=2**level) for level in range(8))
            self.mixes = nn.ModuleList(nn.Conv1d(64, 128, 1) for _ in range(8))

        def forward(self, sound: Any) -> Any:
            x, skips = self.start(sound), 0
            for dilated, mix in zip(self.dilated, self.mixes, strict=True):
                signal, gate = dilated(nn.functional.pad(x, (2 * dilated.dilation[0], 0))).chunk(2, 1)
                onward, skip = mix(signal.tanh() * gate.sigmoid()).chunk(2, 1)
                x, skips = x + onward, skips + skip
            return self.end(skips)

    model = Model().to(on.device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-5)
    return classifier_step(on, model, optimizer, on.randn(2, 1, 4000), on.labels(256, 2, 4000))


def recurrent(kind: str, on: Setting) -> Step:
    """A language model of characters."""
    nn = on.torch.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed, self.head = nn.Embedding(96, 256), nn.Linear(256, 96)
            self.layers = getattr(nn, kind)(256, 256, 2, batch_first=True)

        def forward(self, text: Any) -> Any:
            return self.head(self.layers(self.embed(text))[0]).flatten(0, 1)

    model = Model().to(on.device)
    optimizer = on.torch.optim.Adam(model.parameters(), 1e-4)
    return classifier_step(on, model, optimizer, on.labels(96, 32, 64), on.labels(96, 32 * 64))


# Six operations for each weight and token, and for each causal pair of tokens and feature in attention's two products.
LLAMA_FLOPS = 6 * 512 * (4 * (12 * 384 * 384 + 128 * 384) + 384 * 2048)
VIT_FLOPS = 6 * 16 * 65 * 6 * (12 * 192 * 192 + 2 * 65 * 192)
# A ReLU near the top of these networks reaches every weight. PyTorch's own float32 gradients are 1% from its
# float64 ones.
DEEP_KINKS = 0.05
PUBLISHED = [
    Workload("ResNet-18", resnet18, gradient_error=DEEP_KINKS),
    Workload("ResNet-18, channels last", functools.partial(resnet18, channels_last=True), gradient_error=DEEP_KINKS),
    Workload("MobileNetV2 blocks", mobilenet, gradient_error=DEEP_KINKS),
    Workload("U-Net", unet),
    Workload("Llama blocks", llama_training, flops=LLAMA_FLOPS),
    Workload("ViT", vision_transformer, flops=VIT_FLOPS),
    Workload("WaveNet", wavenet),
    Workload("LSTM, two layers", functools.partial(recurrent, "LSTM"), flops=6 * 2048 * 256 * (2 * 8 * 256 + 96)),
    Workload("GRU, two layers", functools.partial(recurrent, "GRU"), flops=6 * 2048 * 256 * (2 * 6 * 256 + 96)),
    Workload("decoding, 128 keys", functools.partial(decoding, 12, 128)),
    Workload("decoding, 4096 shared keys", functools.partial(decoding, 4, 4096)),
]
