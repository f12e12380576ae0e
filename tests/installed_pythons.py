"""Finds the standard builds of Python that this machine has, on PATH or under pyenv."""

import os
import re
import shutil
import subprocess
from pathlib import Path

_ASK = "import sys, sysconfig; print(*sys.version_info[:2], sys.executable, sysconfig.get_path('include'), sep='\\n')"


def installed_pythons():
    """Maps `(3, 12)` to an interpreter that has its C headers."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    if shutil.which("pyenv"):
        folders += Path(subprocess.check_output(["pyenv", "root"], text=True).strip()).glob("versions/*/bin")
    found = {}
    for path in (path for folder in folders for path in sorted(folder.glob("python3.1*"))):
        if not re.fullmatch(r"python3\.\d+", path.name) or path.with_name(f"{path.name}t").exists():
            continue
        answer = subprocess.run([path, "-c", _ASK], capture_output=True, text=True)
        if answer.returncode == 0:  # pyenv's shim for a version that is not selected fails
            major, minor, executable, headers = answer.stdout.splitlines()
            if Path(headers, "Python.h").is_file():
                found.setdefault((int(major), int(minor)), executable)
    return found
