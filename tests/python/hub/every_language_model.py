"""Exports each causal and sequence-to-sequence model type of transformers as a folder.

    python every_language_model.py [TYPE ...]

Each has a tiny configuration and random weights. `make sweep-models` calls this.
"""

import collections
import gc
import inspect
import multiprocessing
import resource
import sys
import tempfile
import time
import warnings

import symport
import torch
import transformers as hf
from tiny_models import SMALL, lively
from transformers.models.auto import modeling_auto

SECONDS, MOST_WEIGHTS = 120, 30e6
AUTOS = {
    hf.AutoModelForCausalLM: modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    hf.AutoModelForSeq2SeqLM: modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
}
# By value, the settings that get it in whichever configuration has them.
SHRUNK = {
    1: "n_group topk_group n_groups mamba_n_groups first_k_dense_replace n_shared_experts",
    2: "num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers "
    "num_encoder_layers num_experts_per_tok moe_topk top_k_experts linear_num_key_heads",
    4: "n_head n_heads num_heads encoder_attention_heads decoder_attention_heads num_experts "
    "num_local_experts n_routed_experts moe_num_experts linear_num_value_heads chunk_size "
    "mamba_chunk_size num_key_value_heads num_kv_heads rotary_dim",
    6: "sliding_window attention_chunk_size window_size",
    8: "head_dim d_kv qk_rope_head_dim qk_nope_head_dim v_head_dim kv_lora_rank q_lora_rank "
    "state_size mamba_d_state linear_key_head_dim linear_value_head_dim kv_channels "
    "hidden_size_per_layer_input mamba_n_heads mamba_num_heads mamba_d_head mamba_head_dim",
    32: "d_model n_embd emb_dim embedding_size word_embed_proj_dim lru_width",
    48: "d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size ffn_hidden_size "
    "shared_expert_intermediate_size shared_intermediate_size intermediate_size_mlp dff",
    64: "mamba_d_ssm",
    99: "vocab_size_per_layer_input decoder_vocab_size",
    0: "decoder_start_token_id num_kv_shared_layers",
}
# What single types need besides, to be valid and to have each kind of layer.
OWN = {
    "bamba": {"attn_layer_indices": [1]},
    "ernie4_5_moe": {"moe_k": 2},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "longcat_flash": {"zero_expert_num": 2, "expert_ffn_hidden_size": 48},
    "mamba2": {"num_heads": 8},
    "mimo_v2_flash": {"num_key_value_heads": 2},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 8,
        "indexer_budget": 4,
        "indexer_compress_ratio": 2,
    },
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "reformer": {"axial_pos_embds_dim": (8, 24), "attn_layers": ("local", "local")},
    "t5": {"decoder_start_token_id": 0},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128, "num_blocks": 2},
    "xmod": {"default_language": "en_XX"},
    "zamba": {
        "layers_block_type": ["hybrid", "linear_attention", "hybrid"],
        "num_hidden_layers": 3,
    },
    "zamba2": {"layers_block_type": ["linear_attention", "hybrid"]},
    "zaya": {"num_experts_per_tok": 1},
}
SETTINGS = SMALL | {name: size for size, names in SHRUNK.items() for name in names.split()}


def shrunk(kind):
    """The settings of a tiny configuration of that class."""
    default = kind()
    known = vars(default).keys() | inspect.signature(kind).parameters.keys()
    settings = {name: x for name, x in SETTINGS.items() if name in known}
    if getattr(default, "sliding_window", 0) is None:
        settings.pop("sliding_window", None)
    if "is_decoder" in known and not default.is_encoder_decoder:
        settings["is_decoder"] = True
    # One layer of each kind.
    types = list(dict.fromkeys(getattr(default, "layer_types", None) or ()))
    if types and "layer_types" in inspect.signature(kind).parameters:
        settings["layer_types"] = (types * 2)[: max(len(types), 2)]
        settings["num_hidden_layers"] = len(settings["layer_types"])
    for name in kind.sub_configs:
        if isinstance(part := getattr(default, name, None), hf.PretrainedConfig):
            settings[name] = type(part)(**shrunk(type(part)))
    return settings | OWN.get(kind.model_type, {})


def generating_model(auto, name):
    kind = hf.CONFIG_MAPPING[name]
    with torch.device("meta"):
        if auto.from_config(kind(**shrunk(kind))).num_parameters() > MOST_WEIGHTS:
            raise ValueError("its configuration stays large")
    model = lively(auto.from_config(kind(**shrunk(kind))).float())
    ids = torch.randint(10, 70, (2, 5))
    model.generate(ids, attention_mask=ids * 0 + 1, max_new_tokens=3, min_new_tokens=3)
    return model


def judge(auto, name, answer):
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    try:
        model = generating_model(auto, name)
    except Exception as error:
        return answer.send(("does not run", repr(error)))
    try:
        with tempfile.TemporaryDirectory() as folder:
            reports = symport.export_folder(model, folder, custom_ops="forbid").values()
    except symport.ExportError as error:
        return answer.send(("refused", f"{type(error).__name__}: {error}"))
    except Exception as error:
        return answer.send(("raises", repr(error)))
    doubts = [text for x in reports for text in (*x.checks, *[x.runtime] * (not x.is_verified))]
    return answer.send(("limited", doubts[0]) if doubts else ("exports", ""))


def outcome_of(auto, name):
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=judge, args=(auto, name, theirs))
    child.start()
    child.join()
    return ours.recv() if ours.poll() else ("stopped", f"exit code {child.exitcode}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    hf.logging.set_verbosity(hf.logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch:
        symport.export_folder(generating_model(hf.AutoModelForCausalLM, "llama"), scratch)
    gc.freeze()
    for auto, names in AUTOS.items():
        counts = collections.Counter()
        for name in (x for x in names if x in (sys.argv[1:] or names)):
            start = time.monotonic()
            outcome, why = outcome_of(auto, name)
            counts[outcome] += 1
            why = " ".join(why.split())[:300]
            print(f"{name}: {outcome} ({time.monotonic() - start:.0f} s) {why}", flush=True)
        print(auto.__name__, dict(counts))
