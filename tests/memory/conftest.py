import os

import pytest

import lemmasql
from lemmasql.memory import Memory
from lemmasql.memory.providers.embeddings import DEFAULT_MODEL, OnnxEmbedder
from lemmasql.memory.providers.reranker import DEFAULT_RERANKER


@pytest.fixture
def memory():
    with lemmasql.connect(threads=1) as db:
        yield Memory(db)


def fetched(model, file):
    """Skips only where the model cannot be downloaded, and never in CI. A fault in loading or running it fails."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        if not try_to_load_from_cache(model, file):
            hf_hub_download(model, file)
    except LocalEntryNotFoundError:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"{model} is not cached, and the hub cannot be reached")
    return model


@pytest.fixture(scope="session")
def model():
    return OnnxEmbedder(fetched(DEFAULT_MODEL, "onnx/model.onnx"), threads=1)


@pytest.fixture(scope="session")
def reranker():
    return fetched(DEFAULT_RERANKER, "model.safetensors")
