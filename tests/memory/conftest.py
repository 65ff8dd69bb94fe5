import os

import pytest

import lemmasql
from lemmasql.memory import Memory
from lemmasql.memory.providers.embeddings import OnnxEmbedder

MODEL = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture
def memory():
    with lemmasql.connect(threads=1) as db:
        yield Memory(db)


@pytest.fixture(scope="session")
def model():
    """Skips only where the model cannot be downloaded, and never in CI. A fault in loading or running it fails."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        if not try_to_load_from_cache(MODEL, "onnx/model.onnx"):
            hf_hub_download(MODEL, "onnx/model.onnx")
    except LocalEntryNotFoundError:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"{MODEL} is not cached, and the hub cannot be reached")
    return OnnxEmbedder(MODEL, threads=1)
