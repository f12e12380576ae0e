"""Makes `torch` and its submodules other names for gradsmith's own module objects.

Python imports this as it starts. It loads nothing of gradsmith's until the program asks for PyTorch.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_PYTORCH_VERSION = "2.13.0"


def _real_name(name: str) -> str:
    return "gradsmith" + name.removeprefix("torch")


class Aliases:
    """A finder, and the loader of what it finds."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "torch":
            return None
        from importlib.util import find_spec

        # A submodule's parent has gradsmith's path, so no later finder can come up with a part of PyTorch.
        if (real := find_spec(_real_name(name))) is None:
            return None
        spec = ModuleSpec(name, self, origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """The placeholder that Python makes will do. Handing it the real module would overwrite that one's spec."""

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        real = _real_name(name)
        module = importlib.import_module(real)
        if name == "torch":
            # Scripts choose their code paths by this.
            release = importlib.import_module("gradsmith._compat.release").Release
            vars(module)["__version__"] = release(f"{_PYTORCH_VERSION}+gradsmith.{module._version.__version__}")
            vars(module)["__name__"] = name  # libraries check a dotted path, such as "torch.nn", against it
        # Loaded submodules are named now. Importing one later would bind it in its parent, over any function that has
        # the same name, as `autograd.gradcheck` does.
        for loaded, submodule in list(sys.modules.items()):
            if loaded == real or loaded.startswith(f"{real}."):
                sys.modules[name + loaded.removeprefix(real)] = submodule


def _run_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if os.path.abspath(folder) != here])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Aliases())
    _run_hidden_sitecustomize()
