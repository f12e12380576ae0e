"""Runs the uses of one file with whichever `torch` this Python has, and stores what they give: report.py NAME RESULTS.

A use is a function whose name begins with `use_`. It starts from seed 0 in an empty folder, and returns or yields
tensors, arrays, numbers and text, in any containers.
"""

import importlib
import inspect
import os
import pickle
import random
import sys
import tempfile
import traceback
from collections.abc import Mapping

import numpy as np
import torch


def plain(value):
    if isinstance(value, torch.Tensor):
        dense = value.detach().to_dense().as_subclass(torch.Tensor)
        return (dense.float() if dense.dtype == torch.bfloat16 else dense).numpy().copy()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or inspect.isgenerator(value):
        return [plain(item) for item in value]
    assert isinstance(value, np.ndarray | np.generic | int | float | str | bytes | None), type(value)
    return value


def give_torchvision_an_nms():
    """torchvision's extension does not load beside a PyTorch that was built for the CPU alone."""

    def nms(boxes, scores, threshold):
        waiting, kept = scores.argsort(descending=True, stable=True), []
        while len(waiting):
            kept.append(int(best := waiting[0]))
            waiting = waiting[1:][~(torchvision.ops.box_iou(boxes[best][None], boxes[waiting[1:]])[0] > threshold)]
        return torch.tensor(kept, dtype=torch.int64)

    try:
        import torchvision
    except RuntimeError:
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float threshold) -> Tensor")
        torch.library.impl("torchvision::nms", "cpu", nms)
        for name in [name for name in sys.modules if name.startswith("torchvision")]:
            del sys.modules[name]
        import torchvision

        torchvision.extension._has_ops = lambda: True


def main(file, results_file, *only):
    if "gradsmith" not in torch.__version__:
        give_torchvision_an_nms()
    results = {"version": str(torch.__version__)}
    for name, use in list(vars(importlib.import_module(f"uses.{file}")).items()):
        if name.startswith("use_") and (not only or name in only):
            for seed in (random.seed, np.random.seed, torch.manual_seed):
                seed(0)
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                try:
                    results[name] = plain(use())
                except Exception:
                    results[name] = RuntimeError(traceback.format_exc())
    with open(results_file, "wb") as stream:
        pickle.dump(results, stream)


if __name__ == "__main__":
    main(*sys.argv[1:])
