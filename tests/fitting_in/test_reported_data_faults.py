"""Faults in schedulers, data and files that users have reported of other libraries."""

import collections
import io
import pickle
import struct

import numpy as np
import pytest
from reported import assert_values, filled, submodule

import gradsmith as torch
from gradsmith import nn

pytestmark = pytest.mark.filterwarnings("ignore")

# Schedulers and data


def test_a_custom_scheduler_can_ask_whether_step_is_calling():
    """Schedulers that are modelled on PyTorch's check _get_lr_called_within_step at the top of get_lr."""

    class WarmUp(torch.optim.lr_scheduler.LRScheduler):
        def get_lr(self):
            assert self._get_lr_called_within_step
            return [rate * (self.last_epoch + 1) / 4 for rate in self.base_lrs]

    optimizer = torch.optim.SGD([nn.Parameter(filled(0))], lr=1.0)
    scheduler = WarmUp(optimizer)
    optimizer.step()
    scheduler.step()
    assert scheduler.get_last_lr() == [0.5]


def test_a_loader_batches_subclasses_of_ndarray():
    """Samples that are arrays with a class of their own, as image readers return, are stacked like plain ones."""

    class Image(np.ndarray):
        pass

    (batch,) = submodule("utils.data").DataLoader([np.ones(2, "float32").view(Image)] * 3, batch_size=3)
    assert_values(batch, np.ones((3, 2)))


@pytest.mark.parametrize("dtype", ["int16", "float16"])
def test_a_loader_batches_16_bit_arrays(dtype):
    """Audio samples and half-precision features can be batched, and then converted to float32."""
    (batch,) = submodule("utils.data").DataLoader([np.array([1, -2], dtype)] * 3, batch_size=3)
    assert_values(batch.float(), [[1, -2]] * 3)


@pytest.mark.parametrize("dtype", ["int16", "uint32"])
def test_any_numpy_integer_array_can_index(dtype):
    """Indices are accepted in NumPy's narrow and unsigned types."""
    assert_values(torch.arange(4.0)[np.array([3, 1], dtype)], [3, 1])


# Files

Global = collections.namedtuple("Global", "module name")
Call = collections.namedtuple("Call", "function arguments")
Storage = collections.namedtuple("Storage", "kind key location values")


def legacy_file(content, *storages):
    """The layout from before PyTorch 1.6: five pickles, and then each storage's length and bytes."""

    class Writer(pickle._Pickler):
        def persistent_id(self, obj):
            if type(obj) is Storage:
                return "storage", Global("torch", obj.kind), obj.key, obj.location, len(obj.values), None
            return None

        def save(self, obj, save_persistent_id=True):
            if type(obj) is Global:
                self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())
            elif type(obj) is Call:
                self.save(obj.function)
                self.save(obj.arguments)
                self.write(pickle.REDUCE)
            else:
                super().save(obj, save_persistent_id)

    file = io.BytesIO()
    system = {"protocol_version": 1001, "little_endian": True, "type_sizes": {"short": 2, "int": 4, "long": 4}}
    for part in (0x1950A86A20F9469CFC6C, 1001, system, content, [storage.key for storage in storages]):
        Writer(file, 2).dump(part)
    for storage in storages:
        file.write(struct.pack("<q", len(storage.values)) + storage.values.tobytes())
    file.seek(0)
    return file


def stored_tensor(storage, offset, sizes, strides):
    arguments = (storage, offset, sizes, strides, False, collections.OrderedDict())
    return Call(Global("torch._utils", "_rebuild_tensor_v2"), arguments)


def test_a_state_dict_from_before_the_zip_format_loads():
    """Its tensors keep their offsets and strides, and go on sharing a storage."""
    storage = Storage("FloatStorage", "94001", "cpu", np.arange(6, dtype="<f4"))
    content = {"weight": stored_tensor(storage, 0, (2, 2), (1, 2)), "bias": stored_tensor(storage, 3, (2,), (1,))}
    state = torch.load(legacy_file(collections.OrderedDict(content), storage), weights_only=True)
    assert_values(state["weight"], [[0, 2], [1, 3]])
    state["bias"][0] = 9
    assert_values(state["weight"], [[0, 2], [1, 9]])


def test_gpu_weights_from_before_pytorch_0_4_load():
    """The oldest files that are still passed around rebuild tensors from four arguments, and name a GPU."""
    storage = Storage("FloatStorage", "1153", "cuda:0", np.array([1.5, 2.5], "<f4"))
    weight = Call(Global("torch._utils", "_rebuild_tensor"), (storage, 0, (1, 2), (2, 1)))
    content = Call(Global("collections", "OrderedDict"), ([["weight", weight]],))
    state = torch.load(legacy_file(content, storage), map_location="cpu", weights_only=True)
    assert_values(state["weight"], [[1.5, 2.5]])


def test_a_random_state_saved_by_pytorch_resumes_the_stream():
    """The 5056 bytes that trainers store beside a checkpoint continue the Mersenne Twister where it stopped."""
    twister = np.random.RandomState(3)
    twister.bytes(5 * 4)
    _, words, position, *_ = twister.get_state()
    state = struct.pack("<QiiQ", 3, 625 - position, 1, position) + words.astype("<u8").tobytes() + bytes(40)
    generator = torch.Generator()
    generator.set_state(torch.tensor(list(state), dtype=torch.uint8))
    assert_values(torch.rand(2, generator=generator), np.frombuffer(twister.bytes(2 * 4), "<u4") % 2**24 / 2**24)


def test_default_collate_imports_from_its_older_place():
    """Many data pipelines import it from utils.data._utils.collate."""
    assert submodule("utils.data._utils.collate").default_collate([1, 2]).tolist() == [1, 2]
