"""GPT-2's architecture, its training loop and its sampler, for char_gpt.py and distilgpt2.py."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tqdm import trange

import gradsmith as torch
from gradsmith import Tensor, nn
from gradsmith.nn import functional


@dataclass
class Config:
    vocab_size: int
    n_positions: int
    n_embd: int
    n_layer: int
    n_head: int


class Block(nn.Module):
    """Its parameters have the names that GPT-2's published weights have."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width, self.heads = config.n_embd, config.n_head
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict({"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)})
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor, cache: list[Tensor] | None) -> Tensor:
        """A cache holds the earlier keys and values. Once it has any, `x` is a single new position."""
        projected = self.attn.c_attn(self.ln_1(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        is_first = not cache
        if cache:
            key, value = torch.cat([cache[0], key], 2), torch.cat([cache[1], value], 2)
        if cache is not None:
            cache[:] = key, value
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=is_first)
        x = x + self.attn.c_proj(attended.transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(functional.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class GPT(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.n_positions, config.n_embd)
        self.h = nn.ModuleList(Block(config) for _ in range(config.n_layer))
        self.ln_f = nn.LayerNorm(config.n_embd)
        for embedding in (self.wte, self.wpe):
            nn.init.normal_(embedding.weight, std=0.02)

    def forward(self, tokens: Tensor, caches: list[list[Tensor]] | None = None) -> Tensor:
        """The logits of each next token. The output layer is the embedding itself."""
        start = caches[0][0].size(2) if caches and caches[0] else 0
        x = self.wte(tokens) + self.wpe.weight[start : start + tokens.size(1)]
        for number, block in enumerate(self.h):
            x = block(x, caches[number] if caches else None)
        return functional.linear(self.ln_f(x), self.wte.weight)

    def generate(self, prompt: list[int], count: int, top_k: int) -> Iterator[int]:
        """Each token is drawn from the `top_k` likeliest."""
        tokens, room = list(prompt), 0
        for _ in range(count):
            if room == 0:  # the positions are used up, so start again from the latest half of them
                caches, fresh = [[] for _ in self.h], tokens[-max(1, self.config.n_positions // 2) :]
                room = self.config.n_positions
            with torch.no_grad():
                logits = self(torch.tensor([fresh], device=self.wte.weight.device), caches)[0, -1].cpu()
            best, indices = logits.topk(min(top_k, len(logits)))
            room, fresh = room - len(fresh), [indices[torch.multinomial(best.softmax(0), 1)].item()]
            tokens += fresh
            yield fresh[0]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {path} as UTF-8 text: {error}")


def loss_on(model: GPT, windows: Tensor) -> Tensor:
    windows = windows.to(model.wte.weight.device)
    return functional.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


@torch.no_grad()
def evaluate(model: GPT, tokens: Tensor, length: int, batch_size: int) -> float:
    """The mean loss over one batch of evenly spaced windows."""
    windows = tokens.unfold(0, length + 1, 1)
    return loss_on(model, windows[:: math.ceil(len(windows) / batch_size)]).item()


def train(model: GPT, tokens: Tensor, length: int, batch_size: int, steps: int, lr: float) -> None:
    """On random windows of the tokens, with a short warm-up and then a falling rate."""
    matrices, vectors = ([p for p in model.parameters() if (p.ndim > 1) == wanted] for wanted in (True, False))
    optimizer = torch.optim.AdamW([{"params": matrices}, {"params": vectors, "weight_decay": 0}], lr, (0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(10 * (step + 1), steps - step) / steps)
    windows = tokens.unfold(0, length + 1, 1)
    for _ in (progress := trange(steps, desc="training", unit="step")):
        loss = loss_on(model, windows[torch.randint(len(windows), (batch_size,))])
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
