"""Finds or builds the compiled library of a user's op file, and loads it. The compiler is imported only to build."""

import contextlib
import functools
import hashlib
import importlib.machinery
import importlib.util
import os
import platform
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from gradsmith import _C
from gradsmith._disk import disk_cache
from gradsmith._disk.disk_cache import digest
from gradsmith._disk.folders import cache_folder, compiler_folder, package_folder
from gradsmith._version import __version__

_MODULE_NAME = "_gradsmith_ops"
_loaded: dict[str, int] = {}
loading = threading.Lock()
# A child would otherwise inherit the lock, and the compiler's half-built state, from a thread that it does not have.
os.register_at_fork(before=loading.acquire, after_in_parent=loading.release, after_in_child=loading.release)


def prebuilt_path(op_file: Path, data: bytes) -> Path:
    """Where a wheel keeps the library for this content of an op file. Wheels in the wild rely on this name."""
    return op_file.with_name(f"{op_file.stem}.{hashlib.sha256(data).hexdigest()[:16]}.gradsmith.so")


def load_library(data: bytes, path: str) -> int:
    """The address of the library's op module. `path` is for messages, and for finding a prebuilt library."""
    content = content_digest(path, data)
    compiler = compiler_digest()
    prebuilt = prebuilt_path(Path(path), data)
    entry = Path(cache_folder(), "ops", f"{content}-{compiler}.so")
    key = str(prebuilt.absolute() if prebuilt.is_file() else entry)
    with loading:
        if key not in _loaded:
            _loaded[key] = _import(prebuilt) if prebuilt.is_file() else _load_or_build(entry, data, path)
        return _loaded[key]


def content_digest(path: str, *content: object) -> str:
    return digest(sources_digest(), _C.instruction_set(), platform.machine(), os.path.basename(path), *content)


def candidates(entry: Path) -> list[Path]:
    """On a machine that has lost its compiler, a library that any compiler built will do."""
    return [entry] if compiler_digest() else sorted(entry.parent.glob(f"{entry.stem}*.so"))


def _load_or_build(entry: Path, data: bytes, path: str) -> int:
    for candidate in candidates(entry):
        with contextlib.suppress(OSError, ImportError):
            if (library := disk_cache.read(candidate)) is not None:
                return load_copy(library, entry.parent, _import)

    from gradsmith.compiler.build.user_ops import build_user_ops

    library = build_user_ops(data, path, _C.instruction_set())
    disk_cache.write(entry, library)
    return load_copy(library, entry.parent, _import)


def load_copy(library: bytes, folder: Path, load: Callable[[Path], int]) -> int:
    """A library is mapped, not read. Loading a private copy means that nothing done to the cache can hurt us later."""

    def load_from(directory: Path | None) -> int:
        with tempfile.NamedTemporaryFile(dir=directory, prefix=".loading-", suffix=".so") as copy:
            copy.write(library)
            copy.flush()
            return load(Path(copy.name))

    try:
        return load_from(None)
    except (OSError, ImportError):  # the temporary folder may forbid running code
        return load_from(folder)


def _import(library: Path) -> int:
    loader = importlib.machinery.ExtensionFileLoader(_MODULE_NAME, str(library.absolute()))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(_MODULE_NAME, loader, origin=loader.path))
    for name in (_MODULE_NAME, f"{_MODULE_NAME}.lib"):
        sys.modules.pop(name, None)
    return int(module.ffi.cast("uintptr_t", module.lib.gradsmith_module()))


@functools.cache
def sources_digest() -> str:
    """Covers all that decides the generated code: the compiler, the built-in entries, the templates and the headers."""
    compiler = Path(compiler_folder())
    headers = Path(package_folder(), "core", "include")
    files = [*compiler.rglob("*.py"), *compiler.glob("*.yaml"), *compiler.parent.glob("templates/*/*.jinja")]
    files += headers.glob("*.h")
    return digest(__version__, platform.libc_ver(), disk_cache.digest_files(files))


def compiler_digest() -> str:
    """Tells one C compiler from another without running it. Empty if there is none."""
    try:
        named = shlex.split(os.environ.get("CC", ""))
    except ValueError:
        return ""
    found = next(filter(None, map(shutil.which, named[:1] or ("cc", "gcc", "clang"))), None)
    if found is None:
        return ""
    status = os.stat(found)
    flags = [os.environ.get(name, "") for name in ("CFLAGS", "LDFLAGS")]
    return digest(os.path.realpath(found), status.st_size, status.st_mtime_ns, named[1:], flags)
