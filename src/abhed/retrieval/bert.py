"""A BERT encoder in numpy, for the models that come as safetensors only."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from abhed.core.events import Json
from abhed.retrieval.stores.kinds import Matrix

# Abramowitz and Stegun 7.1.26: erf to within 1.5e-7. numpy has none of its own.
_ERF_P, _ERF = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def _gelu(x: Matrix) -> Matrix:
    size = np.abs(x)
    t = np.reciprocal(size * np.float32(_ERF_P / math.sqrt(2)) + np.float32(1))
    tail: Matrix = t * np.float32(_ERF[0])
    for factor in _ERF[1:]:
        tail += factor
        tail *= t
    tail *= np.exp(x * x * -0.5)
    tail *= size
    tail *= -0.5
    tail += np.maximum(x, 0)
    return tail


class Bert:
    def __init__(self, path: Path, config: Json) -> None:
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("only BERT runs from safetensors; export other models to ONNX")
        self._weights: dict[str, Matrix] = {
            name.removeprefix("bert."): weight.astype(np.float32, copy=False)
            for name, weight in load_file(path).items()
        }
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]

    def __call__(self, ids: NDArray[np.int64], kinds: NDArray[np.int64]) -> Matrix:
        """One text's logits if the model has a classifier, else a vector for each token."""
        weights, classifies = self._weights, "classifier.weight" in self._weights
        x = weights["embeddings.word_embeddings.weight"][ids]
        x += weights["embeddings.position_embeddings.weight"][: len(ids)]
        x += weights["embeddings.token_type_embeddings.weight"][kinds]
        x = self._norm("embeddings", x)
        for layer in range(self._layers):
            # The classifier reads the first token alone, so the last layer need do no other.
            kept = x[:1] if classifies and layer == self._layers - 1 else x
            x = self._layer(f"encoder.layer.{layer}", kept, x)
        if not classifies:
            return x
        logits: Matrix = self._dense("classifier", np.tanh(self._dense("pooler.dense", x)))[0]
        return logits

    def _layer(self, name: str, x: Matrix, context: Matrix) -> Matrix:
        def heads(part: str, rows: Matrix) -> Matrix:
            projected = self._dense(f"{name}.attention.self.{part}", rows)
            return projected.reshape(len(rows), self._heads, -1).transpose(1, 0, 2)

        query = heads("query", x)
        scores = (query / math.sqrt(query.shape[-1])) @ heads("key", context).transpose(0, 2, 1)
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (scores @ heads("value", context)) / scores.sum(-1, keepdims=True)
        mixed = mixed.transpose(1, 0, 2).reshape(x.shape)
        output = f"{name}.attention.output"
        x = self._norm(output, x + self._dense(f"{output}.dense", mixed))
        inner = _gelu(self._dense(f"{name}.intermediate.dense", x))
        return self._norm(f"{name}.output", x + self._dense(f"{name}.output.dense", inner))

    def _dense(self, name: str, x: Matrix) -> Matrix:
        result: Matrix = x @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _norm(self, name: str, x: Matrix) -> Matrix:
        """In place."""
        x -= x.mean(-1, keepdims=True)
        x /= np.sqrt((x * x).mean(-1, keepdims=True) + self._epsilon)
        x *= self._weights[f"{name}.LayerNorm.weight"]
        x += self._weights[f"{name}.LayerNorm.bias"]
        return x
