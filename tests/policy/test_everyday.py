from tests.support.command import git
from tests.support.model_server import bash, call

APP = "def add(a, b):\n    return a - b\n"
TEST = """import unittest
from src.app import add

class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 2), 4)
"""
STEPS = [
    bash("pwd && ls -la"),
    bash("git status --short && git log --oneline -5"),
    call("glob", pattern="**/*.py"),
    call("read", path="src/app.py"),
    call("grep", pattern="def add"),
    bash("cat ABHED.md; wc -l src/*.py"),
    call("plan", text="- [ ] Fix add"),
    bash("python3 -m unittest test_app 2>&1 | tail -20"),
    call("edit", path="src/app.py", old="a - b", new="a + b"),
    bash("python3 -m unittest test_app"),
    bash("git diff"),
    call("write", path="src/more.py", content="LIMIT = 1\n"),
    bash("sed -i 's/= 1/= 2/' src/more.py && cat src/more.py"),
    bash("python3 - <<'EOF'\nfrom src.more import LIMIT\nprint(LIMIT)\nEOF"),
    bash("mkdir -p build/out && cp src/*.py build/out/"),
    bash('for f in src/*.py; do echo "$f: $(wc -l < "$f")"; done'),
    bash("find . -name '*.py' -not -path './.git/*' | xargs grep -n LIMIT"),
    bash("cat > NOTES.txt <<EOF\nDo not run git reset --hard.\nEOF"),
    bash("mv NOTES.txt build/ && ls build"),
    bash("cd src && grep -rn 'a + b' . ; cd .."),
    bash("sleep 600", background=True),
    call("job", id=1, stop=True),
    bash("timeout 60 python3 -m compileall -q src"),
    bash("find . -name __pycache__ -prune -exec rm -rf {} +"),
    bash("rm -rf build"),
    bash("git show HEAD:src/app.py > /tmp/old.py; diff /tmp/old.py src/app.py || true"),
    bash("git blame src/app.py | head -3; git branch -a; git stash list"),
    call("read", path="src/more.py"),
    bash("git --no-pager diff --stat HEAD"),
    bash("python3 -m unittest -v test_app && git status"),
]


def test_an_everyday_session_asks_nothing(abhed, model, workspace):
    (workspace / "src").mkdir()
    for name, text in {"src/app.py": APP, "test_app.py": TEST, "ABHED.md": "Be brief.\n"}.items():
        (workspace / name).write_text(text)
    for words in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        git(workspace, *words)
    model.play(*STEPS)
    ran = abhed.run("Fix add.")
    assert [event["verdict"] for event in ran.events("decision")] == ["allow"] * 30
    assert [event for event in ran.events("observation") if not event["ok"]] == []
    assert ran.code == 0
    assert "a + b" in (workspace / "src/app.py").read_text()
