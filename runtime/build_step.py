"""Compiles another package's op file into its own wheel, so that its users need no C compiler.

    from gradsmith.build_step import BuildOps, OpFile

    setup(ext_modules=[OpFile("my_package", "my_package/ops.yaml")], cmdclass={"build_ext": BuildOps})

The wheel then holds the op file and its library side by side, where `load_ops` and `load_torch_ops` find it. Its
name says which glibc it needs.
"""

import os
import platform
import shutil
from pathlib import Path

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError as BuildError

from gradsmith._op_files.indexed.kernels import name_of, prebuilt_folder
from gradsmith._op_files.indexed.steps import wheel_requests
from gradsmith._op_files.loading import read_op_file
from gradsmith._op_files.op_cache import prebuilt_path
from gradsmith.compiler import CompileError
from gradsmith.compiler.build.atomic import write_if_changed
from gradsmith.compiler.build.kernels import INSTRUCTION_SETS, build_kernels
from gradsmith.compiler.build.user_ops import build_user_ops
from gradsmith.compiler.build.wheel_tag import tag_wheel
from gradsmith.compiler.emit.generate import Generator
from gradsmith.compiler.emit.portable import portable_form
from gradsmith.compiler.semantics.library import Library

__all__ = ["BuildOps", "OpFile"]


class OpFile(Extension):
    """The op file at `path`, to be installed in the folder of `package`."""

    def __init__(self, package: str, path: str | os.PathLike[str]) -> None:
        self.op_file = os.fspath(path)
        super().__init__(f"{package}.{Path(path).stem}", [self.op_file], py_limited_api=True)


class BuildOps(build_ext):
    """A `build_ext` that also builds each OpFile. Other extensions are built as usual."""

    def run(self) -> None:
        everything = self.extensions
        self.extensions = [extension for extension in everything if not isinstance(extension, OpFile)]
        super().run()
        self.extensions = everything
        # An editable install has the op file in place, and compiles it when it is loaded.
        for extension in everything:
            if isinstance(extension, OpFile) and not self.inplace:
                self._build_ops(extension)
        tag_wheel(self)

    def _build_ops(self, extension: OpFile) -> None:
        data, path = read_op_file(extension.op_file)
        installed = Path(self.build_lib, *extension.name.split(".")[:-1], os.path.basename(path))
        try:
            library, kernels = build_user_ops(data, path, instruction_set=None), _general_kernels(data, path)
        except (CompileError, ValueError) as error:
            raise BuildError(str(error)) from None
        for stale in installed.parent.glob(f"{installed.stem}.*.gradsmith.so"):
            stale.unlink()
        for stale in installed.parent.glob(f"{installed.stem}.*.gradsmith.kernels"):
            shutil.rmtree(stale)
        write_if_changed(installed, data)
        write_if_changed(prebuilt_path(installed, data), library)
        for name, kernel in kernels.items():
            write_if_changed(prebuilt_folder(installed, data) / name, kernel)


def _general_kernels(data: bytes, path: str) -> dict[str, bytes]:
    generator = Generator(Library(data, path))
    targets = [*INSTRUCTION_SETS[: None if platform.machine() == "x86_64" else 1], "cuda"]
    requests = [
        request
        for name, op in generator.library.ops.items()
        if op.kind.name == "indexed"
        for request in wheel_requests(name, portable_form(generator.plan(op)), targets)
    ]
    return dict(zip(map(name_of, requests), build_kernels(generator, requests), strict=True))
