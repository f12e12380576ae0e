"""Windows, and the short-time Fourier transform."""

import math
import warnings
from collections.abc import Callable
from typing import Any

from gradsmith import _C, _dtypes, _ops, fft
from gradsmith._tensor import Tensor
from gradsmith._tensor.value_checks import any_is_found


def _window(
    shape: Callable[[Tensor], Tensor],
    length: int,
    periodic: bool,
    *,
    dtype: _dtypes.dtype | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`shape` is given places from -1 to 1. A periodic window leaves out the last."""
    if length < 0 or not (dtype is None or dtype.is_floating_point):
        raise RuntimeError(f"a window needs a length of 0 or more and a float dtype, not {length} and {dtype}")
    places = _ops.linspace(-1, 1, length + periodic, dtype=_dtypes.float64, **options)[:length]
    window = _ops.ones_like(places) if length == 1 else shape(places)
    return window.to(dtype or _C.get_default_dtype()).requires_grad_(requires_grad)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: _dtypes.dtype | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """One period of a raised cosine. A periodic one leaves out the last point."""
    options |= {"dtype": dtype, "requires_grad": requires_grad}
    return _window(lambda at: _ops._raised_cosine((at + 1) * math.pi, alpha, beta), window_length, periodic, **options)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A `hamming_window` that falls to zero."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A window of three cosine terms."""
    return _window(lambda at: _ops._blackman((at + 1) * math.pi), window_length, periodic, **options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle that falls to zero."""
    return _window(lambda at: 1 - at.abs(), window_length, periodic, **options)


def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> Tensor:
    """A window that narrows as `beta` grows."""
    return _window(lambda at: _ops._kaiser(at, beta), window_length, periodic, **options)


def _hop_and_window(
    name: str, like: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    """The window is centred in `n_fft` samples."""
    hop, width = n_fft // 4 if hop_length is None else hop_length, n_fft if win_length is None else win_length
    if hop <= 0 or not 0 < width <= n_fft:
        raise RuntimeError(f"{name}: expected hop_length > 0 and 0 < win_length <= n_fft, but got {hop} and {width}")
    if window is None:
        warnings.warn(f"{name}: with no window a rectangular one is used, which leaks between bins", stacklevel=3)
        window = like.new_ones(width, dtype=like.dtype.to_real())
    if window.shape != (width,):
        raise RuntimeError(f"{name}: expected a 1D window of win_length={width}, but got {list(window.shape)}")
    return hop, _ops._pad_along(window, 0, (n_fft - width) // 2, (n_fft - width + 1) // 2, 0)


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The Fourier transforms of overlapping frames of a signal or a batch of them, as [..., bin, frame]."""
    if input.ndim not in (1, 2) or not input.dtype._has_gradients:
        raise RuntimeError(f"stft: expected a 1D or 2D tensor of floats, but got {input.dtype} {list(input.shape)}")
    hop, window = _hop_and_window("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or window.is_complex()
    if (return_complex is None and not is_complex) or (onesided and is_complex):
        raise RuntimeError("stft: real inputs need return_complex to be given, and complex ones cannot be onesided")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window can be set only when center is False")
    if center or align_to_window:
        margin = n_fft // 2 if center else (n_fft - (win_length or n_fft)) // 2
        pad = (input, -1, margin, margin)
        input = _ops._pad_along(*pad, 0) if pad_mode == "constant" else _ops._extend_along(*pad, pad_mode)
    if n_fft > input.shape[-1]:
        raise RuntimeError(f"stft: expected 0 < n_fft <= {input.shape[-1]}, but got n_fft={n_fft}")
    transform = fft.fft if is_complex or onesided is False else fft.rfft
    spectra = transform(input.unfold(-1, n_fft, hop) * window, norm="ortho" if normalized else None).mT
    return _ops.view_as_real(spectra) if return_complex is False else spectra


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to the input."""
    if input.ndim not in (2, 3) or not input.is_complex() or not input.numel():
        raise RuntimeError(f"istft: expected a complex 2D or 3D tensor, but got {input.dtype} {list(input.shape)}")
    hop, window = _hop_and_window("istft", input, n_fft, hop_length, win_length, window)
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    if input.shape[-2] != (n_fft // 2 + 1 if onesided else n_fft) or hop > (win_length or n_fft):
        raise RuntimeError(f"istft: {input.shape[-2]} bins and a hop of {hop} do not fit n_fft={n_fft} and its window")
    if onesided if return_complex else window.is_complex():
        raise RuntimeError("istft: a complex window needs return_complex=True, and that cannot be onesided")
    spectra = input.mT.reshape(-1, input.shape[-1], input.shape[-2])
    frames = (fft.ifft if return_complex else fft.irfft)(spectra, n_fft, norm="ortho" if normalized else None)
    signal = _ops._overlap_add(frames * window, hop)
    envelope = _ops._overlap_add(window.square().expand(1, *frames.shape[1:]), hop)
    start = n_fft // 2 if center else 0
    kept = slice(start, signal.shape[1] - start if length is None else start + length)
    if any_is_found(envelope[:, kept].abs() < 1e-11):
        raise RuntimeError("istft: the overlapping windows add up to zero somewhere, so the signal cannot be recovered")
    signal = signal[:, kept] / envelope[:, kept]
    if length is not None and length > signal.shape[1]:
        warnings.warn("istft: the signal is shorter than `length`, and is padded with zeros", stacklevel=2)
        signal = _ops._pad_along(signal, 1, 0, length - signal.shape[1], 0)
    return signal if input.ndim == 3 else signal[0]
