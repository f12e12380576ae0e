"""Turns generated source into extension modules: the built-in one, with the C core, and users' own."""

import contextlib
import fcntl
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cffi.recompiler

from ..emit.generate import generate_builtin
from .atomic import mirror, write_if_changed
from .object_cache import ObjectCache
from .openblas import bundle_openblas
from .scratch import scratch_folder
from .toolchain import Toolchain, Unit

# The top of a checkout, or else the installed package's folder.
_ROOT = Path(__file__).resolve().parents[2]
_IN_CHECKOUT = (_ROOT / "setup.cfg").is_file() and (_ROOT / "runtime" / "core").is_dir()
_PACKAGE_DIR = _ROOT / "runtime" if _IN_CHECKOUT else _ROOT
_CORE_DIR = _PACKAGE_DIR / "core"
INCLUDE_DIR = _CORE_DIR / "include"

_BUILTIN_MODULE = "gradsmith._native"
_GLUE = "cffi_glue.c"
_STUB = "_ops.pyi"
# A small op's time goes on calls into Python, and on wide loads of structs that were just written field by field.
_CORE_FLAGS = ("-O3", "-fno-plt", "-fno-tree-slp-vectorize")
_MODULE_ENTRY = "const void *gradsmith_module(void);"
_CORE_ENTRY = "int gradsmith_start(void *namespace);"


@dataclass(frozen=True)
class BuildReport:
    compiled: list[str]
    """The C files that were compiled, as `op_add.c` or `core/engine.c`."""
    reused: int
    """How many other files were already in the object cache."""
    library: Path


def build_builtin(package_dir: Path | None = None, out: Path | None = None) -> BuildReport:
    """Builds the built-in ops and the core into `package_dir`, and keeps the generated source in `out`.

    Objects are cached in the checkout's `build/objects`, or in the folder that $GRADSMITH_OBJECT_CACHE names. An
    installed package has no core to compile, so there only `out` is written.
    """
    files = generate_builtin()
    if out is not None:
        keep_sources(files, out)
    if not _IN_CHECKOUT:
        return BuildReport([], 0, _PACKAGE_DIR / _library_name(_BUILTIN_MODULE))

    toolchain = Toolchain.find()
    package_dir = package_dir or _PACKAGE_DIR
    library = package_dir / _library_name(_BUILTIN_MODULE)
    generated = _ROOT / "build" / "generated"
    cache_dir = Path(os.environ.get("GRADSMITH_OBJECT_CACHE") or _ROOT / "build" / "objects")
    sources = {**files, _GLUE: _glue(_BUILTIN_MODULE, [_MODULE_ENTRY, _CORE_ENTRY])}

    with _taking_turns(_ROOT / "build" / "checkout.lock"), _taking_turns(cache_dir / "cache.lock"):
        bundle_openblas(package_dir / "_libs", earlier_copy=_PACKAGE_DIR / "_libs")
        units = _write_units(sources, generated, (INCLUDE_DIR,)) + _core_units()
        objects, compiled = ObjectCache(cache_dir, toolchain).update(units)
        toolchain.link(objects, library)
        write_if_changed(package_dir / _STUB, files[_STUB].encode())
    return BuildReport(compiled, len(units) - len(compiled), library)


def build_extension(files: dict[str, str], module_name: str, directory: Path, defines: Sequence[str] = ()) -> Path:
    """Builds a user's op module into `directory`, and returns the library. A define is `NAME` or `NAME=VALUE`."""
    toolchain = Toolchain.find()
    library = directory / _library_name(module_name)
    sources = {**files, _GLUE: _glue(module_name, [_MODULE_ENTRY])}
    with scratch_folder() as scratch:
        units = _write_units(sources, scratch, (INCLUDE_DIR,), tuple(f"-D{define}" for define in defines))
        objects = {unit: unit.path.with_suffix(".o") for unit in units}
        toolchain.compile(objects)
        toolchain.link(list(objects.values()), library)
    return library


def keep_sources(files: dict[str, str], out: Path) -> None:
    """Writes generated files into `out`, with the headers that they include. Other files there are left alone."""
    for name, text in files.items():
        write_if_changed(out / name, text.encode())
    for header in (*INCLUDE_DIR.glob("*.h"), *INCLUDE_DIR.glob("*.cuh")):
        write_if_changed(out / header.name, header.read_bytes())


def _write_units(
    sources: dict[str, str], directory: Path, include_dirs: tuple[Path, ...], flags: tuple[str, ...] = ()
) -> list[Unit]:
    mirror({name: text.encode() for name, text in sources.items()}, directory)
    # A header includes each op's file again by name, so their own folder is on the include path.
    names = sorted(name for name in sources if name.endswith(".c"))
    return [Unit(name, directory / name, (directory, *include_dirs), flags) for name in names]


def _core_units() -> list[Unit]:
    return [
        Unit(path.relative_to(_PACKAGE_DIR).as_posix(), path, (_CORE_DIR, INCLUDE_DIR), _CORE_FLAGS)
        for path in sorted(_CORE_DIR.rglob("*.c"))
    ]


def _glue(module_name: str, declarations: Sequence[str]) -> str:
    """The C of a cffi module whose `lib` holds the declared functions."""
    prototypes = "\n".join(declarations)
    ffi = cffi.FFI()
    ffi.cdef(prototypes)
    source = io.StringIO()
    # This is the function behind ffi.emit_c_code, which always prints a line to standard output.
    cffi.recompiler.make_c_source(ffi, module_name, prototypes, source)
    return source.getvalue()


def _library_name(module_name: str) -> str:
    return f"{module_name.rpartition('.')[2]}.abi3.so"


@contextlib.contextmanager
def _taking_turns(lock: Path) -> Iterator[None]:
    """The kernel drops the lock when its holder dies, so a killed build blocks nobody."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
