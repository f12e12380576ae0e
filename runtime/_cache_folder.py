"""Where compiled ops are kept between runs."""

import os


def cache_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.abspath(os.environ.get("GRADSMITH_CACHE_DIR") or os.path.join(home, "gradsmith"))
