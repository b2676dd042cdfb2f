import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from abhed.data.registry import FolderRegistry, RegistryError


async def test_versions_add_up_and_removal_keeps_history(tmp_path):
    registry = FolderRegistry(tmp_path)
    for name, value in [("b/../x", {"n": 1}), ("a", {"n": 2}), ("b/../x", {"n": 3})]:
        await registry.put("models", name, value)
    listed = await registry.all("models")
    assert [(each.name, each.version) for each in listed] == [("a", 1), ("b/../x", 2)]
    await registry.put("models", "b/../x", None)
    assert await registry.get("models", "b/../x") is None
    assert (await registry.get("models", "b/../x", 1)).value == {"n": 1}
    assert [each.name for each in await registry.all("models")] == ["a"]


async def test_tenants_and_kinds_are_apart(tmp_path):
    await FolderRegistry(tmp_path, "red").put("models", "a", {})
    assert await FolderRegistry(tmp_path, "red").get("models", "a")
    assert await FolderRegistry(tmp_path, "red").get("mcp", "a") is None
    assert await FolderRegistry(tmp_path, "blue").all("models") == []


def test_racing_writers_each_get_a_version(tmp_path):
    def put(number):
        return asyncio.run(FolderRegistry(tmp_path).put("models", "a", {"n": number})).version

    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(put, range(24)))
    assert sorted(versions) == list(range(1, 25))
    stored = [asyncio.run(FolderRegistry(tmp_path).get("models", "a", each)) for each in versions]
    assert [each.value["n"] for each in stored] == list(range(24))


async def test_the_stored_format_still_opens_and_others_are_refused(tmp_path):
    registry = FolderRegistry(tmp_path)
    await registry.put("models", "vllm:coder", {})
    (path,) = tmp_path.rglob("1.json")
    shutil.copy(Path(__file__).parent / "samples/registry-1.json", path)
    assert (await registry.get("models", "vllm:coder")).value["profile"]["dialect"] == "hermes"
    for content, said in [('{"format": 2}', "newer Abhed"), ("{", "Delete it")]:
        path.write_text(content)
        with pytest.raises(RegistryError, match=said):
            await registry.get("models", "vllm:coder")
