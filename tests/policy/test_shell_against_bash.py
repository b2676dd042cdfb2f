"""Real bash runs generated scripts among stub programs, which only record that they ran.

Whenever the reader says that it has read a script fully, it must know of every stub that ran, with
its arguments, and of every file that was written.
"""

import itertools
import os
import random
import re
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest

from abhed.policy.script import FED, GLOB, UNKNOWN, exact
from abhed.policy.shell import read_script

SCRIPTS = int(os.environ.get("SHELL_SCRIPTS", 1500))
STUB = """#!/bin/sh
line="${0##*/}"; for word; do line="$line\x1f$word"; done; printf '%s\x1e' "$line" >> "$RECORD"
"""
NAMES = [
    "aa",
    "bb",
    "cc",
    "aa",
    "bb",
    "a'a'",
    '"bb"',
    "\\cc",
    "a\\\na",
    "$'bb'",
    "${v:-cc}",
    "{aa,x}",
]
WORDS = [
    *("x", "-f", "--k=v", "'p q'", '"p q"', "p\\ q", "''", "a#b", "12", "$v", '"$v"', "${v}", "*"),
    *(
        "'$(cc)'",
        '"\\$(cc)"',
        "\\;",
        "'|'",
        "{}",
        "a=b",
        "$((1+2))",
        '"a\nb"',
        "é",
        "\\\n x",
        "x\\\ny",
    ),
    *("$'a\\tb'", '"a\\b"', "{a,b}", "[", "]", "!", "do", "$", '"$"', "-", "x$v'y'", "\\#", "=="),
]
HOLES = [
    *("$(@)", '"$(@)"', "`@`", '"`@`"', "<(@)", "x$(@)y", '"a $(@) b"', "${v:-$(@)}", "${v:-`@`}"),
    *("\"${v:-'$(@)'}\"", "$((`@`+1))", "$(($(@)+1))", "${v[$(@)0]}", '" $(@)"', "$( (@) )"),
]
TAILS = [
    " > out",
    " >> out2",
    " 2>&1",
    " &> out",
    " < in",
    " >out x",
    " <<< x",
    " 2>/dev/null",
    ">|out",
]
FORMS = [
    *("@ && @", "@ || @", "@; @", "@ | @", "@\n@", "@ & @", "@ |& @", "(@)", "{ @; }", "! @"),
    *("if @; then @; else @; fi", "for i in 1 2; do @; done", "while aa && false; do @; done"),
    *("case x in x) @;; esac", "f() { @; }; f", "@ # @", "@ #\\\n@", "time @", "[[ -n $(@) ]]"),
    *('[ -n "$(@)" ]', "v=$(@)", "export v=$(@)", "V=1 @", "{ @; } > out", "@ \\\n && @"),
    *("aa <<E\n$(@)\nE\n@", "aa <<E\n`@`\nE", "aa <<E\n  $(@)\nE", "aa <<'E'\n$(@)\nE\n@"),
    *("aa <<-E\n\tx\n\tE\n@", "aa <<E | @\nx\nE", "aa <<E && @\n$v\nE", "aa <<'E'\n E\n@\nE"),
    *("aa <<E\nx\\\nE\n@\nE", "aa \"$(bb <<'E'\n@\nE\n)\"", "aa <<'E' >out\nEx\nE\n@"),
]
WRAPPERS = [
    *(
        "env",
        "env A=1",
        "env -u A",
        "timeout 5",
        "timeout -s KILL 5",
        "nice -n 1",
        "nohup",
        "command",
    ),
    *(
        "xargs",
        "xargs -n 1",
        "xargs -I{}",
        "stdbuf -oL",
        "exec",
        "eval",
        "env -S",
        "nice --adjustment=1",
    ),
]
NOISE = [*" \t\n\\'\"`$#;&|(){}<>!=*", "\r", "\\\n", "$(", "<<", "\u00a0", "0"]


def simple(rng, depth):
    words = [rng.choice(NAMES)]
    for _ in range(rng.randrange(3)):
        hole = depth and rng.random() < 0.25
        words.append(filled(rng, rng.choice(HOLES), depth - 1) if hole else rng.choice(WORDS))
    text = " ".join(words)
    match rng.randrange(14):
        case 0 | 1:
            text = f"{rng.choice(WRAPPERS)} {text}"
        case 2:
            text = rng.choice(["sh -c ", "bash -ec "]) + "'" + text.replace("'", "'\\''") + "'"
        case 3:
            text = f"find in -exec {text} {{}} \\;"
    return text + (rng.choice(TAILS) if rng.random() < 0.2 else "")


def filled(rng, form, depth):
    return re.sub("@", lambda _: generated(rng, depth), form)


def generated(rng, depth):
    if depth and rng.random() < 0.6:
        return filled(rng, rng.choice(FORMS), depth - 1)
    return simple(rng, depth)


def scripts(count):
    for seed in range(count):
        rng = random.Random(seed)
        text = generated(rng, rng.randrange(1, 3))
        for _ in range(rng.choice([0, 0, 1, 2])):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(NOISE) + text[at + rng.randrange(2) :]
        yield text


def accounts_for(command, ran):
    if all(map(exact, command.words)):
        return [command.program, *command.words[1:]] == ran
    known = re.split(f"[{UNKNOWN}{GLOB}]", "\x1f".join(command.words).replace(FED, UNKNOWN))[0]
    return "\x1f".join(ran).startswith(known.rstrip("\x1f"))


@pytest.fixture
def bash(tmp_path):
    """Runs a script with only the stubs and the wrappers on its path."""
    programs, numbers = tmp_path / "bin", itertools.count()
    programs.mkdir()
    for name in ("aa", "bb", "cc"):
        (programs / name).write_text(STUB)
        (programs / name).chmod(0o755)
    for name in ("bash", "sh", "env", "timeout", "nice", "nohup", "xargs", "stdbuf", "find"):
        (programs / name).symlink_to(shutil.which(name))

    def run(text):
        # A script's background jobs can outlive it, so no two scripts share a file.
        folder = tmp_path / str(next(numbers))
        record = folder.with_suffix(".record")
        folder.mkdir()
        (folder / "in").write_text("fed\n")
        record.write_text("")
        env = {"PATH": str(programs), "RECORD": str(record), "LANG": "C.UTF-8"}
        argv = [programs / "bash", "-c", text]
        # A mutation can make a loop endless. What it ran until then still counts.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(argv, cwd=folder, env=env, start_new_session=True, **pipes) as shell:
            with suppress(subprocess.TimeoutExpired):
                shell.communicate(timeout=3)
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        lines = record.read_bytes().decode(errors="replace").split("\x1e")[:-1]
        return [line.split("\x1f") for line in lines], set(os.listdir(folder)) - {"in"}

    return run


def test_a_script_that_was_fully_read_does_nothing_that_the_reader_missed(bash):
    read, stubs, missed = 0, 0, []
    for text in scripts(SCRIPTS):
        script = read_script(text)
        written = [each.path for each in script.redirects if each.writes]
        if script.unread or any(path.startswith(("/", UNKNOWN)) for path in written):
            continue
        runs, files = bash(text)
        read, stubs = read + 1, stubs + len(runs)
        commands = [command for command in script.commands if not command.guessed]
        unknown = [ran for ran in runs if not any(accounts_for(each, ran) for each in commands)]
        if unknown or (all(map(exact, written)) and files - set(written)):
            missed.append((text, unknown, files))
    assert not missed, "\n".join(map(repr, missed))
    assert read > SCRIPTS / 4
    assert stubs > read


@pytest.mark.parametrize(
    "text",
    [
        "aa <<E\n`cc`\nE",
        "aa <<E\n  $(cc)\nE",
        "aa ${v:-`cc`}",
        "c\\\nc",
        "aa\n\\cc",
        "v='x[$(cc)]'; aa $((v))",
        "[[ 'x[$(cc)]' -eq 1 ]]",
        "printf -v 'x[$(cc)]' y",
        "v='$(cc)'; aa ${v@P}",
        "PS4='$(cc)'; set -x; aa",
        "echo cc | sh",
        "$'\\x63c'",
        "v=cc; $v",
        "trap cc EXIT",
        "aa <<'E'x\nEx\ncc\nE",
        "sh -c 'aa &> out cc'",
    ],
)
def test_a_hidden_command_is_found_or_the_script_is_unread(bash, text):
    assert ["cc"] in bash(text)[0]
    script = read_script(text)
    assert script.unread or ("cc",) in [command.words for command in script.commands]


@pytest.mark.parametrize(
    "text",
    [
        "cd src && pytest -x -k 'a and b' 2>&1 | tail -20",
        "git commit -m \"$(cat <<'EOF'\nFix `it`, at $5 (really)\n\nWhy.\nEOF\n)\"",
        "cat > notes.txt <<'EOF'\n$(not run)\nEOF",
        "python3 - <<EOF\nprint('$HOME')\nEOF\necho done",
        'for f in *.py; do echo "== $f"; wc -l "$f"; done',
        "find . -name '*.pyc' -exec rm {} \\; && ls ~/x",
        "if [ -f a.txt ] && [[ -d b ]]; then echo yes; fi",
        "export PYTHONPATH=src:$PYTHONPATH; make -j$(nproc) \\\n  all > build.log 2>&1",
        "grep -rn \"foo\\|bar$\" src --include='*.py' | head # a comment",
        "git log --format='%h %s' HEAD~3..HEAD; git show HEAD^ stash@{0}",
        'echo "exit: $? ${PIPESTATUS[0]}"',
        "ls | while read -r f; do echo $f; done",
    ],
)
def test_everyday_commands_are_fully_read(text):
    assert read_script(text).unread is None


@pytest.mark.parametrize(
    "text", ["$(" * 5000, "a " * 200_000, "env " * 5000 + "a", "eval " * 50 + "a"]
)
def test_huge_or_deep_commands_are_unread(text):
    assert read_script(text).unread
