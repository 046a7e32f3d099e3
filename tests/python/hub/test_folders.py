"""Folders, used as the runtimes use them, against transformers' own generate()."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import symport
import tokenizers
import torch
import transformers as hf
from _symport_entry.command import main
from hub.tiny_models import SMALL, VOCABULARY, lively, tiny, tiny_tokenizer
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

STEPS = 9
IDS = torch.tensor([[5, 17, 33, 8], [0, 0, 40, 41], [0, 60, 7, 9]])
MASK = (IDS > 0).long()
DECODERS = {
    "llama": {},
    "mistral": {"sliding_window": 6},
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_multiple_of": 8},
    "gpt2": {},
}


def run(path, offered):
    session = ort.InferenceSession(path)
    feed = {port.name: offered[port.name] for port in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def greedy(path, ids, mask, **context):
    """With the empty cache that transformers.js makes."""
    sizes = {"batch_size": len(ids)}
    cache = {
        port.name: np.zeros([sizes.get(x, 0) if isinstance(x, str) else x for x in port.shape], "f")
        for port in ort.InferenceSession(path).get_inputs()
        if port.name.startswith("past")
    }
    ids, mask, tokens = ids.numpy(), mask.numpy(), []
    for step in range(STEPS):
        positions = (mask.cumsum(1) - 1).clip(0)[:, -ids.shape[1] :]
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        got = run(path, inputs | context | cache | {"use_cache_branch": np.array([step > 0])})
        cache = {
            name: got[name.replace("past_key_values", "past").replace("past", "present")]
            for name in cache
        }
        ids = got["logits"][:, -1:].argmax(-1)
        mask = np.concatenate([mask, np.ones_like(ids)], 1)
        tokens.append(ids)
    return np.concatenate(tokens, 1).tolist()


def generated(model, *args, **inputs):
    settings = hf.GenerationConfig(
        max_new_tokens=STEPS, pad_token_id=0, eos_token_id=-1, decoder_start_token_id=1
    )
    with torch.no_grad():
        tokens = hf.GenerationMixin.generate(model, *args, **inputs, generation_config=settings)
    return tokens[:, -STEPS:].tolist()


def tokenizer():
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0")
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words), pad_token="w0")


@pytest.mark.parametrize("kind", DECODERS)
def test_a_decoder_gives_the_tokens_of_generate(kind, tmp_path):
    model = tiny(kind, **DECODERS[kind])
    (report,) = symport.export_folder(model, tmp_path / "out").values()
    assert report.is_verified and not report.checks
    assert any("steps of decoding" in note for note in report.notes)
    assert greedy(report.path, IDS, MASK) == generated(model, IDS, attention_mask=MASK)
    assert (tmp_path / "out/genai_config.json").exists() == (kind != "lfm2")


def test_t5_gives_the_tokens_of_generate(tmp_path):
    model = tiny("t5", hf.AutoModelForSeq2SeqLM, d_kv=8, d_ff=48, num_decoder_layers=2)
    encoder, decoder = (x.path for x in symport.export_folder(model, tmp_path).values())
    ids, mask, start = IDS.flip(1), MASK.flip(1), torch.ones(3, 1, dtype=torch.int64)
    encoded = run(encoder, {"input_ids": ids.numpy(), "attention_mask": mask.numpy()})
    context = {
        "encoder_hidden_states": encoded["last_hidden_state"],
        "encoder_attention_mask": mask.numpy(),
    }
    assert greedy(decoder, start, start, **context) == generated(model, ids, attention_mask=mask)


def test_whisper_gives_the_tokens_of_generate(tmp_path):
    sizes = {"decoder_layers": 2, "decoder_attention_heads": 4, "max_source_positions": 50}
    widths = {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "num_key_value_heads": 4}
    model = tiny("whisper", hf.AutoModelForSpeechSeq2Seq, **sizes, **widths)
    model.generation_config = hf.GenerationConfig()
    extractor = hf.WhisperFeatureExtractor(chunk_length=1)
    reports = symport.export_folder(model, tmp_path, processor=extractor)
    encoder, decoder = (x.path for x in reports.values())
    features, start = torch.randn(3, 80, 100), torch.ones(3, 1, dtype=torch.int64)
    encoded = run(encoder, {"input_features": features.numpy()})["last_hidden_state"]
    got = greedy(decoder, start, start, encoder_hidden_states=encoded)
    assert got == generated(model, features)
    assert (tmp_path / "preprocessor_config.json").exists()


def test_a_vision_model_takes_the_sizes_that_its_processor_gives(tmp_path):
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    model = lively(hf.ResNetForImageClassification(config))
    size = {"shortest_edge": 32, "longest_edge": 64}
    symport.export_folder(model, tmp_path, processor=hf.DetrImageProcessor(size=size))
    images = torch.randn(3, 3, 40, 21)
    got = run(tmp_path / "onnx/model.onnx", {"pixel_values": images.numpy()})["logits"]
    torch.testing.assert_close(torch.tensor(got), model(images).logits.detach())


def test_a_cache_that_the_model_uses_otherwise_is_caught(tmp_path):
    class WindowInTheCacheAlone(hf.MistralForCausalLM):
        def forward(self, input_ids, attention_mask, past_key_values=None, use_cache=True):
            # This hides nothing itself, and so it needs a cache that forgets.
            if past_key_values is not None and input_ids.size(1) == 1:
                attention_mask = torch.zeros(1, 1, 1, 1)
            return super().forward(input_ids, attention_mask, None, past_key_values)

    model = lively(WindowInTheCacheAlone(tiny("mistral", sliding_window=6).config))
    with pytest.raises(symport.MismatchError, match="In decoding with the cache"):
        symport.export_folder(model, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_other_files_stay_and_so_does_the_models_mode(tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in ("notes.txt", "onnx/mine.onnx", "config.json"):
        (tmp_path / name).write_text("mine")
    model = tiny("llama").train()
    symport.export_folder(model, tmp_path, processor=tokenizer(), verify=False)
    assert model.training and model.lm_head.training
    assert {(tmp_path / x).read_text() for x in ("notes.txt", "onnx/mine.onnx")} == {"mine"}
    assert hf.AutoConfig.from_pretrained(tmp_path).architectures == ["LlamaForCausalLM"]
    assert hf.AutoTokenizer.from_pretrained(tmp_path).convert_tokens_to_ids("w7") == 7
    assert not list(tmp_path.glob(".*"))


def test_a_folder_is_as_it_was_if_a_file_cannot_come_in(tmp_path):
    (tmp_path / "config.json").write_text("mine")
    (tmp_path / "onnx").write_text("a file")
    with pytest.raises(symport.ExportError, match="onnx is in the way"):
        symport.export_folder(tiny("llama"), tmp_path, verify=False)
    found = {x.name: x.read_text() for x in tmp_path.iterdir()}
    assert found == {"config.json": "mine", "onnx": "a file"}


def test_what_does_not_apply_is_refused_by_name(tmp_path, capsys):
    with pytest.raises(symport.ExportError, match="no option 'dynamic_axes'"):
        symport.export_folder(tiny("llama"), tmp_path, dynamic_axes={})
    with pytest.raises(symport.ExportError, match="this is a Linear"):
        symport.export_folder(torch.nn.Linear(1, 1), tmp_path)
    assert main(["export", "hf:x", "-o", f"{tmp_path}/out/", "--static"]) == 2
    assert "--static is for one file" in capsys.readouterr().err


def sentence_checkpoint(folder, pooling, *further):
    model = tiny("bert", hf.AutoModel)
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    kinds = ["Transformer", "Pooling", *further]
    modules = [{"path": x, "type": f"sentence_transformers.models.{x}"} for x in kinds]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "Pooling").mkdir()
    (folder / "Pooling/config.json").write_text(json.dumps(pooling))
    return model


@pytest.mark.parametrize("output", ["out/", "model.onnx"])
@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda x: x.mean(0)),
        ({"pooling_mode": ["cls", "lasttoken"]}, lambda x: torch.cat([x[0], x[-1]])),
        ({"pooling_mode": "max"}, lambda x: x.amax(0)),
    ],
)
def test_a_sentence_model_has_its_pooling(pooling, pool, output, tmp_path):
    model = sentence_checkpoint(tmp_path / "in", pooling, "Normalize")
    assert main(["export", f"hf:{tmp_path}/in", "-o", f"{tmp_path}/{output}"]) == 0
    (path,) = tmp_path.rglob("*.onnx")
    ids, mask = IDS.flip(1), MASK.flip(1)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
    outputs = run(path, {name: x.numpy() for name, x in inputs.items()})
    assert ("pooler_output" in outputs) == output.endswith(".onnx")
    got = outputs["sentence_embedding"]
    with torch.no_grad():
        wanted = [
            pool(model(row[None, : count.sum()])[0][0])
            for row, count in zip(ids, mask, strict=True)
        ]
    torch.testing.assert_close(
        torch.tensor(got), torch.nn.functional.normalize(torch.stack(wanted))
    )


def test_a_checkpoints_own_files_are_in_the_folder(tmp_path):
    sentence_checkpoint(tmp_path / "in", {"pooling_mode": "cls"})
    (tmp_path / "in/tokenizer_config.json").write_text(
        '{"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "w0"}'
    )
    assert main(["export", f"hf:{tmp_path}/in", "-o", f"{tmp_path}/out/", "--no-verify"]) == 0
    for name in ("modules.json", "Pooling/config.json", "tokenizer_config.json"):
        ours, theirs = (json.loads((tmp_path / x / name).read_text()) for x in ("out", "in"))
        assert ours == theirs


def test_an_unknown_step_of_a_sentence_model_is_refused(tmp_path, capsys):
    sentence_checkpoint(tmp_path / "in", {"pooling_mode": "mean"}, "Whitening")
    assert main(["export", f"hf:{tmp_path}/in", "-o", f"{tmp_path}/model.onnx"]) == 1
    assert "models.Whitening" in capsys.readouterr().err


def test_a_model_that_takes_one_token_at_a_time_has_a_folder(tmp_path):
    (report,) = symport.export_folder(tiny("mamba", state_size=4), tmp_path).values()
    assert report.is_verified and any("steps of decoding" in note for note in report.notes)


def test_a_prompt_may_fill_its_chunks_and_its_mask_must_cover_it(tmp_path):
    sizes = {"num_heads": 4, "head_dim": 16, "n_groups": 1, "state_size": 4}
    model = tiny("mamba2", chunk_size=IDS.size(1), **sizes)
    (report,) = symport.export_folder(model, tmp_path).values()
    assert not report.checks
    assert greedy(report.path, IDS, MASK) == generated(model, IDS, attention_mask=MASK)
    with pytest.raises(Exception, match="This model needs"):
        greedy(report.path, IDS, MASK[:, :1])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("xlnet", {"d_model": 32, "n_head": 4, "n_layer": 2}), ("cpmant", {"dim_ff": 48})],
)
def test_a_model_that_steps_in_its_own_way_is_refused(kind, settings, tmp_path):
    sizes = {"vocab_size": 99} if kind == "xlnet" else SMALL
    model = hf.AutoModelForCausalLM.from_config(hf.CONFIG_MAPPING[kind](**sizes, **settings))
    with pytest.raises(symport.UnsupportedError, match="does not take new tokens and a cache"):
        symport.export_folder(model, tmp_path / "folder")
    assert not (tmp_path / "folder").exists()


def test_a_hybrid_that_slices_its_mask_has_no_limits(tmp_path):
    widths = {"head_dim": 16, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
    heads = {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
    layers = ["linear_attention", "full_attention", "linear_attention"]
    model = tiny("qwen3_5_text", layer_types=layers, num_hidden_layers=3, **widths, **heads)
    (report,) = symport.export_folder(model, tmp_path).values()
    assert report.is_verified and not report.checks


@torch.no_grad()
def test_for_onnx_runtime_the_cache_is_a_buffer_that_is_written_in_place(tmp_path):
    model = tiny("mistral", sliding_window=6)
    (report,) = symport.export_folder(model, tmp_path, target="onnxruntime").values()
    assert (report.fused["GroupQueryAttention"], report.fused["RotaryEmbedding"]) == (2, 2)
    assert json.loads((tmp_path / "genai_config.json").read_text())["search"][
        "past_present_share_buffer"
    ]
    session = ort.InferenceSession(tmp_path / "onnx/model.onnx")
    binding, ids, mask = session.io_binding(), IDS, MASK
    buffers = [ort.OrtValue.ortvalue_from_numpy(np.zeros((3, 2, 20, 8), "f")) for _ in range(4)]
    for past, present, buffer in zip(report.inputs[3:], report.outputs[1:], buffers, strict=True):
        binding.bind_ortvalue_input(past, buffer)
        binding.bind_ortvalue_output(present, buffer)
    for new in [IDS.size(1), *[1] * STEPS]:
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        binding.bind_cpu_input("input_ids", ids[:, -new:].numpy().copy())
        binding.bind_cpu_input("position_ids", positions[:, -new:].numpy().copy())
        binding.bind_cpu_input("attention_mask", mask.numpy())
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        wanted = model(ids, mask, positions).logits[:, -1]
        got = torch.tensor(binding.get_outputs()[-1].numpy())[:, -1]
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
        ids = torch.cat([ids, wanted.argmax(-1, keepdim=True)], 1)
        mask = torch.cat([mask, torch.ones_like(mask[:, :1])], 1)


def test_weights_that_lie_apart_have_the_name_that_the_runtimes_fetch(tmp_path):
    symport.export_folder(model := tiny("llama"), tmp_path, external_data=True)
    assert sorted(x.name for x in (tmp_path / "onnx").iterdir()) == [
        "model.onnx",
        "model.onnx_data",
    ]
    settings = json.loads((tmp_path / "config.json").read_text())["transformers.js_config"]
    assert settings["use_external_data_format"] == {"model.onnx": True}
    wanted = generated(model, IDS, attention_mask=MASK)
    assert greedy(tmp_path / "onnx/model.onnx", IDS, MASK) == wanted


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize(("is_tied", "branches"), [(True, 1), (False, 0)])
def test_a_wide_tied_head_has_a_branch_for_one_token(is_tied, branches, rows, tmp_path):
    model = tiny("llama", vocab_size=4096, tie_word_embeddings=is_tied)
    symport.export_folder(model, tmp_path, target="onnxruntime")
    file = onnx.load(path := tmp_path / "onnx/model.onnx")
    assert [node.op_type for node in file.graph.node].count("If") == branches
    assert sum(4096 in x.dims for x in file.graph.initializer) == 2 - branches
    SymbolicShapeInference.infer_shapes(file, auto_merge=True)
    ids, mask = IDS[:rows], MASK[:rows]
    assert greedy(path, ids, mask) == generated(model, ids, attention_mask=mask)


@pytest.mark.parametrize(
    ("rows", "new", "total", "needed"),
    [
        (1, 3, 2, "total_sequence_length >= sequence_length"),
        (1, 1, 6, "total_sequence_length <= "),
        (2, 2, 4, r"min\(batch_size, .*\) <= 1"),
    ],
)
def test_a_buffer_that_does_not_suit_the_tokens_raises(rows, new, total, needed, tmp_path):
    (report,) = symport.export_folder(tiny("llama"), tmp_path, target="onnxruntime").values()
    ids, mask = np.ones((rows, new), "int64"), np.ones((rows, total), "int64")
    cache = dict.fromkeys(report.inputs[3:], np.zeros((rows, 2, 4, 8), "f"))
    inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": ids}
    with pytest.raises(Exception, match=f"This model needs {needed}"):
        run(tmp_path / "onnx/model.onnx", inputs | cache)


@pytest.mark.parametrize("target", [None, "onnxruntime"])
def test_in_float16_the_cache_is_too(target, tmp_path):
    (report,) = symport.export_folder(
        tiny("llama"), tmp_path, dtype="float16", target=target
    ).values()
    session = ort.InferenceSession(tmp_path / "onnx/model.onnx")
    assert {x.type for x in session.get_inputs()[3:]} == {"tensor(float16)"}
    assert report.losses[0].kl < 1e-4 and bool(report.fused) == bool(target)
    settings = json.loads((tmp_path / "config.json").read_text())["transformers.js_config"]
    assert settings["kv_cache_dtype"] == "float16"


def test_files_pass_onnx_runtimes_symbolic_shape_inference(tmp_path):
    symport.export_folder(tiny("llama"), tmp_path)
    typed = SymbolicShapeInference.infer_shapes(
        onnx.load(tmp_path / "onnx/model.onnx"), auto_merge=True
    )
    assert typed.graph.output[0].type.tensor_type.shape.dim[2].dim_value == VOCABULARY


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"\xef\xbb\xbfone text\r\n\r\n  another \r\n", "on 2 samples"),
        ("text".encode("utf-16"), "is not UTF-8"),
        (b" \n", "has no text"),
    ],
)
def test_calibration_from_a_file_of_text(content, said, tmp_path, capsys):
    for part in (tiny("llama"), tiny_tokenizer()):
        part.save_pretrained(tmp_path / "model")
    (tmp_path / "texts.txt").write_bytes(content)
    options = ["--quantize", "int8", "--calibration", str(tmp_path / "texts.txt")]
    for output in ("out/", "out.onnx"):
        main(["export", f"hf:{tmp_path}/model", "-o", f"{tmp_path}/{output}", *options])
        assert said in "".join(capsys.readouterr())


def test_the_model_is_as_it_was_after_its_folder_is_written(tmp_path):
    model = tiny("llama").train()
    model.model.norm.eval()
    model.register_buffer("calls", torch.zeros(()))
    model.register_forward_hook(lambda module, *_: module.calls.add_(1) is None or None)
    symport.export_folder(model, tmp_path)
    assert (model.calls, model.training, model.model.norm.training) == (0, True, False)
