import numpy as np
import pytest
import pywt

from cxrtool.backends import loading
from cxrtool.models.registry import MODELS
from cxrtool.training.choosing import choose
from cxrtool.training.options import RecipeOptions
from cxrtool.training.schedule import Schedule
from tests import weights

loading.backend()
MAPS = np.random.default_rng(0).normal(size=(2, 7, 7, 3)).astype(np.float32)


def network(model, classes=3, **settings):
    from cxrtool.models.build import build_listed

    recipe = choose(RecipeOptions(model, set=settings)).recipe
    shape = recipe.input.size, recipe.input.size, len(recipe.input.modes)
    return build_listed(recipe.spec, shape, classes, recipe.settings)


def test_the_wavelet_layers_equal_pywavelets():
    from cxrtool.models.layers import Haar, wavelet_pool

    low, details = pywt.dwt2(MAPS, "haar", axes=(1, 2))
    np.testing.assert_allclose(Haar()(MAPS), [low, *details], atol=1e-5)
    np.testing.assert_allclose(wavelet_pool(MAPS, "pool"), low, atol=1e-5)


def test_grid_pooling_averages_each_cell():
    from cxrtool.models.layers import GridPool

    expected = MAPS.repeat(2, 1).repeat(2, 2).reshape(2, 2, 7, 2, 7, 3).mean((2, 4))
    np.testing.assert_allclose(GridPool(2)(MAPS), expected.reshape(2, -1), atol=1e-5)


def test_the_fast_dropout_drops_its_share_afresh_and_keeps_the_mean():
    import keras

    layer = loading.backend().FASTER_LAYERS.get(keras.layers.Dropout, keras.layers.Dropout)(0.25, seed=1)
    first, second = (np.asarray(layer(np.ones((301, 333), "float32"), training=True)) for _ in range(2))
    assert (np.mean(first == 0), first.mean(), np.mean(first + second == 0)) == pytest.approx(
        (0.25, 1, 0.0625), abs=0.01
    )


def test_augmentation_moves_every_channel_alike_and_within_its_limit():
    from cxrtool.training import augment

    images = np.zeros((40, 33, 33, 2), np.float32)
    images[:, 16, 16] = 1
    settings = Schedule(shift=0.1, zoom=0, contrast=0)
    moved = np.asarray(augment.apply(images, augment.draw(settings, 40, 33, np.random.default_rng(0))))
    np.testing.assert_array_equal(moved[..., 0], moved[..., 1])
    assert set(np.argwhere(moved)[:, 1:3].ravel()) == set(range(13, 20))


def test_grayvic_has_the_documented_size():
    assert sum(np.prod(weight.shape) for weight in network("grayvic").trainable_weights) == 2_681_571


def test_wmrs_variants_and_pyramid():
    def count(model, kind, **attributes):
        return sum(type(layer).__name__ == kind and attributes.items() <= vars(layer).items() for layer in model.layers)

    full, small = network("wmr", 12), network("wmr", 2, variant="A", pyramid=False, size=37)
    assert [count(model, "DepthwiseConv2D", kernel_size=(5, 5)) for model in (full, small)] == [8, 5]
    assert [count(model, "Haar") for model in (full, small)] == [4, 0]
    assert (count(full, "DepthwiseConv2D", kernel_size=(3, 3)), count(full, "MaxPooling2D")) == (3, 0)


# The published counts, without the classifier.
@pytest.mark.parametrize(
    "name, parameters",
    [("densenet121", 6_953_856), ("resnet50", 23_508_032), ("efficientnet_b0", 4_007_548), ("vgg19", 20_024_384)],
)
def test_backbones_have_their_published_sizes(name, parameters, tmp_path):
    import safetensors.numpy

    tensors = safetensors.numpy.load_file(weights.generate(name, tmp_path / "weights"))
    assert sum(values.size for key, values in tensors.items() if "running" not in key) == parameters


@pytest.mark.parametrize("name", ["vgg16", "vgg19"])
def test_vgg_is_the_network_that_keras_has(name, tmp_path):
    import keras
    import safetensors.numpy

    from cxrtool.models.frozen import Extractor
    from cxrtool.models.pretrained import as_keras

    file = weights.generate(name, tmp_path / "weights")
    tensors, random = safetensors.numpy.load_file(file), np.random.default_rng(0)
    tensors |= {
        key: random.normal(0, 0.1, values.shape).astype("f4") for key, values in tensors.items() if "bias" in key
    }
    safetensors.numpy.save_file(tensors, file)
    theirs = getattr(keras.applications, name.upper())(include_top=False, weights=None, input_shape=(64, 64, 3))
    numbers = sorted({int(key.split(".")[1]) for key in tensors})
    for layer, number in zip([each for each in theirs.layers if each.weights], numbers, strict=True):
        kernel = tensors[f"features.{number}.weight"].transpose(2, 3, 1, 0)
        layer.set_weights([kernel, tensors[f"features.{number}.bias"]])

    images = random.random((2, 64, 64, 1), np.float32)
    expected = np.reshape(theirs((images - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]), (2, -1))
    ours = Extractor(choose(RecipeOptions(name)).recipe.backbones[0], file, 64, grid=2)
    for features in (as_keras(ours)(images), ours.as_graph()(images)):
        np.testing.assert_allclose(features, expected, atol=1e-4 * expected.max())


def test_the_paper_protocol_is_the_published_recipe():
    keys = ("optimizer", "learning_rate", "batch_size", "epochs", "balance", "shift", "weight_decay")
    found = {
        model: tuple(choose(RecipeOptions(model, protocol="paper")).recipe.settings[key] for key in keys)
        for model in list(MODELS)[:4]
    }
    assert found == {
        "multiscale": ("adam", 1e-3, 64, 70, False, 0, 0),
        "grayvic": ("adam", 1e-3, 64, 100, False, 0, 0),
        "wmr": ("adam", 1e-4, 32, 30, False, 0, 0),
        "dws-dsvm": ("sgd", 1e-4, 128, 140, False, 0, 0),
    }
    hasan = choose(RecipeOptions("vgg16", protocol="paper")).recipe
    assert (hasan.is_frozen, hasan.settings["optimizer"], hasan.input.modes) == (False, "rmsprop", (1, 2, 3, 4, 5, 6))
    rates = np.concatenate([hasan.schedule.learning_rates([None] * done, 4) for done in range(hasan.schedule.epochs)])
    assert 1 + (np.diff(rates) > 0).sum() == 10  # The paper's ten cycles.
