"""Models of transformers with tiny random weights, under which every layer shows in the output."""

import tokenizers
import torch
import transformers as hf

VOCABULARY = 99
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@torch.no_grad()
def lively(model):
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.squeeze().dim() > 1:
            weight.normal_(0, (weight.size(-1) if "experts" in name else weight[0].numel()) ** -0.5)
        elif "bias" in name:
            weight.normal_(0, 0.1)
        elif weight.min() == weight.max():
            weight.uniform_(0.5, 1)
    return model.eval()


def tiny_tokenizer(*special):
    """One token for each letter."""
    letters = ["<pad>", "<s>", "</s>", "<unk>", *special, *"abcdefghijklmnopqrstuvwxyz"]
    model = tokenizers.models.BPE({x: i for i, x in enumerate(letters)}, [], unk_token="<unk>")
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(model),
        pad_token="<pad>",
        unk_token="<unk>",
        additional_special_tokens=list(special),
        model_max_length=48,
    )


def tiny(kind, auto=hf.AutoModelForCausalLM, **settings):
    return lively(auto.from_config(hf.AutoConfig.for_model(kind, **SMALL | settings)))
