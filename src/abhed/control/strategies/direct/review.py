"""What can be found wrong with a change without running the project."""

import ast
import builtins
import re
import shlex
import symtable
import sys
import warnings

from abhed.control.strategies.direct import outline
from abhed.control.strategies.direct.outline import Lines
from abhed.control.strategies.direct.placing import with_import
from abhed.control.strategies.direct.wording import QUOTED, REMOVING, Request
from abhed.control.strategies.direct.workspace import Steps
from abhed.control.strategies.moves import use
from abhed.tools.syntax import _parse_error as parse_error

_BRACED = ("c", "cpp", "csharp", "go", "java", "javascript", "kotlin", "rust", "typescript", "css")
_LITERAL = (
    rf"""{QUOTED}|-?\d+(?:\.\d+)?|True|False|None|true|false|null|\[[^\n]*?\]|\{{[^\n]*?\}}"""
)
_EXAMPLE = (
    r"`?\b(\w+\((?:[^()\n]|\([^()\n]*\))*\))`? *(?:should |must |will |to )?"
    rf"(?:returns?|gives?|is|be|equals?|yields?|==|=>|->|→|=) *({_LITERAL})"
)
_SECONDS = 10


def broken(path: str, lines: Lines) -> str:
    """Why a file cannot be parsed, where that can be told without a program."""
    text = "\n".join(lines)
    if outline.language(path) in _BRACED:
        code = re.sub(r"""(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'\\?.'""", "", text)
        return "The braces do not match." if code.count("{") != code.count("}") else ""
    return parse_error(f".{path.rpartition('.')[2].lower()}", text.encode()) or ""


def unknown_names(path: str, lines: Lines) -> set[str]:
    """The names that a Python file uses and never defines."""
    text = "\n".join(lines)
    if outline.language(path) != "python" or "import *" in text or broken(path, lines):
        return set()
    with warnings.catch_warnings(action="ignore"):
        tables = [symtable.symtable(text, path, "exec")]
    for table in tables:
        tables += table.get_children()
    symbols = [each for table in tables for each in table.get_symbols() if each.is_global()]
    defined = {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
    used = {each.get_name() for each in symbols if not each.get_name().startswith("__")}
    return used - defined - set(dir(builtins))


def with_standard_imports(path: str, before: Lines, after: Lines) -> Lines:
    for name in sorted(unknown_names(path, after) - unknown_names(path, before)):
        if name in sys.stdlib_module_names and f"{name}." in "\n".join(after):
            after = with_import(after, f"import {name}")
    return after


def doubts(request: Request, path: str, before: Lines, after: Lines) -> list[str]:
    """Signs that a change is not the one asked for. Each is worded for the model."""
    unknown = sorted(unknown_names(path, after) - unknown_names(path, before))
    found = [f"Do not use `{name}`, which is not defined." for name in unknown]
    if request.says(REMOVING) and before:
        return found
    wanted = re.split(r"(?i)\b(?:for example|e\.g\.|such as|so that \w+\()", request.gist)[0]
    wanted = re.sub(_EXAMPLE, "", wanted)
    wanted = re.sub(rf"\b(?:instead of|from|not|than) (?:{QUOTED}|\S+)", "", wanted)
    text = _squeezed("\n".join(after))
    for each in request.exact:
        plain = re.fullmatch(r"[\w .,:!/@-]+", each) and not re.fullmatch(r"[A-Z]{2,5}|\d", each)
        if plain and each in wanted and each not in request.absent and _squeezed(each) not in text:
            found.append(f"It must contain `{each}`.")
    return found


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_]", "", text)


def failed_example(request: Request, path: str) -> Steps[str]:
    """Try the calls whose results the request gives, such as `f(2) returns 4`."""
    examples = [(call, result.strip("`")) for call, result in re.findall(_EXAMPLE, request.text)]
    examples = [(call, result) for call, result in examples if _constant(call, result)]
    if not examples or outline.language(path) != "python":
        return ""
    argv = ["python3", "-c", _TRY, path, *(part for example in examples for part in example)]
    result = yield from use("bash", command=shlex.join(argv), timeout=_SECONDS)
    said = result.output.strip().rpartition("\n")[2]
    return said if said.startswith("Make sure") else ""


def _constant(call: str, result: str) -> bool:
    try:
        tree = ast.parse(call, mode="eval").body
        assert isinstance(tree, ast.Call)
        for part in (
            *tree.args,
            *(each.value for each in tree.keywords),
            ast.parse(result, mode="eval"),
        ):
            ast.literal_eval(part)
    except (SyntaxError, ValueError):
        return False
    return True


_TRY = """\
import os, runpy, sys
sys.path.append(os.path.dirname(sys.argv[1]))
names = runpy.run_path(sys.argv[1])
for call, result in zip(sys.argv[2::2], sys.argv[3::2]):
    if call.partition("(")[0] in names:
        try:
            got = eval(call, names)
        except Exception as error:
            got = error
        if got != eval(result):
            sys.exit(f"Make sure that {call} returns {result}, not {got!r}.")"""
