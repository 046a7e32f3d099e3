"""A pipeline of diffusers, by the name of its checkpoint."""

import argparse
import importlib
import json
import os
from pathlib import Path

import torch

from .._errors import UsageError, without_logs
from .subject import Subject

_LIBRARIES = ("diffusers", "transformers", "stable_diffusion")


def load_pipeline(arguments: argparse.Namespace) -> Subject | None:
    """None if the model is no such pipeline."""
    from transformers.utils.hub import cached_file

    scheme, _, name = arguments.model.partition(":")
    name = os.path.expanduser(name)
    try:
        index = cached_file(name, "model_index.json") if scheme.lower() == "hf" else None
    except (OSError, ValueError):
        index = None
    if not index:
        return None
    for option in ("weights", "random_weights", "hf_class", "init"):
        if getattr(arguments, option):
            raise UsageError(f"--{option.replace('_', '-')} does not apply to a pipeline")
    try:
        diffusers = importlib.import_module("diffusers")
    except ImportError as error:
        raise UsageError(f"{name} is a pipeline, which needs: pip install diffusers") from error
    try:
        # diffusers would import whatever module the checkpoint names.
        parts = [x for x in json.loads(Path(index).read_bytes()).values() if isinstance(x, list)]
        for library in (x[0] for x in parts if x[0] not in (None, *_LIBRARIES)):
            raise ValueError(
                f"it names code of its own, {library}. Load it, and call export_folder."
            )
        with without_logs():
            pipeline = diffusers.DiffusionPipeline.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False
            )
    except Exception as error:
        raise UsageError(f"diffusers cannot load {name!r}: {str(error)[:600]}") from error
    pipeline.set_progress_bar_config(disable=True)
    return Subject(pipeline)
