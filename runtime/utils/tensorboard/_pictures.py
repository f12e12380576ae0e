"""Arrays and figures as the pictures that TensorBoard shows."""

import io
from typing import Any

import numpy

from gradsmith._tensor import Tensor


def as_array(values: Any) -> Any:
    if isinstance(values, Tensor):
        return (values.float() if values.dtype._name == "bfloat16" else values).numpy(force=True)
    if (array := numpy.asarray(values)).dtype.kind not in "biuf":
        raise NotImplementedError(f"a summary takes a number, an array or a tensor, not {type(values).__name__}")
    return array


def as_pixels(values: Any, dataformats: str, columns: int = 8, rows: int = 0) -> Any:
    """Bytes, by row, column and channel. Other dtypes are from 0 to 1, and a batch is a grid of `rows` at least."""
    array, axes = as_array(values), dataformats.upper()
    if array.ndim != len(axes) or len(set(axes)) != len(axes) or not {"H", "W"} <= set(axes) <= set("NHWC"):
        raise AssertionError(f"an image of shape {array.shape} is not in the format {dataformats}")
    absent = "".join(axis for axis in "NC" if axis not in axes)
    array = array.reshape(array.shape + (1,) * len(absent)).transpose([(axes + absent).index(axis) for axis in "NHWC"])
    if array.dtype != numpy.uint8:
        array = (array.astype("float32") * 255).clip(0, 255).astype("uint8")
    count, height, width, channels = array.shape
    columns = min(count, columns)
    cells = numpy.pad(array, [(0, max(-count % columns, rows * columns - count)), (0, 0), (0, 0), (0, 0)])
    grid = cells.reshape(-1, columns, height, width, channels).swapaxes(1, 2).reshape(-1, columns * width, channels)
    return grid.repeat(3, 2) if channels == 1 else grid


def as_png(pixels: Any) -> bytes:
    from PIL import Image

    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def draw(figure: Any, close: bool) -> Any:
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    (canvas := FigureCanvasAgg(figure)).draw()
    if close:
        pyplot.close(figure)
    return numpy.array(canvas.buffer_rgba())[..., :3]
