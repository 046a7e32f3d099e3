"""The steps that a checkpoint of Sentence Transformers puts after its transformer."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from .._errors import UnsupportedError
from .checkpoint import file_of, json_of

# Of the tokens' vectors [batch, length, width] and their mask [batch, length, 1].
Pooling = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def _places(mask: torch.Tensor) -> torch.Tensor:
    return torch.arange(1, mask.size(1) + 1, device=mask.device)[:, None]


def _at_greatest(tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    return tokens.gather(1, scores.argmax(1, keepdim=True).expand(-1, -1, tokens.size(2)))[:, 0]


def _mean(tokens: torch.Tensor, weights: torch.Tensor, power: float = 1) -> torch.Tensor:
    weights = weights.to(tokens.dtype)
    return (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9) ** power


# By a mode's name: its switch in older checkpoints, and what it computes.
_POOLINGS: dict[str, tuple[str, Pooling]] = {
    "cls": ("cls_token", _at_greatest),
    "max": ("max_tokens", lambda x, mask: x.masked_fill(mask == 0, -torch.inf).amax(1)),
    "mean": ("mean_tokens", _mean),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda x, mask: _mean(x, mask, 0.5)),
    "weightedmean": ("weightedmean_tokens", lambda x, mask: _mean(x, mask * _places(mask))),
    "lasttoken": ("lasttoken", lambda x, mask: _at_greatest(x * mask, mask * _places(mask))),
}


def _unknown(model: Any, what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{model.name_or_path} computes its sentence embeddings with {what}, which symport does "
        "not know. Export the SentenceTransformer itself with symport.export, or pass --hf-class "
        f"{type(model).__name__} for the tokens' vectors alone."
    )


def _poolings(model: Any, settings: dict[str, Any]) -> list[Pooling]:
    modes = settings.get("pooling_mode") or [
        mode for mode, (switch, _) in _POOLINGS.items() if settings.get(f"pooling_mode_{switch}")
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or not _POOLINGS.keys() >= set(modes):
        raise _unknown(model, f"the pooling {modes}")
    return [_POOLINGS[mode][1] for mode in modes]


def _dense(model: Any, folder: str) -> nn.Module:
    settings = json_of(model, f"{folder}/config.json")
    name = settings["activation_function"]
    activation = getattr(nn, name.rpartition(".")[2], None)
    if not name.startswith("torch.nn.") or not activation:
        raise _unknown(model, name)
    stored = file_of(model, f"{folder}/model.safetensors")
    pickled = None if stored else file_of(model, f"{folder}/pytorch_model.bin")
    if not (stored or pickled):
        raise _unknown(model, f"a layer whose weights are not in {folder}")
    weights = load_file(stored) if stored else torch.load(str(pickled), "cpu", weights_only=True)
    if settings.get("use_residual") or weights.keys() - {"linear.weight", "linear.bias"}:
        raise _unknown(model, f"more than a linear layer in {folder}")
    outputs, inputs = weights["linear.weight"].shape
    linear = nn.Linear(inputs, outputs, "linear.bias" in weights, "meta")
    linear.load_state_dict({k.removeprefix("linear."): x for k, x in weights.items()}, assign=True)
    return nn.Sequential(linear, activation()).to(model.device, model.dtype).eval()


def sentence_hook(model: Any) -> Callable[..., Any] | None:
    """A forward hook, with keywords, that adds the output `sentence_embedding`. None if the
    checkpoint has no pooling, or the model has a head of its own."""
    modules = json_of(model, "modules.json") if model.base_model is model else None
    kinds = [(x["type"].rpartition(".")[2], x) for x in modules or ()]
    poolings: list[Pooling] = []
    layers: list[Callable[[torch.Tensor], torch.Tensor]] = []
    for kind, module in kinds[1:]:
        is_standard = module["type"].startswith("sentence_transformers.")
        if is_standard and kind == "Pooling" and not poolings:
            poolings = _poolings(model, json_of(model, f"{module['path']}/config.json") or {})
        elif is_standard and kind == "Dense" and poolings:
            layers.append(_dense(model, module["path"]))
        elif is_standard and kind == "Normalize" and poolings:
            layers.append(nn.functional.normalize)
        else:
            raise _unknown(model, module["type"])
    signature = inspect.signature(model.forward)

    def add_embedding(_: Any, args: Any, kwargs: Any, outputs: Any) -> dict[str, Any]:
        tokens = outputs.last_hidden_state
        mask = signature.bind(*args, **kwargs).arguments.get("attention_mask")
        mask = torch.ones_like(tokens[..., :1]) if mask is None else mask[..., None]
        embedding = torch.cat([pool(tokens, mask) for pool in poolings], 1)
        for layer in layers:
            embedding = layer(embedding)
        return {**outputs, "sentence_embedding": embedding}

    return add_embedding if poolings else None
