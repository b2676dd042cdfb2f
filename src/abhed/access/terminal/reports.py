"""The slash commands that show how things stand."""

import shlex
from typing import TYPE_CHECKING

import msgspec

from abhed.access.terminal import keys
from abhed.access.terminal.paint import columns, count, homely, joined, plain, tokens, wrapped
from abhed.control.accounts import Account, family_account
from abhed.control.agents import BUILT_IN, own_kinds
from abhed.control.conversation import size_of
from abhed.core.errors import AbhedError
from abhed.core.settings.load import reloaded
from abhed.core.text import estimate_tokens, one_line

if TYPE_CHECKING:
    from abhed.access.terminal.chat import Chat

_VERDICTS = {"deny": "red", "ask": "yellow", "allow": "green"}


async def show_help(chat: "Chat", arguments: str) -> None:
    from abhed.access.terminal.commands import BUILT_IN as COMMANDS

    await chat.load_commands(report=True)
    screen = chat.screen
    sections = {
        "Commands": [(f"{n} {c.arguments}".strip(), c.description) for n, c in COMMANDS.items()],
        "Your own": [(name, each.description) for name, each in chat.own.items()],
        "Keys": list(keys.HELP.items()),
    }
    for heading, pairs in sections.items():
        if pairs:
            screen.block([plain(f"  {heading}", "bold"), *columns(pairs, screen.width)])


async def context(chat: "Chat", arguments: str) -> None:
    state, screen = chat.session.state, chat.screen
    window = state.window or chat.session.setup.window
    if not state.prefix.system:
        size = f"holds {window:,} tokens" if window else "has an unknown size"
        screen.say(f"Nothing has been sent yet. The window {size}.")
        return
    prefix, used, messages = state.prefix, state.tokens, state.conversation.messages
    parts = {
        "System prompt": estimate_tokens(len(prefix.system)),
        f"Tools ({len(prefix.tools)})": estimate_tokens(len(msgspec.json.encode(prefix.tools))),
        "ABHED.md and indexes": estimate_tokens(len(prefix.memory)),
        f"Messages ({len(messages)})": estimate_tokens(sum(map(size_of, messages))),
    }
    # The server counts only the whole, so the estimates are scaled to its count.
    scale = used / sum(parts.values())
    pairs = [(name, f"{tokens(round(size * scale)):>5}") for name, size in parts.items()]
    if window:
        length = min(screen.width - 4, 40)
        filled = min(round(used / window * length), length)
        bar = joined("  ", ("█" * filled, "cyan"), ("░" * (length - filled), "dim"))
        total = f"{used:,} of {window:,} tokens ({used / window:.0%})"
        screen.block([bar, *wrapped(plain(total), screen.width, "  ")])
    else:
        screen.say(f"{used:,} tokens. The window's size is unknown: set context_window.", "")
    screen.block(columns(pairs, screen.width, "dim"))


async def usage(chat: "Chat", arguments: str) -> None:
    session = chat.session
    used = await family_account(session.parts.store, session.id) if session.state.seq else Account()
    cached = "not reported by the server"
    if used.cached is not None:
        cached = f"{used.cached:,} ({used.cached / max(used.prompt, 1):.0%})"
    pairs = {
        "Session": session.id,
        "Requests": f"{used.requests:,}",
        "Prompt tokens": f"{used.prompt:,}",
        "From the cache": cached,
        "Output tokens": f"{used.output:,}",
        "Compactions": f"{used.compactions:,}",
        "Cold prefills": ", ".join(f"{why} ×{n}" for why, n in used.cold.items()) or "none",
        "Changed": count(len(used.changed), "file"),
    }
    chat.screen.block(columns(pairs.items(), chat.screen.width, "dim"))


async def permissions(chat: "Chat", arguments: str) -> None:
    screen, config = chat.screen, reloaded(chat.config)
    if arguments:
        from abhed.core.settings.save import save_user_settings

        verdict, _, rule = arguments.partition(" ")
        if verdict not in _VERDICTS or not rule.strip():
            raise AbhedError("Give allow, ask or deny, and a rule: /permissions allow Bash(npm *)")
        own = next(layer.table for layer in config.layers if layer.origin == "user")
        rules = dict.fromkeys([*own.get("permissions", {}).get(verdict, ()), rule.strip()])
        path = save_user_settings(config.home, {"permissions": {verdict: list(rules)}})
        screen.say(f"Saved in {homely(str(path))}")
        config = reloaded(config)
    rows = []
    for verdict, style in _VERDICTS.items():
        for layer in reversed(config.layers):
            for rule in layer.table.get("permissions", {}).get(verdict, ()):
                text = joined(rule, (f"  {homely(layer.source)}", "dim"))
                rows += wrapped(text, screen.width, plain(f"  {verdict:<6}", style))
    setup = chat.session.setup
    none = "" if rows else " There are no rules. Add one: /permissions allow Bash(npm *)"
    screen.say(f"Mode: {setup.mode}. Sandbox: {setup.sandbox}.{none}")
    screen.print(rows)


async def mcp(chat: "Chat", arguments: str) -> None:
    from abhed.tools.mcp.server import known_servers

    parts, pairs = chat.session.parts, []
    servers = await known_servers(chat.config, parts.router.registry, parts.secrets)
    for name, server in servers.items():
        entry, seen = server.entry, server.catalog
        state = "not started yet"
        if seen and seen.error:
            state = f"not available: {one_line(seen.error, 300)}"
        elif seen:
            state = f"{count(len(seen.tools), 'tool')}: {one_line(', '.join(seen.tools), 300)}"
            if any(map(seen.changed, seen.tools)):
                state += f"\nSome have changed. To accept that: abhed mcp approve {name}"
        place = entry.url or shlex.join([entry.command or "", *entry.args])
        pairs.append((name, parts.secrets.mask(f"{place}\n{state}")))
    if pairs:
        chat.screen.block(columns(pairs, chat.screen.width))
    else:
        chat.screen.say("No MCP server is set up. Add one with: abhed mcp add")


async def agents(chat: "Chat", arguments: str) -> None:
    kinds = BUILT_IN | await own_kinds(chat.session.parts)
    pairs = [(name, kind.description) for name, kind in kinds.items()]
    chat.screen.block(columns(pairs, chat.screen.width))
    chat.screen.say("Define more in .abhed/agents/NAME.md.")
