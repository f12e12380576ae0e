"""Helpers that hand-written layers and loaders import by PyTorch's names."""

from __future__ import annotations

from functools import partial
from typing import Any

from gradsmith.nn.modules._settings import repeated

__all__ = ["consume_prefix_in_state_dict_if_present"]

_single, _pair, _triple, _quadruple = (partial(repeated, count=count) for count in (1, 2, 3, 4))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Take a wrapper's prefix, such as "module.", off the keys that have it, and off the paths in `_metadata`."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    versions = getattr(state_dict, "_metadata", None) or {}
    for path in [path for path in versions if path and f"{path}.".startswith(prefix)]:
        versions[path[len(prefix) :]] = versions.pop(path)
