"""The folders that the runtime reads and writes."""

import os


def package_folder() -> str:
    return os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def compiler_folder() -> str:
    """It lies inside an installed package, and beside `runtime` in a checkout."""
    package = package_folder()
    inside = os.path.join(package, "compiler")
    return inside if os.path.isdir(inside) else os.path.join(os.path.dirname(package), "compiler")


def cache_folder() -> str:
    """Where compiled ops are kept between runs."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.abspath(os.environ.get("GRADSMITH_CACHE_DIR") or os.path.join(home, "gradsmith"))
