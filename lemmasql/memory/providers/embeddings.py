"""Sentence embeddings, computed on this machine from an ONNX model."""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database
from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ProviderError
from lemmasql.memory.storage.rows import among, lent
from lemmasql.memory.words import clip, code, plain_words
from lemmasql.sql import text as sql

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
    """A model from a folder, or from the Hugging Face hub by its name. Its outputs are mean-pooled."""

    def __init__(self, model: str | os.PathLike[str], threads: int | None = None) -> None:
        self.folder = Path(model).resolve() if os.path.isdir(model) else None
        self.name, self.threads = str(self.folder or model), threads

    def _file(self, name: str) -> str:
        """The local path of one of the model's files, which is downloaded only if it is not cached."""
        if self.folder:
            return str(self.folder / name)
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.name, name)
        return cached if isinstance(cached, str) else hf_hub_download(self.name, name)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        try:
            import onnxruntime
            from tokenizers import Padding, Tokenizer, Truncation

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = self.threads or 0
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # DuckDB needs the cores next
            session = onnxruntime.InferenceSession(self._file("onnx/model.onnx"), options)
            tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
        except ImportError as error:
            problem = Diagnostic(
                "missing-library", f"{error.name} is not installed", help="pip install 'lemmasql[memory]'"
            )
            raise ProviderError(problem) from None
        except Exception as error:  # these libraries share no narrower class
            message = f"the embedding model `{self.name}` cannot be loaded: {clip(str(error), 200)}"
            remedy = "name one that has `onnx/model.onnx` and `tokenizer.json`, such as Xenova/all-MiniLM-L6-v2"
            raise ProviderError(Diagnostic("embedder", message, help=remedy)) from None
        tokenizer.padding, tokenizer.truncation = Padding(), Truncation(max_length=LONGEST_INPUT)
        return session, tokenizer.compile()

    def embed(self, texts: Sequence[str]) -> Any:
        session, tokenizer = self._loaded
        import numpy

        order, found = numpy.argsort([len(text) for text in texts]), []  # like lengths need little padding
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            encoded = tokenizer.encode_batch([texts[n] for n in order[start : start + TEXTS_AT_ONCE]])
            ids, mask = numpy.array([row.ids for row in encoded]), numpy.array([row.attention_mask for row in encoded])
            given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
            states = session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})[0]
            found.append((states * mask[..., None]).sum(axis=1))
        return numpy.concatenate(found)[numpy.argsort(order)]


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


def index_rows(db: Database, embedder: Embedder, nodes: Sequence[tuple[int, str, str]]) -> dict[str, list[Any]]:
    """The rows to add to each relation of vectors, for nodes given by their number, scope and text."""
    if not nodes:
        return {}
    texts = [text for *_, text in nodes]
    rows = [
        (number, space_of(embedder, scope), *signature(vector), packed(vector))
        for (number, scope, _), vector in zip(nodes, embedder.embed(texts), strict=True)
    ]
    if not (new := _new_words(db, embedder, texts)):
        return {"memory_vector": rows}
    words = [(embedder.name, word, packed(vector)) for word, vector in zip(new, embedder.embed(new), strict=True)]
    return {"memory_vector": rows, "memory_word": words}


def _new_words(db: Database, embedder: Embedder, texts: Sequence[str]) -> list[str]:
    if not (words := list({word for text in texts for word in plain_words(text)})):
        return []
    with db.cursor() as cursor, lent(cursor, {"word": words}) as given:
        query = f"SELECT word FROM memory_word SEMI JOIN {given} USING (word) WHERE model = {sql.string(embedder.name)}"
        return sorted(set(words).difference(word for (word,) in cursor.execute(query).fetchall()))


def unembedded(cursor: Cursor, embedder: Embedder, limit: int) -> list[tuple[int, str, str]]:
    spaces = [
        space_of(embedder, scope) for (scope,) in cursor.execute("SELECT DISTINCT scope FROM memory_node").fetchall()
    ]
    query = f"""
        SELECT number, scope, text FROM memory_node
        ANTI JOIN (FROM memory_vector WHERE {among("space", spaces)}) ON node = number
        WHERE length > 0 ORDER BY number LIMIT {limit}
    """
    return cursor.execute(query).fetchall()
