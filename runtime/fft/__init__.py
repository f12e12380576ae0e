"""Discrete Fourier transforms.

`n` or `s` cuts or pads the signal first. `norm` says which direction divides by its length: "backward", the default,
"forward", or "ortho", in which both divide by the square root.
"""

from gradsmith._compat.absences import explain_absences
from gradsmith.fft._frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from gradsmith.fft._transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    hfft2,
    hfftn,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    ihfft2,
    ihfftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

explain_absences(__name__)
