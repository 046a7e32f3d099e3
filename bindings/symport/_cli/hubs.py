"""Models of transformers, timm and torchvision, with the inputs that their settings call for."""

import argparse
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import torch

from .._errors import UsageError
from .hub_transformers import load_transformers
from .input_specs import batch_of
from .inputs import with_example
from .subject import Subject


def load(scheme: str, name: str, arguments: argparse.Namespace) -> Subject:
    package, loader = LOADERS[scheme]
    try:
        library = importlib.import_module(package)
    except ImportError as error:
        raise UsageError(f"{scheme}: models need {package}: pip install {package}") from error
    pretrained = not (arguments.weights or arguments.random_weights)
    try:
        return loader(library, name, pretrained, arguments)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{package} cannot load {name!r}: {str(error)[:600]}") from error


def _timm(timm: Any, name: str, pretrained: bool, arguments: argparse.Namespace) -> Subject:
    if "/" in name and ":" not in name:
        name = name.removeprefix("timm/") if name.startswith("timm/") else f"hf-hub:{name}"
    settings = dict(arguments.init)
    model = timm.create_model(name, pretrained=pretrained, **settings)
    channels, *sizes = timm.data.resolve_model_data_config(model)["input_size"]
    size = settings.get("img_size", sizes)
    sizes = [size, size] if isinstance(size, int) else size
    return with_example(Subject(model), [batch_of("", settings.get("in_chans", channels), *sizes)])


def _torchvision(
    torchvision: Any, name: str, pretrained: bool, arguments: argparse.Namespace
) -> Subject:
    models = torchvision.models
    builder = models.get_model_builder(name)
    settings = {"weights": "DEFAULT" if pretrained else None}
    if not pretrained and "weights_backbone" in inspect.signature(builder).parameters:
        settings["weights_backbone"] = None
    model = builder(**settings | dict(arguments.init))
    family = builder.__module__.split(".")[2]
    planar = {2: "height", 3: "width"}
    if family == "detection":
        image = torch.rand(3, 320, 416, generator=torch.Generator().manual_seed(0))
        return Subject(model, ([image],), {}, ["image"], {"image": {1: "height", 2: "width"}})
    if family == "optical_flow":
        specs = [batch_of("", 3, 128, 160)] * 2
    elif family == "segmentation":
        specs = [batch_of("", 3, 224, 256, axes=planar)]
    else:
        crop = list(models.get_model_weights(name).DEFAULT.transforms().crop_size)
        frames = [16] if family == "video" else []
        specs = [batch_of("", 3, *frames, crop[0], crop[-1])]
    return with_example(Subject(model), specs)


LOADERS: dict[str, tuple[str, Callable[[Any, str, bool, argparse.Namespace], Subject]]] = {
    "hf": ("transformers", load_transformers),
    "timm": ("timm", _timm),
    "torchvision": ("torchvision", _torchvision),
}
