"""Sentence embeddings, computed on this machine from an ONNX model."""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ProviderError
from lemmasql.memory.providers.model_files import ModelFiles, missing_library
from lemmasql.memory.words import clip, code

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")  # by preference; otherwise the first is used
LONGEST_INPUT = 256  # the model's tokens
TEXTS_AT_ONCE = 16
SIGNATURE = "abcdef"  # the columns that hold the signs of a vector's first 384 numbers


class Embedder(Protocol):
    """An embedding model. Vectors are stored under its `name`, which must differ from any other model's."""

    @property
    def name(self) -> str: ...

    def embed(self, texts: Sequence[str]) -> Any:
        """A numpy array, with a row for each text."""


class OnnxEmbedder:
    """A model from a folder, or from the Hugging Face hub by its name."""

    def __init__(self, model: str | os.PathLike[str], threads: int | None = None) -> None:
        self._files = ModelFiles(model)
        self.name, self.threads = self._files.name, threads

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        try:
            import onnxruntime
            from tokenizers import Padding, Tokenizer, Truncation

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = self.threads or 0
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # DuckDB needs the cores next
            session = onnxruntime.InferenceSession(self._files.path("onnx/model.onnx"), options)
            tokenizer = Tokenizer.from_file(self._files.path("tokenizer.json"))
        except ImportError as error:
            raise missing_library(error, "--embedder") from None
        except Exception as error:  # these libraries share no narrower class
            raise self._unusable(clip(str(error), 200)) from None
        tokenizer.padding, tokenizer.truncation = Padding(), Truncation(max_length=LONGEST_INPUT)
        return session, tokenizer.compile()

    def embed(self, texts: Sequence[str]) -> Any:
        session, tokenizer = self._loaded
        import numpy

        order, found = numpy.argsort([len(text) for text in texts]), []  # like lengths need little padding
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            encoded = tokenizer.encode_batch([texts[n] for n in order[start : start + TEXTS_AT_ONCE]])
            ids, mask = numpy.array([row.ids for row in encoded]), numpy.array([row.attention_mask for row in encoded])
            found.append(self._pooled(session, ids, mask))
        return numpy.concatenate(found)[numpy.argsort(order)]

    def _pooled(self, session: Any, ids: Any, mask: Any) -> Any:
        """A vector for each row of tokens: the model's own if it gives one, and otherwise the sum over the tokens."""
        import numpy

        positions = numpy.broadcast_to(numpy.arange(ids.shape[1]), ids.shape)
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0, "position_ids": positions}
        inputs, outputs = session.get_inputs(), [output.name for output in session.get_outputs()]
        if unknown := [wanted.name for wanted in inputs if wanted.name not in given]:
            raise self._unusable(f"it needs the input `{unknown[0]}`, which a text encoder does not")
        feed = {one.name: given[one.name].astype("int32" if "int32" in one.type else "int64") for one in inputs}
        try:
            [states] = session.run([next((name for name in OUTPUTS if name in outputs), outputs[0])], feed)
        except Exception as error:  # onnxruntime's errors share no narrower class
            raise self._unusable(clip(str(error), 200)) from None
        if states.ndim == 2 and len(states) == len(ids):
            return states.astype("float32")
        if states.ndim != 3 or states.shape[:2] != ids.shape:
            raise self._unusable(f"its output has the shape {states.shape}, and not a vector for each text or token")
        return (states * mask[..., None]).sum(axis=1).astype("float32")

    def _unusable(self, cause: str) -> ProviderError:
        remedy = f"name a text encoder that has `onnx/model.onnx` and `tokenizer.json`, such as {DEFAULT_MODEL}"
        return ProviderError(Diagnostic("embedder", f"the model `{self.name}` cannot be used: {cause}", help=remedy))


def space_of(embedder: Embedder, scope: str) -> int:
    return code(embedder.name, scope)


def signature(vector: Any) -> list[int]:
    import numpy

    signs = numpy.packbits(numpy.resize(vector > 0, 64 * len(SIGNATURE)))
    return [int(bits) for bits in signs.view("<i8")]


def packed(vector: Any) -> str:
    """Encodes a vector as text, with a byte for each number. Only its direction is kept."""
    return base64.b64encode((vector * (127 / (abs(vector).max() or 1))).round().astype("int8").tobytes()).decode()


def unpacked(vectors: Sequence[str]) -> Any:
    """Decodes packed vectors into a matrix whose rows have length 1."""
    import numpy

    numbers = numpy.frombuffer(b"".join(map(base64.b64decode, vectors)), "int8")
    return unit(numbers.reshape(len(vectors), -1).astype("float32")) if vectors else []


def unit(vectors: Any) -> Any:
    return vectors / ((vectors * vectors).sum(axis=-1, keepdims=True) ** 0.5).clip(min=1e-9)
