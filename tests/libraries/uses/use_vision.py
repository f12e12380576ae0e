"""torchvision, timm and kornia."""

import functools
import http.server
import os
import threading

import kornia
import numpy as np
import timm
import timm.optim
import torch
import torchvision
from PIL import Image
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2


def picture():
    return Image.fromarray(np.random.randint(0, 256, (40, 48, 3), dtype="uint8"))


def step(model, x):
    (result := model(x)).square().mean().backward()
    return result, next(model.parameters()).grad


def use_torchvision_models():
    for name in ("resnet18", "mobilenet_v3_small", "squeezenet1_1"):
        yield step(torchvision.models.get_model(name, num_classes=5).double(), torch.randn(2, 3, 64, 64).double())
    vit = torchvision.models.VisionTransformer(16, 4, 1, 2, 16, 32)
    torch.nn.init.normal_(vit.heads.head.weight)
    yield step(vit, torch.randn(2, 3, 16, 16))


def use_published_weights():
    os.environ["TORCH_HOME"] = os.getcwd()
    torch.save(torchvision.models.squeezenet1_1().state_dict(), "weights.pth")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=os.getcwd())
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        weights = torchvision.models.SqueezeNet1_1_Weights.DEFAULT
        weights.value.url = f"http://127.0.0.1:{server.server_port}/weights.pth"
        model = torchvision.models.squeezenet1_1(weights=weights).eval()
        server.shutdown()
    return model(weights.transforms()(picture())[None])


def use_detection():
    corners = torch.rand(60, 2) * 20
    boxes, scores = torch.cat([corners, corners + 4 + torch.rand(60, 2) * 9], 1), torch.rand(60)
    yield torchvision.ops.nms(boxes, scores, 0.3), torchvision.ops.batched_nms(boxes, scores, torch.arange(60) % 3, 0.3)
    x = torch.randn(2, 3, 17, 19, requires_grad=True)
    for ratio, aligned in ((2, False), (-1, True)):
        pooled = torchvision.ops.roi_align(x, [boxes[:4], boxes[4:7]], (3, 2), 0.5, ratio, aligned)
        yield pooled, torch.autograd.grad(pooled.square().sum(), x)
    detection, backbone = torchvision.models.detection, torch.nn.Conv2d(3, 8, 8, 8)
    backbone.out_channels = 8
    anchors = detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 1.0),))
    model = detection.FasterRCNN(backbone, 3, 64, 64, rpn_anchor_generator=anchors).double()
    images = [torch.rand(3, 50, 60).double()]
    losses = model(images, [{"boxes": boxes[:2].double() * 1.5, "labels": torch.tensor([1, 2])}])
    yield {name: loss.item() for name, loss in losses.items()}
    yield model.eval()(images)


def use_datasets_and_files():
    for label in "ab":
        os.makedirs(f"data/{label}")
        for number in range(3):
            picture().save(f"data/{label}/{number}.png")
    steps = [
        transforms.RandomResizedCrop(16),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.2, 0.2, 0.2, 0.1),
        transforms.RandAugment(),
        transforms.ToTensor(),
        transforms.RandomErasing(),
    ]
    data = torchvision.datasets.ImageFolder("data", transforms.Compose(steps))
    yield (batches := list(torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=1)))
    torchvision.utils.save_image(batches[0][0], "grid.png", nrow=2, normalize=True)
    yield np.array(Image.open("grid.png"))
    yield torchvision.datasets.FakeData(2, (3, 8, 8), transform=transforms.PILToTensor())[1]


def use_transforms_of_tensors():
    image = torch.rand(3, 24, 30)
    for module in (transforms, v2):
        for transform in (
            module.Resize(11),
            module.Resize(40, module.InterpolationMode.BICUBIC),
            module.RandomCrop(20, 4, padding_mode="reflect"),
            module.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), 10, module.InterpolationMode.BILINEAR),
            module.RandomPerspective(p=1),
            module.ColorJitter(0.3, 0.3, 0.3, 0.2),
            module.GaussianBlur(5),
            module.RandomAdjustSharpness(2, 1),
            module.Normalize([0.5] * 3, [0.2] * 3),
        ):
            yield transform(image)
        for transform in (module.RandomEqualize(1), module.RandomPosterize(3, 1), module.Resize(11), module.Resize(40)):
            yield transform((image * 255).byte())


def use_masks_and_boxes():
    sample = {
        "image": v2.ToImage()(picture()),
        "mask": tv_tensors.Mask(torch.randint(3, (40, 48), dtype=torch.uint8)),
        "boxes": tv_tensors.BoundingBoxes([[2.0, 3, 20, 30], [25, 5, 44, 22]], format="XYXY", canvas_size=(40, 48)),
        "labels": torch.tensor([1, 2]),
    }
    steps = [
        v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
        v2.RandomHorizontalFlip(1),
        v2.RandomZoomOut(p=1),
        v2.RandomIoUCrop(),
        v2.RandomRotation([90, 90], expand=True),
        v2.Resize((20, 20)),
        v2.SanitizeBoundingBoxes(),
    ]
    yield (made := v2.Compose(steps)(sample)), [type(each).__name__ for each in made.values()]
    for mix in (v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)):
        yield mix(torch.rand(4, 3, 8, 8), torch.tensor([0, 1, 2, 0]))
    yield torchvision.utils.draw_bounding_boxes(sample["image"], sample["boxes"], colors="red")


def use_timm():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    yield model(timm.data.create_transform(**timm.data.resolve_model_data_config(model))(picture())[None])
    yield timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()(torch.randn(1, 3, 32, 32))
    for name, options in (("test_vit", {"img_size": 32}), ("test_convnext", {}), ("test_efficientnet", {})):
        model = timm.create_model(name, num_classes=4, drop_path_rate=0.1, **options).double()
        yield step(model, torch.randn(4, 3, 32, 32).double())
    average = timm.utils.ModelEmaV3(model, 0.5)
    for name in ("lamb", "lion", "adafactor", "nadamw", "adan"):
        timm.optim.create_optimizer_v2(model, name, 0.01, 0.1).step()
        average.update(model)
        yield next(average.parameters())


def use_kornia():
    x = torch.rand(2, 3, 24, 24, requires_grad=True)
    turn = kornia.geometry.get_rotation_matrix2d(torch.full((2, 2), 12.0), torch.tensor([20.0, -5]), torch.ones(2, 2))
    for result in (
        kornia.filters.gaussian_blur2d(x, (5, 5), (1.2, 1.2)),
        kornia.filters.sobel(x),
        kornia.filters.median_blur(x, (3, 3)),
        kornia.color.rgb_to_lab(x),
        kornia.color.rgb_to_hsv(x),
        kornia.geometry.warp_affine(x, turn, (20, 20)),
        kornia.morphology.dilation(x, torch.ones(3, 3)),
        kornia.losses.ssim_loss(x, x.flip(0), 5),
    ):
        yield result, torch.autograd.grad(result.square().sum(), x)
    k = kornia.augmentation
    steps = [k.ColorJiggle(0.1, 0.1, 0.1, 0.1), k.RandomAffine(20, p=1), k.RandomHorizontalFlip(), k.RandomErasing()]
    augment = k.AugmentationSequential(*steps, data_keys=["input", "keypoints"])
    yield augment(x.detach(), torch.rand(2, 5, 2) * 20)
    points = torch.rand(1, 8, 2).double()
    yield kornia.geometry.find_homography_dlt(points, points * 2 + 0.01 * torch.rand(1, 8, 2))
