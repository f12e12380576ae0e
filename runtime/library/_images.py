"""torchvision's compiled operators for image files. They use Pillow, which torchvision installs."""

import io
from pathlib import Path
from typing import Any

import numpy
from PIL import Image, ImageOps, ImageSequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith._tensor.raw_bytes import bytes_of, from_bytes
from gradsmith.library._builtin import provide
from gradsmith.library._operator import Kernel

_MODES = (None, "L", "LA", "RGB", "RGBA")  # in the order of ImageReadMode


def read_file(path: str) -> Tensor:
    try:
        return from_bytes(Path(path).read_bytes(), gradsmith.uint8)
    except OSError as error:
        raise RuntimeError(str(error)) from error


def write_file(path: str, data: Tensor) -> None:
    Path(path).write_bytes(_bytes(data))


def _bytes(data: Tensor) -> memoryview:
    if data.dtype is not gradsmith.uint8 or data.ndim != 1:
        raise RuntimeError(f"a file's bytes are a uint8 vector, not {data.dtype} of shape {list(data.shape)}")
    return bytes_of(data)


def _pixels(picture: Any, mode: str | None) -> Tensor:
    if picture.mode == "I;16" and mode not in (None, "L"):
        raise NotImplementedError(f"gradsmith cannot decode a 16-bit image as {mode}")
    wanted = "L" if picture.mode == "1" and mode is None else None if picture.mode == "I;16" else mode
    array = numpy.array(picture.convert(wanted) if wanted else picture)
    return gradsmith.from_numpy(numpy.atleast_3d(array)).permute(2, 0, 1)


def _decoder(*formats: str) -> Kernel:
    def decode(data: Tensor, mode: int = 0, apply_exif_orientation: bool = False) -> Tensor:
        try:
            picture: Any = Image.open(io.BytesIO(raw := _bytes(data)), formats=formats)
            if picture.format == "PNG" and raw[24] == 16 and picture.mode != "I;16":  # Pillow would drop 8 bits
                raise NotImplementedError("gradsmith cannot decode a PNG with several channels of 16 bits")
            if picture.format == "GIF":
                return gradsmith.stack([_pixels(frame, "RGB") for frame in ImageSequence.Iterator(picture)]).squeeze(0)
            return _pixels(ImageOps.exif_transpose(picture) if apply_exif_orientation else picture, _MODES[mode])
        except OSError as error:
            raise RuntimeError(f"the bytes are not a whole {' or '.join(formats)} image: {error}") from error

    return decode


def _encoder(kind: str, setting: str) -> Kernel:
    def encode(input: Tensor, level: int) -> Tensor:
        if input.dtype is not gradsmith.uint8 or input.ndim != 3 or len(input) not in (1, 3):
            raise RuntimeError(f"an image is uint8 with 1 or 3 channels, not {input.dtype} {list(input.shape)}")
        Image.fromarray(input.permute(1, 2, 0).squeeze(2).numpy()).save(file := io.BytesIO(), kind, **{setting: level})
        return from_bytes(file.getvalue(), gradsmith.uint8)

    return encode


provide(
    "image",
    {
        "read_file": read_file,
        "write_file": write_file,
        "decode_image": _decoder("PNG", "JPEG", "GIF", "WEBP"),
        "encode_png": _encoder("PNG", "compress_level"),
        "encode_jpeg": _encoder("JPEG", "quality"),
        **{f"decode_{kind.lower()}": _decoder(kind) for kind in ("PNG", "JPEG", "GIF", "WEBP")},
    },
    "decode_jpegs_cuda encode_jpegs_cuda",
)
