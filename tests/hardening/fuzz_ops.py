"""An op with any arguments raises, or gives results that can be read and differentiated twice."""

import functools
import math

import numpy as np

import gradsmith
from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.samples import samples_of
from gradsmith.compiler.semantics.library import load_library

OPS = list(load_library(None).ops.values())
ERRORS = (RuntimeError, TypeError, ValueError, IndexError, OverflowError, MemoryError, ZeroDivisionError)
DTYPES = [getattr(gradsmith, name) for name in ("bool", "uint8", "int32", "int64", "float32", "float64")]
# Nothing lies between: a size of a billion is no fault, and would only be slow.
SMALL, HUGE = (0, 0, 1, 1, 2, 3, 5, 8, 17, -1, -2, -3), (2**40, 2**61, 2**62, 2**63 - 1, -(2**63), -(2**40), 2**70)
REALS = (0.0, -0.0, 0.5, 1.0, -1.0, 3.0, 1e-300, 1e300, -1e300, math.inf, -math.inf, math.nan)
WRONG_TYPES = (None, "text", "\ud800", object(), [None], [[1]], (), {}, 1.5, True, 1j, gradsmith.float16, np.ones(2))
MOST_ELEMENTS = 20_000


@functools.cache
def samples(op):
    return samples_of(op, np.random.default_rng(0))


def integer(rng, near=0):
    return rng.choice([near + 1, near - 1, -near, rng.choice(SMALL), rng.choice(SMALL), rng.choice(HUGE)])


def integers(rng, values):
    values = list(values)
    at = rng.randrange(len(values) + 1)
    match rng.randrange(6):
        case 0:
            del values[at:]
        case 1:
            values[at:at] = [integer(rng)] * rng.choice([1, 1, 2, 70])
        case 2:
            values = [integer(rng)] * len(values)
        case _:
            values[at - 1 : at] = [integer(rng, value) for value in values[at - 1 : at]]
    return values


def other_tensor(rng, tensor):
    shape, flat = list(tensor.shape), gradsmith.cat([tensor.flatten(), tensor.new_ones(1)])
    match rng.randrange(8):
        case 0:
            return tensor.to(rng.choice(DTYPES))
        case 1:
            strides = [rng.choice([0, 1, 2, 7]) for _ in shape]
            return flat.repeat(8 * sum(shape) // len(flat) + 2).as_strided(shape, strides, rng.randrange(2))
        case 2:
            order = rng.sample(range(len(shape)), len(shape))
            return tensor.permute(order).contiguous().permute([order.index(d) for d in range(len(shape))])
        case 3:
            flat[rng.randrange(len(flat))] = rng.choice(REALS) if flat.is_floating_point() else integer(rng, 2)
        case 4:
            shape = [rng.choice([size, 2**40]) for size in shape] or [1]
            shape[rng.randrange(len(shape))] = 0
            return tensor.new_empty(shape)
        case 5:
            shape.insert(rng.randrange(len(shape) + 1), rng.choice([0, 1, 1, 2]))
        case 6:
            del shape[rng.randrange(len(shape) + 1) :]
        case _:
            shape = [rng.choice([size, size, size + 1, max(size - 1, 0), 0, 1, 19]) for size in shape]
    count = min(math.prod(shape), MOST_ELEMENTS)
    return flat.repeat(count // len(flat) + 1)[:count].view(shape)


def other_value(rng, kind, value, arguments):
    tensors = [each for each in arguments if isinstance(each, gradsmith.Tensor)]
    if rng.random() < 0.08:
        return rng.choice([*WRONG_TYPES, *tensors, *tensors])
    if kind is Type.TENSOR:
        return other_tensor(rng, value if isinstance(value, gradsmith.Tensor) else gradsmith.ones(3))
    if kind is Type.TENSORS:
        return [other_tensor(rng, t) if rng.random() < 0.5 else t for t in value or () for _ in range(rng.randrange(3))]
    if kind is Type.INTS:
        return integers(rng, value or ())
    if kind is Type.INT:
        return integer(rng, value or 0)
    choices = {Type.BOOL: (False, True), Type.DTYPE: DTYPES, Type.FLOAT: REALS, Type.SCALAR: REALS + SMALL + HUGE}
    return rng.choice(choices.get(kind, (value, "", "sum", "none")))


def as_argument(kind, value):
    if isinstance(value, np.ndarray):
        return gradsmith.tensor(np.asarray(value))
    if kind is Type.TENSORS and value is not None:
        return [as_argument(Type.TENSOR, item) for item in value]
    return getattr(gradsmith, value) if kind is Type.DTYPE and value else value


def tensors_in(values):
    flat = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    return [item for item in flat if isinstance(item, gradsmith.Tensor)]


def run_case(rng):
    op = rng.choice(OPS)
    sample, kinds = rng.choice(samples(op)), {parameter.name: parameter.type for parameter in op.signature.parameters}
    arguments = {name: as_argument(kind, sample[name]) for name, kind in kinds.items()}
    name = op.name + "_" if rng.random() < 0.2 and hasattr(gradsmith._ops, op.name + "_") else op.name
    try:
        for changed in rng.sample(list(kinds), min(len(kinds), rng.choice([1, 1, 1, 2, 2, 3]))):
            arguments[changed] = other_value(rng, kinds[changed], arguments[changed], arguments.values())
        inputs = [x for x in tensors_in(arguments.values()) if x.is_floating_point() and rng.random() < 0.8]
        inputs = [x.requires_grad_() for x in inputs]
        if name.endswith("_") and isinstance(arguments.get("self"), gradsmith.Tensor):
            arguments["self"] = arguments["self"].clone()
        values = tensors_in([getattr(gradsmith._ops, name)(**arguments)])
        for create_graph in rng.choice([(False,), (True, False)]):
            totals = [(value * value).sum() for value in values[:5] if value.numel() <= MOST_ELEMENTS]
            if totals := [total for total in totals if total.requires_grad]:
                values = tensors_in(
                    gradsmith.autograd.grad(totals, inputs, None, True, create_graph, allow_unused=True)
                )
    except ERRORS:
        return False
    return True
