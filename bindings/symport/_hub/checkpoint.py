"""The files beside a model's weights, on the hub or in its folder."""

import json
from pathlib import Path
from typing import Any

from transformers.utils.hub import cached_file


def file_of(model: Any, name: str) -> Path | None:
    """None if the checkpoint has no such file, or the model no checkpoint."""
    if not model.name_or_path:
        return None
    path = cached_file(
        model.name_or_path,
        name,
        revision=getattr(model.config, "_commit_hash", None),
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return Path(path) if path else None


def json_of(model: Any, name: str) -> Any:
    path = file_of(model, name)
    return json.loads(path.read_bytes()) if path else None
