"""Programs that build, run and load models on the meta device, beside PyTorch's."""

import copy
import io
import pickle
import threading

import pytest
import torch
from agreement import assert_agree, assert_same_results, is_tensor

import gradsmith


def form(value):
    if isinstance(value, list | tuple):
        return [form(item) for item in value]
    if not is_tensor(value):
        return value
    return [list(value.shape), str(value.dtype).rpartition(".")[2], str(value.device), value.requires_grad]


def model(lib):
    nn = lib.nn
    convolution = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*convolution, nn.Dropout(), nn.Linear(36, 5), nn.LayerNorm(5))


MAKERS = {
    "zeros": lambda lib, **where: lib.zeros(2, 3, **where),
    "empty": lambda lib, **where: lib.empty(2, 3, requires_grad=True, **where),
    "full": lambda lib, **where: lib.full((2,), 7, **where),
    "eye": lambda lib, **where: lib.eye(3, **where),
    "arange": lambda lib, **where: lib.arange(1, 10, 2, **where),
    "linspace": lambda lib, **where: lib.linspace(0, 1, 5, **where),
    "randn": lambda lib, **where: lib.randn(4, **where),
    "randint": lambda lib, **where: lib.randint(5, (4,), **where),
    "randperm": lambda lib, **where: lib.randperm(6, **where),
    "tensor": lambda lib, **where: lib.tensor([[1.5, 2]], **where),
    "as_tensor": lambda lib, **where: lib.as_tensor([1, 2], **where),
    "tril_indices": lambda lib, **where: lib.tril_indices(3, 3, **where),
    "a layer": lambda lib, **where: list(lib.nn.LSTM(2, 3, **where).parameters()),
}


@pytest.mark.parametrize("name", MAKERS)
def test_new_tensors_follow_the_argument_and_then_the_context(name):
    def program(lib):
        named = MAKERS[name](lib, device="meta")
        with lib.device("meta"):
            inside, overruled = MAKERS[name](lib), MAKERS[name](lib, device="cpu")
        return form([named, inside, overruled, MAKERS[name](lib)])

    assert_same_results(program)


def test_contexts_nest_inside_the_default_and_end_on_an_exception():
    def program(lib):
        seen = []
        lib.set_default_device("meta")
        try:
            with pytest.raises(KeyError), lib.device("cpu"):
                seen += [lib.ones(1), str(lib.get_default_device())]
                raise KeyError
            seen += [lib.ones(1), str(lib.get_default_device())]
        finally:
            lib.set_default_device(None)
        return form([*seen, lib.ones(1), str(lib.get_default_device())])

    assert_same_results(program)


def test_a_context_belongs_to_its_thread():
    made = []
    with gradsmith.device("meta"):
        thread = threading.Thread(target=lambda: made.append(gradsmith.ones(1)))
        thread.start()
        thread.join()
    assert made[0].device.type == "cpu"


def test_a_model_too_large_for_memory_takes_a_training_step():
    with gradsmith.device("meta"):
        layer = gradsmith.nn.Linear(2**20, 2**20)
        layer(gradsmith.randn(2**16, 2**20)).relu().sum().backward()
    gradsmith.optim.AdamW(layer.parameters()).step()
    assert form(layer.weight.grad) == [[2**20, 2**20], "float32", "meta", False]


def test_forward_and_backward_of_a_model():
    def program(lib):
        with lib.device("meta"):
            net, x, labels = model(lib), lib.randn(2, 3, 8, 8), lib.zeros(2, dtype=lib.int64)
        loss = lib.nn.functional.cross_entropy(net(x), labels)
        loss.backward()
        return form([loss, *net.buffers(), *(each.grad for each in net.parameters())])

    assert_same_results(program)


def test_drawing_on_meta_leaves_the_random_stream_alone():
    def program(lib):
        with lib.device("meta"):
            model(lib)(lib.randn(2, 3, 8, 8))
        return [lib.rand(3)]

    assert_same_results(program)


def test_to_empty_then_initialising_gives_the_plain_model():
    def program(lib):
        with lib.device("meta"):
            net = model(lib)
        net.to_empty(device="cpu")
        for layer in net:
            getattr(layer, "reset_parameters", lambda: None)()
        return [*net.state_dict().values(), form(list(net.parameters()))]

    assert_same_results(program)


def test_assigning_a_state_takes_its_tensors():
    def program(lib):
        state = model(lib).state_dict()
        with lib.device("meta"):
            net = model(lib)
        net.load_state_dict(state, assign=True)
        is_shared = net[0].weight.data_ptr() == state["0.weight"].data_ptr()
        return [net.eval()(lib.ones(1, 3, 8, 8)), is_shared, type(net[0].weight) is lib.nn.Parameter]

    assert_same_results(program)


def test_copying_a_state_into_meta_parameters_warns():
    net = gradsmith.nn.Linear(2, 2, device="meta")
    with pytest.warns(UserWarning, match="assign=True"):
        net.load_state_dict(gradsmith.nn.Linear(2, 2).state_dict())


REFUSALS = {
    "item": lambda lib, x: x.sum().item(),
    "bool": lambda lib, x: bool(x.sum()),
    "tolist": lambda lib, x: x.tolist(),
    "numpy": lambda lib, x: x.numpy(),
    "cpu": lambda lib, x: x.cpu(),
    "copy out": lambda lib, x: lib.zeros(2, 3).copy_(x),
    "nonzero": lambda lib, x: x.nonzero(),
    "mask": lambda lib, x: x[x > 0],
    "mixed": lambda lib, x: x + lib.ones(3),
    "shapes": lambda lib, x: x @ x,
    "dtypes": lambda lib, x: x.long().add_(x),
    "module to cpu": lambda lib, x: lib.nn.Linear(2, 2, device="meta").to("cpu"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_needs_values_or_is_wrong_is_refused(name):
    with pytest.raises(Exception) as theirs:
        REFUSALS[name](torch, torch.ones(2, 3, device="meta"))
    with pytest.raises(theirs.type):
        REFUSALS[name](gradsmith, gradsmith.ones(2, 3, device="meta"))


def test_a_single_number_on_the_cpu_may_join_in():
    assert_agree(lambda lib: form(lib.ones(2, device="meta") * lib.tensor(2.0)))


def test_printing():
    def program(lib):
        x = lib.ones(2, 3, device="meta", requires_grad=True)
        return [repr(each).replace("gradsmith", "torch") for each in (x, x * 2, x.long(), x[:0].detach())]

    assert_same_results(program)


def test_copies_and_files_keep_the_form():
    x = gradsmith.ones(2, 3, device="meta").t().requires_grad_()
    file = io.BytesIO()
    gradsmith.save(x, file)
    stored = [lib.load(io.BytesIO(file.getvalue())) for lib in (gradsmith, torch)]
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), *stored):
        assert (form(twin), twin.stride()) == (form(x), (1, 3))


@pytest.mark.parametrize("writer", [gradsmith, torch])
def test_a_checkpoint_loads_onto_meta(writer):
    file = io.BytesIO()
    writer.save({"w": writer.ones(2, 3)}, file)
    loaded = gradsmith.load(io.BytesIO(file.getvalue()), map_location="meta")
    assert form(loaded["w"]) == [[2, 3], "float32", "meta", False]


def test_a_truncated_normal_draws_nothing_on_meta():
    weight = gradsmith.empty(2, 3, device="meta")
    assert gradsmith.nn.init.trunc_normal_(weight, std=0.02) is weight
