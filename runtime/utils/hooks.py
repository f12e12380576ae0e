"""The handle that every `register_*hook` method returns."""

from gradsmith._hooks import RemovableHandle

__all__ = ["RemovableHandle"]
