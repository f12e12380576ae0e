"""The C toolchain and its object cache, on a few lines of C."""

import ctypes

import pytest

from gradsmith.compiler.build.extensions import build_extension
from gradsmith.compiler.build.object_cache import VERSIONS_KEPT, ObjectCache
from gradsmith.compiler.build.toolchain import Toolchain, Unit
from gradsmith.compiler.errors import CompileError


@pytest.fixture
def build(tmp_path):
    """Writes the given files, builds every C file so far, and returns the names of those compiled."""
    (tmp_path / "objects").mkdir()

    def build(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        units = [Unit(path.name, path, (tmp_path,)) for path in sorted(tmp_path.glob("*.c"))]
        return ObjectCache(tmp_path / "objects", Toolchain.find()).update(units)[1]

    return build


def test_a_header_recompiles_the_files_that_reach_it(build):
    build({"a.c": '#define NAME "a.h"\n#include NAME\n', "a.h": '#include "z.h"\n', "z.h": "int z;", "b.c": "int b;"})
    assert build({"z.h": "int z = 1;"}) == ["a.c"]


def test_comments_do_not_count_but_strings_that_look_like_them_do(build):
    build({"a.c": 'const char *a = "/* 1 */"; /* line 1 */'})
    assert build({"a.c": '// new\nconst char *a = "/* 1 */"; /* line 2 */'}) == []
    assert build({"a.c": 'const char *a = "/* 2 */";'}) == ["a.c"]


def test_other_flags_recompile(build, monkeypatch):
    build({"a.c": "int a;"})
    monkeypatch.setenv("CFLAGS", "-DOTHER")
    assert build({}) == ["a.c"]


def test_old_versions_and_removed_files_leave_the_cache(build, tmp_path):
    for version in range(VERSIONS_KEPT + 2):
        build({"a.c": f"int a = {version};", "b.c": "int b;"})
    (tmp_path / "b.c").unlink()
    build({})
    assert [path.name[0] for path in (tmp_path / "objects").iterdir()] == ["a"] * VERSIONS_KEPT


def test_a_failed_compile_names_the_file_and_caches_nothing(build, tmp_path):
    with pytest.raises(CompileError, match=r"could not compile a\.c"):
        build({"a.c": "not C"})
    assert not any((tmp_path / "objects").iterdir())


def test_warnings_are_shown(build, capsys, monkeypatch):
    monkeypatch.delenv("CFLAGS", raising=False)
    build({"a.c": "static int forgotten;"})
    assert "forgotten" in capsys.readouterr().err


def test_a_missing_compiler_is_said_plainly(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(CompileError, match="no C compiler was found"):
        Toolchain.find()


def test_an_extension_builds_under_a_path_with_spaces_and_accents(tmp_path):
    source = '__attribute__((visibility("default"))) const void *gradsmith_module(void) { return GREETING; }\n'
    library = build_extension({"module.c": source}, "greeter", tmp_path / "déjà vu", ['GREETING="hello there"'])
    entry = ctypes.CDLL(str(library)).gradsmith_module
    entry.restype = ctypes.c_char_p
    assert entry() == b"hello there"
