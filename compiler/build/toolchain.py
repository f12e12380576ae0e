"""Finds the C compiler and drives it: sources to objects, objects to a library."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from ..errors import CompileError
from .atomic import write_if_changed
from .scratch import scratch_folder

FLAGS = (
    "-std=gnu11",
    "-O2",
    "-fPIC",
    "-fvisibility=hidden",
    "-Wall",
    "-Wextra",
    "-fopenmp-simd",
    "-DPy_LIMITED_API=0x030B0000",
)
# These decide results, so they come after the user's flags. Without errno and traps, loops vectorise and no value
# changes. Contraction is off so that every instruction set rounds alike.
_ARITHMETIC_FLAGS = (
    "-fno-fast-math",
    "-fno-unsafe-math-optimizations",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
    "-fwrapv",
    "-fno-strict-aliasing",
)
# These are left out, because no later flag undoes them all. Some link in code that sets the floating-point mode of
# whichever process loads the library.
_CHANGES_ARITHMETIC = re.compile(
    r"(-f|--)(fast-math|unsafe-math-optimizations|finite-math-only|associative-math|reciprocal-math|no-signed-zeros"
    r"|single-precision-constant|approx-func|no-honor-\w+|fp-model=.*|denormal-fp-math.*|fp-eval-method=.*)"
    r"|-m(daz-ftz|pc\d+|fpmath=.*|recip.*|no-ieee-fp)"
)


@dataclass(frozen=True)
class Unit:
    """One C file, with the flags that it adds to the common ones."""

    name: str
    path: Path
    include_dirs: tuple[Path, ...]
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    cflags: tuple[str, ...]
    ldflags: tuple[str, ...]

    @classmethod
    def find(cls) -> "Toolchain":
        """The compiler that $CC names, or else the first usual one on the path, with $CFLAGS and $LDFLAGS."""
        command = _words("CC")
        if command and not shutil.which(command[0]):
            raise CompileError(f"the C compiler that CC names, '{command[0]}', was not found; install it or unset CC")
        if not command:
            found = next(filter(shutil.which, ("cc", "gcc", "clang")), None)
            if found is None:
                raise CompileError("no C compiler was found (tried cc, gcc and clang); install one, or name it in CC")
            command = (found,)
        return cls(command, _words("CFLAGS"), _words("LDFLAGS"))

    def identity(self) -> str:
        """Everything outside a unit that decides its object."""
        version = self._run(["--version"], "run the C compiler")
        return repr((version, self.command[1:], FLAGS, self._last_flags(), sysconfig.get_config_var("SOABI")))

    def compile(self, objects: Mapping[Unit, Path]) -> None:
        """Compiles each unit to its path, in parallel. A path appears only once its object is whole."""
        # Starting with the largest keeps the other cores from idling at the end.
        units = sorted(objects, key=lambda unit: unit.path.stat().st_size, reverse=True)
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            for job in as_completed([pool.submit(self._compile_one, unit, objects[unit]) for unit in units]):
                sys.stderr.write(job.result())
        finally:
            pool.shutdown(cancel_futures=True)

    def link(self, objects: Sequence[Path], library: Path, unloadable: bool = False) -> None:
        """Replaces `library` by rename, so that a process that has the old one loaded is not disturbed."""
        has_libmvec = os.path.isabs(self._run(["-print-file-name=libmvec.so"], "run the C compiler"))
        # Worker threads and Nodes keep pointers into a library's code, so as a rule it must never be unloaded.
        kept = "" if unloadable else ",-z,nodelete"
        libraries = [f"-Wl,--as-needed{kept}", *(["-lmvec"] if has_libmvec else []), "-lm", "-ldl", "-pthread"]
        with scratch_folder() as scratch:
            linked = scratch / library.name
            arguments = ["-shared", *map(str, objects), "-o", str(linked), *self._last_flags(*self.ldflags), *libraries]
            sys.stderr.write(self._run(arguments, f"link {library.name}", scratch))
            write_if_changed(library, linked.read_bytes())

    def _compile_one(self, unit: Unit, target: Path) -> str:
        includes = [f"-I{directory}" for directory in unit.include_dirs]
        with scratch_folder(target.parent) as scratch:
            partial = scratch / target.name
            flags = [*FLAGS, *includes, *_python_includes(), *self._last_flags(*unit.flags)]
            warnings = self._run([*flags, "-c", str(unit.path), "-o", str(partial)], f"compile {unit.name}", scratch)
            partial.replace(target)
        return warnings

    def _last_flags(self, *more: str) -> list[str]:
        """Only a later level undoes an -Ofast that is hidden in a response file or a wrapper of the compiler."""
        given = [*self.cflags, *more]
        levels = [flag for flag in ("-O2", *more, *self.cflags) if re.fullmatch(r"-O[0-9gsz]?", flag)]
        return [*given, levels[-1], *_ARITHMETIC_FLAGS]

    def _run(self, arguments: Sequence[str], purpose: str, scratch: Path | None = None) -> str:
        """The compiler keeps its own temporary files in `scratch`."""
        try:
            process = subprocess.run(
                [*self.command, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                env=None if scratch is None else {**os.environ, "TMPDIR": str(scratch)},
            )
        except OSError as error:
            raise CompileError(f"could not {purpose}: {error}") from None
        if process.returncode != 0:
            reason = process.stdout.rstrip() or f"'{self.command[0]}' ended with status {process.returncode}"
            raise CompileError(f"could not {purpose}:\n{reason}")
        return process.stdout


def _words(variable: str) -> tuple[str, ...]:
    try:
        words = shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise CompileError(f"could not read the environment variable {variable}: {error}") from None
    return tuple("-O3" if word == "-Ofast" else word for word in words if not _CHANGES_ARITHMETIC.fullmatch(word))


def _python_includes() -> list[str]:
    directory = sysconfig.get_path("include")
    if not Path(directory, "Python.h").is_file():
        raise CompileError(f"Python's C headers are not in {directory}; install them (python3-dev or python3-devel)")
    return ["-isystem", directory]
