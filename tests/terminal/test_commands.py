import json
import re

from tests.support.command import wait_until
from tests.support.model_server import bash, call


def last(model):
    return json.dumps(model.requests[-1]["messages"])


def test_a_session_resumes_with_its_transcript_and_its_context(chat, model):
    model.play(bash("echo from''-before"), "The first answer.")
    terminal = chat("the first task")
    terminal.wait("Worked for")
    terminal.keys("C-c", "C-c")
    session = re.search(r"abhed --resume (\S+)", terminal.wait("[exit 0]"))[1]
    shown = chat("--resume", session).wait("The first answer.")
    assert "› the first task" in shown and "│ from-before" in shown
    terminal.send("the second task")
    terminal.wait("Done.")
    assert "the first task" in last(model)


def test_fork_clear_and_resume(chat, model):
    terminal = chat("alpha")
    terminal.wait("Done.")
    terminal.send("/fork")
    original = re.search(r"/resume (\S+) goes", terminal.wait("Forked."))[1]
    terminal.send("beta")
    terminal.wait("Done.", 2)
    assert "alpha" in last(model)
    terminal.send("/clear")
    terminal.wait("empty context")
    terminal.send("gamma")
    terminal.wait("Done.", 3)
    assert "alpha" not in last(model)
    terminal.send("/resume")
    assert "2. 0 min ago    alpha" in terminal.wait("enter to confirm")
    terminal.keys("Down", "Enter")
    terminal.wait(f"Resuming {original}")
    terminal.send("delta")
    terminal.wait("Done.", 5)
    assert "alpha" in last(model) and "beta" not in last(model)


def test_diff_and_undo_cover_what_a_command_changed(chat, model, workspace):
    (workspace / "a.txt").write_text("old\n")
    model.play(bash("echo new > a.txt"), call("write", path="b.txt", content="fresh\n"))
    terminal = chat("go")
    terminal.wait("2 files changed")
    terminal.send("/diff")
    assert "  a.txt\n    1 - old\n    1 + new" in terminal.wait("+2 -1")
    terminal.send("/undo")
    terminal.wait("Undo this?")
    terminal.keys("y")
    terminal.wait("Reverted 2 paths")
    assert [(each.name, each.read_text()) for each in workspace.iterdir()] == [("a.txt", "old\n")]
    terminal.send("next")
    terminal.wait("Done.", 2)
    assert "undid your changes to: a.txt, b.txt" in last(model)


def test_the_reports_and_the_export(chat, model, home, workspace):
    (home / "config.toml").write_text('[permissions]\ndeny = ["Bash(curl *)"]\n')
    model.play(bash("echo '```'"), "The answer.", "A summary.")
    terminal = chat("--context-window", 30_000, "the task", columns=120)
    terminal.wait("Worked for")
    expected = {
        "/help": "next mode",
        "/context": "of 30,000 tokens",
        "/usage": "Requests        2",
        "/permissions ask Bash(make *)": "deny  Bash(curl *)",
        "/permissions allow Bash(": "closing bracket",
        "/mcp": "No MCP server",
        "/agents": "reviews changes",
        "/export out.md": "Written to",
        "/export ./out.md": "File exists",
        "/mode fast": "Choose one of these modes",
        "/compact": "Compacted",
        "/init": "Write ABHED.md",
        "/nothing here": "There is no command /nothing.",
    }
    for command, text in expected.items():
        terminal.send(command)
        terminal.wait(text)
    assert terminal.prompt() == "› /nothing here"
    assert 'ask = ["Bash(make *)"]' in (home / "config.toml").read_text()
    exported = (workspace / "out.md").read_text()
    assert "## User\n\nthe task" in exported and "````\n```\n````" in exported


def test_mcp_servers_are_listed_with_their_state(chat, home):
    (home / "config.toml").write_text(
        '[mcp.tickets]\ncommand = "tickets-mcp"\nargs = ["--stdio"]\n'
    )
    terminal = chat("/mcp")
    assert "not " in terminal.wait("tickets  tickets-mcp --stdio").partition("--stdio")[2]


def test_the_model_and_the_effort_can_be_changed(chat, model):
    model.pages["/v1/models"]["data"].append({"id": "other"})
    terminal = chat()
    terminal.send("/model")
    terminal.wait("2. openai:other")
    terminal.keys("2")
    terminal.wait("Model: openai:other.")
    terminal.send("/effort high")
    terminal.wait("Effort: high.")
    terminal.send("go")
    terminal.wait("Done.")
    assert (model.requests[0]["model"], model.requests[0]["reasoning_effort"]) == ("other", "high")


def test_a_users_command_is_offered_and_filled_in(chat, model, workspace):
    folder = workspace / ".abhed" / "commands"
    folder.mkdir(parents=True)
    text = "\ufeff---\r\ndescription: Mend a ticket\r\n---\r\nMend ticket $1 with care.\r\n"
    (folder / "ticket.md").write_bytes(text.encode())
    (folder / "broken.md").write_text("---\na: [\n---\nx")
    terminal = chat()
    terminal.wait("A command is left out.")
    terminal.type("/tic")
    terminal.wait("Mend a ticket")
    terminal.keys("Tab")
    terminal.send("42")
    wait_until(lambda: model.requests)
    assert "Mend ticket 42 with care." in last(model)
