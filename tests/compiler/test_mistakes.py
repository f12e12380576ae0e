"""Every mistake in an op file is reported with its place, its cause and a caret."""

import random
import re

import pytest

from gradsmith.compiler import CompileError, limits
from gradsmith.compiler.emit.generate import Generator
from gradsmith.compiler.semantics.library import Library

HEAD = "- name: f(Tensor x, Tensor y, float eps=1e-3) -> Tensor\n"
ROWS = HEAD + "  kind: rowwise\n"
WHOLE = HEAD + "  kind: composite\n"

# The mark is where the caret must start.
MISTAKES = [
    (HEAD + "  forward: x * ‸sigmod(x)", "unknown function 'sigmod' in the forward of 'f'; did you mean 'sigmoid'?"),
    (HEAD + "  forward: ‸tahn(x)", "did you mean 'tanh'"),
    (HEAD + "  forward: ‸epx(x)", "did you mean 'exp'"),
    (HEAD + "  forward: ‸ReLU(x)", "did you mean 'relu'"),
    (HEAD + "  kind: ‸fused\n  forward: x", "one of pointwise, rowwise, reduction, composite"),
    (HEAD + "  kind: ‸kernal\n  forward: x", "one of pointwise, rowwise, reduction, composite"),
    (HEAD + "  forward: x\n  ‸cuda: host", "neither a field nor an input"),
    (HEAD + "  forward: ‸flip(x, [0])", "kind: composite"),
    (HEAD + "  forward: x ‸& y", "write 'and'"),
    (WHOLE + "  forward: x ‸^ y", "bitwise_xor"),
    (WHOLE + "  forward: ‸einsun('i', x)", "did you mean 'einsum'"),
    (WHOLE + "  forward: linalg.‸sdv(x)", "did you mean 'svd'"),
    (HEAD + "  forward: ‸norm(x)\n- name: norm(Tensor x) -> Tensor\n  forward: x", "not defined until line 3"),
    (WHOLE + "  forward: ‸pad(x)", "missing a required argument: 'pad'"),
    (WHOLE + "  forward: ‸roll(x, 1, dim=0)", "did you mean 'dims'"),
    (WHOLE + "  forward: ‸relu6(x, inplace=True)", "cannot take 'inplace'"),
    (WHOLE + "  forward: x.‸exponential_()", "clone() it first"),
    (WHOLE + "  forward: x.‸relu_()", "write 'relu'"),
    (WHOLE + "  forward: x.‸backward()", "unknown function"),
    (WHOLE + "  forward: ‸load('x')", "unknown function"),
    (WHOLE + "  forward: x[::‸-1]", "flip()"),
    (WHOLE + "  forward: x[:‸x.size(0) / 2]", "'//' keeps a size whole"),
    (WHOLE + "  forward: x[0, ‸eps]", "an index must be an int"),
    ("- name: f(Tensor? b) -> Tensor\n  kind: composite\n  forward: ‸b[0]", "may be None"),
    ("- name: f(Tensor? b) -> Tensor\n  kind: composite\n  forward: roll(‸b, 1)", "may be None"),
    (HEAD + "  forward: x.‸sqr()", "did you mean 'sqrt'"),
    (HEAD + "  forward: x\n  ‸backward: grad", "each one's gradient goes under its name"),
    (HEAD + "  kind: rowwise\n  forward: x / ‸std(x)", "a row's variance is"),
    ("- name: f(x‸: Tensor) -> Tensor\n  forward: x", "a signature puts each type first"),
    (HEAD + "  forward: x + ‸epss", "did you mean 'eps'"),
    (HEAD + "  forward: ‸torch.exp(x)", "leave out 'torch.'"),
    (HEAD + "  forward: (x + 1) ‸^ 2", "write '**'"),
    (HEAD + "  forward: ‸atan2(x)", "missing the argument 'other'"),
    (HEAD + "  forward: ‸exp(x, y)", "takes 1 argument(s), but got 2"),
    (HEAD + "  forward: ‸where(x, y)", "takes 3"),
    (HEAD + "  forward: ‸leaky_relu(x, y)", "needs a float for 'negative_slope'"),
    (HEAD + "  forward: ‸gelu(x, approximate='fast')", "one of none, tanh"),
    (HEAD + "  forward: x / ‸sum(x)", "kind: rowwise"),
    (HEAD + "  forward: ‸softmax(x, -1)", "kind: rowwise"),
    (HEAD + "  forward: x * ‸width", "kind: rowwise"),
    (HEAD + "  forward: ‸matmul(x, y)", "kind: composite"),
    (HEAD + "  forward: ‸x.shape[0]", "cannot be fused"),
    (HEAD + "  kind: pointwise\n  forward: ‸x[0]", "cannot be indexed"),
    (HEAD + "  forward: ‸bitwise_and(x, y)", "accepts: integral"),
    (HEAD + "  forward: ‸grad * x", "gradient formula"),
    (HEAD + "  forward: ‸f(x, y)", "cycle"),
    (HEAD + "  forward: ‸g(x)\n- name: g(Tensor x) -> Tensor\n  forward: f(x, x)", "line 3"),
    (HEAD + "  let:\n    a: ‸b + 1\n    b: a\n  forward: b", "cycle"),
    (HEAD + "  let:\n    a: ‸a + 1\n  forward: a", "cycle"),
    (HEAD + "  let:\n    ‸x: y\n  forward: x", "repeated"),
    (HEAD + "  let:\n    unused: ‸z\n  forward: x", "unknown name 'z'"),
    (HEAD + "  forward: x\n  ‸forward: y", "repeated"),
    (HEAD + "  forward: x\n- name: ‸f(Tensor x) -> Tensor\n  forward: x", "repeated"),
    (HEAD + "  ‸foward: x", "did you mean 'forward'"),
    (HEAD + "  forward: x\n  ‸z: grad", "neither a field nor an input"),
    (HEAD + "  forward: x\n  ‸eps: grad", "has no gradient"),
    (HEAD + "  forward: x\n  x: ‸y_t", "'result' formula"),
    (HEAD + "  forward: x > y\n  x: ‸grad", "no gradient can reach"),
    (HEAD + "  kind: ‸rowise\n  forward: x", "did you mean 'rowwise'"),
    (HEAD + "  kind: ‸kernel", "inside gradsmith"),
    (HEAD + "  forward: ‸[x, y]", "must agree"),
    (HEAD + "  forward: x\n  domain: {x: ‸[2, 1]}", "lower one first"),
    (HEAD + "  forward: x\n  domain: {‸xx: [1, 2]}", "not an input"),
    (HEAD + "  forward: x\n  surrogate: ‸maybe", "true or false"),
    (HEAD + "  forward: ‸(x + y", "never closed"),
    (HEAD + "  forward: ‸'x\n", "not valid YAML"),
    (HEAD + "‸\tforward: x", "tab"),
    ("‸```yaml\n" + HEAD + "  forward: x\n```", "code fence"),
    (HEAD + "  forward: ‸max(x, 0)", "maximum"),
    (HEAD + "  forward: >\n    x\n    + ‸yy", "unknown name 'yy'"),
    (HEAD + '  forward: "x +\n    y * ‸yy"', "unknown name 'yy'"),
    (HEAD + "  let: {é: x}\n  forward: é + é + ‸z", "unknown name 'z'"),
    (HEAD + "  forward: ‸__import__('os').system('false')", "unknown function '__import__'"),
    (HEAD + "  forward: x + ‸[z for z in x][0]", "ListComp is not allowed"),
    (HEAD + "  forward: x + ‸'a'", "a str stands"),
    (HEAD + "  forward: x + ‸1j", "complex"),
    (HEAD + "  forward: x + ‸99999999999999999999", "int64"),
    (HEAD + "  forward: ‸!!python/object/apply:os.system ['false']", "tags"),
    (ROWS + "  forward: ‸sum(x, 0)", "last dimension"),
    (ROWS + "  forward: ‸max(x)", "amax"),
    ("- name: f(Tensor x, Tensor? b) -> Tensor\n  forward: x + ‸b", "may be None"),
    ("- name: f(Tensor x) -> (Tensor, Tensor)\n  forward: ‸x", "2 results"),
    ("- name: f(Tensor x) -> (Tensor, Tensor)\n  forward: [x, x]\n  x: ‸grad", "grads[0]"),
    ("- name: f(Tensor x) -> (Tensor, Tensor)\n  forward: [x, x]\n  x: grads[‸2]", "out of range"),
    ("- name: f(‸Tenser x) -> Tensor\n  forward: x", "did you mean 'Tensor'"),
    ("- name: f(‸x) -> Tensor\n  forward: x", "a type and a name"),
    ("- name: f(Tensor x, Tensor ‸x) -> Tensor\n  forward: x", "repeated"),
    ("- name: f(Tensor x, float p=‸None) -> Tensor\n  forward: x", "float?"),
    ("- name: f(Tensor x‸)\n  forward: x", "'->'"),
    ("- name: ‸f(float x) -> Tensor\n  forward: x", "at least one Tensor"),
    ("- name: ‸f(Tensor x) -> Tensor", "no 'forward'"),
    ("- ‸forward: x", "no 'name'"),
    ("‸name: f(Tensor x) -> Tensor", "a list of entries"),
]


def compile_text(text):
    data = text if isinstance(text, bytes) else text.encode()
    return Generator(Library(data, "my ops.yaml").analyse()).all_files("ops.pyi")


@pytest.mark.parametrize(("marked", "cause"), MISTAKES, ids=[cause for _, cause in MISTAKES])
def test_a_mistake_is_reported_where_it_is(marked, cause):
    before = marked[: marked.index("‸")].split("\n")
    line, column = len(before), len(before[-1]) + 1
    with pytest.raises(CompileError) as raised:
        compile_text(marked.replace("‸", ""))
    message, excerpt, carets = str(raised.value).split("\n")
    assert message.startswith(f"my ops.yaml:{line}:{column}: ") and cause in message
    assert excerpt[2:] == marked.replace("‸", "").split("\n")[line - 1].replace("\t", " ")
    assert re.fullmatch(r" {%d}\^+" % (column + 1), carets)  # noqa: UP031


DOUBLING = "- name: f0(Tensor x) -> Tensor\n  forward: sin(x)\n" + "".join(
    f"- name: f{i + 1}(Tensor x) -> Tensor\n  forward: f{i}(f{i}(x))\n" for i in range(60)
)
ALIASES = HEAD + "  samples:\n    - &a0 [1, 1]\n" + "".join(f"    - &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    "text",
    [
        "#" * (limits.FILE_BYTES + 1),
        "- " * 100_000 + "x",
        "[" * 100_000,
        HEAD + "  forward: " + "(" * 5000 + "x" + ")" * 5000,
        HEAD + "  forward: " + "-" * 15000 + "x",
        HEAD + "  forward: " + "sin(" * 150 + "x" + ")" * 150,
        HEAD + "  forward: " + "x + " * 20_000 + "x",
        HEAD
        + "  let:\n    a0: x\n"
        + "".join(f"    a{i + 1}: sin(a{i})\n" for i in range(20_000))
        + "  forward: a20000",
        "- name: f(" + ", ".join(f"Tensor x{i}" for i in range(40)) + ") -> Tensor\n  forward: x0",
        DOUBLING,
        ALIASES,
    ],
    ids=range(11),
)
def test_a_file_past_a_limit_is_refused_with_that_limit(text):
    with pytest.raises(CompileError, match="limit"):
        compile_text(text)


def test_long_formulas_within_the_limits_compile():
    lets = "".join(f"    a{i + 1}: a{i} * y + 1 if a{i} > 0 else a{i}\n" for i in range(150))
    assert "op_f.c" in compile_text(HEAD + "  let:\n    a0: " + "x + " * 400 + "x\n" + lets + "  forward: a150")


CLEAN = ROWS + "  doc: Café.\n  forward: x * sum(y + eps)\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32")),
        CLEAN.rstrip("\n"),
        CLEAN.replace("\n", "  # a comment\n") + "\t\n# more\n",
        CLEAN.replace("  ", "\xa0\xa0"),
        CLEAN.replace("x * sum(y + eps)", "|\n    x *  # why\n    sum(y + eps)"),
        CLEAN.replace("x * sum(y + eps)", "x\n    * sum(y + eps)"),
        CLEAN.replace("x * sum(y + eps)", '"x * sum(y + eps)"') + "...\n",
    ],
    ids=range(13),
)
def test_files_as_people_save_them_read_as_the_clean_one(saved):
    def generated(text):
        """A module also carries the file as it was written."""
        return {name: re.sub(r"@text .*", "", source) for name, source in compile_text(text).items()}

    assert generated(saved) == generated(CLEAN)


def test_text_in_another_encoding_says_so():
    with pytest.raises(CompileError, match="yaml:3:11: the text is not valid UTF-8"):
        compile_text(CLEAN.encode("latin-1"))


def test_a_mangled_file_compiles_or_gets_a_report():
    rng, reports = random.Random(0), 0
    seeds = [marked.replace("‸", "") for marked, _ in MISTAKES] + [CLEAN] * 20
    pieces = [
        *"()[]{}:,-*.?!&|'\"#\n\t0",
        " if ",
        " else ",
        " is None",
        "None",
        "grad",
        "result",
        "x",
        "Tensor",
        "()",
        "[]",
    ]
    for _ in range(1500):
        text = rng.choice(seeds)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 3]) :]
        try:
            compile_text(text)
        except CompileError as error:
            reports += 1
            assert re.match(r"my ops.yaml:\d+:\d+: ", str(error)), text
    assert 1000 < reports < 1500
