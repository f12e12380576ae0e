"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from gradsmith._tensor import Tensor

_DECREASE, _CURVATURE, _NARROWEST = 1e-4, 0.9, 1e-9


class Probe(NamedTuple):
    """The function at one distance along the line."""

    length: float
    loss: float
    slope: float
    gradient: Tensor


def strong_wolfe(probe: Callable[[float], Probe], start: Probe, length: float, reach: float, limit: int) -> Probe:
    """`reach` is the direction's largest element. After the first probe, at most `limit` more are made."""

    def is_too_high(point: Probe) -> bool:
        return point.loss > start.loss + _DECREASE * point.length * start.slope

    def is_flat(point: Probe) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go further until the minimum is between two points.
    previous, point = start, probe(length)
    for used in range(limit):
        if is_too_high(point) or (used > 1 and point.loss >= previous.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        nearest = point.length + 0.01 * (point.length - previous.length)
        previous, point = point, probe(_cubic_minimum(previous, point, nearest, 10 * point.length))
    else:
        previous, used = start, limit

    # Then close in on it.
    low, high = (previous, point) if previous.loss <= point.loss else (point, previous)
    was_near_an_end = False
    for _ in range(limit - used):
        left, right = sorted((low.length, high.length))
        if (right - left) * reach < _NARROWEST:
            break
        length, margin = _cubic_minimum(low, high, left, right), 0.1 * (right - left)
        is_near_an_end = min(right - length, length - left) < margin
        if is_near_an_end and (was_near_an_end or not left < length < right):
            length = right - margin if right - length < length - left else left + margin
            is_near_an_end = False
        was_near_an_end = is_near_an_end
        point = probe(length)
        if is_too_high(point) or point.loss >= low.loss:
            low, high = (low, point) if low.loss <= point.loss else (point, low)
        elif is_flat(point):
            return point
        else:
            low, high = point, low if point.slope * (high.length - low.length) >= 0 else high
    return low


def _cubic_minimum(first: Probe, second: Probe, least: float, most: float) -> float:
    """Of the cubic with both points' values and slopes; the middle of the range if it has none."""
    near, far = (first, second) if first.length <= second.length else (second, first)
    try:
        bend = near.slope + far.slope - 3 * (near.loss - far.loss) / (near.length - far.length)
        root = math.sqrt(bend * bend - near.slope * far.slope)
        found = far.length - (far.length - near.length) * (far.slope + root - bend) / (
            far.slope - near.slope + 2 * root
        )
    except (ValueError, ZeroDivisionError):
        found = math.nan
    return (least + most) / 2 if math.isnan(found) else min(max(found, least), most)
