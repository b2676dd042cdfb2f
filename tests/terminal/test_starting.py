import json
import ssl
import stat
import tomllib

import trustme

from tests.support.model_server import ModelServer, Raw, bash

KEY = "key-for-this-test"


def test_the_first_run_asks_for_a_ca_and_a_key_probes_and_saves(terminal, home, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = ModelServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.pages["/v1/models"]["data"].insert(0, {"id": "first"})

    class Keyed(server.RequestHandlerClass):
        def do_GET(self):
            if self.headers["Authorization"] == f"Bearer {KEY}":
                return super().do_GET()
            return self._send(Raw(b'{"error": {"message": "a key is needed"}}', 401))

    server.RequestHandlerClass, address = Keyed, server.url.replace("http:", "https:")
    with server:
        terminal.start().wait("Where does the model run?")
        terminal.keys("Enter")
        for question, answer in (("Its address", address), ("CA file (PEM)", tmp_path / "ca.pem")):
            terminal.wait(question)
            terminal.send(str(answer))
        terminal.wait("wants a key")
        terminal.keys("1")
        terminal.wait(" The key\n")
        terminal.type(KEY)
        terminal.wait("*" * len(KEY))
        terminal.keys("Enter")
        terminal.wait("Which model?")
        terminal.keys("2")
        shown = terminal.wait("process sandbox")
        assert "Native tool calls" in shown and KEY not in shown
    assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"
    saved = (home / "config.toml").read_text()
    assert tomllib.loads(saved)["model"] == "openai:scripted" and KEY not in saved
    assert stat.S_IMODE((home / "keys" / "openai").stat().st_mode) == 0o600


def test_a_first_run_that_finds_no_model_saves_nothing(terminal, model, home):
    model.pages.clear()
    terminal.start().wait("Where does the model run?")
    terminal.keys("1")
    terminal.wait("Its address")
    terminal.send(model.url)
    terminal.until(lambda shown: "404" in shown and "Its address" in shown)
    terminal.keys("Escape")
    terminal.wait("Where does the model run?")
    terminal.keys("Escape")
    terminal.wait("[exit 0]")
    assert not (home / "config.toml").exists()


def test_a_projects_settings_apply_only_once_they_are_trusted(terminal, abhed, model, workspace):
    (workspace / ".abhed").mkdir()
    (workspace / ".abhed" / "config.toml").write_text('[permissions]\nallow = ["Bash(touch *)"]\n')
    for key, outcome in (("Enter", "Allow this?"), ("y", "Done."), (None, "Done.")):
        model.play(bash("touch made"))
        terminal.start(*abhed.model, "--mode", "ask", "go")
        if key:
            assert "Bash(touch *)" in terminal.wait("Trust this project's settings?")
            terminal.keys(key)
        terminal.wait(outcome)


def test_a_home_folder_is_not_handed_over_without_a_yes(terminal, abhed, model, workspace):
    terminal.start(*abhed.model, "go", env={"HOME": workspace}).wait("all the same?")
    terminal.keys("Enter")
    terminal.wait("[exit 0]")
    assert not model.requests


def test_what_is_typed_during_start_up_is_kept(terminal, abhed, model):
    terminal.start(*abhed.model).wait("›")
    terminal.send("typed early")
    terminal.wait("Done.")
    assert "typed early" in json.dumps(model.requests[0])
