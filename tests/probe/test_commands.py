import json


def test_a_model_is_added_once_and_then_just_works(abhed, model, stand_in, home):
    (home / "config.toml").write_text("# Mine.\nmax_turns = 9\n")
    stand_in.faults = {"drops tools"}
    added = abhed("models", "add", "gpu:scripted", "--kind", "vllm", "--base-url", model.url)
    assert added.code == 0, added.err
    assert "silently drops" in added.out and "[1/" in added.err
    assert (home / "config.toml").read_text().startswith("# Mine.")

    model.requests.clear()
    assert abhed("run", "What is 17 + 26?").out == "43\n"
    assert ["tools" in each for each in model.requests] == [False]
    assert abhed("run", "--tool-calls", "native", "Again?").code == 0
    assert "tools" in model.requests[-1]

    assert "gpu:scripted (default)  text" in abhed("models", "list").out
    elsewhere = abhed("models", "add", "gpu:other", "--base-url", f"{model.url}/other")
    assert (elsewhere.code, "a name of its own" in elsewhere.err) == (1, True)
    assert abhed("models", "remove", "gpu:scripted").code == 0
    assert json.loads(abhed("models", "list", "--json").out)["probed"] is None


def test_a_probe_changes_no_settings_and_remembers_the_address(abhed, model, stand_in, home):
    ran = abhed("models", "probe", "openai:scripted", "--base-url", model.url, "--json")
    assert json.loads(ran.out)["profile"]["tool_calls"] == "native"
    assert not (home / "config.toml").exists()
    assert abhed("run", "--model", "openai:scripted", "Hello").code == 0


def test_doctor_names_what_is_wrong_and_asks_no_model(abhed, model, stand_in, home):
    well = abhed("doctor", *abhed.model)
    assert well.code == 0, well.out + well.err
    assert all(each in well.out for each in ("sandbox starts", "is on vllm", "not been probed"))
    wrong = abhed("doctor", "--model", "vllm:typo", "--base-url", model.url)
    assert (wrong.code, "does not list typo. It has: scripted" in wrong.out) == (1, True)
    (home / "config.toml").write_text("modle = 1\n")
    broken = abhed("doctor")
    assert (broken.code, "modle" in broken.out) == (1, True)
    assert model.requests == []
