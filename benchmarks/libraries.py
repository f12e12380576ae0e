"""Time distilgpt2 through transformers, which runs unchanged on each library. It downloads the model, of 350 MB."""

import argparse
import functools
import os
from typing import Any

from timing import EAGER, OURS, Comparison, Setting, Step, Workload, format_seconds


def distilgpt2(on: Setting) -> Any:
    if hasattr(on.torch, "replace_torch"):
        on.torch.replace_torch()
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


def fine_tuning(on: Setting) -> Step:
    """The step that `Trainer` takes by default: dropout, clipping and a fused AdamW."""
    model = distilgpt2(on).train()
    optimizer, ids = on.torch.optim.AdamW(model.parameters(), 5e-5, fused=True), on.labels(50257, 4, 128)

    def step() -> list[Any]:
        optimizer.zero_grad()
        (loss := model(ids, labels=ids).loss).backward()
        on.torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return [loss]

    return step


def generating(batch: int, on: Setting) -> Step:
    model, ids = distilgpt2(on), on.labels(50257, batch, 16)
    options = {"min_new_tokens": 32, "max_new_tokens": 32, "do_sample": False, "pad_token_id": 50256}
    return lambda: [model.generate(ids, attention_mask=on.torch.ones_like(ids), **options)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    for workload in (
        Workload("Fine-tuning, 4 x 128 tokens", fine_tuning),
        Workload("Generating 32 tokens", functools.partial(generating, 1)),
        Workload("Generating 32 tokens, 8 prompts", functools.partial(generating, 8)),
    ):
        with Comparison([OURS, EAGER], len(os.sched_getaffinity(0)), "cpu", "cpu") as comparison:
            comparison.load(workload)
            times = comparison.seconds(rounds, 0.5)
        print(f"{workload.title}: {format_seconds(times[OURS])}, {times.ratio():.2f}x PyTorch")


if __name__ == "__main__":
    main()
