import json
import threading

import pytest

import gradsmith


@pytest.fixture
def traced():
    x = gradsmith.tensor([1.0, 2.0], requires_grad=True)
    loss = (2 * x).sum()
    with gradsmith.trace() as trace:
        loss.backward()
    return x, loss, trace


def test_each_node_is_recorded_with_its_gradients(traced):
    x, _, trace = traced
    (3 * x).sum().backward()
    assert [step.name for step in trace] == ["SumBackward0", "MulBackward0", "AccumulateGrad"]
    assert (trace[1].grad_outputs[0].tolist(), trace[1].grad_inputs[0].tolist()) == ([1, 1], [2, 2])
    assert (trace[2].grad_outputs[0].tolist(), x.grad.tolist()) == ([2, 2], [5, 5])
    assert str(trace).splitlines()[2].endswith("[1, 1]       self: [2, 2]")


def test_gradients_go_on_the_edges(traced):
    x, loss, trace = traced
    assert "self (grad [2, 2]): x (AccumulateGrad)" in str(trace.graph({"x": x}))
    assert trace.graph().to_dot() == gradsmith.graph(loss, trace=trace).to_dot()
    assert "[2, 2]" in trace.graph().to_mermaid()


def test_the_chrome_trace_has_an_event_for_each_step(traced, tmp_path):
    traced[2].export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["name"], event["ph"]) for event in events] == [(step.name, "X") for step in traced[2]]
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


def test_traces_nest_keep_to_their_thread_and_survive_errors():
    x = gradsmith.ones(1, requires_grad=True)
    freed = x.exp()
    with gradsmith.trace() as outer:
        with gradsmith.trace() as inner:
            freed.backward()
        thread = threading.Thread(target=x.sin().backward)
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="second time"):
            freed.sum().backward()
    assert (len(inner), len(outer)) == (2, 3)


def test_a_long_table_leaves_out_its_middle():
    y = gradsmith.ones(10, requires_grad=True)
    for _ in range(198):
        y = y + 1
    with gradsmith.trace() as trace:
        y.sum().backward()
    assert "... 140 more" in str(trace)
    assert len(trace.table(max_rows=None).splitlines()) == 201


def test_the_trace_of_a_matrix_is_the_sum_of_its_diagonal():
    assert gradsmith.trace(gradsmith.arange(6).view(2, 3)).item() == 4
