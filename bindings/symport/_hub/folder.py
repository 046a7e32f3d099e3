"""symport.export_folder."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers

from .._errors import ExportError, UnsupportedError, UsageError, first_line
from .._exporting.precision_options import calibration_items
from .._exporting.report import Report
from .._files.file_summary import summarize
from .._files.staging import check_folder, staged_folder
from .._runtime.targets import ONNX_RUNTIME, target_named
from . import companions
from .decoder import FILE, Decoder
from .decoding import decode
from .encoder_decoder import EncoderDecoder
from .examples import example_for
from .exporting import PRECISION, evaluating, export_graph, lowers_precision
from .graph import Graph, Tensors, parameters_of
from .pipeline import is_pipeline, write_pipeline
from .samples import samples_for
from .sentences import sentence_hook
from .vision_language import VisionLanguage

# transformers.js looks only here, and the other runtimes find it.
_GRAPHS = "onnx"
OPTIONS = (
    *("opset_version", "verify", "rtol", "atol", "check_assertions", "vouch", "custom_ops"),
    *("optimize", "external_data", "source_locations", "target", "library", *PRECISION),
)


@contextlib.contextmanager
def _trying_steps(model: Any) -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except (RuntimeError, AssertionError, ValueError, IndexError, TypeError) as error:
        raise UnsupportedError(
            f"{type(model).__name__} does not take new tokens and a cache as the runtimes give "
            f"them: {first_line(error).rstrip('.')}. Export it to a single file, which has no "
            "cache."
        ) from error


def _generator(model: Any, processor: Any) -> Decoder | EncoderDecoder | None:
    if not model.can_generate():
        return None
    if model.config.is_encoder_decoder:
        return EncoderDecoder(model, processor)
    if "pixel_values" in parameters_of(model) and hasattr(processor, "image_processor"):
        return VisionLanguage(model, processor)
    return Decoder(model, processor)


def _whole_model(model: Any, processor: Any, pools: bool) -> Graph:
    parameters = parameters_of(model)
    constants = {"use_cache": False} if "use_cache" in parameters else {}
    add_embedding = sentence_hook(model) if pools else None

    def call(inputs: Tensors) -> Tensors:
        outputs = model(**inputs, **constants, return_dict=True)
        if not add_embedding:
            return dict(outputs)
        # It has the shape of the sentence's embedding, and is not that.
        embedded = add_embedding(model, (), inputs, outputs)
        return {name: x for name, x in embedded.items() if name != "pooler_output"}

    if model.config.is_encoder_decoder and "decoder_input_ids" in parameters:
        raise UnsupportedError(
            f"{type(model).__name__} has a decoder and does not generate, and symport has no "
            "folder for such a model. Use the class that generates, or export it to a single file."
        )
    samples = functools.partial(samples_for, model, processor, parameters)
    return Graph(call, *example_for(model, processor, parameters), samples=samples)


def _export_with_buffers(
    model: Any, decoder: Decoder, path: Path, options: dict[str, Any]
) -> Report | None:
    """None unless each layer's attention writes to its buffers in place."""
    target = options.get("target")
    if (
        not (target and target_named(target).key == ONNX_RUNTIME)
        or not decoder.suits_genai
        or model.config._attn_implementation == "eager"
    ):
        return None
    decoder.has_buffers = True
    with contextlib.suppress(ExportError):
        report = export_graph(model, decoder.graphs()[FILE], path, options)
        if 2 * report.fused.get("GroupQueryAttention", 0) == len(decoder.layout.slots):
            return report
    decoder.has_buffers = False
    return None


def write_folder(
    model: Any,
    folder: str | os.PathLike[str],
    processor: Any,
    options: dict[str, Any],
    pools: bool = True,
) -> dict[str, Report]:
    if unknown := options.keys() - OPTIONS:
        raise UsageError(f"a folder has no option {min(unknown)!r}; it has {', '.join(OPTIONS)}")
    check_folder(folder := Path(folder))
    if is_pipeline(model):
        return write_pipeline(model, folder, processor, options)
    if not isinstance(model, transformers.PreTrainedModel):
        raise UsageError(
            "a folder is for a model of transformers or a pipeline of diffusers, and this is a "
            f"{type(model).__name__}. Merge an adapter into its model first, or export to a file."
        )
    if lowers_precision(options) and options.get("calibration") is not None:
        options = options | {"calibration": calibration_items(options["calibration"])}
    is_own = processor is None
    processor = companions.processor_of(model) if is_own else processor
    notes = (
        [] if processor is not None else ["the checkpoint has no tokenizer, so the folder has none"]
    )
    with evaluating(model), staged_folder(folder) as staged:
        with _trying_steps(model):
            generator = _generator(model, processor)
            graphs = generator.graphs() if generator else None
        (place := staged / _GRAPHS).mkdir()
        if isinstance(generator, Decoder) and (left_out := generator.inputs_left_out):
            notes.append(f"the folder takes no {' or '.join(left_out)}")
        if isinstance(generator, Decoder) and (
            report := _export_with_buffers(model, generator, place / FILE, options)
        ):
            reports = {FILE: report}
        else:
            graphs = graphs or {FILE: _whole_model(model, processor, pools)}
            reports = {k: export_graph(model, x, place / k, options) for k, x in graphs.items()}
        last_name, last = [*reports.items()][-1]
        if generator and all(report.is_verified for report in reports.values()):
            notes.append(decode(generator, model, place, last, options))
        caches = [x for x in summarize(str(place / last_name)).inputs if x.name.startswith("past_")]
        companions.write_configs(model, staged, any(x.dtype == "float16" for x in caches))
        if processor is not None:
            companions.write_processor(processor, staged)
        if processor is not None and is_own:
            companions.restore_own_files(model, processor, staged)
        if "sentence_embedding" in next(iter(reports.values())).outputs:
            companions.write_sentence_steps(model, staged)
        if isinstance(generator, Decoder) and generator.suits_genai:
            companions.write_genai_config(
                model, generator, last.inputs, f"{_GRAPHS}/{FILE}", staged
            )
        elif isinstance(generator, Decoder):
            notes.append(
                "ONNX Runtime GenAI cannot run such a model, so there is no genai_config.json"
            )
    last.notes.extend(filter(None, notes))
    return {
        name: dataclasses.replace(report, path=str(folder / _GRAPHS / name))
        for name, report in reports.items()
    }
