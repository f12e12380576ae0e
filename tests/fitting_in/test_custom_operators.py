"""`library` and `ops`, and the operators that stand for torchvision's compiled ones."""

import io
import itertools
import math

import numpy as np
import pytest
import torch
from agreement import assert_agree, assert_same_results
from PIL import Image

import gradsmith


def test_an_operator_has_the_gradient_and_the_batch_rule_that_it_is_given():
    def program(t):
        @t.library.custom_op("cases::sine", mutates_args=())
        def sine(x: t.Tensor, rate: float = 2.0) -> t.Tensor:
            return t.from_numpy(np.sin(rate * x.numpy(force=True)))

        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])
            ctx.rate = inputs[1]

        sine.register_fake(lambda x, rate=2.0: t.empty_like(x))
        sine.register_vmap(lambda info, dims, x, rate=2.0: (sine(x, rate), dims[0]))
        sine.register_autograd(
            lambda ctx, grad: (grad * ctx.rate * (ctx.rate * ctx.saved_tensors[0]).cos(), None),
            setup_context=setup_context,
        )
        x = t.randn(2, 3, requires_grad=True)
        (slope,) = t.autograd.grad(t.ops.cases.sine(x, rate=3.0).sum(), x, create_graph=True)
        batched = t.vmap(t.ops.cases.sine.default, 1)(x.detach())
        return sine(x), slope, t.autograd.grad(slope.sum(), x), batched, tuple(sine(x.to("meta")).shape)

    assert_same_results(program)


def test_lists_of_tensors_go_in_and_come_out():
    def program(t):
        @t.library.custom_op("cases::scale", mutates_args=())
        def scale(sizes: list[int], xs: list[t.Tensor], *, by: float) -> list[t.Tensor]:
            return [x * by * size for x, size in zip(xs, sizes, strict=True)]

        def setup_context(ctx, inputs, keyword_only_inputs, output):
            ctx.factors = [keyword_only_inputs["by"] * size for size in inputs[0]]

        def backward(ctx, grads):
            assert list(ctx.needs_input_grad[1]) == [True, True]
            return None, [grad * factor for grad, factor in zip(grads, ctx.factors, strict=True)]

        scale.register_autograd(backward, setup_context=setup_context)
        xs = [t.randn(2, requires_grad=True), t.randn(3, requires_grad=True)]
        results = scale([2, 3], xs, by=0.5)
        return results, t.autograd.grad(t.cat(results).square().sum(), xs)

    assert_same_results(program)


def test_an_operator_with_no_gradient_raises_and_one_that_writes_is_seen():
    @gradsmith.library.custom_op("cases::bump", mutates_args={"x"})
    def bump(x: gradsmith.Tensor) -> None:
        x.numpy()[:] += 1

    double = gradsmith.library.custom_op(
        "cases::double", lambda x: x * 2, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    weight, x = gradsmith.ones(2, requires_grad=True), gradsmith.ones(2)
    with pytest.raises(RuntimeError, match="no gradient"):
        double(weight).sum().backward()
    with pytest.raises(NotImplementedError, match="jvp"):
        gradsmith.func.jvp(double, (x,), (x,))
    product = weight * x
    assert bump(x) is None and x.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="inplace|in place"):
        product.sum().backward()


def test_a_library_chooses_overloads_and_keys():
    def program(t):
        library = t.library.Library("keys", "FRAGMENT")
        library.define("f(Tensor x, int[] shift=[1, 2]) -> Tensor")
        library.define("f.three(Tensor x, Tensor y, Tensor z) -> Tensor")
        library.impl("f", lambda x, shift=(1, 2): x + sum(shift), "CPU")
        library.impl("f.three", lambda x, y, z: x * y * z, "CompositeImplicitAutograd")

        def below(x, shift=(1, 2)):
            with t._C._AutoDispatchBelowAutograd():
                return t.ops.keys.f(x.detach(), shift) * 2

        library.impl("f", below, "Autograd")
        x = t.randn(3, requires_grad=True)
        total = t.ops.keys.f(x) + t.ops.keys.f(x, x, x) + t.ops.aten.add.Tensor(x, x, alpha=2)
        return total, t.autograd.grad(total.sum(), x), hasattr(t.ops.keys, "g"), sorted(t.ops.keys.f.overloads())

    assert_same_results(program)
    assert_agree(lambda t: t.library.register_fake("keys::absent", print))
    assert_agree(lambda t: t.ops.load_library("/no/such/library.so"))


@pytest.fixture(scope="module")
def vision():
    gradsmith.ops.load_library("torchvision/_C.so")
    return gradsmith.ops.torchvision


def test_nms_keeps_what_a_plain_loop_does(vision):
    def overlap(a, b):
        shared = math.prod(max(0, min(a[k + 2], b[k + 2]) - max(a[k], b[k])) for k in (0, 1))
        return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)) - shared)

    gradsmith.manual_seed(0)
    corners, scores = gradsmith.rand(300, 2).double() * 30, gradsmith.randint(40, (300,)).double()
    boxes, kept = gradsmith.cat([corners, corners + 1 + gradsmith.rand(300, 2) * 9], 1), []
    for each in sorted(range(300), key=lambda each: -scores[each].item()):
        kept += [each] * all(overlap(boxes[each].tolist(), boxes[other].tolist()) <= 0.3 for other in kept)
    assert vision.nms(boxes, scores, 0.3).tolist() == kept and 50 < len(kept) < 250
    assert vision.nms(boxes[:0], scores[:0], 0.3).tolist() == []
    with pytest.raises(RuntimeError, match="N scores"):
        vision.nms(boxes, scores[1:], 0.3)


def test_roi_align_gives_a_planes_value_at_each_bins_centre(vision):
    rows, columns = gradsmith.meshgrid(*[gradsmith.arange(20.0).double()] * 2, indexing="ij")
    planes = gradsmith.stack([rows, columns])[None] * gradsmith.tensor([1, -2]).view(2, 1, 1, 1)
    regions = gradsmith.tensor([[1, 4, 6, 24, 18], [0, 70, 70, 90, 90]]).double()
    inside, outside = vision.roi_align(planes, regions, 0.5, 3, 2, -1, True)
    assert gradsmith.allclose(inside[0, :, 0], -2 * gradsmith.tensor([3.5, 5.5, 7.5]).double())
    assert gradsmith.allclose(inside[1, 0], -2 * gradsmith.tensor([4.0, 9.0]).double()) and not outside.any()
    assert vision.roi_align(planes, regions[:0], 0.5, 3, 2, -1, True).shape == (0, 2, 3, 2)
    with pytest.raises(IndexError):
        vision.roi_align(planes[:1], regions, 0.5, 3, 2, -1, True)
    with pytest.raises(NotImplementedError, match="torchvision::roi_pool"):
        vision.roi_pool(planes, regions, 0.5, 3, 2)


def test_a_deformed_convolution_is_one_that_samples_a_grid(vision):
    def program(t):
        x, weight, offset, mask, bias = operands = [
            t.randn(shape, requires_grad=True)
            for shape in ((2, 4, 6, 7), (6, 2, 2, 3), (2, 24, 4, 3), (2, 12, 4, 3), (6,))
        ]
        if t is gradsmith:
            result = vision.deform_conv2d(x, weight, offset, mask, bias, 2, 1, 1, 0, 1, 2, 2, 2, True)
        else:
            taps = t.empty(2, 4, 2, 3, 4, 3)
            for group, i, j in itertools.product(range(2), range(2), range(3)):
                tap, channels = 6 * group + 3 * i + j, slice(2 * group, 2 * group + 2)
                row, column = (
                    offset[:, 2 * tap] + 2 * t.arange(4)[:, None] - 1 + i,
                    offset[:, 2 * tap + 1] + t.arange(3) + 2 * j,
                )
                grid = t.stack([column / 3 - 1, row / 2.5 - 1], -1)
                taps[:, channels, i, j] = (
                    t.nn.functional.grid_sample(x[:, channels], grid, align_corners=True) * mask[:, tap, None]
                )
            sums = t.einsum("bgcijyx,gfcij->bgfyx", taps.unflatten(1, (2, 2)), weight.unflatten(0, (2, 3)))
            result = sums.flatten(1, 2) + bias[:, None, None]
        return result, t.autograd.grad(result.square().sum(), operands)

    assert_same_results(program)


def test_image_files_hold_what_pillow_reads(tmp_path):
    gradsmith.ops.load_library("torchvision/image.so")
    image, pixels = gradsmith.ops.image, gradsmith.from_numpy(torch.randint(256, (3, 5, 7), dtype=torch.uint8).numpy())
    image.write_file(str(tmp_path / "a.png"), image.encode_png(pixels, 6))
    data = image.read_file(str(tmp_path / "a.png"))
    assert np.array_equal(Image.open(tmp_path / "a.png"), pixels.permute(1, 2, 0))
    assert gradsmith.equal(image.decode_image(data, 0), pixels) and image.decode_png(data, 1).shape == (1, 5, 7)
    jpeg = image.encode_jpeg(pixels, 90)
    assert np.array_equal(Image.open(io.BytesIO(jpeg.numpy())), image.decode_jpeg(jpeg, 3).permute(1, 2, 0))
    for wrong in (data[:60], jpeg):
        with pytest.raises(RuntimeError, match="not a whole PNG"):
            image.decode_png(wrong, 0)


def test_an_operator_casts_its_arguments_under_autocast():
    def program(t):
        schema = "(Tensor x, Tensor y) -> (Tensor, Tensor)"
        pair = t.library.custom_op("casting::pair", lambda x, y: (x * 2, y * 2), mutates_args=(), schema=schema)
        t.library.register_autocast(pair, "cpu", t.float16)
        with t.autocast("cpu"):
            inside = pair(t.ones(2).float(), t.ones(2).double())
        return [str(each.dtype) for each in (*inside, *pair(t.ones(2).float(), t.ones(2).long()))]

    assert_same_results(program)
