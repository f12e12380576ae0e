"""Seeded random entries with named indices, and the comparison of one with the interpreter."""

import random
import re
from dataclasses import dataclass

import numpy as np
from interpreter import Interpreter, Real, sin

# Each input, with the index whose extent each dimension has.
REALS = {"x": "ic", "y": "jc", "z": "ij", "u": "i", "v": "jk", "w": "ck", "g": ""}
WHOLES = {"from_i": ("j", "i"), "from_j": ("i", "j")}
"""Each with its own index, and the one in whose range its values mostly lie."""
INDICES = "ijck"


@dataclass
class Case:
    name: str
    text: str
    extents: dict
    seed: int


class Writer:
    def __init__(self, rng):
        self.rng, self.lets, self.shapes, self.outside = rng, {}, dict(REALS), {}

    def chance(self, probability):
        return self.rng.random() < probability

    def whole_read(self, name, scope):
        own = WHOLES[name][0]
        return f"{name}[{own if own in scope else f'{self.rng.choice(scope)} % size({own})'}]"

    def subscript(self, tensor, index, scope):
        rng = self.rng
        if index in scope and self.chance(0.8):
            return index
        one, other = (rng.choice(scope or "0") for _ in range(2))
        gathers = [name for name, (_, into) in WHOLES.items() if into == index and scope]
        if gathers and self.chance(0.3):
            text = self.whole_read(gathers[0], scope)
        else:
            forms = [
                f"{one} + {rng.randint(-2, 2)}",
                f"{one} + {other} - 1",
                f"{one} - {other}",
                f"2 * {one} + {rng.randint(0, 1)}",
            ]
            forms += [
                f"{one} // 2",
                f"size({index}) - 1 - {one}",
                f"{one} + shift",
                f"stride * {one}",
                str(rng.randint(0, 1)),
            ]
            forms += [f"({one} ^ 1) + 0", f"int(floor(3 + 2 * {self.read(scope, ['u', 'g'], exact=True)}))"] * bool(
                scope
            )
            text = rng.choice(forms)
        if self.chance(0.4):
            return rng.choice([f"({text}) % size({index})", f"min(max({text}, 0), size({index}) - 1)"])
        if self.chance(0.97):
            self.outside.setdefault(tensor, rng.choice(["0", "0", "0.5"]))
        return text

    def read(self, scope, among=None, exact=False):
        fitting = [name for name in among or self.shapes if set(self.shapes[name]) <= set(scope)]
        lets = [name for name in fitting if name in self.lets]
        choices = (
            lets if lets and self.chance(0.5) else fitting if exact or self.chance(0.7) else among or list(self.shapes)
        )
        name = self.rng.choices(choices, [1 + 3 * len(self.shapes[each]) ** 2 for each in choices])[0]
        subscripts = self.shapes[name] if exact else [self.subscript(name, index, scope) for index in self.shapes[name]]
        return f"{name}[{', '.join(subscripts)}]" if subscripts else name

    def condition(self, index, scope):
        rng, other = self.rng, self.rng.choice([each for each in scope if each != index] or ["2"])
        forms = [
            f"{index} <= {other}",
            f"{index} > {other} + shift",
            f"abs({index} - {other}) <= 2",
            f"{index} != {other}",
        ]
        forms += [f"{index} % 2 == 0", f"2 * {index} < {other} + 3", f"{index} == {other} + 1", f"{index} >= 1"]
        if self.chance(0.3):
            gathered = self.whole_read(rng.choice(list(WHOLES)), scope)
            forms = [f"{gathered} == {other}", f"{gathered} == {index}", f"{index} < {gathered}"]
        elif self.chance(0.2):
            forms = [f"{self.read(scope)} > 0.1"]
        more = f" {rng.choice(['and', 'and', 'or'])} {self.condition(index, scope)}" if self.chance(0.2) else ""
        return rng.choice(forms) + more

    def fold(self, scope, depth):
        rng = self.rng
        index = rng.choice([each for each in INDICES if each not in scope] if self.chance(0.9) else INDICES)
        inner = scope.replace(index, "") + index
        where = f", where={self.condition(index, inner)}" if self.chance(0.4) else ""
        if self.chance(0.6):
            left = (
                f"softmax({index}, {self.value(inner, depth - 1)}{where})"
                if self.chance(0.3)
                else self.value(inner, depth - 1)
            )
            return f"sum({index}, {left} * {self.read(inner)}{where if self.chance(0.8) else ''})"
        kind = rng.choice(["sum", "amax", "amin", "logsumexp", *["mean"] * (not where)])
        return f"tanh({kind}({index}, {self.value(inner, depth - 1)}{where}))"

    def value(self, scope, depth):
        rng = self.rng
        if depth <= 0:
            return self.read(scope)
        if len(scope) < 3 and self.chance(0.5):
            return self.fold(scope, depth)
        a, b = self.value(scope, depth - 1), self.value(scope, rng.randint(0, depth - 1))
        forms = [
            f"({a} + {b})",
            f"({a} * {b})",
            f"tanh({a} - {b})",
            f"sin({a})",
            f"exp(-{a} ** 2)",
            f"({a} / sqrt(1 + {b} ** 2))",
        ]
        if scope and self.chance(0.25):
            forms = [
                f"({a} if {self.condition(rng.choice(scope), scope)} else {rng.choice([b, '0'])})",
                f"({a} * scale + 0.1 * {rng.choice(scope)})",
            ]
        return rng.choice(forms)

    def key(self, most):
        return "".join(self.rng.sample(INDICES, self.rng.choice([0, 1, 2, 2, 2, most])))

    def recurrence(self, name):
        rng, key = self.rng, self.key(3) or "i"
        signs = [rng.choice("+-") for _ in key]

        def earlier(of):
            level = rng.randrange(min(len(key), 2)) if self.chance(0.3) else 0
            later = [rng.choice([each, each, each, f"{each} + 1", f"{each} - 1"]) for each in key[level + 1 :]]
            return f"{of}[{', '.join([*key[:level], f'{key[level]} {signs[level]} {rng.choice([1, 1, 2])}', *later])}]"

        past, free = earlier(name), [each for each in INDICES if each not in key]
        if len(key) < 3 and self.chance(0.4):
            subscripts = [f"{key[0]} {signs[0]} 1 {signs[0]} {free[0]}", *key[1:]]
            if key[1:] and self.chance(0.6):
                subscripts = [f"{key[0]} {signs[0]} 1", f"{free[0]} + 0"]
            kind = rng.choice(["sum", "sum", "amax", "logsumexp"])
            past = f"{kind}({free[0]}, 0.3 * {name}[{', '.join(subscripts)}] * {self.read(key + free[0])})"
        formulas = {name: f"tanh({past} * {self.value(key, 1)} + {self.value(key, rng.randint(0, 1))})"}
        if self.chance(0.3):
            formulas[name] += f" + 0.5 * {earlier(name + '_too')}"
            formulas[name + "_too"] = f"sin({name}[{', '.join(key)}] + {earlier(rng.choice([name, name + '_too']))})"
        for each, formula in formulas.items():
            self.outside[each] = rng.choice(["0", f"0.1 * {key[-1]}", self.read("", ["g"])])
            self.lets[each], self.shapes[each] = formula, key
        return name


def random_case(seed):
    rng = random.Random(seed)
    writer, roots = Writer(rng), []
    for name in ("p", "q")[: rng.choice([0, 1, 1, 2])]:
        if writer.chance(0.4):
            roots.append(writer.recurrence(name))
        else:
            key = writer.key(3)
            writer.lets[name], writer.shapes[name] = writer.value(key, 2), key
    key = writer.key(2)
    forward = writer.value(key, 3)
    for name in writer.lets:
        if name in roots or not re.search(rf"\b{name}\b", forward):
            folded = [index for index in writer.shapes[name] if index not in key]
            read = name + (f"[{', '.join(writer.shapes[name])}]" if writer.shapes[name] else "")
            forward += " + " + "".join(f"mean({index}, " for index in folded) + read + ")" * len(folded)

    def keyed(name, indices):
        return f"{name}[{', '.join(indices)}]" if indices else name

    # The first `let` gives every index its extent.
    used = set(re.findall(r"\w+", " ".join([forward, *writer.lets.values(), *writer.outside.values(), "z w"])))
    tensors = sorted(used & {*REALS, *WHOLES})
    writer.outside = {name: value for name, value in writer.outside.items() if name in used}
    lines = [f"- name: op{seed}(Tensor {', Tensor '.join(tensors)}, int shift, int stride, float scale) -> Tensor"]
    lines += [f"  roles: {{{', '.join(f'{name}: index' for name in tensors if name in WHOLES)}}}"]
    lines += ["  outside:", *(f'    {name}: "{value}"' for name, value in writer.outside.items())] * bool(
        writer.outside
    )
    lines += ["  let:", "    extents[i, j, c, k]: z[i, j] + w[c, k]"]
    lines += [f'    {keyed(name, writer.shapes[name])}: "{formula}"' for name, formula in writer.lets.items()]
    lines += [f'  {keyed("forward", key)}: "{forward}"']
    sizes = [rng.choice([17, 19, 33]), rng.choice([1, 9, 12, 18]), rng.choice([2, 3, 10]), rng.choice([1, 3, 4, 9, 13])]
    rng.shuffle(sizes)
    return Case(f"op{seed}", "\n".join(lines) + "\n", dict(zip(INDICES, sizes, strict=True)), seed)


def compare(case, op, lib, device="cpu"):
    """Returns how far it got: "raised", "values" if they are not all finite, or "derivatives"."""
    rng, extents = np.random.default_rng(case.seed), case.extents
    names = [word.split()[-1] for word in case.text[case.text.index("(") + 1 : case.text.index(")")].split(", ")]
    numbers = {"shift": int(rng.integers(-2, 3)), "stride": int(rng.integers(0, 4)), "scale": 0.7}
    batch = (2,) * int(rng.random() < 0.4)
    arrays = {}
    for name in names[:-3]:
        leading = batch if name == "z" or rng.random() < 0.5 else ()
        if name in WHOLES:
            own, into = WHOLES[name]
            arrays[name] = rng.integers(-(rng.random() < 0.3), extents[into], (*leading, extents[own]))
        else:
            arrays[name] = rng.uniform(-1, 1, (3, *leading, *(extents[index] for index in REALS[name])))
    reals = [name for name in arrays if name in REALS]
    moving = [name for name in reals if rng.random() < 0.8] or reals
    for name in set(reals) - set(moving):
        arrays[name][1:] = 0

    def expected(place):
        given = {}
        for name, array in arrays.items():
            value = np.frompyfunc(Real, 3, 1)(*array) if name in REALS else array.astype(object)
            is_batched = np.ndim(value) > len(REALS.get(name, "i"))
            given[name] = np.asarray(value, object)[place] if is_batched else value
        interpreter = Interpreter(case.text, given | numbers, extents)
        for name in interpreter.definitions.keys() & {"p", "q", "p_too", "q_too"}:
            if f"{name}[" in case.text.partition(f"    {name}[")[2].partition("\n")[0] or "_too" in name:
                interpreter.every_element(name)  # a recurrence is computed in full
        return interpreter.every_element("result")

    tensors = {
        name: lib.tensor(array[0] if name in REALS else array, requires_grad=name in moving, device=device)
        for name, array in arrays.items()
    }
    try:
        elements = np.concatenate([expected(place).ravel() for place in np.ndindex(batch)])
    except IndexError:
        try:
            op(**tensors, **numbers)
        except IndexError:
            return "raised"
        raise AssertionError(f"a read past an edge did not raise in\n{case.text}") from None
    result, message = op(**tensors, **numbers), f"with {extents} and {numbers} in\n{case.text}"
    values = np.array([element.value for element in elements])
    np.testing.assert_allclose(result.detach().cpu().numpy().ravel(), values, 1e-9, 1e-9, err_msg=message)
    weights = rng.uniform(0.5, 1.5, len(elements))
    total = sum(sin(element * weight) for element, weight in zip(elements, weights, strict=True))
    if not np.isfinite([total.value, total.first, total.second, total.both]).all() or not result.requires_grad:
        return "values"

    def along(direction, gradients):
        return sum(
            (g * lib.tensor(arrays[name][direction], device=device)).sum()
            for name, g in zip(moving, gradients, strict=True)
        )

    leaves = [tensors[name] for name in moving]
    loss = (result.reshape(-1) * lib.tensor(weights, device=device)).sin().sum()
    first = along(1, lib.autograd.grad(loss, leaves, create_graph=True))
    np.testing.assert_allclose(first.item(), total.first, 1e-8, 1e-8, err_msg=f"the gradient {message}")
    second = along(2, lib.autograd.grad(first, leaves))
    np.testing.assert_allclose(second.item(), total.both, 1e-7, 1e-7, err_msg=f"the second derivative {message}")
    return "derivatives"
