"""A model of transformers: its class, its weights, and the inputs that its settings call for."""

import argparse
import inspect
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .._errors import UsageError, without_logs
from .input_specs import BATCH, InputSpec, batch_of
from .inputs import with_example
from .subject import Subject
from .weights import some_of

# Counters, masks and tables that older checkpoints store, and that are not trained.
_DERIVED = re.compile(
    r"(num_batches_tracked|position_ids|inv_freq|masked_bias|causal_mask|(attn|attention)\.bias)$"
)


def load_transformers(
    transformers: Any, name: str, pretrained: bool, arguments: argparse.Namespace
) -> Subject:
    settings = dict(arguments.init)
    config, unused = transformers.AutoConfig.from_pretrained(
        name, trust_remote_code=False, return_unused_kwargs=True, **settings
    )
    # A checkpoint may name kernels for these, which transformers would fetch and import.
    for kernel in ("attn_implementation", "experts_implementation"):
        setattr(config, f"_{kernel}", settings.get(kernel))
    class_name = arguments.hf_class or (config.architectures or ["AutoModel"])[0]
    kind: Any = getattr(transformers, class_name, None)
    is_auto = hasattr(kind, "from_config")
    if not is_auto and not (inspect.isclass(kind) and issubclass(kind, torch.nn.Module)):
        raise UsageError(f"transformers has no model class {class_name}; name one with --hf-class")
    options = {key: value for key, value in unused.items() if key in settings}
    # Left open, transformers would ask at the terminal whether to run the checkpoint's code.
    distrust = {"trust_remote_code": False}
    own_classes = _own_classes(config)
    remarks = [
        f"the checkpoint names code of its own, {own}, which was not run; this is transformers' "
        f"{class_name}"
        for own in own_classes[:1]
    ]
    if not pretrained:
        model = (
            kind.from_config(config, **options | distrust) if is_auto else kind(config, **options)
        )
        subject = _subject_of(model.float())
        subject.notes += remarks
        return subject

    def load(kind: Any) -> tuple[Subject, list[str], list[str]]:
        with without_logs():
            model, loading = kind.from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                output_loading_info=True,
                **options | distrust,
            )
        subject = _subject_of(model)
        unset = _unset_weights(subject, loading["missing_keys"])
        return (
            subject,
            unset,
            sorted(x for x in loading["unexpected_keys"] if not _DERIVED.search(x)),
        )

    subject, unset, unused = load(kind)
    if unset and not arguments.hf_class and subject.model.base_model is not subject.model:
        subject, unset, unused = load(transformers.AutoModel)
        subject.notes.append(
            f"the checkpoint has no weights for the head of {class_name}, so this is the "
            f"{type(subject.model).__name__} without it"
        )
    made = type(subject.model).__name__
    lost = unused if own_classes else [key for key in unused if _is_inside(subject.model, key)]
    if lost and not arguments.hf_class:
        own = f", as it was trained as {own_classes[0]}" if own_classes else ""
        raise UsageError(
            f"{name} has weights that {made} has no place for{own}: {some_of(lost)}. Without them "
            "it is another model. Name a function that makes the right one, as in net.py:load, or "
            f"pass --hf-class {made} to leave them out."
        )
    if unused:
        subject.notes.append(f"{made} has no place for the checkpoint's {some_of(unused)}")
    subject.notes += remarks
    if unset:
        raise UsageError(
            f"{name} has no values for {some_of(unset)}, so {made} would compute with random "
            "ones. Name the class that was trained with --hf-class, give all weights with "
            "--weights, or pass --random-weights."
        )
    return subject


def _own_classes(config: Any) -> list[str]:
    classes = getattr(config, "auto_map", None) or {}
    return [str(name) for role, name in classes.items() if role.startswith("AutoModel")]


def _is_inside(model: Any, key: str) -> bool:
    """A weight beside the model's parts is of another task's head, which it does not compute."""
    first = key.removeprefix(f"{model.base_model_prefix}.").partition(".")[0]
    return first in dict(model.base_model.named_children())


def _unset_weights(subject: Subject, missing: Iterable[str]) -> list[str]:
    """Of the weights that transformers made up, those that reach a result. Drops such a pooler."""
    model, names = subject.model, sorted(missing)
    is_optional = "add_pooling_layer" in inspect.signature(type(model)).parameters
    if is_optional and any(name.startswith("pooler.") for name in names):
        model.pooler, names = None, [name for name in names if not name.startswith("pooler.")]
        subject.notes.append("the checkpoint has no pooler, so there is no pooler_output")
    if not names:
        return []
    if not subject.has_example:
        subject.notes.append(f"the checkpoint has no values for {', '.join(names)}")
        return []
    weights = dict(model.named_parameters(remove_duplicate=False))
    with torch.no_grad(), _Reads() as reads:
        model(*subject.args, **subject.keywords)
    return [name for name in names if name in weights and id(weights[name]) in reads.ids]


class _Reads(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.ids.update(map(id, pytree.tree_leaves((args, kwargs))))
        return op(*args, **kwargs or {})


def _subject_of(model: Any) -> Subject:
    parameters = inspect.signature(model.forward).parameters
    subject = Subject(model, constants={"use_cache": False} if "use_cache" in parameters else {})
    specs = _input_specs(model, set(parameters))
    if not specs:
        return subject
    subject = with_example(subject, specs)
    # Without padding, a mask that is ignored would go unnoticed.
    tensors = dict(zip(subject.input_names or (), subject.args, strict=False)) | subject.kwargs
    if "attention_mask" in tensors:
        tensors["attention_mask"][-1, -3:] = 0
    return subject


def _input_specs(model: Any, parameters: set[str]) -> list[InputSpec]:
    config = model.config
    text = config.get_text_config()

    def tokens(name: str, axis: str, length: int, low: int, high: int) -> InputSpec:
        return InputSpec(name, torch.int64, (BATCH, length), {0: "batch", 1: axis}, (low, high))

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
        specs.append(batch_of(main, config.num_mel_bins, 2 * config.max_source_positions))
    elif main == "input_values":
        specs.append(batch_of(main, 16000, axes={1: "samples"}))
    elif main != "pixel_values":
        return []
    if main == "pixel_values" or (hasattr(config, "vision_config") and not model.can_generate()):
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        size = getattr(vision, "image_size", 224)
        sizes = (size, size) if isinstance(size, int) else size
        specs.append(batch_of("pixel_values", getattr(vision, "num_channels", 3), *sizes))
    if getattr(config, "is_encoder_decoder", False):
        specs.append(tokens("decoder_input_ids", "decoder_length", 7, *words))
    return [spec for spec in specs if spec.name in parameters]
