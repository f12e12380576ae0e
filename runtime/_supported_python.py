"""Says why gradsmith cannot use this Python. The Makefile and setup.py run this file before anything is installed."""

import sys


def refusal() -> "str | None":
    if sys.version_info < (3, 11):  # noqa: UP036
        return "gradsmith needs Python 3.11 or later"
    if "t" in sys.abiflags:
        return (
            "gradsmith does not support free-threaded Python: its core relies on the GIL, and on the stable ABI, which "
            "that build lacks. Use a standard build of Python 3.11 or later"
        )
    return None


if __name__ == "__main__":
    sys.exit(refusal())
