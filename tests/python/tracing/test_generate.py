"""transformers' generate(), unchanged, as one file."""

import pytest
import torch
from support import Fn, count_of, export, floats, ints, run, stock_session

transformers = pytest.importorskip("transformers")

TOKENS = {"vocab_size": 50, "pad_token_id": 0, "eos_token_id": 2}
IDS, MASK = ints("n", "t", low=12, high=50), ints("n", "t", low=1, high=2)
SIZES = [{"n": 2, "t": 5}]


def lively(model):
    """With the usual small weights, a model would repeat one token."""
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.normal_(weight, std=0.4)
    return model.eval()


def gpt2():
    config = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, bos_token_id=1, **TOKENS)
    return lively(transformers.GPT2LMHeadModel(config))


def t5():
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(decoder_start_token_id=0, **sizes, **TOKENS)
    return lively(transformers.T5ForConditionalGeneration(config))


def writer(model, **options):
    options |= {"max_new_tokens": 10, "eos_token_id": list(range(2, 12))}
    return Fn(lambda ids, mask: model.generate(ids, attention_mask=mask, **options), model)


def padded_prompts(count):
    for _ in range(count):
        batch, length = torch.randint(1, 4, ()).item(), torch.randint(1, 9, ()).item()
        mask = (torch.arange(length) >= torch.randint(length, (batch, 1))).long()
        yield torch.randint(12, 50, (batch, length)) * mask, mask


@pytest.mark.parametrize(("make", "options"), [(gpt2, {}), (t5, {}), (gpt2, {"num_beams": 2})])
def test_the_file_writes_the_same_tokens(make, options):
    torch.manual_seed(0)
    model = writer(make(), do_sample=False, **options)
    proto = export(model, IDS, MASK, sizes=SIZES, custom_ops="forbid")
    assert count_of(proto, "Loop") >= 1
    session = stock_session(proto)
    for prompt in padded_prompts(20):
        assert run(session, *prompt)[0].tolist() == model(*prompt).tolist()


def test_sampling_draws_anew_among_the_likeliest_tokens():
    torch.manual_seed(0)
    model = gpt2()
    session = stock_session(export(writer(model, do_sample=True, top_k=3), IDS, MASK, sizes=SIZES))
    ids = torch.tensor([[20, 30, 40]])
    written = [run(session, ids, torch.ones_like(ids))[0] for _ in range(30)]
    assert len({tuple(tokens[0].tolist()) for tokens in written}) > 1
    for tokens in written:
        likeliest = model(tokens).logits[0, 2:-1].topk(3).indices
        assert (likeliest == tokens[0, 3:, None]).any(1).all()


def test_whisper_decodes_a_batch_of_any_size():
    torch.manual_seed(0)
    sizes = {"d_model": 16, "num_mel_bins": 8, "max_source_positions": 10}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 16}
    config = transformers.WhisperConfig(
        bos_token_id=1, decoder_start_token_id=1, begin_suppress_tokens=None, **sizes, **TOKENS
    )
    whisper = lively(transformers.WhisperForConditionalGeneration(config))
    options = {"max_new_tokens": 10, "eos_token_id": list(range(2, 12))}
    model = Fn(lambda x: transformers.GenerationMixin.generate(whisper, x, **options), whisper)
    session = stock_session(export(model, floats("n", 8, 20), sizes=SIZES))
    for batch in (1, 2, 3, 4) * 3:
        features = torch.randn(batch, 8, 20) * 3
        assert run(session, features)[0].tolist() == model(features).tolist()
