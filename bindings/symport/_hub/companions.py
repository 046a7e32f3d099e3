"""What a folder holds besides its graphs: the configs, and the tokenizer or the processor."""

import copy
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import transformers

from .._errors import UsageError, first_line, without_logs
from .checkpoint import file_of, json_of
from .decoder import Decoder
from .exporting import DATA_SUFFIX

_PROCESSOR_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json"),
    *("preprocessor_config.json", "processor_config.json"),
)
_SAMPLING = ("do_sample", "temperature", "top_k", "top_p", "repetition_penalty", "num_beams")
# Each step has a longer mask, so no plan is used twice, and a step's tensors are small.
_MEMORY = {"enable_mem_pattern": False, "enable_cpu_mem_arena": False}


def processor_of(model: Any) -> Any:
    """That of its checkpoint; None if there is none."""
    if not any(file_of(model, name) for name in _PROCESSOR_FILES):
        return None
    try:
        with without_logs():
            return transformers.AutoProcessor.from_pretrained(
                model.name_or_path, trust_remote_code=False
            )
    except Exception as error:
        raise UsageError(
            f"the tokenizer or processor of {model.name_or_path} cannot be loaded: "
            f"{first_line(error)} Load it yourself, and pass it to export_folder as processor=."
        ) from error


def write_configs(model: Any, folder: Path, has_half_cache: bool) -> None:
    """After the graphs."""
    config = copy.deepcopy(model.config)
    config.architectures, config.dtype = [type(model).__name__], model.dtype
    # To transformers.js, "fp32" means the file whose name has no suffix.
    settings: dict[str, Any] = {"dtype": "fp32"}
    if has_half_cache:
        settings["kv_cache_dtype"] = "float16"
    if apart := sorted(x.name.removesuffix(DATA_SUFFIX) for x in folder.rglob(f"*{DATA_SUFFIX}")):
        settings["use_external_data_format"] = dict.fromkeys(apart, True)
    setattr(config, "transformers.js_config", settings)
    config.save_pretrained(folder)
    if model.can_generate():
        config_file = folder / "generation_config.json"
        model.generation_config.to_json_file(config_file, use_diff=True)


def write_processor(processor: Any, folder: Path) -> None:
    processor.save_pretrained(folder)
    # The runtimes read each part from a file of its own.
    for part in ("feature_extractor", "image_processor"):
        if hasattr(processor, part):
            getattr(processor, part).save_pretrained(folder)


def _copy(model: Any, names: Iterable[str], folder: Path) -> None:
    """Those that the checkpoint has. It may name a file outside itself, which stays there."""
    for name in names:
        is_inside = (folder / name).resolve().is_relative_to(folder.resolve())
        if is_inside and (source := file_of(model, name)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)


def restore_own_files(model: Any, processor: Any, folder: Path) -> None:
    """Optimum's transformers is older, and does not read all that a newer one has saved."""
    tokenizer = getattr(processor, "tokenizer", processor)
    vocabularies = getattr(tokenizer, "vocab_files_names", {}).values()
    _copy(model, [*vocabularies, "special_tokens_map.json", "added_tokens.json"], folder)
    _copy(model, ["tokenizer.json", "preprocessor_config.json", "normalizer.json"], folder)
    config = folder / "tokenizer_config.json"
    if config.exists() and (own := json_of(model, config.name)):
        # GenAI needs these, and older checkpoints leave them to the tokenizer's class.
        saved = json.loads(config.read_bytes())
        needed = {k: x for k, x in saved.items() if k == "tokenizer_class" or k.endswith("_token")}
        config.write_text(json.dumps(needed | own, indent=2) + "\n")


def write_sentence_steps(model: Any, folder: Path) -> None:
    """Sentence Transformers would otherwise take the mean, whatever the checkpoint does."""
    names = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]
    for module in json_of(model, "modules.json")[1:]:
        parts = "config.json", "model.safetensors", "pytorch_model.bin"
        names += [f"{module['path']}/{part}" for part in parts]
    _copy(model, names, folder)


def write_genai_config(
    model: Any, decoder: Decoder, inputs: list[str], graph: str, folder: Path
) -> None:
    config, generation = model.config.get_text_config(decoder=True), model.generation_config
    names, shape = decoder.layout.names, decoder.layout.slots[0].shape
    # With no end token, one that never comes.
    end = config.vocab_size if generation.eos_token_id is None else generation.eos_token_id
    first_end = end[0] if isinstance(end, list) else end
    length = getattr(config, "max_position_embeddings", None) or 2048
    tokens = {name: getattr(generation, name) for name in ("bos_token_id", "pad_token_id")}
    settings = {
        "model": {
            "type": "decoder",
            "vocab_size": config.vocab_size,
            "context_length": length,
            "eos_token_id": end,
            **{name: first_end if token is None else token for name, token in tokens.items()},
            "decoder": {
                "filename": graph,
                "session_options": {"provider_options": [], **_MEMORY},
                "hidden_size": config.hidden_size,
                "head_size": shape[3],
                "num_attention_heads": config.num_attention_heads,
                "num_key_value_heads": shape[1],
                "num_hidden_layers": len(names) // 2,
                "inputs": {
                    **{name: name for name in inputs if name not in names},
                    "past_key_names": "past_key_values.%d.key",
                    "past_value_names": "past_key_values.%d.value",
                },
                "outputs": {
                    "logits": "logits",
                    "present_key_names": "present.%d.key",
                    "present_value_names": "present.%d.value",
                },
            },
        },
        "search": {
            "max_length": length,
            "past_present_share_buffer": decoder.has_buffers,
            **{name: x for name in _SAMPLING if (x := getattr(generation, name, None)) is not None},
        },
    }
    (folder / "genai_config.json").write_text(json.dumps(settings, indent=2) + "\n")
