"""Finds cuFFT, when the first Fourier transform needs it."""

from gradsmith._cuda.toolkit import find_library


def find_cufft() -> int:
    """A dlopen handle."""
    import pycuda.driver

    if (library := find_library("cufft", "cufft", pycuda.driver.get_driver_version(), behind=1)) is None:
        raise RuntimeError(
            "Fourier transforms on CUDA need cuFFT, of CUDA 12 or later and no later than the driver, which was not "
            "found: install gradsmith with its 'cuda' extra, or the CUDA toolkit's cuFFT"
        )
    return int(library._handle)
