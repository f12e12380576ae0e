"""The top-level functions that only rearrange their arguments on the way to ops."""

__all__: list[str] = []

METHODS: list[str] = []
"""The names that are also Tensor's methods."""
