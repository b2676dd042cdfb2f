"""Give the model a Python function, then resume the session with a second question."""

import asyncio

import abhed

OWNERS = {"billing": "payments-team", "search": "discovery-team"}


def owner_of(service: str) -> str:
    """Find the team that owns a service."""
    if service not in OWNERS:
        raise abhed.ToolError(f"There is no such service. Choose from: {', '.join(OWNERS)}.")
    return OWNERS[service]


async def main() -> None:
    async with abhed.start(tools=[owner_of]) as session:
        print((await session.run("Who owns billing?")).answer)
    async with abhed.resume(session.id, tools=[owner_of]) as session:
        print((await session.run("And search?")).answer)


asyncio.run(main())
