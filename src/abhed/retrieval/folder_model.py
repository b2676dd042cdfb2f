"""An embedding model or a cross-encoder in a folder, run on the CPU."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from abhed.core.events import Json
from abhed.retrieval.bert import Bert
from abhed.retrieval.stores.kinds import Matrix

_TOKENS = 256
_Network = Callable[[NDArray[np.int64], NDArray[np.int64]], Matrix]


class FolderModel:
    """Texts go through one at a time: on a CPU, padding costs more than batching saves."""

    def __init__(self, folder: Path, threads: int) -> None:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(_TOKENS), None
        self._tokenizer = tokenizer.compile()
        exported = [it for it in (folder / "onnx/model.onnx", folder / "model.onnx") if it.exists()]
        self._network: _Network = (
            _onnx(exported[0], threads)
            if exported
            else Bert(folder / "model.safetensors", _table(folder / "config.json"))
        )
        pooling = folder / "1_Pooling/config.json"
        self._first = pooling.exists() and _table(pooling).get("pooling_mode_cls_token")

    def embed(self, texts: Sequence[str]) -> Matrix:
        outputs = [self._run(text) for text in texts]
        if outputs[0].ndim != 2:
            raise ValueError("it is not an embedding model")
        return np.stack([each[0] if self._first else each.mean(0) for each in outputs])

    def rerank(self, query: str, documents: Sequence[str]) -> list[float]:
        outputs = [self._run((query, each)) for each in documents]
        if outputs[0].ndim != 1:
            raise ValueError("it is not a cross-encoder")
        return [float(each[-1]) for each in outputs]

    def _run(self, text: str | tuple[str, str]) -> Matrix:
        encoded = self._tokenizer.encode(text)
        return self._network(np.array(encoded.ids, np.int64), np.array(encoded.type_ids, np.int64))


def _table(path: Path) -> Json:
    return msgspec.json.decode(path.read_text("utf-8-sig"), type=Json)


def _onnx(path: Path, threads: int) -> _Network:
    # The library reports to its maker unless this is set before it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    wanted = [each.name for each in session.get_inputs()]

    def run(ids: NDArray[np.int64], kinds: NDArray[np.int64]) -> Matrix:
        given = {"input_ids": ids, "token_type_ids": kinds, "attention_mask": np.ones_like(ids)}
        output: Matrix = session.run(None, {name: given[name][None] for name in wanted})[0][0]
        return output

    return run
