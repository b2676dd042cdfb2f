"""Markdown files that open with a YAML header: agents, commands and skills."""

import re

from abhed.core.errors import SettingsError
from abhed.core.events import Json


def front_matter(path: str, content: bytes) -> tuple[Json, str]:
    """Return the header's fields, and the text after it."""
    try:
        text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    found = re.match(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", text, re.DOTALL | re.MULTILINE)
    if found is None:
        return {}, text.strip()
    import yaml

    try:
        fields = yaml.safe_load(found[1]) or {}
    except yaml.YAMLError as error:
        raise SettingsError(f"{path} has a bad header: {error}") from None
    if not isinstance(fields, dict):
        raise SettingsError(f"{path} has a bad header: write it as `key: value` lines.")
    return fields, text[found.end() :].strip()
