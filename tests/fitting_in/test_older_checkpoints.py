"""The formats from before PyTorch 1.6, and the other things that trainers store. PyTorch reads each file too."""

import io
import pickle
import struct
import tarfile

import pytest
import torch
from agreement import DTYPES, difference

import gradsmith

MAGIC = 0x1950A86A20F9469CFC6C
FLOATS = struct.pack("<q4f", 4, 1, 2, 3, 4)


def saved(value, library=torch, zipped=False, **options):
    library.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=zipped, **options)
    return file.getvalue()


def load(data, library=gradsmith, **options):
    return library.load(io.BytesIO(data), **options)


def part(value):
    return pickle.dumps(value, 2)[2:-1]


def storage(count=4, view=None, key="0"):
    return b"(" + part("storage") + b"ctorch\nFloatStorage\n" + b"".join(map(part, (key, "cpu", count, view))) + b"tQ"


def tensor(stored, size=2):
    return b"ctorch._utils\n_rebuild_tensor\n(" + stored + part(0) + part((size,)) + part((1,)) + b"tR"


def pickle_run(content, keys=("0",), data=FLOATS):
    header = b"".join(pickle.dumps(value, 2) for value in (MAGIC, 1001, {}))
    return header + b"\x80\x02" + content + b"." + pickle.dumps(list(keys), 2) + data


def tar(**changes):
    described = b"\x80\x02(K\x01" + part("cpu") + b"ctorch\nFloatStorage\nt."
    placed = b"\x80\x02(K\x03K\x02ctorch\nFloatTensor\nt." + struct.pack("<i4x3q", 1, 2, 1, 1)
    members = {
        "storages": pickle.dumps(1, 2) + described + FLOATS + pickle.dumps([(2, 1, 1, 3)], 2),
        "tensors": pickle.dumps(1, 2) + placed,
        "pickle": b"\x80\x02ctorch.nn.parameter\nParameter\n(" + part("3") + b"QtR.",
    }
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, data in (members | changes).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


@pytest.mark.parametrize(("writer", "reader"), [(gradsmith, torch), (torch, gradsmith)])
def test_values_strides_and_sharing_survive(writer, reader):
    bases = [writer.arange(24).to(getattr(writer, name)).view(4, 6) for name in DTYPES]
    state = [[base, base.t(), base[1:, 2::2], base[2, 3], base[:0]] for base in bases]
    loaded = load(saved(state, writer), reader)
    assert difference(loaded, state, (0, 0)) is None
    assert loaded[0][2].stride() == state[0][2].stride()
    loaded[-1][0].zero_()
    assert not loaded[-1][1].any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_keep_their_dtype(dtype):
    values = torch.linspace(-3, 3, 2**20 + 5).to(dtype)
    assert difference(load(saved(values)), values, (0, 0)) is None


def test_several_checkpoints_in_one_file_are_read_in_turn():
    file = io.BytesIO(saved(torch.ones(2)) + saved(torch.zeros(1), pickle_protocol=4))
    assert [gradsmith.load(file).tolist() for _ in range(2)] == [[1, 1], [0]]


def test_a_whole_module_loads():
    layer, x = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)), torch.randn(4, 2)
    ours, given = load(saved([layer, x]), weights_only=False)
    assert difference(ours(given), layer(x)) is None


def test_a_map_location_function_gets_the_storage_that_is_filled():
    assert load(saved(torch.ones(2)), map_location=lambda stored, place: stored.clone()).tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:TypedStorage")
@pytest.mark.parametrize(
    "data",
    [
        pytest.param(pickle_run(tensor(storage(view=("1", 1, 3)))), id="a view of a storage"),
        pytest.param(
            pickle_run(b"ctorch\nFloatTensor\n)R(" + storage() + part(1) + part((2,)) + part((2,)) + b"tb"),
            id="a tensor with a state",
        ),
        pytest.param(
            pickle_run(
                b"ctorch.nn.parameter\nParameter\n(" + tensor(storage()) + b"tR(" + tensor(storage()) + b"NN\x89\x89tb"
            ),
            id="a parameter with a state",
        ),
        pytest.param(tar(), id="a tar file"),
    ],
)
def test_the_oldest_forms_load_as_in_pytorch(data, tmp_path):
    (path := tmp_path / "old.pt").write_bytes(data)
    ours, theirs = gradsmith.load(path), torch.load(path, weights_only=False)
    assert difference(ours, theirs) is None and ours.requires_grad == theirs.requires_grad


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (pickle_run(tensor(storage()))[:-1], RuntimeError, "ends too soon"),
        (pickle_run(tensor(storage()), keys=()), RuntimeError, "no bytes for storage 0"),
        (pickle_run(tensor(storage()), keys=("7",)), RuntimeError, "does not describe"),
        (pickle_run(tensor(storage(3))), RuntimeError, "should hold 3"),
        (pickle_run(tensor(storage(2**50))), RuntimeError, "more bytes than it has"),
        (pickle_run(tensor(storage(), 5)), RuntimeError, "overruns"),
        (pickle_run(tensor(storage(view=("1", 2, 3)))), RuntimeError, "does not lie inside"),
        (pickle_run(b"cos\ngetcwd\n)R"), pickle.UnpicklingError, "os.getcwd"),
        (pickle_run(b"ctorch\nFloatTensor\n" + part((2**40,)) + b"R"), pickle.UnpicklingError, "calls"),
        (pickle_run(b"\x8e" + struct.pack("<Q", 2**55)), pickle.UnpicklingError, "damaged"),
        (pickle.dumps(MAGIC, 2) + b"cos\ngetcwd\n)R.", pickle.UnpicklingError, "os.getcwd"),
        (tar(pickle=b"cos\ngetcwd\n)R."), pickle.UnpicklingError, "os.getcwd"),
        (tar(tensors=pickle.dumps(1, 2) + pickle.dumps((3, 2, None), 2) + b"\xff" * 8), RuntimeError, "too soon"),
        (tar()[:1500], RuntimeError, "not a whole checkpoint"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_hostile_file_is_refused(data, error, message, tmp_path):
    (path := tmp_path / "old.pt").write_bytes(data)
    with pytest.raises(error, match=message):
        gradsmith.load(path)


def test_an_old_file_cannot_be_mapped(tmp_path):
    (path := tmp_path / "old.pt").write_bytes(saved(1))
    with pytest.raises(RuntimeError, match="mmap"):
        gradsmith.load(path, mmap=True)


@pytest.mark.parametrize(("writer", "reader"), [(gradsmith, torch), (torch, gradsmith)])
def test_a_layout_is_a_weight(writer, reader):
    assert load(saved(writer.strided, writer, zipped=True), reader) is reader.strided


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "torch"])
@pytest.mark.parametrize(
    ("variables", "options", "error"),
    [
        (["NO_"], {}, None),
        (["NO_"], {"weights_only": True}, pickle.UnpicklingError),
        ([""], {"weights_only": False}, pickle.UnpicklingError),
        (["", "NO_"], {}, RuntimeError),
        ([], {"pickle_module": pickle}, None),
    ],
)
def test_the_environment_can_choose_whether_code_may_run(library, variables, options, error, monkeypatch):
    for infix in variables:
        monkeypatch.setenv(f"TORCH_FORCE_{infix}WEIGHTS_ONLY_LOAD", "1")
    data = saved(range(3), zipped=True)
    if error is None:
        assert load(data, library, **options) == range(3)
    else:
        with pytest.raises(error):
            load(data, library, **options)


@pytest.mark.parametrize("drawn", [0, 1, 623, 624, 625])
@pytest.mark.parametrize("normals", [0, 3])
def test_a_generators_state_is_pytorchs_and_goes_on_in_either(drawn, normals):
    def advanced(library):
        generator = library.Generator().manual_seed(2**40 + 5)
        library.rand(drawn, generator=generator)
        library.randn(normals, generator=generator, dtype=library.float64)
        return generator

    def resumed(library, state):
        generator = library.Generator().set_state(library.tensor(state.tolist(), dtype=library.uint8))
        drawn = [draw(5, generator=generator, dtype=library.float64) for draw in (library.randn, library.rand)]
        return [*drawn, generator.initial_seed()]

    ours, theirs = advanced(gradsmith).get_state(), advanced(torch).get_state()
    assert difference(resumed(gradsmith, theirs), resumed(torch, theirs)) is None
    assert difference(resumed(gradsmith, ours), resumed(torch, ours)) is None
    assert normals or ours.tolist() == theirs.tolist()


def test_a_generator_that_pytorch_pickled_goes_on():
    theirs = torch.Generator().manual_seed(4)
    ours = load(saved(theirs, zipped=True), weights_only=False)
    assert difference(gradsmith.rand(3, generator=ours), torch.rand(3, generator=theirs)) is None


def test_a_generator_is_refused_rather_than_restored_from_freed_memory():
    """Its state comes after the pickle that needs it, so PyTorch cannot read this file either."""
    data = saved(torch.Generator().manual_seed(4))
    another = saved(torch.Generator().manual_seed(5).get_state())
    for _ in range(3):
        load(another)
        with pytest.raises(RuntimeError, match="not the state"):
            load(data, weights_only=False)
