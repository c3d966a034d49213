"""The backbones' own implementations, in timm and transformers. This runs in PyTorch's environment.

python with_torch.py NAME SOURCE IMAGES.npy OUT.npz [RANDOM_WEIGHTS] [timed]
"""

import contextlib
import sys
import time

import numpy as np
import safetensors.torch
import timm
import torch
import transformers


def from_transformers(source):
    model, processor = (
        transformers.AutoModel.from_pretrained(source),
        transformers.AutoImageProcessor.from_pretrained(source),
    )
    return model, processor.image_mean, processor.image_std, lambda x: as_map(model(x).last_hidden_state)


def from_timm(name, source, size, weights):
    """Without published weights it makes random ones, and saves them for cxrtool."""
    own = {"img_size": size} if "dinov2" in name else {}
    model = timm.create_model(source.removeprefix("timm/"), pretrained=not weights, **own)
    if weights:
        safetensors.torch.save_file(model.state_dict(), weights)

    def whole(x):
        maps = model.forward_features(x)
        return as_map(maps) if maps.ndim == 3 else maps

    function = whole if not name.endswith(("_mid", "_inner")) else cut(name, model)
    return model, model.pretrained_cfg["mean"], model.pretrained_cfg["std"], function


class Reached(Exception):
    pass


def cut(name, model):
    """Runs the model only as far as the layers that a cut backbone gives."""
    layers = {
        "densenet121_mid": ["features.transition3.norm"],
        "efficientnet_b0_mid": ["blocks.5.0.bn1"],
    }.get(name, ["blocks.6"] if name.endswith("_mid") else ["blocks.6.attn.proj", "blocks.6.mlp.act"])
    seen = []

    def keep(module, inputs, output):
        seen.append(output)
        if len(seen) == len(layers):
            raise Reached

    def function(x):
        seen.clear()
        with contextlib.suppress(Reached):
            model.forward_features(x)
        maps = seen[0] if len(seen) == 1 else torch.cat([seen[1], 8 * seen[0]], -1)
        return as_map(maps) if maps.ndim == 3 else maps

    for layer in layers:
        model.get_submodule(layer).register_forward_hook(keep)
    return function


def as_map(tokens):
    return tokens[:, 1:].transpose(1, 2).unflatten(2, (round((tokens.shape[1] - 1) ** 0.5), -1))


@torch.inference_mode()
def main(name, source, images, out, weights="", timed=""):
    images = torch.from_numpy(np.load(images))[:, None]
    is_timm = source.startswith("timm/")
    model, mean, deviation, function = (
        from_timm(name, source, images.shape[2], weights) if is_timm else from_transformers(source)
    )
    model.eval()

    def features(batch_size, layout):
        """Each channel's means over 2 x 2 cells, as cxrtool pools them."""
        pooled = []
        for batch in images.split(batch_size):
            x = (batch - torch.tensor(mean)[:, None, None]) / torch.tensor(deviation)[:, None, None]
            maps = function(x.contiguous(memory_format=layout))
            maps = torch.nn.functional.interpolate(maps, scale_factor=2) if maps.shape[2] % 2 else maps
            pooled.append(torch.nn.functional.adaptive_avg_pool2d(maps, 2).permute(0, 2, 3, 1).flatten(1))
        return torch.cat(pooled).numpy()

    found, seconds = features(16, torch.contiguous_format), []
    # First as one would write it, then in the ways that are often faster on a CPU.
    ways = [
        (16, torch.contiguous_format),
        (2, torch.contiguous_format),
        (16, torch.channels_last),
        (2, torch.channels_last),
    ]
    for batch_size, layout in ways if timed else ():
        model.to(memory_format=layout)
        started = time.perf_counter()
        features(batch_size, layout)
        seconds.append(time.perf_counter() - started)
    np.savez(out, features=found, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
