"""Backbones from the user: DINOv2 in the format of transformers, ONNX encoders, and where weights came from."""

import json
import shutil
from types import SimpleNamespace

import cv2
import huggingface_hub
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper
from scipy import special

import cxrtool
from cxrtool.errors import CxrError
from cxrtool.models import hub
from cxrtool.models.frozen import require_fit
from cxrtool.models.registry import BACKBONES, BackboneSpec
from cxrtool.runs.run import Run
from cxrtool.store.keys import file_digest
from tests import weights
from tests.support import run_onnx

WIDTH, HEADS, DEPTH, PATCH, SIZE, MEAN, DEVIATION = 24, 3, 3, 8, 40, 0.53, 0.26
TRANSFER = ["train", "--model", "transfer", "--holdout", 0.4]


def write_dinov2(folder, seed=0, **changed):
    """A tiny one, with positions that were learned for 7 x 7 patches."""
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.mask_token": (1, WIDTH),
        "embeddings.position_embeddings": (1, 50, WIDTH),
    }
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH), "layernorm": (WIDTH,)}
    for block in (f"encoder.layer.{at}" for at in range(DEPTH)):
        square = ("attention.attention.query", "attention.attention.key", "attention.attention.value")
        layers |= {f"{block}.{name}": (WIDTH, WIDTH) for name in (*square, "attention.output.dense")}
        layers |= {f"{block}.mlp.fc1": (2 * WIDTH, WIDTH), f"{block}.mlp.fc2": (WIDTH, 2 * WIDTH)}
        layers |= {f"{block}.norm{at}": (WIDTH,) for at in (1, 2)}
        shapes |= {f"{block}.layer_scale{at}.lambda1": (WIDTH,) for at in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(seed)
    tensors = {name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": DEPTH, "patch_size": PATCH}
    config = {"model_type": "dinov2", "mlp_ratio": 2, "layer_norm_eps": 0.01, "image_size": 56, **sizes, **changed}
    (folder / "config.json").write_text(json.dumps(config))
    write_preprocessing(folder, size={"shortest_edge": 48}, crop_size={"height": SIZE, "width": SIZE})
    return tensors


def write_preprocessing(folder, **sizes):
    statistics = {"image_mean": [MEAN] * 3, "image_std": [DEVIATION] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(statistics | sizes))


def dinov2_by_hand(tensors, image):
    """The patch tokens of a standardised image, as the paper and the model's card describe them."""

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].reshape(len(tensors[f"{name}.bias"]), -1).T + tensors[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.01)
        return standard * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    side, positions = SIZE // PATCH, tensors["embeddings.position_embeddings"][0]
    patches = image.reshape(side, PATCH, side, PATCH).swapaxes(1, 2).reshape(side**2, -1)
    x = linear(np.tile(patches, 3), "embeddings.patch_embeddings.projection")
    x += cv2.resize(positions[1:].reshape(7, 7, -1), (side, side), interpolation=cv2.INTER_CUBIC).reshape(x.shape)
    x = np.vstack([tensors["embeddings.cls_token"][0] + positions[:1], x])
    for block in (f"encoder.layer.{at}" for at in range(DEPTH)):
        three = (
            linear(norm(x, f"{block}.norm1"), f"{block}.attention.attention.{n}") for n in ("query", "key", "value")
        )
        heads = zip(*(np.split(each, HEADS, 1) for each in three))
        attended = np.hstack([special.softmax(q @ k.T / np.sqrt(WIDTH / HEADS), 1) @ v for q, k, v in heads])
        x = x + linear(attended, f"{block}.attention.output.dense") * tensors[f"{block}.layer_scale1.lambda1"]
        hidden = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        x = x + linear(hidden * special.ndtr(hidden), f"{block}.mlp.fc2") * tensors[f"{block}.layer_scale2.lambda1"]
    return norm(x, "layernorm")[1:]


def standardised(tool):
    """The dataset's images, as `transfer` should give them to the backbone."""
    images = cxrtool.load_dataset(workspace=tool.work).images()
    small = np.stack([cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA) for image in images])
    return (np.stack([cv2.normalize(each, None, 0, 1, cv2.NORM_MINMAX) for each in small]) - MEAN) / DEVIATION


def features(tool):
    (file,) = tool.work.glob("store/features-*/*/features.npy")
    return np.load(file)


def require_both_exports_to_agree(tool, run, source):
    """With the backbone's own files gone."""
    shutil.rmtree(source)
    images = cxrtool.load_dataset(workspace=tool.work).images()
    rows, stored = Run.named(tool.workspace, run).folds[0].scores()
    tool("export", run, "run.cxrmodel")
    tool("export", "run.cxrmodel", "run.onnx")
    expected = stored["probabilities"]
    assert np.ptp(expected, 0).max() > 0.05
    np.testing.assert_allclose(
        cxrtool.load_run(tool.folder / "run.cxrmodel").predict(images[rows]), expected, atol=1e-4
    )
    np.testing.assert_allclose(run_onnx(tool.folder / "run.onnx", images[rows]), expected, atol=1e-3)


def test_a_dinov2_folder_is_built_and_fed_as_its_configuration_says(ingested):
    tool = ingested
    tensors = write_dinov2(tool.folder / "models/chest")
    run = tool.json(*TRANSFER, "--set", "backbone=models/chest", "--set", "grid=5")["run"]
    assert run == "transfer-chest-grid-5"
    expected = [dinov2_by_hand(tensors, image).ravel() for image in standardised(tool)]
    np.testing.assert_allclose(features(tool), expected, atol=2e-3)
    tuned = ["--set", "backbone=models/chest:inner", "--set", "finetune=true", "--set", "learning_rate=0.01"]
    tool(*TRANSFER, *tuned, "--name", "tuned")
    require_both_exports_to_agree(tool, run, tool.folder / "models")
    (tool.folder / "models").mkdir()
    require_both_exports_to_agree(tool, "tuned", tool.folder / "models")


@pytest.mark.parametrize(
    "changed, named",
    [
        ({"num_hidden_layers": 2}, "no place for 14 tensors, such as blocks.2"),
        ({"num_hidden_layers": 4}, "blocks.3.norm1.weight is missing"),
        ({"hidden_size": 48}, "has the shape"),
        ({"model_type": "vit"}, "Export the model to ONNX"),
        ({"use_swiglu_ffn": True}, "use_swiglu_ffn"),
        ({"patch_size": "eight"}, "config.json is not a model's configuration"),
    ],
)
def test_a_folder_that_does_not_fit_is_refused(changed, named, ingested):
    write_dinov2(ingested.folder / "chest", **changed)
    assert named in ingested(*TRANSFER, "--set", "backbone=chest", code=1).stderr
    assert not list(ingested.work.glob("store/backbones/*"))


@pytest.mark.parametrize("key", ["rescale_factor", "image_std"])
def test_preprocessing_that_would_divide_by_zero_is_refused(key, ingested):
    write_dinov2(ingested.folder / "chest")
    write_preprocessing(ingested.folder / "chest", size=SIZE, **{key: 0})
    assert "above 0" in ingested(*TRANSFER, "--set", "backbone=chest", code=1).stderr


def test_a_study_file_finds_a_backbone_beside_itself(ingested):
    write_dinov2(ingested.folder / "paper/chest")
    study = ingested.write("paper/study.toml", '[[runs]]\nmodel = "transfer"\nfolds = 2\nset.backbone = "chest:mid"')
    ingested("sweep", study)
    assert [run.name for run in Run.all(ingested.workspace)] == ["transfer-chest_mid"]
    assert "nothing to train" in ingested("sweep", study).stderr


def test_resnet_34_is_not_taken_for_resnet_18(tmp_path):
    deeper = BackboneSpec("ResNet-34", "resnet", "", {"depths": [3, 4, 6, 3], "bottleneck": False})
    safetensors.numpy.save_file(weights.invent(deeper), tmp_path / "weights")
    with pytest.raises(CxrError, match=r"not weights of ResNet-18: it has no place for 80 tensors, such as layer1\.2"):
        require_fit(BACKBONES["resnet18"], tmp_path / "weights")
    require_fit(BACKBONES["efficientnet_b0_mid"], weights.generate("efficientnet_b0", tmp_path / "whole"))


KERNEL = np.random.default_rng(0).normal(0, 0.1, (12, 3, PATCH, PATCH)).astype(np.float32)


def write_encoder(path, gives, shape, opset, kernel=KERNEL, **saving):
    """One convolution and a ReLU."""
    constants = {"kernel": kernel, "flat": np.array([0, 0, -1]), "pads": np.array([0, 2, 0, 0, 0, 0])}
    steps = [("Transpose", [], {"perm": [0, 3, 1, 2]})] if shape[3] == 3 else []
    steps += [("Conv", ["kernel"], {"strides": [PATCH, PATCH]}), ("Relu", [], {})]
    steps += {
        "map": [],
        "channels last": [("Transpose", [], {"perm": [0, 2, 3, 1]})],
        "tokens": [("Reshape", ["flat"], {}), ("Transpose", [], {"perm": [0, 2, 1]}), ("Pad", ["pads"], {})],
        "vector": [("GlobalAveragePool", [], {}), ("Flatten", [], {})],
    }[gives]
    nodes = [
        helper.make_node(kind, [f"v{at}", *own], [f"v{at + 1}"], **more) for at, (kind, own, more) in enumerate(steps)
    ]
    ends = {"v0": shape, f"v{len(nodes)}": None}
    ports = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, own)] for name, own in ends.items())
    graph = helper.make_graph(nodes, "encoder", *ports, [numpy_helper.from_array(v, k) for k, v in constants.items()])
    path.parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), path, **saving)
    write_preprocessing(path.parent, size=SIZE)


@pytest.mark.parametrize(
    "gives, shape, opset",
    [
        ("map", ["n", 3, SIZE, SIZE], 13),
        ("channels last", ["n", SIZE, SIZE, 3], 21),
        ("tokens", ["n", "c", "h", "w"], 17),
        ("vector", [1, 3, SIZE, SIZE], 18),
    ],
)
def test_any_onnx_encoder_is_a_backbone(gives, shape, opset, ingested, phantom_folder):
    tool = ingested
    write_encoder(tool.folder / "own/encoder.onnx", gives, shape, opset)
    tool(*TRANSFER, "--set", "backbone=own/encoder.onnx", "--set", "grid=5", "--name", "run")
    patches = standardised(tool).reshape(-1, 5, PATCH, 5, PATCH)
    maps = np.einsum("nyrxc,fkrc->nyxf", patches, KERNEL).clip(0)
    expected = maps.mean((1, 2)) if gives == "vector" else maps.reshape(len(maps), -1)
    np.testing.assert_allclose(features(tool), expected, atol=1e-3)
    explained = tool("predict", "run", phantom_folder / "focal", "--explain", "why", code=int(gives == "vector"))
    assert ("feature maps" in explained.stderr) == (gives == "vector")
    require_both_exports_to_agree(tool, "run", tool.folder / "own")


def test_an_encoder_that_cannot_serve_is_refused(ingested):
    tool, own = ingested, ["--set", "backbone=own/encoder.onnx"]
    write_encoder(tool.folder / "own/encoder.onnx", "map", ["n", 3, SIZE, SIZE], 18)
    assert "(3, 40, 40)" in tool(*TRANSFER, *own, "--size", 64, code=2).stderr
    assert "finetune" in tool(*TRANSFER, *own, "--set", "finetune=true", code=2).stderr
    write_encoder(tool.folder / "own/encoder.onnx", "map", ["n", 3, "h", "w"], 18)
    (tool.folder / "own/preprocessor_config.json").unlink()
    assert "--size" in tool(*TRANSFER, *own, code=2).stderr
    for content in ("not a model", ""):
        tool.write("own/encoder.onnx", content)
        assert "ONNX" in tool(*TRANSFER, *own, code=1).stderr


def test_changed_weights_beside_an_encoder_are_noticed(ingested):
    tool, train = ingested, [*TRANSFER, "--set", "backbone=own/encoder.onnx", "--name", "run"]
    for kernel in (KERNEL, -KERNEL):
        (tool.folder / "own/weights.bin").unlink(missing_ok=True)
        outside = {"save_as_external_data": True, "location": "weights.bin"}
        write_encoder(tool.folder / "own/encoder.onnx", "map", ["n", 3, SIZE, SIZE], 18, kernel, **outside)
        assert ("weights have changed" in tool(*train).stderr) == (kernel is not KERNEL)
    first, second = tool.scores().values()
    assert first != second and len(Run.all(tool.workspace)) == 2


@pytest.fixture
def fake_hub(tmp_path, monkeypatch):
    """It serves one model, whose `main` is a revision's name, or None when the network is down."""
    served = SimpleNamespace(main=None, root=tmp_path / "snapshots")

    def download(name, file, revision=None):
        if name != "lab/chest" or served.main is None:
            raise OSError("it is out of reach")
        return served.root / (revision or served.main) / file

    for seed, revision in enumerate(("a" * 40, "b" * 40)):
        write_dinov2(served.root / revision, seed)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(hub, "download", hub.download.__wrapped__)
    return served


def test_a_run_records_its_weights_and_notices_new_ones(ingested, fake_hub):
    tool, train = ingested, [*TRANSFER, "--set", "backbone=lab/chest", "--name", "run"]
    assert "out of reach" in tool(*train, code=1).stderr
    fake_hub.main = "a" * 40
    tool(*train)
    (origin,), digest = (
        Run.named(tool.workspace, "run").record.weights,
        file_digest(fake_hub.root / fake_hub.main / "model.safetensors"),
    )
    assert (origin.source, origin.revision, origin.sha256) == ("lab/chest", "a" * 40, digest)
    tool("report", "--no-heatmaps")
    assert f"lab/chest at revision {'a' * 12} (SHA-256 {digest[:12]})" in (tool.work / "report/index.html").read_text()
    assert "nothing to train" in tool(*train).stderr

    fake_hub.main = "b" * 40
    warned = tool(*train).stderr
    assert "weights have changed" in warned and f"lab/chest@{'a' * 40}" in warned and "run-outdated" in warned
    first, second = tool.scores().values()
    assert first != second
    assert "nothing to train" in tool(*TRANSFER, "--set", f"backbone=lab/chest@{'a' * 40}").stderr


def test_a_workspaces_own_copy_serves_without_a_network(ingested, fake_hub):
    fake_hub.main = "a" * 40
    weights.generate("efficientnet_b0_mid", fake_hub.root / fake_hub.main / "model.safetensors")
    train = [*TRANSFER, "--size", 32, "--set", "backbone=efficientnet_b0_mid", "--set", "weights=lab/chest"]
    ingested(*train)
    fake_hub.main = None
    assert "nothing to train" in ingested(*train).stderr
    ingested(*train, "--seed", 1)
    assert {run.record.weights[0].revision for run in Run.all(ingested.workspace)} == {"a" * 40}
