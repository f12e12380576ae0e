"""Every way in which an op is known to differ from PyTorch's, and why. The tests excuse nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from agreement import difference, mismatches
from gradient_calls import derivatives
from op_table import arrays_in, expanded, map_arrays, run, strided

from gradsmith import Tensor
from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.samples import Constant


@dataclass(frozen=True)
class Case:
    op: object
    sample: dict
    ours: object
    theirs: object

    def refused_with(self, *phrases):
        """Whether PyTorch, and only PyTorch, raised, with one of these in its message."""
        only = isinstance(self.theirs, Exception) and not isinstance(self.ours, Exception)
        return only and any(phrase in str(self.theirs) for phrase in phrases)

    def has(self, dtype):
        return any(array.dtype == dtype for array in arrays_in(self.sample))

    def has_number_for_tensor(self):
        tensors = [self.sample[p.name] for p in self.op.signature.parameters if p.type is Type.TENSOR]
        return any(isinstance(value, int | float) for value in tensors)

    def is_right(self):
        """Whether our result is the one that PyTorch gives in float64, converted to our dtype."""
        exact = [name for name, role in self.op.declaration.roles.items() if role == "bool"]
        exact += ["target"] * (self.op.name == "nll_loss")
        wide = map_arrays(self.sample, lambda name, array: array if name in exact else array.astype("float64"))
        for parameter in self.op.signature.parameters:
            if parameter.type in (Type.TENSOR, Type.SCALAR) and isinstance(wide[parameter.name], int | float):
                number = float(wide[parameter.name])
                wide[parameter.name] = np.array(number) if parameter.type is Type.TENSOR else number
        expected = run(torch, self.op, wide)
        if isinstance(self.ours, Exception) or isinstance(expected, Exception):
            return False
        ours, expected = self.ours.numpy(), expected.numpy()
        expected = expected.astype("int64") if ours.dtype == "uint8" else expected
        return ours.shape == expected.shape and not mismatches(ours, expected.astype(ours.dtype)).any()

    def agrees_outside(self, ignored):
        return difference(self.ours, self.theirs, ignored=ignored) is None


@dataclass(frozen=True)
class Difference:
    ops: str
    """Names with spaces between, or "*"."""
    reason: str
    explains: Callable[[Case], bool]


def _is_negative_whole(value):
    return np.ndim(value) == 0 and np.asarray(value).dtype.kind == "i" and value < 0


def _picks_the_same_elements(case):
    """In the sample as it is, or as the tests of layouts expand it."""
    pair = [result if isinstance(result, tuple) else (None, result) for result in (case.ours, case.theirs)]
    if case.sample.get("stable") or difference(pair[0][0], pair[1][0]):
        return False
    return any(
        np.array_equal(*(np.take_along_axis(array, at.numpy(), case.sample["dim"]) for _, at in pair), equal_nan=True)
        for array in (case.sample["self"], expanded(case.sample["self"]))
    )


def _has_logits_slope(case):
    x, slope = case.sample["self"], case.ours[0].numpy(force=True)
    steep = (x == 0) & (case.sample["eps"] is None)
    return (slope[steep] == np.inf).all() and case.agrees_outside(np.isnan(x) | steep)


def _in_float64(case):
    return derivatives(torch, case.op, map_arrays(case.sample, lambda _, array: array.astype("float64")))


def _with_real_exponent(case):
    return derivatives(torch, case.op, case.sample | {"other": case.sample["other"].astype(case.sample["self"].dtype)})


def _with_real_shape(case):
    wide = map_arrays(case.sample, lambda _, array: array.astype("float64"))
    return derivatives(torch, case.op, wide | {"self": wide["self"].view(Constant)})


def _is_right_in_float32(case):
    """A float32 product keeps its rounding when it is added to float64."""
    is_widened = case.has("float32") and case.has("float64")
    return replace(case, ours=case.ours.float() if is_widened else case.ours).is_right()


VALUES = [
    Difference(
        "i0",
        "It is +inf at either infinity, where PyTorch's is NaN.",
        lambda c: (c.ours.numpy()[(far := np.isinf(c.sample["self"]))] == np.inf).all() and c.agrees_outside(far),
    ),
    Difference(
        "gelu",
        "It is +inf at +inf. PyTorch's float32 kernel for AVX-512 gives NaN there.",
        lambda c: (c.ours.numpy()[(far := c.sample["self"] == np.inf)] == np.inf).all() and c.agrees_outside(far),
    ),
    Difference(
        "sort argsort topk",
        "Equal elements always stay in their order, where PyTorch's order is not defined.",
        _picks_the_same_elements,
    ),
    Difference(
        "index_select index_add index_add_",
        "An index that is out of bounds is always an IndexError. PyTorch's error, if any, depends on the shapes.",
        lambda c: type(c.ours) is IndexError and c.sample["index"].max() >= c.sample["self"].shape[c.sample["dim"]],
    ),
    Difference(
        "hardtanh",
        "For uint8, a negative limit is converted as any number is: a whole one is taken, and a fraction refused.",
        lambda c: (
            c.has("uint8")
            and c.sample["min_val"] < 0
            and isinstance(c.ours, Exception) != isinstance(c.theirs, Exception)
        ),
    ),
    Difference(
        "bitwise_left_shift bitwise_right_shift",
        "Two bools are shifted as the integers that they count as.",
        lambda c: c.refused_with("not implemented for 'Bool'"),
    ),
    Difference(
        "softsign",
        "Integers become floats first, so the denominator cannot wrap round.",
        lambda c: c.sample["self"].dtype.kind in "iu" and c.is_right(),
    ),
    Difference(
        "*",
        "A number may stand for any tensor argument. Where that is no help either, the error is about dtypes.",
        lambda c: (
            c.has_number_for_tensor()
            and isinstance(c.theirs, TypeError)
            and (isinstance(c.ours, RuntimeError) or c.is_right())
        ),
    ),
    Difference(
        "add sub rsub l1_loss dist",
        "A bool counts as 0 or 1 once another operand has made the result a number.",
        lambda c: c.refused_with("with a bool tensor is not supported", "Boolean alpha") and c.is_right(),
    ),
    Difference(
        "addcdiv lerp nll_loss",
        "Operands of different dtypes are promoted, as for any other op.",
        lambda c: (
            c.refused_with("Integer division with addcdiv", "expected dtype", "expected scalar type", "lerp_kernel")
            and c.is_right()
        ),
    ),
    Difference(
        "addmv addbmm baddbmm",
        "The added term is promoted with the product.",
        lambda c: c.refused_with("must have the same dtype", "dtypes must be the same") and _is_right_in_float32(c),
    ),
    Difference(
        "addr",
        "A factor of any type is taken if it is whole.",
        lambda c: c.refused_with("must not be a floating point number", "only supported for Boolean") and c.is_right(),
    ),
    Difference(
        "ldexp",
        "The power of two has the result's dtype, where PyTorch's has a float32 exponent's, or refuses a bool one.",
        lambda c: (c.has("bool") or (c.has("float32") and c.has("float64"))) and c.is_right(),
    ),
    Difference(
        "clamp clamp_min clamp_max pow",
        "The loops that serve integers serve bools too.",
        lambda c: c.refused_with("not implemented for 'Bool'") and c.is_right(),
    ),
    Difference(
        "lt le gt ge eq ne clamp clamp_min clamp_max floor_divide remainder fmod fmax fmin threshold",
        "A negative number beside a uint8 tensor keeps its value, where PyTorch first wraps it round to 256 more.",
        lambda c: c.has("uint8") and any(map(_is_negative_whole, c.sample.values())) and c.is_right(),
    ),
    Difference(
        "addmm",
        "A fractional factor of integer matrices is refused, where PyTorch silently truncates it.",
        lambda c: "must not be floating point numbers" in str(c.ours),
    ),
    Difference(
        "mm matmul",
        "A product of bool matrices is refused even when it has no terms.",
        lambda c: c.has("bool") and isinstance(c.ours, NotImplementedError) and 0 in c.sample["self"].shape,
    ),
    Difference(
        "dot matmul bmm addmm rms_norm lstm_cell",
        "A dtype that is wrong is a plain RuntimeError, where PyTorch may raise its subclass NotImplementedError.",
        lambda c: type(c.ours) is RuntimeError and type(c.theirs) is NotImplementedError,
    ),
    Difference(
        "logsumexp",
        "An empty `dim` means every dimension, as it does for sum; PyTorch fails on it by accident.",
        lambda c: c.sample["dim"] == [] and c.refused_with("doesn't match the broadcast shape"),
    ),
    Difference(
        "cross_entropy_loss nll_loss",
        "With no classes, a class index is always out of bounds, and a sum over probabilities is 0 rather than NaN.",
        lambda c: c.sample["self"].shape[1:2] == (0,) and (isinstance(c.ours, IndexError) or c.ours.item() == 0),
    ),
]

GRADIENTS = [
    Difference(
        "igamma igammac",
        "A whole shape is widened first. PyTorch's backward takes its lgamma in float32, and fails on a bool.",
        lambda c: (
            c.sample["self"].dtype.kind != "f"
            and difference(
                [g.double() for g in c.ours], _with_real_shape(c), None if c.has("float64") else (1e-6, 1e-6)
            )
            is None
        ),
    ),
    Difference(
        "addr",
        "Mixed dtypes have gradients, where PyTorch's backward fails.",
        lambda c: (
            c.refused_with("must have the same dtype")
            and difference([g.double() for g in c.ours], _in_float64(c), (1e-6, 1e-6)) is None
        ),
    ),
    Difference(
        "ldexp",
        "It is right for a negative whole exponent, where PyTorch's is zero.",
        lambda c: difference(c.ours, _with_real_exponent(c)[:1], (1e-6, 1e-6)) is None,
    ),
    Difference(
        "dist",
        "For p=0 it is zero, where PyTorch's backward fails.",
        lambda c: c.sample["p"] == 0 and c.refused_with("undefined Tensor") and not any(map(Tensor.any, c.ours)),
    ),
    Difference(
        "elu selu celu hardtanh hardswish softshrink hardshrink",
        "At NaN, where there is no slope, it gives what PyTorch's scalar kernel gives. Its vector kernel differs.",
        lambda c: (
            c.agrees_outside(np.isnan(c.sample["self"]))
            and difference(c.ours, derivatives(torch, c.op, c.sample, layout=strided)) is None
        ),
    ),
    Difference(
        "lgamma digamma hardsigmoid",
        "PyTorch's float64 trigamma has nine digits, and its hardsigmoid's slope is a float32 sixth.",
        lambda c: difference(c.ours, c.theirs, (1e-7, 1e-7)) is None,
    ),
    Difference(
        "digamma",
        "Its slope at a pole is infinite, where PyTorch's is a large number that rounding chooses.",
        lambda c: (
            difference(c.ours, c.theirs, (1e-7, 1e-7), (c.ours[0].isinf().numpy() & (c.theirs[0] > 1e9).numpy()))
            is None
        ),
    ),
    Difference(
        "logit",
        "A NaN has a NaN slope, and either zero a slope of +inf. PyTorch's kernels disagree about both.",
        _has_logits_slope,
    ),
    Difference(
        "hardsigmoid",
        "It has higher derivatives, which are zero.",
        lambda c: c.refused_with("hardsigmoid_backward is not implemented"),
    ),
    Difference(
        "cumprod",
        "It never divides, so a row with an element that is not finite has fewer NaNs in its gradient.",
        lambda c: c.agrees_outside(~np.isfinite(c.sample["self"]).all(c.sample["dim"], keepdims=True)),
    ),
    Difference(
        "prod",
        "An element that is not finite still gets the product of the others; PyTorch divides by it, and gets NaN.",
        lambda c: c.agrees_outside(~np.isfinite(c.sample["self"])),
    ),
    Difference(
        "floor_divide",
        "Its gradient is zero, as that of PyTorch's div(rounding_mode='floor') is.",
        lambda c: c.refused_with("is not implemented") and not any(grad.any() for grad in c.ours),
    ),
    Difference(
        "pow logaddexp logaddexp2 atan2 masked_fill",
        "PyTorch's backward fails when another operand is a bool or an integer, although its forward works.",
        lambda c: c.refused_with("bool tensor is not supported", "Autograd not support dtype", "INTERNAL ASSERT"),
    ),
    Difference(
        "atan2",
        "PyTorch negates a uint8 operand in uint8, which wraps round.",
        lambda c: c.sample["self"].dtype == "uint8",
    ),
    Difference(
        "var",
        "Where an infinite element makes the variance NaN, its gradient is all NaN; some of PyTorch's is infinite.",
        lambda c: c.agrees_outside(c.ours[0].isnan().numpy() & c.theirs[0].isinf().numpy()),
    ),
    Difference(
        "pow",
        "NaN ** 0 has a NaN slope for a tensor exponent. Masking it would lose the mixed second derivative at 0.",
        lambda c: c.agrees_outside(np.isnan(c.sample["self"]) & (c.sample["exponent"] == 0)),
    ),
    Difference(
        "var std",
        "With an empty `dim`, PyTorch's gradient divides by the wrong count. Finite differences agree with ours.",
        lambda c: c.sample.get("dim") == [],
    ),
    Difference(
        "cross_entropy_loss",
        "An ignored row gets a gradient of zero even if its scores are not finite.",
        lambda c: (
            c.sample["target"].shape == c.sample["self"].shape[:1]
            and c.agrees_outside((c.sample["target"] == c.sample["ignore_index"])[:, None] & (c.ours[0] == 0).numpy())
        ),
    ),
]

THIRD_DERIVATIVES = [
    *GRADIENTS,
    Difference(
        "layer_norm",
        "PyTorch's is wrong, because its saved statistics have no graph. Finite differences agree with ours.",
        lambda c: True,
    ),
]

KEYWORDS = [
    Difference(
        "div",
        "An alias has every overload, so true_divide takes a rounding_mode too.",
        lambda c: c.refused_with("true_divide() got an unexpected keyword"),
    ),
    Difference(
        "split",
        "The first argument may be `input`, as it is everywhere else; PyTorch calls this one only `tensor`.",
        lambda c: c.refused_with("unexpected keyword argument 'input'"),
    ),
]

# An operator is its function under another name, so it raises that function's error where PyTorch raises TypeError.
OPERATOR_ERRORS = {"__invert__": NotImplementedError, "__matmul__": RuntimeError}

# PyTorch's results for these are not contiguous, and ours are.
LAYOUTS = ("nonzero", "gru_cell")


def unexplained(table, op, sample, ours, theirs, tolerance=None):
    """How two outcomes differ, unless they do not or the table says why."""
    found = difference(ours, theirs, tolerance)
    rows = [row for row in table if row.ops == "*" or op.name in row.ops.split()] if found else []
    return None if any(row.explains(Case(op, sample, ours, theirs)) for row in rows) else found
