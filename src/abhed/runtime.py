"""Settings in, a wired session out."""

import asyncio
import os
import pwd
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from abhed.control.agents import index_of, own_kinds
from abhed.control.journal import Journal
from abhed.control.parts import Parts
from abhed.control.session import Session, new_id, window_of
from abhed.control.strategies.choose import layers
from abhed.core.errors import LogError, SettingsError
from abhed.core.events import Json, Setup, Started
from abhed.core.home import find_home
from abhed.core.secrets import Secrets
from abhed.core.settings.load import load_config, merged
from abhed.core.settings.models import Choice
from abhed.core.settings.schema import Config
from abhed.core.version import VERSION
from abhed.data.artifacts import FolderArtifacts
from abhed.data.sqlite_store import SqliteStore
from abhed.execution.launch import Launched
from abhed.execution.sandbox import Sandbox
from abhed.inference.model import Model
from abhed.inference.router import Router
from abhed.policy.gate import Gate
from abhed.tools.skills import skill_tool
from abhed.tools.tool import Tool

_LIMITS = ("max_turns", "max_tokens", "timeout")
_FOR_ONE_TASK = ("verify", "output_schema", "strategy")


async def latest_session(folder: str) -> str:
    found = await SqliteStore(find_home().state).recent(1, os.path.realpath(folder))
    if not found:
        raise LogError(f"No session has run in {folder}. `abhed sessions` lists the others.")
    return found[0].id


async def resumed_config(
    prefix: str, flags: Json, *, folder: str | None, new_task: bool, trust: str | None = None
) -> tuple[str, Config]:
    """A session's full id, and its folder and flags as they were, under the new `flags`.

    Limits are given afresh for each run, and a task's check and schema end with that task.
    """
    store = SqliteStore(find_home().state)
    session = await store.find(prefix)
    if "." in session:
        raise LogError(f"{session} is a subagent. It resumes with its parent.")
    started = await store.latest(session, Started)
    if started is None:
        return session, load_config(folder or ".", flags, trust=trust)
    dropped = _LIMITS + (_FOR_ONE_TASK if new_task else ())
    if flags.get("model") not in (None, started.setup.model):
        if flags["model"].partition(":")[0] != started.setup.model.partition(":")[0]:
            dropped += ("base_url",)
        dropped += ("context_window", "dialect", "tool_calls")
    kept = {key: value for key, value in started.setup.flags.items() if key not in dropped}
    return session, load_config(folder or started.setup.folder, merged(kept, flags), trust=trust)


@asynccontextmanager
async def open_session(
    config: Config,
    *,
    resume: str | None = None,
    attended: bool = False,
    tools: Sequence[Tool] = (),
    launched: Launched | None = None,
) -> AsyncIterator[Session]:
    """`attended` says that the caller will answer approvals. `launched` is a head start."""
    async with AsyncExitStack() as stack:
        secrets, sandbox = Secrets(), Sandbox(config, attended=attended)
        router = Router(config, secrets)
        stack.push_async_callback(router.close)
        stack.push_async_callback(sandbox.close)
        starting = asyncio.create_task(sandbox.start(launched))
        try:
            model = await router.model()
        finally:
            await starting
        setup = _setup(config, model, sandbox)
        parts = Parts(
            config=config,
            store=SqliteStore(config.home.state),
            artifacts=FolderArtifacts(config.home.state),
            sandbox=sandbox,
            gate=Gate(config, sandbox),
            router=router,
            secrets=secrets,
            user=_user(),
            attended=attended,
            slots=asyncio.Semaphore(config.settings.subagents.concurrency),
            tools=list(tools),
        )
        if kinds := await own_kinds(parts):
            parts.indexes.append(index_of(kinds))
        if skills := await skill_tool(config.home, sandbox):
            parts.tools.append(skills[0])
            parts.indexes.append(skills[1])
        log, history = await parts.store.drive(resume or new_id())
        stack.push_async_callback(log.close)
        session = Session(
            parts, Journal(log, history, parts.listeners, secrets), model, setup, None
        )
        del history
        stack.push_async_callback(session.close)
        yield session


def _setup(config: Config, model: Model, sandbox: Sandbox) -> Setup:
    settings = config.settings
    if settings.task_class and settings.task_class not in settings.task_classes:
        known = ", ".join(settings.task_classes) or "none yet, under [task_classes.NAME]"
        raise SettingsError(f"There is no task class {settings.task_class!r}. There are: {known}.")
    chosen = settings.task_classes.get(settings.task_class or "", Choice()).strategy
    strategy = config.flags.get("strategy") or chosen or settings.strategy or model.profile.strategy
    if settings.output_schema is not None:
        from abhed.control.strategies.structured import validator

        validator(settings.output_schema)
    setup = Setup(
        version=VERSION,
        folder=sandbox.folder,
        model=model.name,
        mode=settings.mode,
        sandbox=sandbox.tier,
        strategy=strategy or "react",
        window=window_of(model),
        verify=settings.verify,
        output_schema=settings.output_schema,
        conduct=settings.conduct,
        max_turns=settings.max_turns,
        max_tokens=settings.max_tokens,
        timeout=settings.timeout,
        flags=config.flags,
    )
    layers(setup)
    return setup


def _user() -> str:
    try:
        return f"user:{pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:
        return f"user:{os.getuid()}"
