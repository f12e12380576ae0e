import os
import shutil
from xml.etree import ElementTree

import pytest

import gradsmith

AWKWARD_NAME = 'a"]; <b>&amp;\\N {x|y} `é` #1;\n-->'


@pytest.fixture
def graphviz():
    if shutil.which("dot") is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Graphviz's dot is not installed")


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def small_graph(name="x"):
    x = gradsmith.ones(2, 3, requires_grad=True)
    y = x.exp()
    return gradsmith.graph(y * y, {name: x})


def test_the_tree_shows_shapes_formulas_saved_tensors_and_names():
    assert str(small_graph()).splitlines() == [
        "MulBackward0  float32 [2, 3]",
        "│  d self = grad * other",
        "│  d other = grad * self",
        "│  saved self = float32 [2, 3], 24 B",
        "│  saved other = float32 [2, 3], 24 B",
        "├─ self: ExpBackward0 #1  float32 [2, 3]",
        "│  │  d self = grad * result",
        "│  │  saved result = float32 [2, 3], 24 B",
        "│  └─ self: x (AccumulateGrad)  float32 [2, 3]",
        "└─ other: ExpBackward0 #1, shown above",
        "3 Nodes, 24 B saved",
    ]


def test_looking_changes_nothing_and_works_after_backward():
    x = gradsmith.ones(2, requires_grad=True)
    with gradsmith.autograd.graph.saved_tensors_hooks(lambda t: t.tolist(), lambda _: 1 / 0):
        assert "packed by a hook" in str(gradsmith.graph(x[gradsmith.tensor([0])].sin()))
    y = gradsmith.cat([x, x.sin()])
    y[0].mul_(2)
    assert "tensors[1]: SinBackward0" in str(gradsmith.graph(y))
    y.sum().backward()
    assert "saved self = freed" in str(gradsmith.graph(y))


def test_pictures_are_saved_by_suffix(graphviz, tmp_path):
    for name, start in {"a.svg": b"<?xml", "a.PNG": b"\x89PNG", "a.dot": b"digraph", "a.mmd": b"flowchart"}.items():
        small_graph().save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    with pytest.raises(ValueError, match="format"):
        small_graph().save(tmp_path / "a.txt")


def test_a_name_stays_text_in_a_picture(graphviz):
    assert AWKWARD_NAME.replace("\n", "\\n") + " (AccumulateGrad)" in texts(small_graph(AWKWARD_NAME)._repr_svg_())


def test_a_name_stays_text_in_mermaid_and_in_the_tree():
    plain, awkward = small_graph(), small_graph(AWKWARD_NAME)
    assert str(plain).count("\n") == str(awkward).count("\n")
    for markup in ("\n", '"', "<", ">", "|", "`", "&", "{"):
        assert plain.to_mermaid().count(markup) == awkward.to_mermaid().count(markup)


def test_without_graphviz_the_message_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert small_graph()._repr_svg_() is None
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        small_graph().save(tmp_path / "a.svg")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("shape", ["chain", "ladder", "fan"])
def test_ten_thousand_nodes_are_summarised(graphviz, shape):
    x = y = gradsmith.ones(1, requires_grad=True)
    if shape == "fan":
        y = gradsmith.cat([x.sin() for _ in range(9_998)])
    else:
        for _ in range(9_999):
            y = y + (y if shape == "ladder" else x)
    picture = gradsmith.graph(y)
    assert str(picture).endswith(("10,000 Nodes, 0 B saved", "10,000 Nodes, 4 B saved"))
    assert len(str(picture).splitlines()) < 1000
    assert "9,850 more Nodes" in texts(picture._repr_svg_())
    assert max(map(len, str(gradsmith.graph(y, max_nodes=None)).splitlines())) < 160


def test_a_densely_connected_graph_is_drawn_with_references(graphviz):
    tensors = [gradsmith.ones(1, requires_grad=True)]
    for _ in range(70):
        tensors.append(gradsmith.cat(tensors)[:1])
    drawn = texts(gradsmith.graph(gradsmith.cat([tensors[-1]] * 5_000), {"x": tensors[0]})._repr_svg_())
    assert {"x (AccumulateGrad) #1", "tensors[0] to x (AccumulateGrad) #1"} <= set(drawn)


def test_something_without_a_graph_is_refused():
    with pytest.raises(RuntimeError, match="does not require grad"):
        gradsmith.graph(gradsmith.ones(1))
    with pytest.raises(TypeError):
        gradsmith.graph(3)


def test_a_very_long_name_is_cut_to_what_graphviz_reads():
    x = gradsmith.ones(1, requires_grad=True)
    assert len(gradsmith.graph(x * 2, names={"x" * 20_000: x}).to_dot()) < 2_000
