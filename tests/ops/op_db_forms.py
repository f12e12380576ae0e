"""PyTorch's op samples in the other dtypes, and under vmap. `python tests/ops/op_db_forms.py` runs every sample."""

import itertools
import random
import sys
import warnings

import numpy as np
import op_db
import torch
from agreement import describe, dtype_name, is_tensor, outcome
from op_db import Verdict, tensors_in
from op_db_exceptions import canonical

import gradsmith

FORMS = ("bfloat16", "float16", "complex128", "int8", "int16", "vmap")


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def array_of(tensor):
    return tensor.detach().to(sys.modules[type(tensor).__module__.partition(".")[0]].complex128).numpy(force=True)


def mapped(change, value):
    if isinstance(value, dict):
        return {key: mapped(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(change, item) for item in value)
    return change(value) if is_tensor(value) else value


def weights_for(library, output):
    """Eighths, which every dtype holds."""
    parts = np.random.default_rng(0).integers(4, 12, (2, *output.shape)) / 8
    return library.tensor(parts[0] + 1j * parts[1] if output.is_complex() else parts[0]).to(output.dtype)


def gradients(library, results, inputs):
    outputs = [each for each in tensors_in(results) if each.requires_grad]
    found = [None] * len(inputs)
    if outputs and inputs:
        found = library.autograd.grad(outputs, inputs, [weights_for(library, y) for y in outputs], allow_unused=True)
    return [library.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True)]


def run(library, entry, function, args, keywords):
    results = canonical(library, entry, function(*args, **keywords), args, keywords)
    inputs = [each for each in dict.fromkeys(tensors_in([args, keywords])) if each.requires_grad]
    return tensors_in(results), outcome(gradients, library, results, inputs)


def disagreement(ours, theirs, tolerance, exact=None):
    """`tolerance` is a share of the largest element. Ours may also be within twice PyTorch's error of `exact`."""
    forms = [[(dtype_name(each.dtype), tuple(each.shape)) for each in side] for side in (ours, theirs)]
    if forms[0] != forms[1]:
        return f"{forms[0]}, not {forms[1]}"
    for at, (a, b) in enumerate(zip(map(array_of, ours), map(array_of, theirs), strict=True)):
        truth = array_of(exact[at]) if exact and exact[at].shape == b.shape else b
        finite = np.isfinite(b) & np.isfinite(truth)
        slack = tolerance * max(abs(truth[np.isfinite(truth)]).max(initial=0), 1) if is_inexact(ours[at]) else 0
        theirs_off = abs(b - truth)[finite].max(initial=0) if is_inexact(ours[at]) else 0
        is_right = (abs(a - b) <= slack) | (abs(a - truth) <= max(slack, 2 * theirs_off)) | (a == b) | (a == truth)
        is_right |= np.isnan(a) & (np.isnan(b) | np.isnan(truth)) | (
            ~np.isfinite(a) & ~np.isfinite(b) & theirs[at].is_complex()
        )
        if not is_right.all():
            return f"result {at} has {a[~is_right][0]:.6g}, not {b[~is_right][0]:.6g}"
    return None


def _note(verdict, args, keywords, ours, theirs, judge):
    verdict.compared += 1
    for part, name in enumerate(("value", "gradient")):
        found = ours if isinstance(ours, Exception) else ours[part]
        if isinstance(theirs[part], Exception):
            return
        if problem := repr(found) if isinstance(found, Exception) else judge(found, part):
            call = f"{describe(args)} { {key: describe(value) for key, value in keywords.items()} }"
            (verdict.refused if isinstance(found, Exception) else verdict.wrong).append(f"{name}: {problem}, in {call}")
            return


def compare_in_dtype(entry, function, args, keywords, dtype, verdict):
    given = op_db.translate([args, keywords], {})
    theirs = outcome(run, torch, entry, entry.op, args, keywords)
    if isinstance(theirs, Exception):
        return
    is_narrow = any(each.is_floating_point() and each.itemsize == 2 for each in tensors_in([args, keywords, theirs]))
    has_singles = any(each.dtype in (torch.float32, torch.complex64) for each in tensors_in([args, keywords, theirs]))
    tolerance = (
        4 * torch.finfo(dtype).eps
        if is_narrow and dtype.is_floating_point
        else 1e-2
        if is_narrow
        else 1e-5
        if has_singles
        else 1e-7
    )

    def judge(found, part):
        if not (problem := disagreement(found, theirs[part], tolerance)) or not (is_narrow or has_singles):
            return problem
        wide = mapped(
            lambda x: x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x,
            [args, keywords],
        )
        exact = outcome(run, torch, entry, entry.op, *wide)
        is_known = not isinstance(exact, Exception) and not isinstance(exact[part], Exception)
        return disagreement(found, theirs[part], tolerance, exact[part]) if is_known else problem

    _note(verdict, args, keywords, outcome(run, gradsmith, entry, function, *given), theirs, judge)


def compare_under_vmap(entry, function, args, keywords, verdict):
    """Against a loop, with every tensor mapped over, and with only the first. Each sample has its own gradients."""

    def on(library, call, given):
        def one_sample(*tensors):
            def results(*floats):
                rest, own = iter(tensors), iter(floats)
                filled = mapped(lambda x: (next(rest), next(own))[1] if x.requires_grad else next(rest), given)
                found = tensors_in(canonical(library, entry, call(*filled[0], **filled[1]), *filled))
                return [y for y in found if is_inexact(y)] or [library.zeros(())], found

            floats = [x for x, model in zip(tensors, tensors_in(given), strict=True) if model.requires_grad]
            if not floats or library is torch:
                return results(*floats)[1], []
            outputs, pull_back, found = library.func.vjp(results, *floats, has_aux=True)
            return found, list(pull_back([weights_for(library, y) for y in outputs]))

        return one_sample

    def batches(library, tensors, dims):
        pairs = zip((x.detach() for x in tensors), dims, strict=True)
        return [x if dim is None else library.stack([x, x * 0.875 if is_inexact(x) else x]) for x, dim in pairs]

    given, count = op_db.translate([args, keywords], {}), len(tensors_in([args, keywords]))
    for dims in {(0,) * count, (0,) + (None,) * (count - 1), (None,) * (count - 1) + (0,)} if count else ():
        theirs = torch.vmap(on(torch, entry.op, [args, keywords]), dims)
        one_sample, tensors = on(gradsmith, function, given), batches(gradsmith, tensors_in(given), dims)
        rows = [
            outcome(one_sample, *(x if dim is None else x[at].clone() for x, dim in zip(tensors, dims, strict=True)))
            for at in (0, 1)
        ]
        if any(isinstance(row, Exception) for row in rows):
            continue
        looped = outcome(
            lambda rows: [
                [gradsmith.stack(pair) for pair in zip(*parts, strict=True)] for parts in zip(*rows, strict=True)
            ],
            rows,
        )
        ours = outcome(gradsmith.vmap(one_sample, dims), *tensors)
        if isinstance(looped, Exception) or (
            isinstance(ours, Exception)
            and isinstance(outcome(theirs, *batches(torch, tensors_in([args, keywords]), dims)), Exception)
        ):
            continue
        _note(
            verdict,
            args,
            keywords | {"in_dims": dims},
            ours,
            looped,
            lambda found, part, looped=looped: disagreement(found, looped[part], 1e-6),
        )


def judge(entry, function, form, most_samples=None):
    verdict, dtype = Verdict(), torch.float64 if form == "vmap" else getattr(torch, form)
    if form == "vmap" and dtype not in entry.supported_dtypes("cpu"):
        dtype = torch.int64
    if dtype not in entry.supported_dtypes("cpu"):
        return verdict
    torch.default_generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    tracked = (
        entry.supports_autograd
        and dtype in entry.supported_backward_dtypes("cpu")
        and is_inexact(torch.empty(0, dtype=dtype))
    )
    with warnings.catch_warnings(action="ignore"):
        samples = list(entry.sample_inputs_func(entry, "cpu", dtype, tracked))
        for sample in itertools.islice(samples, 0, None, -(-len(samples) // most_samples) or 1 if most_samples else 1):
            args = (op_db.prepared(entry, sample.input), *sample.args)
            try:
                if form == "vmap":
                    compare_under_vmap(entry, function, args, sample.kwargs, verdict)
                else:
                    compare_in_dtype(entry, function, args, sample.kwargs, dtype, verdict)
            except op_db.Foreign:
                continue
    return verdict


def verdicts(form, most_samples=None, names=()):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    pairs = [(entry, op_db.counterpart(entry)) for entry in op_db.entries() if not names or entry.name in names]
    found = {entry.full_name: judge(entry, function, form, most_samples) for entry, function in pairs if function}
    torch.set_num_threads(threads)
    return {name: verdict for name, verdict in found.items() if verdict.compared}


if __name__ == "__main__":
    for form in [word for word in sys.argv[1:] if word in FORMS] or FORMS:
        found = verdicts(form, names=[word for word in sys.argv[1:] if word not in FORMS])
        for name, verdict in found.items():
            for kind, problems in (("WRONG", verdict.wrong), ("raises", verdict.refused)):
                if problems:
                    print(f"{form} {name} {kind} {len(problems)}/{verdict.compared}: {problems[0][:230]}")
        print(f"{form}: {sum(verdict.agrees for verdict in found.values())} of {len(found)} entries agree", flush=True)
