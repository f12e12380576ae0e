"""Questions about a tensor's values that have an answer on the meta device too, where there are none."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradsmith import _C, _ops

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor


def any_is_found(condition: Tensor) -> bool:
    """For a check on values, which a meta tensor passes. A captured call makes it again in each replay."""
    if not _C.recording_witness():
        return not condition.is_meta and bool(_ops._all_samples(condition).any())
    if _C.call_suspended(any_is_found, (condition,), {}):
        return True
    _ops._expect_none(condition.bool())
    return False


def count_or(count: Tensor, otherwise: int) -> int:
    """For a count that sizes only working space or a loop, and never the result."""
    return otherwise if count.is_meta else int(_ops._all_samples(count).max())
