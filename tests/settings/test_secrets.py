import base64
import json
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from abhed.core.secrets import MASK, Secrets
from tests.support.model_server import bash, call

CANARY = 'canary-"k3y"/0123456789+abcdef'


def test_variables_are_secret_by_name_and_ordinary_values_are_left_alone():
    secret = {"CI_TOKEN": CANARY, "DATABASE_URL": "postgres://app:canary-password@db/app"}
    plain = {"DB_PASSWORD": "postgres", "SSH_KEY": "/home/a/.ssh/id", "MONKEY": "a-long-plain-word"}
    secrets = Secrets(secret, plain)
    assert secrets.mask(" ".join(secret.values())) == f"{MASK} postgres://app:{MASK}@db/app"
    assert secrets.mask(text := " ".join(plain.values())) == text


def test_common_encodings_are_masked():
    secrets = Secrets({"A_KEY": CANARY})
    encoded = [
        base64.b64encode(f"{start}{CANARY}\n".encode()).decode() for start in ("", "a", "a=")
    ]
    for text in (json.dumps(CANARY), quote(CANARY, safe=""), *encoded):
        assert MASK in secrets.mask(text)


@given(st.lists(st.sampled_from([CANARY, "can", "c", " ", CANARY[:-1]])), st.integers(1, 40))
def test_a_secret_cut_between_chunks_is_still_masked(parts, size):
    secrets, text = Secrets({"A_KEY": CANARY}), "".join(parts)
    shown = held = ""
    for at in range(0, len(text), size):
        now, held = secrets.split(held + text[at : at + size])
        shown += now
    assert shown + held == secrets.mask(text)


def test_a_key_reaches_no_child_model_or_log_and_its_mask_no_file(
    abhed, model, workspace, home, monkeypatch
):
    keys = {"OPENAI_API_KEY": "canary-model-key-123", "DEPLOY_TOKEN": "canary-deploy-token-456"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    (workspace / "notes").write_text(text := "\n".join(keys.values()))
    model.play(
        bash("env | rev"),
        call("read", path="notes"),
        call("write", path="notes", content=f"{MASK}\n{MASK}\nmore"),
        bash(f"echo '{MASK}' > notes"),
    )
    ran = abhed.run("Go.")
    # A checkpoint holds the workspace's files as they are, or undo could not bring them back.
    records = [path for path in home.rglob("*") if "checkpoints" not in path.parts]
    stored = b"".join(path.read_bytes() for path in records if path.is_file())
    everything = b"".join([*model.raw_requests, ran.out.encode(), stored])
    assert model.results()[1].count(MASK) == 2
    assert b"canary-" not in everything and b"-yranac" not in everything
    assert (workspace / "notes").read_text() == text
