"""Hands the native build to gradsmith's own compiler. The metadata is in setup.cfg."""

import runpy
import shutil
import sys
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CompileError as SetupError

ROOT = Path(__file__).resolve().parent
if refusal := runpy.run_path(str(ROOT / "runtime" / "_supported_python.py"))["refusal"]():
    sys.exit(refusal)


class StagePython(build_py):
    def run(self) -> None:
        # setuptools would ship whatever an earlier build left here, modules since deleted included.
        shutil.rmtree(Path(self.build_lib, "gradsmith"), ignore_errors=True)
        super().run()


class BuildOps(build_ext):
    def run(self) -> None:
        sys.path.insert(0, str(ROOT))
        from compiler.build.extensions import build_builtin
        from compiler.build.wheel_tag import tag_wheel
        from compiler.errors import CompileError

        try:
            build_builtin(None if self.inplace else Path(self.build_lib, "gradsmith"))
        except CompileError as error:
            raise SetupError(str(error)) from None
        tag_wheel(self)


def packages(name: str, folder: str) -> list[str]:
    return [name, *(f"{name}.{child}" for child in find_packages(folder))]


setup(
    packages=[*packages("gradsmith", "runtime"), *packages("gradsmith.compiler", "compiler"), "gradsmith.templates"],
    ext_modules=[Extension("gradsmith._native", sources=[], py_limited_api=True)],
    # Not in pyproject.toml, whose requirements are installed before this file can refuse a Python that they fail on.
    setup_requires=["cffi>=1.17.1", "PyYAML>=6"],
    cmdclass={"build_py": StagePython, "build_ext": BuildOps},
)
