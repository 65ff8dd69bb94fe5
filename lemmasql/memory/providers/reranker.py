"""A cross-encoder, which reads a question together with a text and says how well the text answers it.

Such models are published as BERT weights in `model.safetensors`, and often in no other form. Running them takes a few
matrix products, so they run on numpy here, which spares users an install of PyTorch.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ProviderError
from lemmasql.memory.providers.model_files import ModelFiles, missing_library
from lemmasql.memory.words import clip

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
LONGEST_QUESTION, LONGEST_TEXT = 64, 192  # the model's tokens


class Reranker:
    """A model from a folder, or from the Hugging Face hub by its name."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self._files = ModelFiles(model)
        self.name = self._files.name

    @cached_property
    def _loaded(self) -> tuple[_Bert, Any]:
        try:
            from safetensors.numpy import load_file
            from tokenizers import Tokenizer

            config = json.loads(Path(self._files.path("config.json")).read_bytes())
            if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
                raise ValueError("it is not a BERT model")
            weights = load_file(self._files.path("model.safetensors"))
            if len(weights.get("classifier.bias", ())) != 1:
                raise ValueError("it does not give one score for a pair of texts")
            tokenizer = Tokenizer.from_file(self._files.path("tokenizer.json"))
            tokenizer.padding = tokenizer.truncation = None
            return _Bert(config, weights), tokenizer.compile()
        except ImportError as error:
            raise missing_library(error, "--reranker") from None
        except Exception as error:  # these libraries share no narrower class
            message = f"the reranker `{self.name}` cannot be used: {clip(str(error), 200)}"
            remedy = f"name a BERT cross-encoder, such as {DEFAULT_RERANKER}"
            raise ProviderError(Diagnostic("embedder", message, help=remedy)) from None

    def scores(self, question: str, texts: Sequence[str]) -> list[float]:
        """Logits, from about -11 for a text that is beside the point to 11 for a clear answer."""
        model, tokenizer = self._loaded
        asked, *said = (list(row.ids) for row in tokenizer.encode_batch([question, *texts]))
        # Each is encoded as [CLS] tokens [SEP], and the model takes [CLS] question [SEP] text [SEP].
        first = [*asked[:-1][:LONGEST_QUESTION], asked[-1]]
        return [model.score(first, [*ids[1:-1][:LONGEST_TEXT], ids[-1]]) for ids in said]


class _Bert:
    def __init__(self, config: dict[str, Any], weights: dict[str, Any]) -> None:
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]
        self._weights = {name.removeprefix("bert."): array.astype("float32") for name, array in weights.items()}

    def score(self, first: list[int], second: list[int]) -> float:
        import numpy

        ids, segments = [*first, *second], [0 for _ in first] + [1 for _ in second]
        tables = (self._weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "token_type", "position"))
        words, types, positions = tables
        states = self._normalised(words[ids] + types[segments] + positions[: len(ids)], "embeddings")
        for number in range(self._layers):
            # Only the first token's state is scored, so the last layer need not compute the others.
            wanted = states[:1] if number == self._layers - 1 else states
            states = self._layer(wanted, states, f"encoder.layer.{number}")
        return float(self._dense(numpy.tanh(self._dense(states, "pooler.dense")), "classifier")[0, 0])

    def _layer(self, wanted: Any, states: Any, name: str) -> Any:
        import numpy

        queries, keys, values = (
            self._dense(rows, f"{name}.attention.self.{part}").reshape(len(rows), self._heads, -1).swapaxes(0, 1)
            for rows, part in ((wanted, "query"), (states, "key"), (states, "value"))
        )
        logits = queries @ keys.swapaxes(1, 2) * keys.shape[-1] ** -0.5
        attention = numpy.exp(logits - logits.max(axis=-1, keepdims=True))
        attended = (attention @ values / attention.sum(axis=-1, keepdims=True)).swapaxes(0, 1).reshape(wanted.shape)
        wanted = wanted + self._dense(attended, f"{name}.attention.output.dense")
        wanted = self._normalised(wanted, f"{name}.attention.output")
        inner = self._dense(wanted, f"{name}.intermediate.dense")
        inner = 0.5 * inner * (1 + numpy.tanh(inner * (0.7978846 + 0.0356774 * inner * inner)))  # GELU, as BERT has it
        return self._normalised(wanted + self._dense(inner, f"{name}.output.dense"), f"{name}.output")

    def _dense(self, rows: Any, name: str) -> Any:
        return rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, rows: Any, name: str) -> Any:
        centred = rows - rows.mean(axis=-1, keepdims=True)
        scaled = centred / ((centred * centred).mean(axis=-1, keepdims=True) + self._epsilon) ** 0.5
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
