"""The profiler's events, tables and traces, and that no work on elements gets past it."""

import gzip
import json
import threading
from pathlib import Path

import pytest
import torch

import gradsmith
from gradsmith import nn
from gradsmith.profiler import profile, record_function, schedule


def launches(session):
    return [event for event in session.events() if event.kind == "launch"]


def test_a_launch_has_its_op_line_shapes_time_and_bytes():
    a, b = gradsmith.ones(4, 8), gradsmith.ones(8, dtype=gradsmith.float64)
    with profile(record_shapes=True) as session:
        a * b
    (event,) = session.events()
    assert (event.name, event.op, event.input_shapes) == ("aten::mul", "mul", [[4, 8], [8]])
    assert (event.bytes_read, event.bytes_written, event.cpu_memory_usage) == (32 * 4 + 8 * 8, 32 * 8, 32 * 8)
    assert Path(event.file).read_text().splitlines()[event.line - 1].startswith("- name: mul(")
    assert event.end_ns > event.start_ns


def test_an_op_in_place_makes_no_memory():
    a = gradsmith.ones(8)
    with profile() as session:
        a.mul_(a)
    assert [(each.bytes_written, each.cpu_memory_usage, each.input_shapes) for each in launches(session)] == [
        (32, 0, [])
    ]


def test_labels_nodes_and_launches_nest():
    x = gradsmith.ones(3, requires_grad=True)

    @record_function("loss")
    def loss():
        return x.exp().sum()

    with profile() as session, record_function("step"):
        loss().backward()
    parents = {event.name: event.cpu_parent and event.cpu_parent.name for event in session.events()}
    node = "autograd::engine::evaluate_function: ExpBackward0"
    assert [parents[name] for name in ("step", "loss", "aten::exp", node)] == [None, "step", "loss", "step"]
    assert parents["ExpBackward0"] == node
    step = session.events()[0]
    assert step.cpu_time_total == pytest.approx(session.events().self_cpu_time_total)
    assert step.bytes_written == sum(event.bytes_written for event in launches(session))


def test_the_table_counts_sorts_and_groups():
    small, large = gradsmith.ones(2), gradsmith.ones(1024)
    with profile(record_shapes=True, profile_memory=True) as session:
        small.sin(), small.sin(), large.sin(), small.cos()
    assert {row.key: row.count for row in session.key_averages()} == {"aten::sin": 3, "aten::cos": 1}
    grouped = session.key_averages(group_by_input_shape=True)
    assert [(row.input_shapes, row.count) for row in grouped] == [([[2]], 2), ([[1024]], 1), ([[2]], 1)]
    _, heading, _, row, _, total = grouped.table(sort_by="bytes_written", row_limit=1).splitlines()
    assert all(column in heading for column in ("Self CPU", "CPU Mem", "# of Calls", "Input Shapes"))
    assert all(cell in row for cell in ("aten::sin", "4.00 KB", "derivatives.yaml:", "[[1024]]"))
    assert total.startswith("Self CPU time total:")
    with pytest.raises(AttributeError, match="cpu_time_total"):
        grouped.table(sort_by="speed")


@pytest.mark.parametrize(("name", "opener"), [("trace.json", open), ("trace.json.gz", gzip.open)])
def test_the_chrome_trace_keeps_a_label_as_text(tmp_path, name, opener):
    label = 'a "label"\n</script>'
    with profile(record_shapes=True) as session, record_function(label):
        gradsmith.ones(2).exp()
    session.export_chrome_trace(tmp_path / name)
    with opener(tmp_path / name) as file:
        outer, *_, inner = json.load(file)["traceEvents"]
    assert (outer["name"], inner["name"], inner["ph"], inner["args"]["Input Dims"]) == (label, "aten::exp", "X", [[2]])
    assert outer["ts"] <= inner["ts"] and inner["dur"] <= outer["dur"]


@pytest.mark.parametrize("extra", [{}, {"repeat": 2}, {"skip_first": 3}, {"skip_first": 2, "skip_first_wait": 1}])
def test_schedules_are_pytorchs(extra):
    ours, theirs = (each(wait=2, warmup=1, active=2, **extra) for each in (schedule, torch.profiler.schedule))
    assert [ours(step).name for step in range(20)] == [theirs(step).name for step in range(20)]


def test_a_schedule_records_its_active_steps():
    recorded = []

    def keep(session):
        recorded.append([event.input_shapes[0][0] for event in session.events() if event.name == "aten::exp"])

    with profile(schedule=schedule(wait=1, warmup=1, active=2), on_trace_ready=keep, record_shapes=True) as session:
        for step in range(8):
            gradsmith.ones(step).exp()
            session.step()
    assert recorded == [[2, 3], [6, 7]]


def test_other_threads_are_recorded():
    x = gradsmith.ones(2)
    with profile() as session:
        thread = threading.Thread(target=x.exp)
        thread.start()
        thread.join()
    assert [event.thread for event in session.events()] == [thread.native_id]


def test_an_exception_ends_the_recording_and_two_cannot_overlap():
    with pytest.raises(RuntimeError, match="already running"), profile() as outer, profile():
        pass
    gradsmith.ones(2).exp()
    assert not outer.events()
    with profile() as later:
        gradsmith.ones(2)
    assert len(launches(later)) == 1


def test_what_is_not_recorded_is_refused():
    with pytest.raises(NotImplementedError, match="record_function"):
        profile(with_stack=True)


def test_the_older_entry_point():
    with gradsmith.autograd.profiler.profile() as session:
        gradsmith.ones(2).exp()
    assert "aten::exp" in session.key_averages().table()


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2))
        self.words, self.recurrent = nn.Embedding(10, 36), nn.GRU(36, 36, batch_first=True)
        self.block = nn.TransformerEncoderLayer(36, 2, 16, batch_first=True)
        self.block.self_attn.dropout = 0.0  # only the CPU reserves random streams for it
        self.unused = nn.Linear(2, 2)

    def forward(self, image, words):
        x = self.words(words) + self.image(image).flatten(1)[:, None]
        x[:, 0] *= 2
        first, _ = self.block(self.recurrent(x)[0]).double().chunk(2, dim=-1)
        return first.mean(1)


def launches_of_a_training_step(device, optimizer_class):
    with gradsmith.device(device):
        model = Everything()
        image, words = gradsmith.randn(2, 3, 8, 8), gradsmith.randint(10, (2, 5))
    optimizer = optimizer_class(model.parameters())
    model(image, words)  # pooling keeps its table from the first call
    with profile(record_shapes=True) as session:
        for _ in range(2):  # the second adds to gradients that exist
            nn.functional.cross_entropy(model(image, words), words[:, 0]).backward()
        nn.utils.clip_grad_value_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    return [(event.name, event.input_shapes, event.bytes_written) for event in launches(session)]


@pytest.mark.parametrize("optimizer", [gradsmith.optim.SGD, gradsmith.optim.AdamW])
def test_nothing_in_a_training_step_escapes(optimizer):
    """A meta tensor's address cannot be read or written, and only a launch knows to stay away from it. So a step that
    gets through on meta touches elements in its launches alone, and the CPU's step is those same launches."""
    on_cpu = launches_of_a_training_step("cpu", optimizer)
    assert on_cpu == launches_of_a_training_step("meta", optimizer)
    assert len(on_cpu) > 300
