"""Review this folder without changing it, and get the findings as Python values."""

import asyncio
from dataclasses import dataclass
from typing import Literal

import abhed


@dataclass
class Finding:
    path: str
    line: int
    severity: Literal["low", "high"]
    problem: str


@dataclass
class Review:
    findings: list[Finding]


async def main() -> None:
    async with abhed.start(mode="plan") as session:
        review = await abhed.ask(session, "Find the bugs in this code.", Review)
    for finding in review.findings:
        print(f"{finding.path}:{finding.line}: {finding.severity}: {finding.problem}")


asyncio.run(main())
