"""symport.export_folder, apart from its work, since only that needs transformers."""

import os
from typing import Any

from .report import Report


def export_folder(
    model: Any, folder: str | os.PathLike[str], *, processor: Any = None, **options: Any
) -> dict[str, Report]:
    """Exports a model of transformers, with its cache, as the folder that Optimum, ONNX Runtime
    GenAI and transformers.js read. Gives the report of each graph, by its file's name.

    `processor` is the tokenizer or the processor; by default, that of the model's checkpoint.
    docs/hub-models.md lists the options, which mean what they do for `export`.
    """
    from .._hub.folder import write_folder

    return write_folder(model, folder, processor, options)
