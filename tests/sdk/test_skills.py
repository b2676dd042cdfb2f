import json

import pytest

from tests.support.model_server import call

SKILL = "---\nname: release\ndescription: Cut a release.\n---\nBump the version first.\n"


def install(root, text=SKILL, name="release", encoding="utf-8"):
    folder = root / "skills" / name
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_bytes(text.encode(encoding))
    return folder


async def test_without_skills_there_is_no_tool(play, model):
    await play()
    assert "skill" not in [tool["function"]["name"] for tool in model.requests[0]["tools"]]


@pytest.mark.parametrize("text", [SKILL, "\ufeff" + SKILL.replace("\n", "\r\n")])
async def test_a_skill_is_listed_by_name_and_loaded_on_demand(play, model, workspace, text):
    install(workspace / ".abhed", text)
    (loaded,) = await play(call("skill", skill="release"))
    first = json.dumps(model.requests[0])
    assert "- release: Cut a release." in first and "Bump" not in first
    assert "Bump the version first." in loaded


async def test_a_broken_or_hidden_skill_does_not_hide_the_others(play, model, home):
    install(home)
    install(home, "---\nname: [\n---\nx", "broken")
    install(home, "---\ndisable-model-invocation: true\n---\nx", "hidden")
    (refused,) = await play(call("skill", skill="hidden"))
    assert "Choose from: release." in refused


async def test_a_users_skill_gives_its_own_files_and_no_others(play, home):
    folder = install(home)
    (folder / "steps.md").write_text("Tag it.")
    (home / "canary").write_text("CANARY")
    (folder / "link").symlink_to(home / "canary")
    names = ("steps.md", "../../canary", str(home / "canary"), "link")
    own, *others = await play(*(call("skill", skill="release", file=name) for name in names))
    assert "Tag it." in own
    assert all("has no file" in each and "CANARY" not in each for each in others)
