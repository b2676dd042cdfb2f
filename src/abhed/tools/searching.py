"""The `grep` and `glob` tools: ripgrep where the sandbox has it, else grep, git and find."""

import asyncio
import os
from collections.abc import Sequence

from abhed.core.errors import ToolError
from abhed.core.globs import glob_regex, literal_start
from abhed.core.text import shorten
from abhed.execution.sandbox import Finished, Sandbox
from abhed.tools.output import SAVED, decoded, saved_output
from abhed.tools.tool import Context, Result, Tool, spec

SECONDS = 60
_MATCH_WIDTH = 400
_LIST_QUOTA = 64 << 20
_RIPGREP = ("rg", "--no-config", "--hidden", "--glob=!.git", "--no-require-git")
_NEVER_SOURCE = (".git", "node_modules", ".venv", "__pycache__")


async def grep(context: Context, pattern: str, path: str = ".") -> Result:
    stdin = b""
    if path.startswith(SAVED):
        stdin, path = await saved_output(context.artifacts, path), "-"
    if await context.sandbox.which("rg"):
        argv = [*_RIPGREP, "--no-heading", "--engine=auto", "--max-columns-preview"]
        argv.append(f"--max-columns={_MATCH_WIDTH}")
    else:
        argv = ["grep", "-rIP", "--devices=skip", *(f"--exclude-dir={n}" for n in _NEVER_SOURCE)]
    argv += ["-n", "-h" if path == "-" and argv[0] == "grep" else "-I" if path == "-" else "-H"]
    done = await _run(context.sandbox, [*argv, "-e", pattern, "--", path], context.folder, stdin)
    if not done.stdout:
        if done.code > 1:
            return Result(decoded(done.stderr), "The search failed.", ok=False)
        return Result(remark="No matches.")
    lines = [
        line.removeprefix("./") for line in decoded(done.stdout).removesuffix("\n").split("\n")
    ]
    if path != "-":
        # Files are searched in parallel. A stable sort by file keeps results repeatable.
        lines.sort(key=lambda line: line.partition(":")[0])
    return Result("\n".join(shorten(line, _MATCH_WIDTH + 200) for line in lines))


async def glob(context: Context, pattern: str) -> Result:
    start, rest = literal_start(pattern if "/" in pattern else f"**/{pattern}")
    if (await context.sandbox.run(["test", "-d", start or "."], folder=context.folder)).code:
        return Result(remark="No files match.")
    try:
        matches = glob_regex(rest).fullmatch
    except ValueError as error:
        raise ToolError(f"{error}.") from None
    names = await list_files(context.sandbox, context.absolute(start))
    found = [os.path.join(start, name) for name in names if matches(name)]
    return Result("\n".join(found), "" if found else "No files match.")


async def list_files(sandbox: Sandbox, folder: str) -> list[str]:
    """The files under a folder that are not ignored, relative to it, sorted."""
    pruned = [word for name in _NEVER_SOURCE for word in ("-name", name, "-prune", "-o")]
    ways = [
        [*_RIPGREP, "--files", "--null"],
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
        ["find", ".", *pruned, "-type", "f", "-print0"],
    ]
    for argv in ways:
        if await sandbox.which(argv[0]):
            done = await _run(sandbox, argv, folder, b"", _LIST_QUOTA)
            if done.stdout:
                names = done.stdout.decode(errors="replace").split("\0")[:-1]
                return sorted(name.removeprefix("./") for name in names)
    return []


async def _run(
    sandbox: Sandbox, argv: Sequence[str], folder: str, stdin: bytes, quota: int = 1 << 20
) -> Finished:
    try:
        async with asyncio.timeout(SECONDS):
            return await sandbox.run(argv, folder=folder, stdin=stdin, quota=quota)
    except TimeoutError:
        raise ToolError(f"The search took over {SECONDS} s. Narrow it to a folder.") from None


GREP = Tool(
    spec(
        "grep",
        "Search file contents with a regular expression; (?i) ignores case. Skips ignored files.",
        pattern=("string", ""),
        path=("string?", "A file or folder."),
    ),
    grep,
    read_only=True,
)
GLOB = Tool(
    spec(
        "glob",
        "List files by name, such as src/**/*.{ts,tsx}. With no slash it matches at any depth.",
        pattern=("string", ""),
    ),
    glob,
    read_only=True,
)
