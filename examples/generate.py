"""Exports transformers' generate() as one file, and holds it to PyTorch on twenty prompts.

Usage: generate.py [MODEL], such as distilbert/distilgpt2 or google-t5/t5-small. It is downloaded.
"""

import itertools
import sys
import tempfile
import time

import onnxruntime
import symport
import torch
import transformers

THREADS = 1
SUBJECTS = ("The old bridge", "My neighbour's dog", "A good teacher", "The river", "This winter")
ENDINGS = (" is", " was never quiet.", " has always been known for", " surprised us all, because")


class Writer(torch.nn.Module):
    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model.generate(
            input_ids, attention_mask=attention_mask, max_new_tokens=32, do_sample=False
        )


name = sys.argv[1] if len(sys.argv) > 1 else "distilbert/distilgpt2"
translates = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
kind = transformers.AutoModelForSeq2SeqLM if translates else transformers.AutoModelForCausalLM
writer = Writer(kind.from_pretrained(name)).eval()
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
tokenizer.padding_side = "right" if translates else "left"
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
writer.model.generation_config.pad_token_id = tokenizer.pad_token_id
task = "translate English to German: " if translates else ""
prompts = [task + subject + ending for subject, ending in itertools.product(SUBJECTS, ENDINGS)]


def encode(texts: list[str]) -> dict[str, torch.Tensor]:
    encoded = tokenizer(texts, padding=True, return_tensors="pt")
    return {key: encoded[key] for key in ("input_ids", "attention_mask")}


torch.set_num_threads(THREADS)
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = THREADS
with tempfile.TemporaryDirectory() as folder:
    path, example = f"{folder}/generate.onnx", encode([task + "Hello", task + "It is late, and"])
    axes = {key: {0: "batch", 1: "length"} for key in example}
    start = time.perf_counter()
    print(symport.export(writer, (), path, kwargs=example, dynamic_axes=axes))
    print(f"The export took {time.perf_counter() - start:.0f} s.")
    session = onnxruntime.InferenceSession(path, settings)

# Each prompt alone, and then all in padded batches.
batches = [[prompt] for prompt in prompts] + [prompts[i : i + 5] for i in range(0, 20, 5)]
in_pytorch = in_runtime = 0.0
for batch in map(encode, batches):
    start = time.perf_counter()
    wanted = writer(**batch)
    middle = time.perf_counter()
    (got,) = session.run(None, {key: tensor.numpy() for key, tensor in batch.items()})
    in_pytorch, in_runtime = in_pytorch + middle - start, in_runtime + time.perf_counter() - middle
    assert got.tolist() == wanted.tolist(), tokenizer.batch_decode([*got, *wanted])
print(repr(tokenizer.decode(got[-1], skip_special_tokens=True)))
print(f"The tokens are the same on {len(prompts)} prompts, alone and in batches.")
print(f"PyTorch took {in_pytorch:.1f} s, and ONNX Runtime {in_runtime:.1f} s.")
