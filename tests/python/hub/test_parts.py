"""Folders with a graph for each part: vision-language models, and pipelines of diffusers."""

import onnxruntime as ort
import pytest
import symport
import torch
import transformers as hf
from _symport_entry import command
from hub.tiny_models import SMALL, lively, tiny_tokenizer

LAYER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}


def run(path, **inputs):
    session = ort.InferenceSession(path)
    outputs = session.run(None, {x.name: inputs[x.name].numpy() for x in session.get_inputs()})
    return {x.name: torch.tensor(y) for x, y in zip(session.get_outputs(), outputs, strict=True)}


def llava():
    vision = hf.CLIPVisionConfig(image_size=16, patch_size=8, **LAYER)
    config = hf.LlavaConfig(
        vision_config=vision,
        text_config=hf.LlamaConfig(**SMALL),
        image_token_index=4,
        vision_feature_layer=-1,
    )
    images = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    processor = hf.LlavaProcessor(
        images, tiny_tokenizer("<image>"), 8, "default", num_additional_image_tokens=1
    )
    return lively(hf.LlavaForConditionalGeneration(config)), processor


@torch.no_grad()
def test_a_vision_language_model_has_three_graphs_that_give_its_logits(tmp_path):
    model, processor = llava()
    reports = symport.export_folder(model, tmp_path, processor=processor)
    assert [*reports] == ["vision_encoder.onnx", "embed_tokens.onnx", "decoder_model_merged.onnx"]
    ids, pixels = (
        torch.tensor([[9, 4, 4, 4, 4, 11], [4, 4, 4, 4, 20, 7]]),
        torch.randn(2, 3, 16, 16),
    )
    features = run(tmp_path / "onnx/vision_encoder.onnx", pixel_values=pixels)["image_features"]
    vectors = run(tmp_path / "onnx/embed_tokens.onnx", input_ids=ids)["inputs_embeds"]
    empty = {
        f"past_key_values.{i}.{x}": torch.zeros(2, 2, 0, 8)
        for i in (0, 1)
        for x in ("key", "value")
    }
    got = run(
        tmp_path / "onnx/decoder_model_merged.onnx",
        inputs_embeds=vectors.masked_scatter((ids == 4)[..., None], features),
        attention_mask=torch.ones_like(ids),
        position_ids=torch.arange(6).repeat(2, 1),
        **empty,
    )
    torch.testing.assert_close(got["logits"], model(ids, pixels).logits, rtol=1e-4, atol=1e-4)


def test_without_an_image_processor_the_folder_is_for_text_and_says_so(tmp_path):
    (report,) = symport.export_folder(llava()[0], tmp_path).values()
    assert "input_ids" in report.inputs and "the folder takes no pixel_values" in report.notes


def stable_diffusion():
    diffusers = pytest.importorskip("diffusers")
    torch.manual_seed(0)
    common = {"layers_per_block": 1, "norm_num_groups": 4}
    unet = diffusers.UNet2DConditionModel(
        64,
        down_block_types=["DownBlock2D"],
        up_block_types=["UpBlock2D"],
        block_out_channels=[8],
        cross_attention_dim=32,
        attention_head_dim=2,
        **common,
    )
    vae = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[4] * 4,
        **common,
    )
    text = hf.CLIPTextModel(
        hf.CLIPTextConfig(vocab_size=99, bos_token_id=1, eos_token_id=2, **LAYER)
    )
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    return diffusers.StableDiffusionPipeline(
        vae, text, tiny_tokenizer(), unet, scheduler, None, None, None, False
    )


@torch.no_grad()
def test_a_pipeline_has_a_graph_for_each_part(tmp_path):
    (pipeline := stable_diffusion()).save_pretrained(tmp_path / "checkpoint")
    assert command.main(["export", f"hf:{tmp_path}/checkpoint", "-o", f"{tmp_path}/out/"]) == 0
    parts = {"text_encoder", "unet", "vae_encoder", "vae_decoder"}
    assert {x.name for x in (tmp_path / "out").iterdir()} == {
        *parts,
        "scheduler",
        "tokenizer",
        "model_index.json",
    }
    ids, latents = torch.randint(3, 30, (1, 48)), torch.randn(1, 4, 5, 9)
    text = run(tmp_path / "out/text_encoder/model.onnx", input_ids=ids)["last_hidden_state"]
    step = {"sample": latents, "timestep": torch.tensor(12.5), "encoder_hidden_states": text}
    noise = run(tmp_path / "out/unet/model.onnx", **step)["out_sample"]
    image = run(tmp_path / "out/vae_decoder/model.onnx", latent_sample=noise)["sample"]
    again = run(tmp_path / "out/vae_encoder/model.onnx", sample=image)["latent_parameters"]
    wanted = pipeline.unet(latents, 12.5, pipeline.text_encoder(ids)[0]).sample
    wanted = pipeline.vae.encode(pipeline.vae.decode(wanted).sample).latent_dist.parameters
    torch.testing.assert_close(again, wanted, rtol=1e-3, atol=1e-3)
