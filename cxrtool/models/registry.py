"""Every model, by name. Raise a version whenever its network or its training changes.

`network` holds the builder's arguments, `training` the changes to the default schedule, which were tuned on
dataset A alone, and `paper` the published recipe. `fusion` was tuned on the cross-hospital panel.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from cxrtool.records import Record
from cxrtool.settings import Settings


@dataclass(frozen=True)
class ModelSpec:
    version: int
    builder: str
    input: str
    size: int
    network: Settings = field(default_factory=dict)
    training: Settings = field(default_factory=dict)
    paper: Settings = field(default_factory=dict)
    svm: Settings = field(default_factory=dict)
    choices: dict[str, tuple[str, ...]] = field(default_factory=dict)  # For settings that are one of a few words.
    about: str = ""  # As a methods text names it.
    smallest: int = 16
    branch_per_mode: bool = False  # --explain then gives each mode's share of the evidence.
    prefers_lungs: bool = False  # It then reads the lungs alone wherever the images are frontal X-rays.
    unless_x_rays: Settings = field(default_factory=dict)  # Other defaults for other pictures, such as CT.
    for_findings: Settings = field(default_factory=dict)  # And for X-rays with several findings.
    for_scans: Settings = field(default_factory=dict)  # And for labels of whole scans.

    @property
    def pretrained(self) -> bool:
        return "finetune" in self.network


# Where the features are still textures and shapes, not ImageNet's objects. That is cheaper, and better.
CUTS: dict[str, Settings] = {"mid": {"middle": True}, "inner": {"middle": True, "inner": True}}


class BackboneSpec(Record, frozen=True):
    title: str
    builder: str
    hub: str
    arguments: Settings = {}  # noqa: RUF012
    patch: int = 1
    size: int = 224
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # Of each channel in its training images, here ImageNet's.
    deviation: tuple[float, ...] = (0.229, 0.224, 0.225)

    @property
    def is_onnx(self) -> bool:
        return self.builder == "encoder"

    @property
    def uncut(self) -> BackboneSpec:
        arguments = {key: value for key, value in self.arguments.items() if key not in CUTS["inner"]}
        return msgspec.structs.replace(self, arguments=arguments)

    def cut(self, where: str) -> BackboneSpec:
        return msgspec.structs.replace(self, arguments=self.arguments | CUTS[where])


BACKBONES = {
    "vgg16": BackboneSpec("VGG16", "vgg", "timm/vgg16.tv_in1k", {"depths": [2, 2, 3, 3, 3]}),
    "vgg19": BackboneSpec("VGG19", "vgg", "timm/vgg19.tv_in1k", {"depths": [2, 2, 4, 4, 4]}),
    "densenet121": BackboneSpec("DenseNet-121", "densenet", "timm/densenet121.ra_in1k"),
    "resnet18": BackboneSpec(
        "ResNet-18", "resnet", "timm/resnet18.a1_in1k", {"depths": [2, 2, 2, 2], "bottleneck": False}
    ),
    "resnet50": BackboneSpec(
        "ResNet-50", "resnet", "timm/resnet50.a1_in1k", {"depths": [3, 4, 6, 3], "bottleneck": True}
    ),
    "efficientnet_b0": BackboneSpec("EfficientNet-B0", "efficientnet", "timm/efficientnet_b0.ra_in1k"),
    "dinov2_small": BackboneSpec(
        "DINOv2-small", "dinov2", "timm/vit_small_patch14_dinov2.lvd142m", {"width": 384}, patch=14
    ),
    "dinov2_base": BackboneSpec(
        "DINOv2-base", "dinov2", "timm/vit_base_patch14_dinov2.lvd142m", {"width": 768}, patch=14
    ),
}
BACKBONES |= {
    f"{name}_mid": BACKBONES[name].cut("mid")
    for name in ("densenet121", "efficientnet_b0", "dinov2_small", "dinov2_base")
}
BACKBONES |= {f"{name}_inner": BACKBONES[name].cut("inner") for name in ("dinov2_small", "dinov2_base")}

STEADY_PENALTY = 0.006
_ADAM = {"optimizer": "adam", "learning_rate": 1e-3, "batch_size": 64}
_CHOICES: dict[str, tuple[str, ...]] = {"head": ("linear", "rbf", "steady", "spots"), "pooling": ("zones", "grid")}
_TEN_CYCLES = {"schedule": "restarts", "restarts": 9, "epochs": 20}
_HASAN = {"finetune": True, "optimizer": "rmsprop", "learning_rate": 1e-5, **_TEN_CYCLES}


def _pretrained(input: str, backbones: list[str], paper: Settings, version: int = 1, **own: Any) -> ModelSpec:
    network = {"backbone": backbones, "weights": [""], "grid": 2, "head": "linear", "finetune": False, "dropout": 0.3}
    tuning = {"epochs": 5, "batch_size": 16, "learning_rate": 1e-4}
    return ModelSpec(version, "pretrained", input, 224, network | own, tuning, paper, choices=_CHOICES, smallest=32)


MODELS = {
    "multiscale": ModelSpec(
        1,
        "multiscale",
        "ewt",
        64,
        network={"widths": [16, 32, 64], "dense": [128, 64], "dropout": 0.1, "drop_channels": True},
        paper={**_ADAM, "epochs": 70, "dropout": 0.2, "drop_channels": False},
        about="a multiscale convolutional network with a branch for each component, after Muralidharan et al.",
        branch_per_mode=True,
    ),
    "grayvic": ModelSpec(
        1,
        "grayvic",
        "homomorphic",
        64,
        network={"widths": [32, 64, 128, 256], "last_width": 512, "dense": [512, 128], "dropout": 0.2},
        training={"epochs": 15, "learning_rate": 1e-3},
        paper={**_ADAM, "epochs": 100, "validation": 0.1},
        about="the convolutional network GrayVIC, after George et al.",
    ),
    "wmr": ModelSpec(
        1,
        "wmr",
        "raw",
        64,
        network={"variant": "D", "width": 1.0, "pyramid": True, "dropout": 0.5},
        training={"epochs": 15, "precision": "float32"},  # Its uneven widths make bfloat16 the slower on a CPU.
        paper={**_ADAM, "learning_rate": 1e-4, "batch_size": 32, "epochs": 30, "validation": 2 / 9, "size": 224},
        about="WMR-DepthwiseNet, a depthwise separable network with wavelet pooling, after Monday et al.",
        choices={"variant": ("A", "B", "C", "D")},
    ),
    "dws-dsvm": ModelSpec(
        1,
        "dws",
        "gaussian",
        64,
        network={"widths": [32, 64, 128, 256], "dropout": 0.2},
        paper={"optimizer": "sgd", "learning_rate": 1e-4, "batch_size": 128, "epochs": 140},
        svm={"svm_layers": 1, "svm_units": 9},
        about="a depthwise separable network followed by a deep support vector machine, after Le et al.",
    ),
    "vgg16": _pretrained("emd", ["vgg16"], _HASAN),
    "vgg19": _pretrained("emd", ["vgg19"], _HASAN),
    "transfer": _pretrained("raw", ["densenet121"], {}),
    "fusion": replace(
        _pretrained(
            "raw",
            ["dinov2_small_inner"],
            {},
            3,
            pooling="zones",
            head="steady",
            penalty=STEADY_PENALTY,
            copies=0,
            patches=1.0,
        ),
        prefers_lungs=True,
        unless_x_rays={"head": "rbf", "copies": 1},
        for_findings={"penalty": 0.002},
        for_scans={"head": "spots", "backbone": ["dinov2_small_mid"], "pooling": "grid", "grid": 16},
    ),
}
USERS_MODEL = ModelSpec(0, "", "raw", 64, smallest=8)
