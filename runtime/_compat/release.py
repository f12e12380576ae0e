"""The value of `torch.__version__` under `gradsmith run`."""

import re


def _numbers(version: object) -> list[int] | None:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    if not (found := re.match(r"\d+(\.\d+)*", text)):
        return None
    numbers = [int(part) for part in found[0].split(".")]
    return numbers + [0] * (3 - len(numbers))


class Release(str):
    """A string that is ordered by its numbers, so that 2.13 comes after "2.4" and after `(2, 4)`."""

    def _order(self, other: object) -> int:
        ours, theirs = _numbers(self), _numbers(other)
        if ours is None or theirs is None:
            raise TypeError(f"cannot compare the version {self} with {other!r}")
        return (ours > theirs) - (ours < theirs)

    def __lt__(self, other: object) -> bool:
        return self._order(other) < 0

    def __le__(self, other: object) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: object) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: object) -> bool:
        return self._order(other) >= 0

    def __reduce__(self) -> tuple[object, ...]:
        return str, (str(self),)
