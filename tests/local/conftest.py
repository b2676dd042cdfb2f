import json

import numpy as np
import pytest

WIDTH, HIDDEN = 64, 96


def byte_alphabet():
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return [*map(chr, plain), *(chr(256 + n) for n in range(256 - len(plain)))]


def tiny_tokenizer():
    vocab = {text: n for n, text in enumerate(["<s>", "</s>", *byte_alphabet(), "ab"])}
    return {
        "added_tokens": [{"id": vocab[t], "content": t, "special": True} for t in ("<s>", "</s>")],
        "normalizer": None,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "post_processor": None,
        "model": {"type": "BPE", "vocab": vocab, "merges": [["a", "b"]]},
    }


@pytest.fixture
def weights(tmp_path):
    """Makes a one-layer Llama with random weights."""

    def make(tokenizer=None, template="{% for m in messages %}{{ m.content }}{% endfor %}", **own):
        folder, tokenizer = tmp_path / "tiny", tokenizer or tiny_tokenizer()
        folder.mkdir(exist_ok=True)
        names, size = list(tokenizer["model"]["vocab"]), len(tokenizer["model"]["vocab"])
        config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": HIDDEN}
        config |= {"num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 1}
        config |= {"max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "vocab_size": size}
        about = {"bos_token": names[0], "eos_token": names[1], "chat_template": template}
        files = {"config": config | own, "tokenizer": tokenizer, "tokenizer_config": about}
        for name, content in files.items():
            (folder / f"{name}.json").write_text(json.dumps(content))
        layer = {"input_layernorm": [WIDTH], "post_attention_layernorm": [WIDTH]}
        layer |= {f"self_attn.{n}_proj": [WIDTH // (1 + (n in "kv")), WIDTH] for n in "qkvo"}
        layer |= {f"mlp.{n}_proj": [HIDDEN, WIDTH] for n in ("gate", "up")}
        layer |= {"mlp.down_proj": [WIDTH, HIDDEN]}
        shapes = {f"layers.0.{name}": shape for name, shape in layer.items()}
        shapes |= {"embed_tokens": [size, WIDTH], "norm": [WIDTH]}
        header, data, random = {}, b"", np.random.default_rng(0)
        for name, shape in shapes.items():
            values = random.normal(0, 0.1, shape).astype("<f2").tobytes()
            span = [len(data), len(data) + len(values)]
            header[f"model.{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": span}
            data += values
        head = json.dumps(header).encode()
        (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
        return folder

    return make
