"""What a program asks before it chooses a device. Tensors live on the CPU, so there is no CUDA device to offer."""

__all__ = ["device_count", "is_available", "manual_seed", "manual_seed_all"]


def is_available() -> bool:
    return device_count() > 0


def device_count() -> int:
    return 0


def manual_seed_all(seed: int) -> None:
    """Seeds the generator of every CUDA device. As in PyTorch, it is safe to call when there are none."""
    int(seed)


manual_seed = manual_seed_all
