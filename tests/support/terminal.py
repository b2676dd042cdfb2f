"""The real `abhed`, in a tmux server of its own."""

import os
import re
import shlex
import subprocess
import time

from tests.support.command import ABHED


class Terminal:
    def __init__(self, workspace):
        self.workspace = workspace
        self._socket = f"abhed-test-{os.urandom(6).hex()}"
        self._socket_path = None

    def tmux(self, *words, input=None):
        env = {k: v for k, v in os.environ.items() if k not in ("TMUX", "NO_COLOR")}
        done = subprocess.run(
            ["tmux", "-u", "-L", self._socket, "-f", os.devnull, *map(str, words)],
            input=input,
            env=env | {"LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *words, columns=80, rows=30, env={}, program=ABHED):  # noqa: B006
        """When the program ends, the pane shows `[exit CODE]`."""
        settings = [f"{name}={value}" for name, value in env.items()]
        command = shlex.join(["env", *settings, *program, *map(str, words)])
        self.close()
        self._socket = f"abhed-test-{os.urandom(6).hex()}"
        self.tmux(
            *("set", "-g", "history-limit", 20_000, ";", "set", "-g", "status", "off", ";"),
            *("set", "-s", "escape-time", 0, ";"),
            *("new-session", "-d", "-x", columns, "-y", rows, "-c", self.workspace),
            f'{command}; echo "[exit $?]"; exec cat',
        )
        self._socket_path = self.tmux("display", "-p", "#{socket_path}").strip()
        return self

    def close(self):
        if self._socket_path:
            self.tmux("kill-server")
            os.unlink(self._socket_path)
            self._socket_path = None

    def keys(self, *names):
        for name in names:
            self.tmux("send-keys", name)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def send(self, text):
        self.type(text)
        self.keys("Enter")

    def paste(self, text, *, bracketed=True):
        self.tmux("load-buffer", "-", input=text)
        self.tmux("paste-buffer", *(["-p"] if bracketed else []))

    def resize(self, columns, rows=30):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def everything(self, *options):
        """With the scrollback."""
        return self.screen("-S", "-", *options)

    def wait(self, text, times=1):
        """A line may wrap at any space, depending on the length of the paths in it."""
        pattern = re.escape(text).replace(r"\ ", r"(?: |\n *)")
        return self.until(lambda shown: len(re.findall(pattern, shown)) >= times)

    def until(self, condition, seconds=40):
        deadline = time.monotonic() + seconds
        while not condition(shown := self.everything()):
            assert time.monotonic() < deadline, f"It never happened. On screen:\n{shown[-4000:]}"
            time.sleep(0.04)
        return shown

    def prompt(self):
        """What stands between the last two rules."""
        rows = self.screen().split("\n")
        rules = [at for at, row in enumerate(rows) if row and not row.strip("─")]
        return "\n".join(rows[rules[-2] + 1 : rules[-1]]) if len(rules) > 1 else ""
