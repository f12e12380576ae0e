"""Ways to make many calls out of an op's few samples. Each yields samples."""

import itertools
import math

import numpy as np
from agreement import DTYPES
from op_table import arrays_in, generator_for, map_arrays, map_floats, samples

from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.semantics.kinds import POINTWISE

WIDEST_STEP = 64  # elements that a turn of any of PyTorch's vector loops takes
SPECIAL = (0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, 2.5, -3.0, 1e-20, 100.0, -100.0, math.inf, -math.inf, math.nan)
MOST_COMBINATIONS = 60_000


def convert(array, dtype):
    if dtype.startswith("float"):
        return array.astype(dtype)
    whole = np.rint(array * 2)
    return (array > 0.7 if dtype == "bool" else np.abs(whole) if dtype == "uint8" else whole).astype(dtype)


def in_dtype(sample, dtype):
    return map_floats(sample, lambda _, array: convert(array, dtype))


def float_names(sample):
    return [name for name, value in sample.items() if isinstance(value, np.ndarray) and value.dtype.kind == "f"]


def named(op, *types):
    return [parameter.name for parameter in op.signature.parameters if parameter.type in types]


def floats(op):
    return (in_dtype(sample, dtype) for sample in samples(op) for dtype in ("float64", "float32"))


def dtypes(op):
    for sample, dtype in itertools.product(samples(op), DTYPES):
        yield in_dtype(sample, dtype)
    for name, given, asked in itertools.product(named(op, Type.DTYPE), DTYPES, DTYPES):
        yield in_dtype(samples(op)[0], given) | {name: asked}


def mixed_dtypes(op):
    """The first tensor in one dtype, and the others in another; with and without dimensions."""
    for sample in samples(op)[:5:3]:
        if sum(array.dtype.kind == "f" for array in arrays_in(sample)) > 1:
            for first, rest in itertools.permutations(DTYPES, 2):
                order = itertools.chain([first], itertools.repeat(rest))
                yield map_floats(sample, lambda _, array, order=order: convert(array, next(order)))


def numbers(op):
    """A Python number of each type for each Scalar, and for each tensor after the first of a pointwise op."""
    usual = samples(op)[0]
    names = named(op, Type.SCALAR) + (float_names(usual)[1:] if op.kind is POINTWISE else [])
    for name, dtype, number in itertools.product(names, DTYPES, (True, 0, 3, -2, 0.5, 2.0)):
        yield in_dtype(usual, dtype) | {name: number}


def resized(op, sample, sizes):
    """New values from the old ones, in shapes whose sizes are mapped through `sizes`."""
    rng = generator_for(op)

    def resize(_, array):
        shape = [sizes.get(size, size) for size in array.shape]
        if array.dtype.kind == "f" and array.size:
            return rng.uniform(array.min(), array.max(), shape)
        return rng.choice(array.ravel(), shape) if array.size else np.zeros(shape, array.dtype)

    shapes = [name for name in named(op, Type.INTS) if name.endswith(("shape", "size"))]
    return map_arrays(sample, resize) | {name: [sizes.get(size, size) for size in sample[name]] for name in shapes}


def sizes_in(sample):
    return sorted({size for array in arrays_in(sample) for size in array.shape if size > 1})


def empties(op):
    for sample in samples(op):
        for size in sizes_in(sample):
            yield resized(op, sample, {size: 0})
            yield resized(op, sample, {size: 1})


def dims(op):
    """In range and out of it, on tensors of up to three dimensions."""
    for parameter in op.signature.parameters:
        if parameter.name.rstrip("01s").endswith("dim") and parameter.type in (Type.INT, Type.INTS):
            values = [*range(-4, 4)]
            if parameter.type is Type.INTS:
                values = [[], [0, 2], [-1, 0], [0, 0], [2, 0, 1], *([value] for value in values)]
            for sample, value in itertools.product(samples(op)[:4], values):
                yield sample | {parameter.name: value}


def lengths(op):
    """Around the ends of vectors of 4, 8 and 16 elements, and of unrolled runs of them."""
    usual = samples(op)[0]
    for length in (2, 7, 8, 9, 15, 16, 17, 31, 33, 63, 65, 129, 257) if sizes_in(usual) else ():
        sample = resized(op, usual, {sizes_in(usual)[-1]: length})
        yield from (in_dtype(sample, dtype) for dtype in ("float32", "float64", "int32"))


def large(op):
    """Long rows, many short rows, and neither: enough elements for several tiles and tasks."""
    shapes = ((3, 23_003), (23_003, 3), (263, 269))
    if op.kind is POINTWISE and len(float_names(samples(op)[0])) == 1:
        shapes = shapes[:1]  # its one contiguous input is a single run, whatever its shape
    if op.returns_list:
        shapes = shapes[2:]  # it may make a tensor of each row
    for sample, (rows, width) in zip(itertools.cycle(samples(op)[:3]), shapes, strict=False):
        yield resized(op, sample, {3: rows, 5: width})
    for sample in samples(op)[3:] if op.kind is not POINTWISE else ():
        yield resized(op, sample, {3: 263, 5: 269})


def combinations(op, values, count):
    """A vector for each of `count` inputs. Together they hold every combination, or a sample if there are too many."""
    if len(values) ** count > MOST_COMBINATIONS:
        return list(generator_for(op).choice(values, (count, MOST_COMBINATIONS)))
    return [grid.ravel() for grid in np.meshgrid(*[values] * count, indexing="ij")]


def special_values(op):
    """For a pointwise op, every combination of them. For others, ties and a few of them among ordinary values."""
    rng = generator_for(op)
    for position, sample in enumerate(samples(op)):
        names = float_names(sample)
        if op.kind is POINTWISE and not op.declaration.samples:
            if position and sample[names[0]].shape != (3, 5):
                continue
            grids = combinations(op, SPECIAL, len(names))
            spread = map_arrays(sample, lambda _, array, grids=grids: np.resize(array, grids[0].shape))
            # With some repeated at the end, so that each combination meets PyTorch's vector kernel whatever its width.
            made = [spread | dict(zip(names, grids, strict=True))]
            made = [map_arrays(made[0], lambda _, array: np.resize(array, array.size + WIDEST_STEP))]
        else:
            made = [map_floats(sample, lambda _, array: np.rint(array)), map_floats(sample, lambda _, a: a * 0 + 1)]
            for value in (100.0, -100.0, math.inf, -math.inf, math.nan) if names else ():
                first = sample[names[0]]
                made.append(sample | {names[0]: np.where(rng.random(first.shape) < 0.25, value, first)})
        yield from (in_dtype(each, dtype) for each in made for dtype in ("float64", "float32"))


def extreme_integers(op):
    """Where arithmetic wraps round, and where a float would lose digits."""
    usual = samples(op)[0]
    names = float_names(usual)
    for dtype in ("uint8", "int32", "int64") if op.kind is POINTWISE and not op.declaration.samples else ():
        info = np.iinfo(dtype)
        values = np.array([info.min + 1, info.max, info.max - 1, info.max // 3, 1, 2, 7, -1, -3], "int64").astype(dtype)
        grids = combinations(op, values, len(names))
        spread = map_arrays(usual, lambda _, array, grids=grids: np.resize(array, grids[0].shape))
        yield spread | dict(zip(names, grids, strict=True))
