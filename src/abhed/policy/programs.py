"""What common programs do, as far as their arguments show.

None of this is a boundary. It decides when a person is asked, and the sandbox holds either way.
"""

import re

from abhed.policy.git import git_of
from abhed.policy.script import FED, UNKNOWN, Command, exact, options_of

IDLE = {"cd", "pushd", "popd", "true", "false", ":"}
"""These need no allow rule."""
FILELESS = {*IDLE, "echo", "printf", "pwd", "sleep", "seq", "basename", "dirname", "which"}
_SHOWING = {
    *("cat", "head", "tail", "nl", "tac", "wc", "cut", "od", "hexdump", "strings", "base64"),
    *("diff", "cmp", "comm", "paste", "column", "md5sum", "sha1sum", "sha256sum"),
}
_SEARCHING = {"grep", "egrep", "fgrep", "rg", "jq", "sed", "awk"}
"""Their first operand is a pattern or a program, and the rest are files."""
_READING = {
    *FILELESS,
    *_SHOWING,
    *("ls", "stat", "du", "df", "tr", "realpath", "readlink", "uname", "id", "whoami", "test", "["),
    *("grep", "egrep", "fgrep", "jq", "type"),
}
_READING_UNLESS = {
    "rg": r"--(?:pre|hostname-bin)",
    "sort": r"-\w*o|--o|--co",
    "tree": r"-\w*[oR]",
    "file": r"-\w*C|--co",
    "find": r"-(?:delete|fprint|fls)",
}
_CHANGING_ALL = {"rm", "rmdir", "unlink", "mv", "touch", "mkdir", "tee", "truncate", "shred"}
_CHANGING_LAST = {"cp", "ln", "install", "rsync"}
_CHANGING_REST = {"chmod", "chown", "chgrp"}
_DATABASES = {"psql", "mysql", "mariadb", "redis-cli", "mongosh"}
_DROPPING = r"(?i)\b(?:drop\s+(?:table|database|schema)|truncate\s|flush(?:all|db)|dropDatabase)"
_FILTERS = {"-name", "-iname", "-path", "-ipath", "-regex", "-empty", "-newer", "-mtime", "-size"}
DESTROYING = {
    *("rm", "rmdir", "unlink", "shred", "truncate", "dd", "find", "kill", "pkill", "killall"),
    *("wipefs", "mkfs", "dropdb", *_DATABASES),
}
"""Programs with destructive uses."""


def only_reads(command: Command) -> bool:
    program, arguments = command.program, command.words[1:]
    if command.wrapper or command.guessed:
        return True
    if command.variables or not command.standard:
        return False
    if program in _READING:
        return True
    if any(UNKNOWN in word for word in arguments):
        return False
    if git := git_of(command):
        return git.plain and git.reads
    if program == "sed":
        options, operands = options_of(arguments)
        return options == {"-n"} and bool(re.fullmatch(r"[\d,$p;]+", "".join(operands[:1])))
    if program == "uniq":
        return len(options_of(arguments)[1]) < 2
    unless = _READING_UNLESS.get(program)
    return unless is not None and not any(re.match(unless, word) for word in arguments)


def files_read(command: Command) -> list[str]:
    program, operands = command.program, options_of(command.words[1:])[1]
    if program in _SHOWING or program in ("source", ".", "sort", "less", "more", "xxd"):
        return operands
    return operands[1:] if program in _SEARCHING else operands[:-1] if program == "cp" else []


def files_changed(command: Command) -> list[str]:
    program, (options, operands) = command.program, options_of(command.words[1:])
    if program in _CHANGING_ALL:
        return operands
    if program in _CHANGING_LAST:
        return operands[1:][-1:]
    if program in _CHANGING_REST or (program in ("sed", "perl") and options & {"-i", "--in-place"}):
        return operands[1:]
    return [word[3:] for word in operands if word.startswith("of=")] if program == "dd" else []


def trees_removed(command: Command) -> list[str]:
    """Folders that it removes with all that they hold."""
    words = command.words[1:]
    options, operands = options_of(words)
    if command.program == "rm":
        whole = options & {"-r", "-R"} or any(option.startswith("--r") for option in options)
        return [each for each in operands if FED not in each] if whole else []
    if command.program == "find" and {"-delete", "rm"} & {*words} and not _FILTERS & {*words}:
        first = next(at for at, word in enumerate((*words, "-")) if word.startswith("-"))
        return list(words[:first]) or ["."]
    return []


def danger(command: Command, *, finds_by_name: bool) -> str | None:
    """What it does that no checkpoint can undo. `finds_by_name`: the script lists processes."""
    program, words = command.program, command.words[1:]
    broad = words[1:][-1:] == ("-1",) or (finds_by_name and not all(map(exact, words)))
    if program in ("pkill", "killall") or (program == "kill" and broad):
        return "kills by name, which can end other work. The job tool stops a job by its id"
    if program in ("shred", "wipefs") or program.startswith("mkfs"):
        return "destroys data for good"
    if program == "dd" and any(re.match("of=/dev/(?!null|std)", word) for word in words):
        return "overwrites a device"
    if program == "dropdb" or (program in _DATABASES and re.search(_DROPPING, " ".join(words))):
        return "drops data from a database"
    return None
