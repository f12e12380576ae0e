"""What a script prints about its library. Kernels are compiled where they run, so no CUDA version is built in."""

cuda: str | None = None
hip: str | None = None
