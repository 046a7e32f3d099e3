"""symport.export_folder."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from .. import _C
from .._errors import MismatchError, UnsupportedError, UsageError
from .._exporting.export import export
from .._exporting.option_checks import tolerance
from .._exporting.progress import progress
from .._exporting.report import Report
from .._runtime.session import quiet_options, session
from .._runtime.session_io import run_session
from . import companions
from .decoder import FILE, Decoder
from .encoder_decoder import EncoderDecoder
from .examples import example_for
from .graph import Call, Graph, Tensors, parameters_of
from .sentences import sentence_hook
from .staging import check_folder, staged_folder

# transformers.js looks only here, and the other runtimes find it.
_GRAPHS = "onnx"
OPTIONS = (
    *("opset_version", "verify", "rtol", "atol", "check_assertions", "vouch", "custom_ops"),
    *("optimize", "external_data", "source_locations"),
)


@contextlib.contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, is_training in modes.items():
            module.training = is_training


def _generator(model: Any, processor: Any) -> Decoder | EncoderDecoder | None:
    if not model.can_generate():
        return None
    if model.config.is_encoder_decoder:
        return EncoderDecoder(model, processor)
    if others := parameters_of(model) & {"pixel_values", "input_features", "input_values"}:
        raise UnsupportedError(
            f"{type(model).__name__} writes text from {' and '.join(sorted(others))} too, and "
            "symport has no folder for such a model. Export its language model, or export it to a "
            "single file."
        )
    return Decoder(model)


def _whole_model(model: Any, processor: Any, pools: bool) -> Graph:
    parameters = parameters_of(model)
    constants = {"use_cache": False} if "use_cache" in parameters else {}
    add_embedding = sentence_hook(model) if pools else None

    def call(inputs: Tensors) -> Tensors:
        outputs = model(**inputs, **constants, return_dict=True)
        return dict(add_embedding(model, (), inputs, outputs) if add_embedding else outputs)

    if model.config.is_encoder_decoder and "decoder_input_ids" in parameters:
        raise UnsupportedError(
            f"{type(model).__name__} has a decoder and does not generate, and symport has no "
            "folder for such a model. Use the class that generates, or export it to a single file."
        )
    return Graph(call, *example_for(model, processor, parameters))


def _export_graph(model: Any, graph: Graph, path: Path, options: dict[str, Any]) -> Report:
    names = list(graph.example)
    others = [tuple(inputs[name] for name in names) for inputs in graph.others]
    return export(
        Call(model, names, graph.function).eval(),
        tuple(graph.example.values()),
        path,
        input_names=names,
        dynamic_axes=graph.axes,
        verify_inputs=others if others and options.get("verify", True) else None,
        **options,
    )


def _decode(generator: Decoder | EncoderDecoder, model: Any, folder: Path, options: Any) -> str:
    """Holds the files to PyTorch as the runtimes use them, and says how it went."""
    sessions = {x.name: session(x, options=quiet_options()) for x in folder.glob("*.onnx")}

    def run(name: str, inputs: Tensors) -> Tensors:
        names = [output.name for output in sessions[name].get_outputs()]
        return dict(zip(names, run_session(sessions[name], inputs), strict=True))

    allowed = tolerance(options.get("rtol"), options.get("atol"))
    comparer = _C.Comparer(allowed, lambda: torch.ones(1, dtype=model.dtype) + 1)
    errors = []
    with progress() as show:
        for place, got, wanted in generator.decode(run):
            show(f"decoding {place}")
            error, difference = comparer.compare(got, wanted.cpu())
            if difference:
                raise MismatchError(
                    f"In decoding with the cache, the logits at {place} are not PyTorch's: their "
                    f"tensor {difference}. Export the model to a single file, which has no cache."
                )
            errors.append(error)
    return (
        f"{len(errors)} steps of decoding a padded batch agree with PyTorch to {max(errors):.0e}"
        if errors
        else ""
    )


def write_folder(
    model: Any,
    folder: str | os.PathLike[str],
    processor: Any,
    options: dict[str, Any],
    pools: bool = True,
) -> dict[str, Report]:
    if unknown := options.keys() - OPTIONS:
        raise UsageError(f"a folder has no option {min(unknown)!r}; it has {', '.join(OPTIONS)}")
    if not isinstance(model, transformers.PreTrainedModel):
        raise UsageError(
            f"a folder is for a model of transformers, and this is a {type(model).__name__}. Merge "
            "an adapter into its model first, or export to a single file."
        )
    check_folder(folder := Path(folder))
    is_own = processor is None
    processor = companions.processor_of(model) if is_own else processor
    notes = (
        [] if processor is not None else ["the checkpoint has no tokenizer, so the folder has none"]
    )
    with _evaluating(model), staged_folder(folder) as staged:
        generator = _generator(model, processor)
        graphs = generator.graphs() if generator else {FILE: _whole_model(model, processor, pools)}
        (staged / _GRAPHS).mkdir()
        reports = {
            name: _export_graph(model, graph, staged / _GRAPHS / name, options)
            for name, graph in graphs.items()
        }
        if generator and all(report.is_verified for report in reports.values()):
            notes.append(_decode(generator, model, staged / _GRAPHS, options))
        companions.write_configs(model, staged)
        if processor is not None:
            companions.write_processor(processor, staged)
        if processor is not None and is_own:
            companions.restore_own_files(model, processor, staged)
        if "sentence_embedding" in next(iter(reports.values())).outputs:
            companions.write_sentence_steps(model, staged)
        if isinstance(generator, Decoder) and not companions.write_genai_config(
            model, generator.layout, reports[FILE].inputs, f"{_GRAPHS}/{FILE}", staged
        ):
            notes.append(
                "ONNX Runtime GenAI cannot keep this cache, so there is no genai_config.json"
            )
    [*reports.values()][-1].notes.extend(filter(None, notes))
    return {
        name: dataclasses.replace(report, path=str(folder / _GRAPHS / name))
        for name, report in reports.items()
    }
