"""Downloads a model from Hugging Face into its usual cache. A cached model needs no network."""

import os
from pathlib import Path

from abhed.core.errors import SettingsError
from abhed.inference.local.source import choose_gguf

# The library reads these when it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"

import huggingface_hub as hub
from huggingface_hub.constants import HF_HUB_CACHE

_NEEDED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("generation_config.json", "chat_template.jinja", "model.safetensors.index.json")


def fetched(repo: str, quant: str | None) -> Path:
    """A GGUF file, or a folder of safetensors."""
    try:
        return _cached(repo, quant) or _downloaded(repo, quant)
    except SettingsError:
        raise
    except Exception as error:  # The library lets the errors of its HTTP client through.
        cause = str(error).strip().partition("\n")[0]
        raise SettingsError(
            f"There is no such path here, and the download from Hugging Face failed: {cause} "
            "Check the name; a gated model needs HF_TOKEN; with no network, give local:PATH."
        ) from None


def _cached(repo: str, quant: str | None) -> Path | None:
    root = Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
    try:
        folder = root / "snapshots" / (root / "refs" / "main").read_text().strip()
        names = [str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file()]
        parts = choose_gguf(names, quant)
    except (OSError, SettingsError):
        return None
    if parts:
        return folder / parts[0] if _complete(parts) else None
    return folder if set(_NEEDED) <= set(names) and _complete(_weights(names)) else None


def _weights(names: list[str]) -> list[str]:
    return [name for name in names if name.startswith("model") and name.endswith(".safetensors")]


def _complete(parts: list[str]) -> bool:
    """A file in several parts has their number in each part's name."""
    count = Path(parts[0]).stem.rpartition("-of-")[2] if parts else "0"
    return len(parts) == (int(count) if count.isdigit() else 1)


def _downloaded(repo: str, quant: str | None) -> Path:
    about = hub.model_info(repo)
    names = [each.rfilename for each in about.siblings or ()]
    if parts := choose_gguf(names, quant):
        return [Path(hub.hf_hub_download(repo, part)) for part in parts][0]  # noqa: RUF015
    from abhed.inference.local.convert import checked_config

    # What cannot be imported is refused before the long download. The weights come last, so that
    # their presence shows that the rest is there.
    folder = Path(hub.hf_hub_download(repo, "config.json")).parent
    checked_config(folder, quant)
    for name in [name for name in (*_NEEDED, *_OPTIONAL) if name in names] + _weights(names):
        hub.hf_hub_download(repo, name)
    return folder
