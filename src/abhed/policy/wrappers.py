"""Finds the commands that other commands start: `env`, `xargs`, `sh -c`, `find -exec` and so on."""

import re
from collections.abc import Callable
from typing import NamedTuple

from abhed.policy.script import FED, UNKNOWN, Command, Script, Words, exact

Nested = Callable[[str], None]
"""Reads more shell text into the same script."""

_MOST_GUESSES = 12


class _Wrapper(NamedTuple):
    flags: str = ""
    """A pattern for the options that stand alone."""
    valued: str = ""
    """A pattern for the options that take a value."""
    operands: int = 0
    """How many words come between the options and the command."""


_WRAPPERS = {
    "env": _Wrapper("-i|-|--ignore-environment", "-u|--unset"),
    "timeout": _Wrapper(
        "-v|--verbose|--foreground|--preserve-status", "-[sk]|--signal|--kill-after", 1
    ),
    "nice": _Wrapper(r"-\d+", "-n|--adjustment"),
    "ionice": _Wrapper("-t", "-[cn]"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper("-[cfw]+|--fork|--wait"),
    "stdbuf": _Wrapper("", "-[ioe]|--input|--output|--error"),
    "time": _Wrapper("-[pv]", "-f|--format"),
    "command": _Wrapper("-p"),
    "builtin": _Wrapper(),
    "exec": _Wrapper("-[cl]+"),
    "busybox": _Wrapper(),
    "xargs": _Wrapper("-[0rtx]+|--null|--no-run-if-empty", "-[ILPdns]|--max-(?:args|procs)"),
    "sudo": _Wrapper("-[EHnk]+", "-[ug]|--user|--group"),
    "doas": _Wrapper("-n", "-u"),
}
_PRIVILEGED = ("sudo", "doas")
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_RUNNERS = {
    *("npx", "uvx", "bunx", "strace", "ltrace", "valgrind", "taskset", "chrt", "prlimit"),
    *("chroot", "unshare", "nsenter", "setpriv", "fakeroot", "xvfb-run", "unbuffer"),
}
_RUNNING_VERBS = {
    *(f"{tool} run" for tool in ("uv", "poetry", "pipenv", "pdm", "hatch", "conda", "pipx")),
    *(f"{tool} exec" for tool in ("npm", "pnpm", "yarn", "bundle")),
}
_OPAQUE = {
    *("alias", "hash", "enable", "let", "mapfile", "readarray", "compgen", "complete", "fc"),
    *("coproc", "su", "runuser", "script", "watch", "parallel", "flock"),
}
"""These run text, or change what a name means, in ways that are not followed."""
_NAMING = {
    *("test", "[", "[[", "printf", "read", "unset", "wait", "getopts"),
    *("declare", "typeset", "local", "export", "readonly"),
}
"""Builtins that take a variable's name, in which bash evaluates a subscript."""
_HARMLESS = (
    r"(?:CI|DEBUG|LANG|LC_\w+|TZ|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|NODE_ENV|RUST_LOG|RUST_BACKTRACE"
    r"|PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)|GIT_(?:AUTHOR|COMMITTER)_\w+)="
)
_EVALUATED = ("PS4", "BASH_", "ENV=", "SHELLOPTS", "RANDOM", "SRANDOM", "OPTIND", "HISTCMD")


def add_command(script: Script, words: Words, variables: Words, nested: Nested) -> None:
    """Add a simple command, and every command that it starts."""
    if any(variable.startswith(_EVALUATED) for variable in variables):
        script.doubt("a variable that bash evaluates")
    # Alone, a lower-case name is the script's own variable, which no program inherits.
    kept = tuple(
        each
        for each in variables
        if not re.match(_HARMLESS, each) and (words or not each.partition("=")[0].islower())
    )
    command = Command(words, kept)
    if not words:
        script.commands += [command] if kept else []
        return
    at, program = len(script.commands), command.program
    script.commands.append(command)
    passes = False
    if not exact(words[0]):
        script.doubt("a command's name")
    elif program in _WRAPPERS:
        passes = _wrapped(script, command, nested) and program not in _PRIVILEGED
    elif program in (*_SHELLS, "eval", "trap", "source", "."):
        passes = _interpreted(script, command, nested) and not kept
    elif program == "find":
        _found(script, command, nested)
    else:
        _other(script, command)
    if passes and command.standard:
        script.commands[at] = command._replace(wrapper=True)


def _wrapped(script: Script, command: Command, nested: Nested) -> bool:
    program, words = command.program, command.words
    wrapper, at, replaced = _WRAPPERS[program], 1, None
    if program == "command" and words[1:2] in (("-v",), ("-V",)):
        return False
    while at < len(words) and (word := words[at]).startswith("-"):
        at += 1
        if word == "--":
            break
        if re.fullmatch(wrapper.flags, word):
            continue
        option = re.match(rf"(?:{wrapper.valued or '(?!)'})", word)
        if option is None:
            script.doubt(f"the options of {program}")
            _guess(script, words)
            return False
        value = word[option.end() :] or "".join(words[at : at + 1])
        at += option.end() == len(word)
        replaced = value if option[0] == "-I" else replaced
    at += wrapper.operands
    start = at
    while program in ("env", "sudo", "time") and at < len(words) and "=" in words[at]:
        at += 1
    if not all(map(exact, words[:at])):
        script.doubt(f"the options of {program}")
    inner = words[at:]
    if program == "time" and (words[start:at] or inner[:1] in (("!",), ("{",), ("coproc",))):
        script.doubt("what `time` runs")
    if program == "xargs":
        inner = inner or ("echo",)
        inner = tuple(it.replace(replaced, FED) for it in inner) if replaced else (*inner, FED)
    if inner:
        script.straight &= inner[0] not in ("cd", "pushd")
        add_command(script, inner, (*command.variables, *words[start:at]), nested)
    return bool(inner)


def _interpreted(script: Script, command: Command, nested: Nested) -> bool:
    program, rest = command.program, list(command.words[1:])
    if program in ("eval", "trap"):
        rest = rest[rest[:1] == ["--"] :]
        text = " ".join(rest if program == "eval" else rest[:1])
    else:
        inline = False
        while rest and rest[0].startswith(("-", "+")) and program in _SHELLS:
            option = rest.pop(0)
            if option in ("--version", "--help"):
                return False
            if not re.fullmatch(r"-[celnuvx]*o?|--(?:norc|noprofile|login|posix)", option):
                script.doubt(f"the options of {program}")
            inline |= "c" in option and not option.startswith("--")
            del rest[: option.endswith("o")]
        text = rest[0] if rest else ""
        if not inline:
            if not text or not exact(text) or text.startswith(("/dev/", "/proc/")):
                script.doubt(f"what {program} is fed")
            return False
    # Other shells read bash's own syntax differently: to dash, `a &> b c` runs `c`.
    foreign = program != "bash" and program in _SHELLS and re.search(r"\$'|&>|\[\[|\(\(", text)
    if not exact(text) or foreign or program in ("zsh", "ksh"):
        script.doubt(f"the text that {program} runs")
    nested(text.replace(FED, "$1").replace(UNKNOWN, "$1"))
    return True


def _found(script: Script, command: Command, nested: Nested) -> None:
    words, at = command.words, 0
    if any(word.startswith(UNKNOWN) for word in words[2:]):
        script.doubt("the arguments of find")
    while (at := at + 1) < len(words):
        if words[at] in ("-exec", "-execdir", "-ok", "-okdir"):
            start = at = at + 1
            while at < len(words) and words[at] != ";" and words[at - 1 : at + 1] != ("{}", "+"):
                at += 1
            inner = tuple(word.replace("{}", FED) for word in words[start:at])
            add_command(script, inner, command.variables, nested)


def _other(script: Script, command: Command) -> None:
    program, words = command.program, command.words
    if program in _OPAQUE:
        script.doubt(f"what `{program}` does")
        _guess(script, words)
    elif program in _RUNNERS or " ".join((program, *words[1:2])) in _RUNNING_VERBS:
        _guess(script, words)
    elif program in _NAMING and _evaluates(program, words[1:]):
        script.doubt(f"the arguments of `{program}`")
    elif program == "git" and any(word.lower().startswith("alias.") for word in words):
        script.doubt("a git alias")


def _evaluates(program: str, words: Words) -> bool:
    if program in ("test", "[", "[[", "printf"):
        sums = program == "[[" and not {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}.isdisjoint(words)
        return sums or any(word.startswith("-v") for word in words)
    plain = r"(?s)-[rpxfd]+|\w+(?:=(?!\().*)?" + (f"|{UNKNOWN}" if program == "wait" else "")
    return any(word.startswith(_EVALUATED) or not re.fullmatch(plain, word) for word in words)


def _guess(script: Script, words: Words) -> None:
    """Where the inner command starts is not known, so each place counts for deny and ask rules."""
    for at in range(1, min(len(words), _MOST_GUESSES)):
        if words[at] and not words[at].startswith("-") and exact(words[at]):
            inner = (*words[at].split(), *words[at + 1 :])
            script.commands.append(Command(inner, guessed=True))
