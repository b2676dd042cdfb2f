"""A small real model, downloaded and imported once for all tests."""

import os
from functools import cache
from pathlib import Path

import pytest

from abhed.core.errors import SettingsError

REPO = "HuggingFaceTB/SmolLM2-360M-Instruct"


@cache
def real_weights():
    """Its folder of safetensors."""
    from abhed.inference.local.hub import fetched

    try:
        return fetched(REPO, None)
    except SettingsError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


def real_gguf():
    from abhed.inference.local.source import gguf_for

    return gguf_for(str(real_weights()), Path.home() / ".cache" / "abhed-tests")


def real_model():
    """A value for --model."""
    return f"local:{real_gguf()}"
