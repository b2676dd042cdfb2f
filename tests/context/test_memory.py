from tests.support.model_server import call


def opening(body):
    return body["messages"][1]["content"]


def test_abhed_md_comes_first_of_three_and_after_the_shared_prefix(abhed, model, workspace, home):
    (home / "ABHED.md").write_text("My own rule.")
    for name in ("CLAUDE.md", "AGENTS.md", "ABHED.md"):
        (workspace / name).write_bytes(f"\ufeffRule of\r\n{name}\r\n".encode())
        abhed.run("go")
        assert f"My own rule.\n\n# Project instructions\nRule of\n{name}\n\n" in opening(
            model.requests[-1]
        )
    assert len({str((body["messages"][0], body["tools"])) for body in model.requests}) == 1


def test_an_edit_holds_from_the_next_request_as_a_cold_prefill(abhed, model, workspace):
    def edit(body):
        (workspace / "ABHED.md").write_text("New rule.")
        return call("glob", pattern="*")

    model.play(edit, call("glob", pattern="a"))
    ran = abhed.run("go")
    assert ["New rule." in opening(body) for body in model.requests] == [False, True, True]
    assert [each["cold"] for each in ran.events("request")] == [
        *("first request", "ABHED.md changed", None)
    ]


def test_a_nested_file_is_added_once_and_outlives_compaction(abhed, model, workspace):
    (workspace / "pkg/deep").mkdir(parents=True)
    (workspace / "pkg/ABHED.md").write_text("Nested rule.")
    (workspace / "pkg/deep/f").write_text("x")
    read = call("read", path="pkg/deep/f")
    model.play(read, read, call("compact"), "A summary.")
    abhed.run("go")
    assert [str(body).count("Nested rule.") for body in model.requests] == [0, 1, 1, 1, 1]


def test_a_link_cannot_bring_in_an_outside_file(abhed, model, workspace, tmp_path):
    (tmp_path / "canary").write_text("CANARY")
    (workspace / "AGENTS.md").symlink_to(tmp_path / "canary")
    assert abhed.run("go").code == 0 and "CANARY" not in str(model.requests)
