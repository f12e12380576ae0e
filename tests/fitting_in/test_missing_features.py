"""The names that can be imported, though gradsmith will not have their features."""

import abc
import importlib
import pkgutil
import warnings

import pytest

import gradsmith
from gradsmith._compat.missing_features import FEATURES
from gradsmith._compat.placeholders import entries


def dotted(*parts):
    return ".".join(filter(None, parts))


def test_pytorch_has_every_name_and_ours_does_what_its_mark_says():
    assert len(entries()) > 200
    for (module, name), (feature, word) in entries().items():
        with warnings.catch_warnings(action="ignore"):
            assert hasattr(pkgutil.resolve_name(dotted("torch", module)), name), (module, name)
        ours = getattr(importlib.import_module(dotted("gradsmith", module)), name)
        if word == name:
            for kind in (ours, type("Derived", (ours, abc.ABC), {})):
                with pytest.raises(NotImplementedError, match=f"gradsmith lacks {feature}, which .*{name} is part"):
                    kind(1)
            assert not isinstance(gradsmith.ones(1), ours | ours[int]) and not hasattr(ours, "anything")
        elif word.startswith("@"):
            assert ours(dotted) is ours("option")(dotted) is dotted
        elif "=" not in word:
            assert ours(1) is (False if word.endswith("?") else None)


def test_each_module_imports_and_has_no_other_names():
    for feature, modules in FEATURES.items():
        for module in modules:
            assert not hasattr(importlib.import_module(dotted("gradsmith", module)), "misspelt"), feature
    with pytest.raises(AttributeError, match="lacks fx tracing, and with it torch.fx.replace_pattern"):
        gradsmith.fx.replace_pattern
    assert importlib.util.find_spec("gradsmith.onnx.misspelt") is None


def test_a_missing_dtype_is_named_where_it_is_used():
    import torch

    for use in (gradsmith.ones(1).to, lambda dtype: gradsmith.zeros(1, dtype=dtype), gradsmith.ones(4).view):
        with pytest.raises(NotImplementedError, match="float8_e5m2"):
            use(gradsmith.float8_e5m2)
    for name in ("float8_e4m3fn", "float8_e5m2"):
        ours, theirs = (t.finfo(getattr(t, name)) for t in (gradsmith, torch))
        assert all(getattr(ours, part) == getattr(theirs, part) for part in ("bits", "eps", "max", "min", "tiny"))
