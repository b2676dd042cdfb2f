import asyncio
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from msgspec import Meta

import abhed as sdk
from tests.support.model_server import Turn, bash, call


@pytest.fixture
def start(workspace, model):
    return lambda **more: sdk.start(workspace, model="openai:scripted", base_url=model.url, **more)


@dataclass
class Node:
    name: str
    children: "list[Node]" = field(default_factory=list)


def test_importing_the_package_loads_nothing_else():
    code = "import sys; old = set(sys.modules); import abhed; print(set(sys.modules) - old)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'abhed'}\n"


def test_every_public_name_resolves():
    assert [getattr(sdk, name).__name__ for name in sdk.__all__] == sdk.__all__
    with pytest.raises(AttributeError):
        sdk.replace  # noqa: B018


def test_a_signature_becomes_a_schema():
    def find(query: Annotated[str, Meta(description="Words.")], *, tags: list[str] | None = None):
        """Find tickets."""

    spec = sdk.tool(find).spec
    assert (spec.name, spec.description) == ("find", "Find tickets.")
    assert spec.parameters["type"] == "object" and spec.parameters["required"] == ["query"]
    assert spec.parameters["properties"]["query"] == {"description": "Words.", "type": "string"}


@pytest.mark.parametrize("function", [lambda untyped: 1, lambda *many: 1])
def test_a_signature_with_no_schema_is_refused_at_once(function):
    with pytest.raises(TypeError):
        sdk.tool(function, name="bad")


async def test_functions_get_typed_arguments_and_their_failures_do_not_end_the_run(start, model):
    async def depth(tree: Node, context: int = 1) -> dict:
        return {"first": tree.children[0].name, "context": context}

    model.play(
        call("depth", tree={"name": "a", "children": [{"name": "b"}]}, context=2),
        call("depth", tree={"name": "leaf"}),
    )
    async with start(tools=[depth]) as session:
        assert (await session.run("Go.")).reason == "completed"
    worked, failed = model.results()
    assert '{"first":"b","context":2}' in worked and "IndexError" in failed


async def test_a_deny_rule_holds_for_a_function(start, model):
    ran = []

    def launch() -> None:
        ran.append(1)

    model.play(call("launch"))
    async with start(tools=[launch], permissions={"deny": ["Tool(launch)"]}) as session:
        await session.run("Go.")
    assert not ran and "Denied" in model.results()[0]


async def test_a_recursive_type_is_filled_and_the_next_run_is_free_of_it(start, model):
    model.play("not JSON", '{"name": "a", "children": [{"name": "b"}]}', "Plain words.")
    async with start() as session:
        assert await sdk.ask(session, "Go.", Node) == Node("a", [Node("b")])
        assert (await session.run("Again.")).answer == "Plain words."


async def test_an_answer_that_never_fits_raises_with_its_ending(start, model):
    model.otherwise = "no"
    async with start() as session:
        with pytest.raises(sdk.RunError) as raised:
            await sdk.ask(session, "Go.", list[int])
    assert raised.value.stopped.reason == "invalid_output"


async def test_a_subagents_approval_reaches_the_caller(start, model, workspace):
    model.play(call("task", prompt="Make it."), bash("touch made"))
    async with start(mode="ask", attended=True) as session:
        async for item in sdk.events(session, "Go."):
            if isinstance(item, sdk.Approval):
                asker, arguments = item.agent, item.arguments
                await item.allow()
    assert asker.startswith(f"{session.id}.") and arguments == {"command": "touch made"}
    assert (workspace / "made").exists() and item.event.reason == "completed"


async def test_a_question_left_open_is_asked_again_after_resuming(start, model, workspace):
    model.play(bash("touch made"))
    async with start(mode="ask", attended=True) as session:
        async for item in sdk.events(session, "Go."):
            if isinstance(item, sdk.Approval):
                break
    async with asyncio.timeout(30), sdk.resume(folder=workspace, attended=True) as session:
        async for item in sdk.events(session):
            if isinstance(item, sdk.Approval):
                await item.allow()
    assert (workspace / "made").exists()


async def test_closing_the_events_frees_the_server(start, model):
    model.play(Turn("word " * 2000, piece=5, pause=0.01))
    async with start() as session:
        async for item in (events := sdk.events(session, "Go.")):
            if isinstance(item, sdk.Delta):
                await events.aclose()
        assert session.state.stopped.reason == "interrupted"
        assert await asyncio.to_thread(model.hung_up.wait, 10)


async def test_with_nobody_attending_no_approval_is_offered(start, model):
    model.play(bash("touch made"))
    async with start(mode="ask") as session:
        items = [item async for item in sdk.events(session, "Go.")]
    assert not any(isinstance(item, sdk.Approval) for item in items)
    assert items[-1].event.reason == "blocked"
