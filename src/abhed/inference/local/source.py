"""From a local model's name to a GGUF file, downloading and importing as needed."""

import fcntl
import os
import re
from hashlib import sha256
from pathlib import Path

from abhed.core.errors import SettingsError
from abhed.core.home import private_folder

DEFAULT_IMPORT = "Q8_0"
_INPUTS = (".safetensors", ".json", ".jinja")
IMPORT_VERSION = 1
"""Part of an imported file's name. Raise it when the same weights would import differently."""


def gguf_for(name: str, cache: Path) -> Path:
    source, quant = name, None
    if not os.path.exists(name) and (found := re.fullmatch(r"(.+):([\w-]+)", name)):
        source, quant = found[1], found[2].upper()
    path = Path(os.path.expanduser(source)).absolute()
    if not source or not path.exists():
        if source.endswith(".gguf") or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
            raise SettingsError(
                "There is no such file or folder. Give local:PATH, or local:OWNER/REPO[:QUANT] "
                "for a model on Hugging Face."
            )
        from abhed.inference.local.hub import fetched

        path = fetched(source, quant)
    if path.suffix == ".safetensors":
        path = path.parent
    if not path.is_dir():
        return path
    if chosen := choose_gguf(sorted(os.listdir(path)), quant):
        return path / chosen[0]
    return _imported(path, quant or DEFAULT_IMPORT, cache / "models")


def choose_gguf(names: list[str], quant: str | None) -> list[str]:
    """The parts of the model to run, first part first. Empty if safetensors should be imported."""
    models = [name for name in names if name.endswith(".gguf") and "mmproj" not in name.lower()]
    for wanted in [quant] if quant else ["Q4_K_M", "Q4_K_S", "Q5_K_M", "Q8_0", "Q4_0"]:
        pattern = rf"(?i)(?:^|[-._/]){re.escape(wanted)}(?:-\d+-of-\d+)?\.gguf$"
        if found := [name for name in models if re.search(pattern, name)]:
            return _parts(min(found, key=len), models)
    if not quant and len({_whole(name) for name in models}) == 1:
        return sorted(models)
    if any(name.endswith(".safetensors") for name in names):
        return []
    if models:
        offered = ", ".join(sorted({os.path.basename(_whole(name)) for name in models}))
        raise SettingsError(f"End the name with :QUANT to choose one of these: {offered}.")
    raise SettingsError("It holds neither GGUF nor safetensors files.")


def _whole(name: str) -> str:
    return re.sub(r"-\d+-of-\d+(?=\.gguf$)", "", name)


def _parts(name: str, names: list[str]) -> list[str]:
    return sorted(each for each in names if _whole(each) == _whole(name))


def _imported(folder: Path, quant: str, cache: Path) -> Path:
    """Import once. Of several processes one does the work, and none sees a partial file."""
    files = sorted(each for each in folder.iterdir() if each.suffix in _INPUTS)
    stamps = [(str(each.resolve()), each.stat().st_size, each.stat().st_mtime_ns) for each in files]
    key = sha256(repr((IMPORT_VERSION, stamps)).encode()).hexdigest()[:12]
    title = folder.parents[1].name if folder.parent.name == "snapshots" else folder.name
    target = cache / f"{title.removeprefix('models--')}-{key}-{quant}.gguf"
    if target.exists():
        return target
    from abhed.inference.local.convert import convert

    draft = private_folder(cache) / f".{target.name}.part"
    with open(cache / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for abandoned in cache.glob(".*.part"):
            abandoned.unlink()
        try:
            if not target.exists():
                convert(folder, draft, quant)
                with draft.open("rb") as written:
                    os.fsync(written.fileno())
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    return target
