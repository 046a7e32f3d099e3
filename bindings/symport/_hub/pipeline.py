"""A pipeline of diffusers, with a graph for each network that it calls. Running it shows how."""

import contextlib
import dataclasses
import inspect
import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils import _pytree as pytree

from .._errors import UnsupportedError, UsageError, first_line
from .._exporting.report import Report
from .._files.staging import staged_folder
from .._patching import patch
from .._scopes import in_own_scope
from .exporting import evaluating, export_graph
from .graph import BATCH, Axes, Graph, Tensors

# The prompts and the image's size. Each run moves one thing, and so tells which axes follow it.
_RUNS = {"": (2, 128, 192), BATCH: (3, 128, 192), "height": (2, 192, 192), "width": (2, 128, 256)}
_PROMPT = "a photograph of a lighthouse at dusk"
# Optimum's names, by part and by ours.
_NAMES = {
    "unet": {"sample": "out_sample"},
    "transformer": {"sample": "out_hidden_states"},
    "vae_decoder": {"z": "latent_sample"},
    "vae_encoder": {"x": "sample"},
}
_OUTPUTS = ("unet", "transformer")  # the parts whose name there is an output's


class _Seen(NamedTuple):
    module: nn.Module
    method: str
    arguments: dict[str, Any]


def is_pipeline(model: Any) -> bool:
    diffusers = sys.modules.get("diffusers")
    return diffusers is not None and isinstance(model, diffusers.DiffusionPipeline)


def _networks(pipeline: Any) -> dict[str, nn.Module]:
    return {name: x for name, x in pipeline.components.items() if isinstance(x, nn.Module)}


@in_own_scope
def _first_calls(pipeline: Any, prompts: int, height: int, width: int) -> dict[str, _Seen]:
    calls: dict[str, _Seen] = {}
    results: dict[str, Any] = {}

    def watch(part: str, module: nn.Module, method: str) -> None:
        original = getattr(module, method)
        signature = inspect.signature(original)

        def call(*args: Any, **kwargs: Any) -> Any:
            names = [x for x in signature.parameters if x not in ("args", "kwargs")]
            calls.setdefault(
                part, _Seen(module, method, dict(zip(names, args, strict=False)) | kwargs)
            )
            results[part] = original(*args, **kwargs)
            return results[part]

        patch([(module, method, call)])

    for name, module in _networks(pipeline).items():
        if hasattr(module, "encode") and hasattr(module, "decode"):
            watch(f"{name}_encoder", module, "encode")
            watch(f"{name}_decoder", module, "decode")
        elif name != "safety_checker":
            watch(name, module, "forward")
    settings = {"height": height, "width": width, "num_inference_steps": 2, "output_type": "pt"}
    taken = inspect.signature(pipeline.__call__).parameters
    generator = torch.Generator().manual_seed(0)
    try:
        pipeline(
            prompt=[_PROMPT] * prompts,
            generator=generator,
            **{k: x for k, x in settings.items() if k in taken},
        )
    except (TypeError, ValueError) as error:
        raise UnsupportedError(
            f"{type(pipeline).__name__} does not run from a prompt alone: {first_line(error)} "
            "Export the pipeline that does, or each part with symport.export."
        ) from error
    # Pipelines that start from an image need the encoder too.
    for part in (x for x in list(results) if x.endswith("_decoder")):
        calls[part].module.encode(results[part][0])  # type: ignore[operator]
    return calls


def _tensors(part: str, seen: _Seen) -> Tensors:
    names = {} if part in _OUTPUTS else _NAMES.get(part, {})
    found = {}
    for path, leaf in pytree.tree_flatten_with_path(seen.arguments)[0]:
        if torch.is_tensor(leaf):
            keys = [str(getattr(x, "key", getattr(x, "idx", ""))) for x in path]
            name = ".".join(keys) if keys[-1].isdecimal() else keys[-1]
            found[names.get(name, name)] = leaf
    return found


def _graph(part: str, runs: dict[str, dict[str, _Seen]]) -> Graph:
    seen, example = runs[""][part], _tensors(part, runs[""][part])
    axes: Axes = {name: {} for name in example}
    labels: dict[tuple[Any, ...], str] = {}
    for name, tensor in example.items():
        shapes = {label: _tensors(part, calls[part])[name].shape for label, calls in runs.items()}
        for axis, size in enumerate(tensor.shape):
            if moved := [label for label, shape in shapes.items() if shape[axis] != size]:
                label = "_and_".join(moved)
                label = f"{name}_{label}" if label in labels.values() else label
                axes[name][axis] = labels.setdefault(tuple(x[axis] for x in shapes.values()), label)
    leaves, structure = pytree.tree_flatten(seen.arguments)

    def call(inputs: Tensors) -> Tensors:
        given = iter(inputs.values())
        arguments = pytree.tree_unflatten(
            [next(given) if torch.is_tensor(x) else x for x in leaves], structure
        )
        result = getattr(seen.module, seen.method)(**arguments | {"return_dict": True})
        if "latent_dist" in result:
            return {"latent_parameters": result.latent_dist.parameters}
        names = _NAMES[part] if part in _OUTPUTS else {}
        outputs = {names.get(k, k): x for k, x in result.items() if torch.is_tensor(x)}
        return outputs | {
            f"hidden_states.{i}": x for i, x in enumerate(result.get("hidden_states") or ())
        }

    # A scheduler may give whole or fractional steps, and the usual files take floats.
    if "timestep" in example:
        example["timestep"] = example["timestep"].to(torch.float32)
    return Graph(call, example, axes)


def write_pipeline(
    pipeline: Any, folder: Path, processor: Any, options: dict[str, Any]
) -> dict[str, Report]:
    for name, value in (("processor", processor), ("calibration", options.get("calibration"))):
        if value is not None:
            raise UsageError(f"a pipeline takes no {name}; export that part with symport.export")
    reports = {}
    with contextlib.ExitStack() as stack:
        for module in _networks(pipeline).values():
            stack.enter_context(evaluating(module))
        staged = stack.enter_context(staged_folder(folder))
        runs = {label: _first_calls(pipeline, *sizes) for label, sizes in _RUNS.items()}
        for part, seen in runs[""].items():
            (staged / part).mkdir()
            report = export_graph(
                seen.module, _graph(part, runs), staged / part / "model.onnx", options
            )
            reports[f"{part}/model.onnx"] = dataclasses.replace(
                report, path=str(folder / part / "model.onnx")
            )
            network: Any = seen.module
            (getattr(network, "save_config", None) or network.config.save_pretrained)(staged / part)
        pipeline.save_config(staged)
        for name, component in pipeline.components.items():
            if name not in _networks(pipeline) and hasattr(component, "save_pretrained"):
                component.save_pretrained(staged / name)
    used = [seen.module for seen in runs[""].values()]
    for name in (name for name, module in _networks(pipeline).items() if module not in used):
        [*reports.values()][-1].warnings.append(f"The folder lacks the pipeline's {name}.")
    return reports
