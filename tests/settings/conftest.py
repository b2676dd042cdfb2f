import pytest

from abhed.core.settings.load import load_config


@pytest.fixture
def load(workspace, home, tmp_path):
    """Write the files that are given, and load. The others stay as they are."""
    paths = {
        "user": home / "config.toml",
        "project": workspace / ".abhed/config.toml",
        "servers": workspace / ".mcp.json",
        "managed": tmp_path / "managed.toml",
    }

    def loader(*, flags=None, variables=None, trust=None, **files):
        for name, content in files.items():
            paths[name].parent.mkdir(exist_ok=True)
            paths[name].write_bytes(content if isinstance(content, bytes) else content.encode())
        environ = {"ABHED_HOME": str(home)} | (variables or {})
        return load_config(
            workspace, flags or {}, trust=trust, environ=environ, managed=paths["managed"]
        )

    return loader
