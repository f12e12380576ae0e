"""Finds cuBLAS and cuFFT, each when an op first needs it, and gives the core their dlopen handles."""

from gradsmith._cuda.toolkit import find_library


def _handle(name: str, users: str, behind: int = 0) -> int:
    import pycuda.driver

    if (library := find_library(name.lower(), name.lower(), pycuda.driver.get_driver_version(), behind)) is None:
        raise RuntimeError(
            f"{users} on CUDA need {name}, of CUDA 12 or later and no later than the driver, which was not "
            f"found: install gradsmith with its 'cuda' extra, or the CUDA toolkit's {name}"
        )
    return int(library._handle)


def find_cublas() -> int:
    return _handle("cuBLAS", "matrix products")


def find_cufft() -> int:
    return _handle("cuFFT", "Fourier transforms", behind=1)
