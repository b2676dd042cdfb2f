"""Writes a Hugging Face tokenizer and chat template as GGUF metadata."""

from pathlib import Path
from typing import Any

import msgspec
from gguf import GGUFWriter, TokenType

from abhed.core.errors import SettingsError
from abhed.core.events import Json

_LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SPLITTERS: dict[tuple[str, ...], str] = {
    ("words",): "gpt-2",
    ("digits", "words"): "smollm",
    (_LLAMA_3, "bytes"): "llama-bpe",
}
"""llama.cpp has each way of splitting text built in, under a name."""


def read_json(path: Path) -> Json:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Json)
    except ValueError as error:
        raise SettingsError(f"{path} is damaged ({error}). Fetch it again.") from None


def write_vocabulary(writer: GGUFWriter, folder: Path, config: Json) -> None:
    tokenizer, about = (read_json(folder / f"tokenizer{end}.json") for end in ("", "_config"))
    splitter = _SPLITTERS.get(tuple(map(_step, _steps(tokenizer["pre_tokenizer"]))))
    if tokenizer["model"]["type"] != "BPE" or tokenizer["normalizer"] or splitter is None:
        raise SettingsError(
            "Its tokenizer is not the byte-level BPE of Llama 3, SmolLM or GPT-2, so it cannot be "
            "imported. Use a GGUF of this model."
        )
    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    kinds = [TokenType.UNUSED] * len(tokens)
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = text, TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    for role, add in (("bos", writer.add_bos_token_id), ("eos", writer.add_eos_token_id)):
        if token := about.get(f"{role}_token"):
            add(tokens.index(token if isinstance(token, str) else token["content"]))
    templates = [step.get("single") for step in _steps(tokenizer["post_processor"])]
    writer.add_add_bos_token(any(each and "SpecialToken" in each[0] for each in templates))
    writer.add_chat_template(_template(folder, about))


def _steps(part: Json | None) -> list[Json]:
    if part is None:
        return []
    return part.get("pretokenizers") or part.get("processors") or [part]


def _step(step: Json) -> str:
    match step:
        case {"type": "Digits", "individual_digits": True}:
            return "digits"
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return "words" if step.get("use_regex", True) else "bytes"
        case {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": str(pattern)}}:
            return pattern
    return "unknown"


def _template(folder: Path, about: Json) -> Any:
    if (file := folder / "chat_template.jinja").exists():
        return file.read_text("utf-8-sig")
    if template := about.get("chat_template"):
        return template
    raise SettingsError("It has no chat template. Take the model's instruct or chat version.")
