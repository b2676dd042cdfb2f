"""Stands in for the `bash` tool when policy has opened git's data, or a push, to a command."""

from weakref import WeakKeyDictionary

from msgspec.structs import replace

from abhed.core.errors import ToolError
from abhed.core.events import Facts
from abhed.execution import git_push
from abhed.execution.git import GitFailed, locate
from abhed.execution.git_scratch import Scratch
from abhed.execution.sandbox import Sandbox
from abhed.policy.git import git_of
from abhed.policy.needs import Need, script_needs
from abhed.policy.script import exact
from abhed.policy.shell import read_script
from abhed.tools.output import decoded
from abhed.tools.shell import Shell
from abhed.tools.tool import Context, Result

TIMEOUT = 600
"""Longer than a command's: commit hooks often run a test suite."""
_ON_A_COPY = "This is a copy of the workspace: edits are applied, but commits and pushes are not."

_previewed: WeakKeyDictionary[Sandbox, dict[tuple[str, str, str], git_push.Push | ToolError]] = (
    WeakKeyDictionary()
)
"""The pushes that were shown, by call, folder and command. A branch may move before the answer."""
_vetted: WeakKeyDictionary[Sandbox, set[str]] = WeakKeyDictionary()
"""Addresses that stay good when the config changes again, as it does with `push -u`."""


async def run_git(
    context: Context, command: str, kind: str, timeout: int = 0, *, since: float | None = None
) -> Result:
    """For a push that no person approved, `since` is when the session began, as a Unix time."""
    try:
        if kind == "push":
            return await _push(context, command, since)
        result = await _write(context, command, timeout or TIMEOUT)
        copied = _ON_A_COPY if context.sandbox.host != context.sandbox.workspace else ""
        return replace(result, remark=f"{result.remark} {copied}".strip())
    except GitFailed as failure:
        return Result(failure.said, str(failure), ok=False)


async def preview_push(context: Context, command: str) -> str:
    try:
        push = await _plan(context, command)
        shown = await git_push.describe(context.sandbox, push)
    except ToolError as error:
        _previewed.setdefault(context.sandbox, {})[context.call, context.folder, command] = error
        return f"Nothing will be pushed. {error}"
    _previewed.setdefault(context.sandbox, {})[context.call, context.folder, command] = push
    return shown


async def _write(context: Context, command: str, timeout: int) -> Result:
    sandbox, writes = context.sandbox, _opening(context, command, "git")
    repository = await locate(sandbox, writes[0].folder if writes else context.folder)
    if repository is None or await git_push.writable(sandbox, repository.own):
        return await Shell().bash(context, command, timeout)
    scratch = Scratch(sandbox, repository)
    try:
        await scratch.make()
        result = await Shell().bash(context, scratch.prelude() + command, timeout)
        try:
            remarks = await scratch.keep()
        except ToolError as error:
            said = error.said if isinstance(error, GitFailed) else ""
            remark = f"Git's changes were NOT kept, though edits to files were. {error}"
            facts = replace(result.facts, exit_code=1)
            return Result(f"{result.output}{said}", remark, ok=False, facts=facts)
        return replace(result, remark=" ".join([result.remark, *remarks]).strip())
    finally:
        await scratch.discard()


def _opening(context: Context, command: str, kind: str) -> list[Need]:
    """The git commands that need this opened, as policy read them, if their folder is known."""
    needs = script_needs(read_script(command), context.folder, context.sandbox.folder)
    return [need for need in needs.each if need.opens == kind and exact(need.folder)]


async def _plan(context: Context, command: str) -> git_push.Push:
    sandbox, pushes = context.sandbox, _opening(context, command, "push")
    if not (pushes and pushes[0].command and (git := git_of(pushes[0].command))):
        raise ToolError("Run `git push` as a plain command, in a call of its own.")
    if sandbox.host != sandbox.workspace:
        raise ToolError(_ON_A_COPY)
    repository = await locate(sandbox, pushes[0].folder)
    # Whoever can write a repository's config chooses where the user's credentials go.
    if repository is None or (
        sandbox.contained and await git_push.writable(sandbox, repository.own)
    ):
        raise ToolError("Only the workspace's own repositories can be pushed, and this is not one.")
    return await git_push.plan(sandbox, repository, list(git.arguments))


async def _vet(context: Context, push: git_push.Push, since: float) -> None:
    """An agent can name a remote, so one that may be its own is a connection like any other."""
    config = f"{push.repository.common}/config"
    vetted = _vetted.setdefault(context.sandbox, set())
    if (await context.sandbox.call("repository.times", path=config))[0]["changed"] >= since:
        for url in set(push.urls) - vetted:
            place = git_push.destination(url)
            if place is None or not await context.permit("connect", place._asdict()):
                need = f"the rule Connect({place})" if place else "the user's approval"
                raise ToolError(f"Git's config changed in this session, so this push needs {need}.")
    vetted.update(push.urls)


async def _push(context: Context, command: str, since: float | None) -> Result:
    sandbox, key = context.sandbox, (context.call, context.folder, command)
    push = _previewed.get(sandbox, {}).pop(key, None)
    if push is None:
        raise ToolError("What this push would send is no longer known. Run the command again.")
    if isinstance(push, ToolError):
        raise push
    if since is not None:
        await _vet(context, push, since)
    done = await git_push.send(sandbox, push)
    output, remark = decoded(done.stdout), f"Exit code {done.code}." if done.code else ""
    try:
        await git_push.record(sandbox, push, output)
    except ToolError:
        remark += " The push was made, but the remote-tracking branch could not be updated."
    return Result(output, remark.strip(), not done.code, facts=Facts(exit_code=done.code))
