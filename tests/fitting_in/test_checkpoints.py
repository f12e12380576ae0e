"""`save` and `load`: with PyTorch on the other side, and with files that are damaged or not to be trusted."""

import argparse
import collections
import errno
import io
import os
import pickle
import random
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from agreement import DTYPES, difference

import gradsmith
from gradsmith.serialization import get_safe_globals, safe_globals

BOTH_WAYS = pytest.mark.parametrize(("writer", "reader"), [(gradsmith, torch), (torch, gradsmith), (gradsmith,) * 2])


def saved(value, library=gradsmith, **options):
    library.save(value, file := io.BytesIO(), **options)
    return io.BytesIO(file.getvalue())


def rewritten(file, name, change):
    """The archive with one record changed, or dropped if `change` gives None."""
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        for entry in old.namelist():
            if (data := change(old.read(entry)) if entry.endswith(name) else old.read(entry)) is not None:
                new.writestr(entry, data)
    return io.BytesIO(result.getvalue())


def holding(pickled):
    return rewritten(saved(None), "data.pkl", lambda _: pickled)


@BOTH_WAYS
@pytest.mark.parametrize("mmap", [False, True])
def test_values_strides_offsets_and_sharing_survive(writer, reader, mmap, tmp_path):
    state = {}
    for name in DTYPES:
        base = writer.arange(24).to(getattr(writer, name)).view(4, 6)
        state[name] = [base, base.t(), base[1:, 2::2], base[2, 3], base[0].expand(3, 6), base[:0]]
    writer.save(state, tmp_path / "state.pt")
    loaded = reader.load(tmp_path / "state.pt", mmap=mmap)
    for name in DTYPES:
        assert difference(loaded[name], state[name], (0, 0)) is None
        layouts = [[(t.stride(), t.storage_offset()) for t in side[name][:-1]] for side in (loaded, state)]
        assert layouts[0] == layouts[1]
        loaded[name][0].zero_()
        assert not any(view.any() for view in loaded[name])
    assert reader.load(tmp_path / "state.pt")["int64"][0].sum() == 276


@BOTH_WAYS
def test_plain_values_parameters_and_attributes_survive(writer, reader):
    parameter, noted = writer.nn.Parameter(writer.ones(2)), writer.ones(1, requires_grad=True)
    parameter.note = noted.note = "kept"
    plain = [1, 2.5, None, "é", b"\xff", (True,), {3}, collections.Counter("aab"), bytearray(b"x"), 1j]
    extras = [writer.float64, writer.device("cpu"), writer.Size([2, 3])]
    loaded = reader.load(saved([plain, extras, parameter, parameter, noted], writer))
    assert loaded[:2] == [plain, [reader.float64, reader.device("cpu"), (2, 3)]]
    assert loaded[2] is loaded[3]
    found = [(type(tensor), tensor.requires_grad, tensor.note) for tensor in loaded[3:]]
    assert found == [(reader.nn.Parameter, True, "kept"), (reader.Tensor, True, "kept")]


def tied_model(library):
    model = library.nn.Sequential(library.nn.Linear(3, 3), library.nn.ReLU(), library.nn.Linear(3, 3))
    model[2].weight = model[0].weight
    return model


@BOTH_WAYS
def test_state_dicts_optimizers_and_whole_modules_cross_over(writer, reader):
    model, other = tied_model(writer), tied_model(reader)
    optimizer, other_optimizer = writer.optim.AdamW(model.parameters()), reader.optim.AdamW(other.parameters())
    model(writer.ones(3)).sum().backward()
    optimizer.step()
    state, optimizer_state = reader.load(saved([model.state_dict(), optimizer.state_dict()], writer))
    assert state["0.weight"].data_ptr() == state["2.weight"].data_ptr()
    other.load_state_dict(state)
    other_optimizer.load_state_dict(optimizer_state)
    whole = reader.load(saved(model, writer), weights_only=False)
    assert type(whole) is reader.nn.Sequential and whole[0].weight is whole[2].weight
    assert difference(whole(reader.ones(3)), model(writer.ones(3))) is None
    optimizer.zero_grad()
    for library, net, stepper in ((writer, model, optimizer), (reader, other, other_optimizer)):
        net(library.ones(3)).sum().backward()
        stepper.step()
    assert difference(list(other.parameters()), list(model.parameters())) is None


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_float_is_loaded_in_its_dtype(dtype, tmp_path):
    every = torch.arange(-(2**15), 2**15).short().view(dtype).view(256, 256)
    assert difference(gradsmith.load(saved(every.t()[1:], torch)), every.t()[1:], (0, 0)) is None
    safetensors.torch.save_file({"a": every}, path := tmp_path / "a.safetensors")
    for loaded in (gradsmith.safetensors.load_file(path), gradsmith.safetensors.load(path.read_bytes())):
        assert difference(loaded["a"], every, (0, 0)) is None


def test_map_location_takes_every_form():
    from_gpu = rewritten(
        saved(gradsmith.ones(2)), "data.pkl", lambda data: data.replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:0")
    )
    for where in ("cpu", gradsmith.device("cpu"), {"cuda:0": "cpu"}, lambda storage, location: storage):
        from_gpu.seek(0)
        assert gradsmith.load(from_gpu, where).is_cpu
    if not gradsmith.cuda.is_available():
        with pytest.raises(RuntimeError, match="map_location='cpu'"):
            gradsmith.load(io.BytesIO(from_gpu.getvalue()))


def test_unlisted_classes_need_permission():
    options = argparse.Namespace(lr=0.1)
    for value in (options, np.arange(3), gradsmith.nn.ReLU()):
        with pytest.raises(pickle.UnpicklingError, match="safe_globals"):
            gradsmith.load(saved(value))
    assert gradsmith.load(saved(np.arange(3)), weights_only=False).tolist() == [0, 1, 2]
    with safe_globals([argparse.Namespace, gradsmith.nn.Linear]):
        assert gradsmith.load(saved(options)) == options
        assert gradsmith.load(saved(gradsmith.nn.Linear(2, 3))).weight.shape == (3, 2)
    assert get_safe_globals() == []


@pytest.mark.parametrize(
    "pickled",
    [
        b"cos\nmkdir\n(Vmarker\ntR.",
        b"(Vmarker\nios\nmkdir\n.",
        b"ctorch\nfloat32\n(N}Vitemsize\nI1\nstb.",
        b"ctorch\nTensor\n(N}Vnumel\nI1\nstb.",
        b"ctorch\nTensor\n(I1000\ntR.",
        b"c__builtin__\nbytearray\n(I1000\ntR.",
        b"c_codecs\nencode\n(Vx\nVrot13\ntR.",
        b"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch\nTensor\nctorch\nTensor\n(I9\nt}tR.",
    ],
)
def test_a_file_can_neither_run_code_nor_change_the_library(pickled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pickle.UnpicklingError):
        gradsmith.load(holding(pickled))
    assert (os.listdir(), gradsmith.float32.itemsize, gradsmith.ones(2).numel()) == ([], 4, 2)


@pytest.mark.parametrize(
    ("count", "offset", "size", "stride", "message"),
    [
        (7, 0, 6, 1, "should hold 28 bytes"),
        (2**60, 0, 6, 1, "should hold"),
        (6, 1, 6, 1, "overruns"),
        (6, 0, 4, 2, "overruns"),
        (6, 0, 5, 2**62, "overruns"),
        (6, -1, 2, 1, "whole numbers"),
        (6, 5, 2, -1, "whole numbers"),
    ],
)
def test_a_layout_must_fit_the_stored_bytes(count, offset, size, stride, message):
    storage = f"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI{count}\ntQ"
    pickled = f"ctorch._utils\n_rebuild_tensor_v2\n({storage}I{offset}\n(I{size}\nt(I{stride}\nttR.".encode()
    with pytest.raises((RuntimeError, pickle.UnpicklingError), match=message):
        gradsmith.load(rewritten(saved(gradsmith.ones(6)), "data.pkl", lambda _: pickled))


def test_a_truncated_or_corrupted_file_raises_or_is_right():
    whole = saved({"a": gradsmith.arange(50.0)}).getvalue()
    for length in range(4, len(whole), 7):
        with pytest.raises(RuntimeError, match="truncated"):
            gradsmith.load(io.BytesIO(whole[:length]))
    rng = random.Random(0)
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.randrange(8)
        try:
            assert gradsmith.load(io.BytesIO(damaged))["a"].tolist() == list(range(50))
        except RuntimeError as error:
            assert "damaged" in str(error) or "not a checkpoint" in str(error)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (io.BytesIO, EOFError, "empty"),
        (lambda: io.BytesIO(b"<html>not found</html>"), RuntimeError, "not a checkpoint"),
        (lambda: io.BytesIO(gradsmith.safetensors.save({"a": gradsmith.ones(1)})), RuntimeError, "safetensors"),
        (lambda: rewritten(saved(1), "data.pkl", lambda _: None), RuntimeError, "no data.pkl"),
        (lambda: rewritten(saved(gradsmith.ones(1)), "data/0", lambda _: None), RuntimeError, "no record data/0"),
        (lambda: io.BytesIO(saved(1).getvalue() + saved(2).getvalue()), RuntimeError, "two are saved"),
        (lambda: io.BytesIO(saved(gradsmith.arange(11)).getvalue().replace(b"\n", b"\r\n")), RuntimeError, "damaged"),
        (lambda: holding(b"\x80\x02]"), pickle.UnpicklingError, "damaged"),
    ],
)
def test_a_foreign_file_is_named_as_such(make, error, message):
    with pytest.raises(error, match=message):
        gradsmith.load(make())


@pytest.mark.parametrize("folder", ["", "модель 1/", "runs/best/"])
def test_a_checkpoint_that_was_unzipped_and_zipped_again_loads(folder):
    with zipfile.ZipFile(saved(torch.arange(3), torch)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        new.writestr("__MACOSX/._data.pkl", b"x")
        for name in old.namelist():
            new.writestr(folder + name.partition("/")[2], old.read(name), zipfile.ZIP_DEFLATED)
    assert gradsmith.load(io.BytesIO(file.getvalue())).tolist() == [0, 1, 2]


def test_a_checkpoint_without_checksums_loads():
    torch.serialization.set_crc32_options(False)
    try:
        file = saved(torch.arange(3), torch)
    finally:
        torch.serialization.set_crc32_options(True)
    assert gradsmith.load(file).tolist() == [0, 1, 2]


SAVE_PAST_A_LIMIT = """
import resource, signal, sys, gradsmith
gradsmith.save
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
try:
    gradsmith.save(gradsmith.zeros(100_000), sys.argv[1])
except OSError as error:
    sys.exit(error.errno)
"""


@pytest.mark.parametrize(("handler", "status"), [("SIG_IGN", errno.EFBIG), ("SIG_DFL", -signal.SIGXFSZ)])
def test_a_full_disk_or_a_kill_leaves_the_old_file_whole(handler, status, tmp_path):
    gradsmith.save("old", path := tmp_path / "state.pt")
    assert subprocess.run([sys.executable, "-c", SAVE_PAST_A_LIMIT, path, handler]).returncode == status
    assert gradsmith.load(path) == "old"
    assert status < 0 or os.listdir(tmp_path) == ["state.pt"]


def test_saving_again_keeps_a_files_mode_and_links_to_it(tmp_path):
    gradsmith.save(1, path := tmp_path / "state.pt")
    path.chmod(0o640)
    (link := tmp_path / "latest.pt").symlink_to(path)
    gradsmith.save(2, link)
    with pytest.raises((pickle.PicklingError, AttributeError)):
        gradsmith.save(lambda: 0, link)
    assert (gradsmith.load(path), link.is_symlink(), path.stat().st_mode & 0o777) == (2, True, 0o640)
    with pytest.raises(RuntimeError, match="does not exist"):
        gradsmith.save(1, tmp_path / "no folder" / "state.pt")


@pytest.mark.parametrize(("writer", "reader"), [(gradsmith, torch), (torch, gradsmith)])
def test_safetensors_files_cross_over(writer, reader, tmp_path):
    write, read = (gradsmith.safetensors if side is gradsmith else safetensors.torch for side in (writer, reader))
    state = {name: writer.arange(6).to(getattr(writer, name)).view(2, 3) for name in DTYPES}
    state |= {"scalar": writer.tensor(2.0), "empty": writer.zeros(0, 2)}
    write.save_file(state, path := tmp_path / "a.safetensors", {"format": "pt"})
    for loaded in (read.load_file(path), read.load(path.read_bytes())):
        assert difference([loaded[name] for name in state], list(state.values()), (0, 0)) is None
    model, other = tied_model(writer), tied_model(reader)
    with pytest.raises(RuntimeError, match="share memory"):
        write.save_file(model.state_dict(), path)
    write.save_model(model, str(path))
    assert not any(read.load_model(other, path))
    assert difference(list(other.parameters()), list(model.parameters()), (0, 0)) is None
