"""Finds a model's files, in a folder or on the Hugging Face hub."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ProviderError

LIBRARIES = ("huggingface_hub", "numpy", "onnxruntime", "safetensors", "tokenizers")  # those of the extra `memory`


class ModelFiles:
    def __init__(self, model: str | os.PathLike[str]) -> None:
        self._folder = Path(model).resolve() if os.path.isdir(model) else None
        self.name = str(self._folder or model)

    def path(self, file: str) -> str:
        """A file of the hub is downloaded only if it is not cached."""
        if self._folder:
            return str(self._folder / file)
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.name, file)
        return cached if isinstance(cached, str) else hf_hub_download(self.name, file)


def can_run_models() -> bool:
    return all(map(find_spec, LIBRARIES))


def missing_library(error: ImportError, option: str) -> ProviderError:
    remedy = f"pip install 'lemmasql[memory]', or do without the model by {option} ''"
    return ProviderError(Diagnostic("missing-library", f"{error.name} is not installed", help=remedy))
