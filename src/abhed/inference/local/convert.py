"""Imports Llama-architecture safetensors as GGUF, one tensor in memory at a time."""

import math
from pathlib import Path

import gguf
import msgspec
import numpy as np
from gguf import GGMLQuantizationType as Kind
from msgspec import Struct
from numpy.typing import NDArray
from tqdm import tqdm  # type: ignore[import-untyped]

from abhed.core.errors import SettingsError
from abhed.core.events import Json
from abhed.inference.local.vocabulary import read_json, write_vocabulary

QUANTS = ("Q4_0", "Q5_0", "Q8_0", "F16")
_STORED = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_BLOCK = 32

Floats = NDArray[np.float32]


class _Tensor(Struct, frozen=True):
    file: Path
    start: int
    dtype: str
    shape: tuple[int, ...]

    def values(self) -> Floats:
        count = math.prod(self.shape)
        raw = np.fromfile(self.file, _STORED[self.dtype], count, offset=self.start)
        if self.dtype == "BF16":
            raw = (raw.astype(np.uint32) << 16).view(np.float32)
        return raw.astype(np.float32, copy=False).reshape(self.shape)


def checked_config(folder: Path, quant: str | None) -> Json:
    if quant not in (None, *QUANTS):
        raise SettingsError(f"Safetensors can be imported as {', '.join(QUANTS)}, not as {quant}.")
    config = read_json(folder / "config.json")
    scaling = _rope(config).get("rope_type") or _rope(config).get("type") or "default"
    if config.get("model_type") != "llama":
        fault = f"its architecture is {config.get('model_type')}"
    elif "quantization_config" in config:
        fault = "its weights are already quantised"
    elif scaling not in ("default", "llama3"):
        fault = f"it has {scaling} RoPE scaling"
    else:
        return config
    raise SettingsError(
        f"Only plain Llama safetensors can be imported, and {fault}. Use a GGUF of this model."
    )


def convert(folder: Path, target: Path, quant: str) -> None:
    config = checked_config(folder, quant)
    writer = gguf.GGUFWriter(target, "llama")
    try:
        _write_shape(writer, config)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quant}"])
        write_vocabulary(writer, folder, config)
        _write_tensors(writer, _tensors(folder), config, Kind[quant])
    except (LookupError, ValueError, TypeError) as error:
        raise SettingsError(f"The files in {folder} are damaged or incomplete: {error!r}") from None
    finally:
        writer.close()


def _rope(config: Json) -> Json:
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10_000.0), **given}


def _head_size(config: Json) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _write_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    heads = config["num_attention_heads"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(_rope(config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _tensors(folder: Path) -> dict[str, _Tensor]:
    tensors = {}
    for path in sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("*.safetensors")):
        size = path.stat().st_size
        with path.open("rb") as file:
            start = 8 + int.from_bytes(file.read(8), "little")
            header = msgspec.json.decode(file.read(start - 8)) if start <= size else {}
        header.pop("__metadata__", None)
        if not header or any(start + each["data_offsets"][1] > size for each in header.values()):
            raise SettingsError(f"{path} is cut short, or is not safetensors. Fetch it again.")
        for name, each in header.items():
            if not name.endswith("rotary_emb.inv_freq"):
                begin = start + each["data_offsets"][0]
                tensors[name] = _Tensor(path, begin, each["dtype"], tuple(each["shape"]))
    return tensors


def _write_tensors(
    writer: gguf.GGUFWriter, tensors: dict[str, _Tensor], config: Json, quant: Kind
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    plan = []
    for name, tensor in tensors.items():
        if (renamed := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
            raise SettingsError(f"Its tensor {name} is not Llama's. Use a GGUF of this model.")
        kind = _kind(renamed, tensor.shape, quant)
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
        writer.add_tensor_info(renamed, tensor.shape, np.dtype(np.float32), size, kind)
        plan.append((renamed, tensor, kind))
    if (factors := _rope_factors(config)) is not None:
        writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, tensor, kind in tqdm(plan, f"Importing as {quant.name}", unit="tensor", disable=None):
        values = tensor.values()
        if ".attn_q." in name or ".attn_k." in name:
            # Transformers rotates the two halves of each head; ggml rotates neighbouring pairs.
            halves = values.reshape(-1, 2, _head_size(config) // 2, *tensor.shape[1:])
            values = halves.swapaxes(1, 2).reshape(tensor.shape)
        writer.write_tensor_data(gguf.quantize(values, kind))
    if factors is not None:
        writer.write_tensor_data(factors)


def _kind(name: str, shape: tuple[int, ...], quant: Kind) -> Kind:
    if len(shape) == 1:
        return Kind.F32
    if quant == Kind.F16 or shape[-1] % _BLOCK:
        return Kind.F16
    # Errors in these two go straight into the logits.
    return Kind.Q8_0 if name in ("token_embd.weight", "output.weight") else quant


def _rope_factors(config: Json) -> Floats | None:
    """Llama 3.1 slows long wavelengths by a factor, and blends toward the short ones."""
    rope, size = _rope(config), _head_size(config)
    if rope.get("rope_type") != "llama3":
        return None
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    turns = rope["original_max_position_embeddings"] / wavelengths
    blend = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray(1 / ((1 - blend) / rope["factor"] + blend), np.float32)
