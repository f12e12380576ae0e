"""Choosing an instruction set, and that its loops use vectors. `make test-isas` runs the op tests on each."""

import platform
import re
import shutil
import subprocess

import pytest
from child_process import run_python
from op_table import OPS

import gradsmith


def test_a_narrower_instruction_set_can_be_forced():
    assert run_python("import gradsmith as g; print(g._C.instruction_set())", GRADSMITH_ISA="baseline") == "baseline\n"


def test_an_unknown_instruction_set_is_refused_by_name():
    with pytest.raises(AssertionError, match="GRADSMITH_ISA is 'sse9'"):
        run_python("import gradsmith; gradsmith.ones(1)", GRADSMITH_ISA="sse9")


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("objdump"), reason="it reads x86-64 code")
def test_float_loops_use_whole_vectors():
    command = ["objdump", "--disassemble", "--no-show-raw-insn", "--no-addresses", gradsmith._native.__file__]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    loops = re.findall(r"^<(\w+_f(?:32|64))_(avx2|avx512)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    assert len(loops) >= 4 * sum(op.kind.is_fused for op in OPS)
    # A loop that is the same as another is compiled to a jump to it.
    wanted = {"avx2": r"%ymm|\A\s+jmp", "avx512": r"%zmm|\A\s+jmp"}
    assert [f"{name}_{isa}" for name, isa, code in loops if not re.search(wanted[isa], code)] == []
    # No instruction set has a vector fmod, and nor has glibc.
    calls = {call for _, _, code in loops for call in re.findall(r"call +<(\w+)@plt>", code)}
    assert {call for call in calls if not call.startswith(("_ZGV", "__stack_chk", "mem"))} <= {"fmod", "fmodf"}
