"""ONNX graphs against what they stand for: Keras's layers and gradients, OpenCV and PyWavelets."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from scipy import ndimage

import cxrtool
from cxrtool.anatomy import as_graph as anatomy
from cxrtool.anatomy.lungs import Lungs
from cxrtool.anatomy.regions import View
from cxrtool.backends import loading
from cxrtool.decompositions.as_graph import decomposed
from cxrtool.decompositions.method import Method
from cxrtool.errors import Unconvertible
from cxrtool.graphs import resizing
from cxrtool.graphs.control import each_row
from cxrtool.graphs.session import Session
from cxrtool.graphs.values import Value
from cxrtool.graphs.writing import to_model
from cxrtool.imaging.resize import to_squares
from cxrtool.models.saved import saved_network


def as_graph(function, *arrays):
    inputs = {f"in{at}": Value((None, *each.shape[1:]), each.dtype) for at, each in enumerate(arrays)}
    outputs = {f"out{at}": each for at, each in enumerate(function(*inputs.values()))}
    return Session(to_model(inputs, outputs).SerializeToString())(*arrays)


def smooth(random, count, size, sigma=2):
    """In 256 grey levels, as a dataset stores them."""
    fields = ndimage.gaussian_filter(random.normal(size=(count, size, size)), (0, sigma, sigma))
    return np.rint(255 * (0.5 + 0.2 * fields / fields.std()).clip(0, 1)).astype(np.uint8) / np.float32(255)


@pytest.mark.parametrize("stored, size", [(256, 64), (128, 64), (512, 64), (192, 32), (256, 48), (256, 224), (64, 224)])
def test_resizing_equals_opencvs(stored, size):
    images = smooth(np.random.default_rng(0), 2, stored)
    (found,) = as_graph(lambda x: [resizing.to_squares(x, size)], images)
    np.testing.assert_allclose(found, to_squares(images, size), atol=1e-5)


@pytest.mark.parametrize(
    "name, size, parameters",
    [
        ("raw", 16, {}),
        ("ewt", 64, {}),
        ("ewt", 135, {"boundaries": [0.3, 1.1]}),
        ("gaussian", 33, {"sigma": 1.7}),
        ("gaussian", 16, {"sigma": 9}),
        ("dwt", 64, {}),
        ("dwt", 37, {"wavelet": "bior2.2", "levels": 3, "orientations": True}),
        ("homomorphic", 64, {}),
        ("homomorphic", 50, {"tiles": 7, "clip_limit": 5.5, "filter": False}),
        ("homomorphic", 150, {"tiles": 2, "cutoff": 9}),
        ("homomorphic", 32, {"clahe": False}),
    ],
)
def test_a_decomposition_equals_that_of_arrays(name, size, parameters):
    images = smooth(np.random.default_rng(size), 3, size)
    images[2] = 0.4
    (found,) = as_graph(lambda x: [decomposed(x, Method.named(name, parameters))], images)
    np.testing.assert_allclose(found, cxrtool.decompose(images, name, **parameters), atol=2e-4)


def test_tidying_a_mask_keeps_two_pieces_and_fills_them():
    random = np.random.default_rng(0)
    found = np.concatenate([smooth(random, 4, 256, sigma) > level for sigma, level in ((1, 0.56), (5, 0.5), (14, 0.7))])
    found[0], found[1] = False, True
    (tidied,) = as_graph(lambda x: each_row(lambda one: [anatomy.tidied(one)], x), found)
    for own, result in zip(found, tidied):
        labels, _ = ndimage.label(own, np.ones((3, 3)))
        areas = np.bincount(labels[own], minlength=2)
        kept = [at for at in np.argsort(-areas)[:2] if areas[at] >= max(1, 0.1 * areas.max())]
        np.testing.assert_array_equal(result, ndimage.binary_fill_holes(np.isin(labels, kept)))


@pytest.mark.parametrize("region", ["lungs", "outside"])
@pytest.mark.parametrize("stored, size", [(256, 224), (96, 64), (500, 112)])
def test_a_region_equals_opencvs(region, stored, size):
    random = np.random.default_rng(stored)
    images, masks = smooth(random, 8, stored), np.zeros((8, 256, 256), np.uint8)
    for mask in masks[1:]:
        for column in random.integers((20, 150), (100, 240)):
            cv2.ellipse(
                mask, (int(column), int(random.integers(80, 180))), random.integers(20, 90, 2), 10, 0, 360, 1, -1
            )
    masks = masks.view(bool)
    found = as_graph(lambda *both: each_row(lambda *one: anatomy.cut_out(*one, region, size), *both), images, masks)
    for image, mask, picture, weights in zip(images, masks, *found):
        view = View(region, Lungs(mask, 0))
        np.testing.assert_allclose(weights, view.weights(size), atol=1e-4)
        np.testing.assert_allclose(picture, view.picture(image, size), atol=1e-3)


def saved(path, body, shape=(11, 14, 2)):
    """A Keras model with random weights, among them the normalisations' statistics."""
    loading.backend()
    import keras

    from cxrtool.models import layers as own

    inputs, random = keras.Input(shape), np.random.default_rng(0)
    model = keras.Model(inputs, body(inputs, keras.layers, keras, own))
    for weight in model.weights:
        values = random.normal(0, 0.3, weight.shape)
        weight.assign(abs(values) + 0.3 if "variance" in weight.path else values)
    model.save(path)
    return model


def windows(x, layers, keras, own):
    x = layers.Conv2D(4, (2, 3), (2, 1), "same", groups=2, activation="swish")(x)
    x = layers.Conv2D(4, 3, padding="same", dilation_rate=2, use_bias=False)(layers.ZeroPadding2D(((1, 2), (0, 1)))(x))
    x = layers.DepthwiseConv2D(2, 2, "same", depth_multiplier=2)(layers.BatchNormalization(scale=False)(x))
    x = layers.SeparableConv2D(5, 3, padding="same", depth_multiplier=2, activation="gelu")(x)
    x = layers.AveragePooling2D(2, padding="same")(layers.MaxPooling2D(3, 1, "same")(layers.LeakyReLU(0.2)(x)))
    return layers.Dense(3)(layers.Dense(6, activation="tanh")(layers.Flatten()(x)))


def branches(x, layers, keras, own):
    inner = keras.Sequential([keras.Input((11, 14, 1)), layers.Conv2D(3, 3), layers.SpatialDropout2D(0.5)])
    bands = layers.Concatenate()(own.Haar()(layers.Rescaling([2.0, 3.0], 0.5)(x)))
    first = layers.GlobalMaxPooling2D()(inner(x[..., 1:2]))
    second = layers.GlobalAveragePooling2D()(layers.ReLU(0.9)(layers.LayerNormalization(center=False)(bands)))
    x = layers.BatchNormalization()(layers.Concatenate()([first, second]))
    x = layers.Multiply()([x, layers.Dense(11, activation="sigmoid")(x)])
    return keras.ops.log(keras.ops.maximum(layers.Dense(3, activation="softmax")(layers.Dense(5, "gelu")(x)), 1e-12))


def nested(x, layers, keras, own):
    inputs = keras.Input(x.shape[1:])
    base = keras.Model(inputs, layers.Add()([inputs, layers.Conv2D(2, 1, activation="relu")(inputs)]))
    return layers.Dense(3)(layers.Dense(4, "relu")(layers.Flatten()(base(x, training=False))))


@pytest.mark.parametrize("body", [windows, branches, nested])
def test_a_saved_network_and_its_grad_cam_equal_keras(body, tmp_path):
    model, random = saved(tmp_path / "m.keras", body), np.random.default_rng(1)
    from cxrtool.backends.network import Compiled

    images, mix = random.normal(size=(5, 11, 14, 2)).astype(np.float32), random.normal(size=(3, 3))
    network, rows = saved_network(tmp_path / "m.keras"), np.array([4, 0, 4])
    np.testing.assert_allclose(network(images), model(images), atol=1e-4)
    found, expected = (each.traced(images).contributions(rows, mix) for each in (network, Compiled(model).network()))
    for own, theirs in zip(found, expected, strict=True):
        assert np.abs(theirs).max() > 1e-3
        np.testing.assert_allclose(own, theirs, atol=1e-4)


@pytest.mark.parametrize(
    "body, named",
    [
        (lambda x, layers, *_: layers.UpSampling2D()(x), "UpSampling2D"),
        (lambda x, layers, *_: layers.Conv2D(2, 1, activation="elu")(x), "elu"),
        (lambda x, layers, *_: layers.Flatten("channels_first")(x), "channels_first"),
        (lambda x, layers, *_: layers.BatchNormalization(1)(x), "axis 1"),
        (lambda x, layers, *_: layers.ReLU(threshold=0.5)(x), "threshold"),
        (lambda x, layers, *_: layers.Dropout(0.5)(x, training=True), "training"),
        (lambda x, layers, *_: (twice := layers.Conv2D(2, 1))(twice(x)), "twice"),
        (lambda x, layers, *_: layers.Conv1D(2, 1)(x[:, 0]), "Conv1D"),
        (lambda x, layers, *_: layers.MultiHeadAttention(2, 4)(x, value=x), "value|MultiHeadAttention"),
    ],
)
def test_what_a_graph_would_get_wrong_is_refused(body, named, tmp_path):
    saved(tmp_path / "m.keras", body)
    with pytest.raises(Unconvertible, match=named):
        saved_network(tmp_path / "m.keras")


def test_onnx_runtime_starts_with_its_telemetry_off():
    program = """
import os, sys, numpy, cxrtool
sys.addaudithook(lambda event, given: event == "import" and given[0] == "onnxruntime" and print(os.getenv("ORT_DISABLE_TELEMETRY")))
cxrtool.segment(numpy.zeros((1, 8, 8)))
"""  # noqa: E501
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split() == ["1"]
