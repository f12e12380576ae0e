"""Finds cuBLAS, when the first matrix product needs it."""

from gradsmith._cuda.toolkit import find_library


def find_cublas() -> int:
    """A dlopen handle."""
    import pycuda.driver

    if (library := find_library("cublas", "cublas", pycuda.driver.get_driver_version())) is None:
        raise RuntimeError(
            "matrix products on CUDA need cuBLAS, of CUDA 12 or later and no later than the driver, which was not "
            "found: install gradsmith with its 'cuda' extra, or the CUDA toolkit's cuBLAS"
        )
    return int(library._handle)
