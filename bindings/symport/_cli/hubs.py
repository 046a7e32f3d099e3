"""Models of transformers, timm and torchvision, with the inputs that their settings call for."""

import argparse
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import torch

from .._errors import UsageError
from .input_specs import InputSpec
from .inputs import with_example
from .subject import Subject

_BATCH = 2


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


def _batch_of(name: str, *sizes: int, axes: dict[int, str] | None = None) -> InputSpec:
    return InputSpec(name, torch.float32, (_BATCH, *sizes), {0: "batch", **(axes or {})})


def _timm(timm: Any, name: str, pretrained: bool, arguments: argparse.Namespace) -> Subject:
    if "/" in name and ":" not in name:
        name = name.removeprefix("timm/") if name.startswith("timm/") else f"hf-hub:{name}"
    settings = dict(arguments.init)
    model = timm.create_model(name, pretrained=pretrained, **settings)
    channels, *sizes = timm.data.resolve_model_data_config(model)["input_size"]
    size = settings.get("img_size", sizes)
    sizes = [size, size] if isinstance(size, int) else size
    return with_example(Subject(model), [_batch_of("", settings.get("in_chans", channels), *sizes)])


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
        specs = [_batch_of("", 3, 128, 160)] * 2
    elif family == "segmentation":
        specs = [_batch_of("", 3, 224, 256, axes=planar)]
    else:
        crop = list(models.get_model_weights(name).DEFAULT.transforms().crop_size)
        frames = [16] if family == "video" else []
        specs = [_batch_of("", 3, *frames, crop[0], crop[-1])]
    return with_example(Subject(model), specs)


def _transformers(
    transformers: Any, name: str, pretrained: bool, arguments: argparse.Namespace
) -> Subject:
    settings = dict(arguments.init)
    config, unused = transformers.AutoConfig.from_pretrained(
        name, trust_remote_code=False, return_unused_kwargs=True, **settings
    )
    class_name = arguments.hf_class or (config.architectures or ["AutoModel"])[0]
    kind: Any = getattr(transformers, class_name, None)
    if not hasattr(kind, "from_pretrained"):
        raise UsageError(f"transformers has no model class {class_name}; name one with --hf-class")
    options = {key: value for key, value in unused.items() if key in settings}
    if pretrained:
        model = kind.from_pretrained(name, config=config, dtype=torch.float32, **options)
    else:
        model = getattr(kind, "from_config", kind)(config, **options).float()
    parameters = inspect.signature(model.forward).parameters
    subject = Subject(model, constants={"use_cache": False} if "use_cache" in parameters else {})
    specs = _transformers_inputs(model, set(parameters))
    if not specs:
        return subject
    subject = with_example(subject, specs)
    # Without padding, a mask that is ignored would go unnoticed.
    tensors = dict(zip(subject.input_names or (), subject.args, strict=True)) | subject.kwargs
    if "attention_mask" in tensors:
        tensors["attention_mask"][-1, -3:] = 0
    return subject


def _transformers_inputs(model: Any, parameters: set[str]) -> list[InputSpec]:
    config = model.config
    text = config.get_text_config()

    def tokens(name: str, axis: str, length: int, low: int, high: int) -> InputSpec:
        return InputSpec(name, torch.int64, (_BATCH, length), {0: "batch", 1: axis}, (low, high))

    # The lowest ids are special, and some models look for them.
    words = (10, min(getattr(text, "vocab_size", 0), 1000) - 1)
    main = model.main_input_name
    specs = []
    if main == "input_ids":
        specs.append(tokens("input_ids", "length", 16, *words))
        specs.append(tokens("attention_mask", "length", 16, 1, 1))
        if getattr(text, "type_vocab_size", 0) > 1:
            specs.append(tokens("token_type_ids", "length", 16, 0, 1))
    elif main == "input_features" and hasattr(config, "num_mel_bins"):
        specs.append(_batch_of(main, config.num_mel_bins, 2 * config.max_source_positions))
    elif main == "input_values":
        specs.append(_batch_of(main, 16000, axes={1: "samples"}))
    elif main != "pixel_values":
        return []
    if main == "pixel_values" or (hasattr(config, "vision_config") and not model.can_generate()):
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        size = getattr(vision, "image_size", 224)
        sizes = (size, size) if isinstance(size, int) else size
        specs.append(_batch_of("pixel_values", getattr(vision, "num_channels", 3), *sizes))
    if getattr(config, "is_encoder_decoder", False):
        specs.append(tokens("decoder_input_ids", "decoder_length", 7, *words))
    return [spec for spec in specs if spec.name in parameters]


LOADERS: dict[str, tuple[str, Callable[[Any, str, bool, argparse.Namespace], Subject]]] = {
    "hf": ("transformers", _transformers),
    "timm": ("timm", _timm),
    "torchvision": ("torchvision", _torchvision),
}
